"""The real SDKs read repaired replies, with keep-alives wherever one can come."""

import re

import pytest

from tests.support import sdks
from tests.support.replies import TAGGED_CALL
from tests.support.server_replies import EDITED_APIS, Output, server_reply, start_repairer
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from turntap.wire.apis import PATHS
from turntap.wire.events import read_events
from turntap.wire.types import Api

pytestmark = pytest.mark.server

FINISHES = {Api.CHAT: "tool_calls", Api.MESSAGES: "tool_use", Api.RESPONSES: "completed"}
OUTPUTS = {
    "only a call": (Output(f"\n{TAGGED_CALL}", reasoning="Hm."), ""),
    "prose around": (Output(f"I will look.\n{TAGGED_CALL}\nOne moment."), "I will look. One moment."),
    "in reasoning": (Output(reasoning=TAGGED_CALL), ""),
    "native": (Output("Sure.", [("GET_WEATHER", '{"city": "Paris", "days": "3"}')]), "Sure."),
}


@pytest.fixture(scope="module")
def upstream():
    with ScriptedUpstream() as server:
        yield server


def repair(api, output, stream=True, keep_alive=True):
    repairer, sent = start_repairer(api), b""
    for event in re.findall(rb".*?(?:\n+|\Z)(?!data)", server_reply(api, output, stream), re.DOTALL):
        sent += repairer.feed(event) + (repairer.keep_alive() if keep_alive else b"")
    return sent + repairer.end(whole=True)


@pytest.mark.parametrize("api", EDITED_APIS)
@pytest.mark.parametrize(
    ("case", "stream", "keep_alive"),
    [*((case, True, True) for case in OUTPUTS), ("only a call", True, False), ("only a call", False, False)],
)
def test_an_sdk_gets_the_call(upstream, api, case, stream, keep_alive):
    output, text = OUTPUTS[case]
    sent = repair(api, output, stream, keep_alive)
    headers = ["Content-Type: " + ("text/event-stream" if stream else "application/json")]
    upstream.handler = lambda _, peer: peer.send(response(sent, headers=headers))
    pieces = []
    said = sdks.Conversation(sdks.BY_PATH[PATHS[api]], upstream.url, stream).ask(pieces.append)
    assert said.calls == [("get_weather", {"city": "Paris"} | ({"days": 3} if output.calls else {}))]
    assert (" ".join(said.text.split()), said.reasoning) == (text, output.reasoning)
    assert (said.finish, said.tokens) == (FINISHES.get(api, "stop"), (11, 7))
    assert not stream or "".join(filter(None, pieces)) == said.text


@pytest.mark.parametrize("case", OUTPUTS)
def test_a_responses_stream_agrees_with_itself(case):
    events = read_events(repair(Api.RESPONSES, OUTPUTS[case][0], keep_alive=False))
    items = events[-1]["response"]["output"]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == items
    assert any(item["type"] == "message" for item in items) == bool(OUTPUTS[case][1])
    for index, item in enumerate(items):
        own = [event for event in events if event.get("output_index") == index]
        assert {event.get("item_id") or event["item"]["id"] for event in own} == {item["id"]}
        whole = item.get("arguments") or item["content"][0]["text"]
        assert "".join(event.get("delta", "") for event in own) == whole
        assert [
            event.get("arguments") or event["text"] for event in own if {"arguments", "text"} & {*event}
        ] == [whole]


@pytest.mark.parametrize("case", OUTPUTS)
def test_a_messages_stream_has_no_empty_block_and_no_gap(case):
    events = read_events(repair(Api.MESSAGES, OUTPUTS[case][0], keep_alive=False))
    blocks = [event["content_block"]["type"] for event in events if "content_block" in event]
    edges = [event["index"] for event in events if event["type"].endswith(("block_start", "block_stop"))]
    assert edges == sorted([*range(len(blocks))] * 2)
    assert ("text" in blocks) == bool(OUTPUTS[case][1])
