"""The endpoints that explain a turn: Prompt, Changes, Cache and Repair."""

import json
import shlex
from dataclasses import replace

import pytest

from tests.support import sdks
from tests.support.recordings import record
from tests.support.rendering import RenderingOllama, record_sent
from tests.support.replies import (
    TAGGED_CALL,
    WEATHER,
    answering,
    asking,
    chunk,
    encoded,
    exchange,
    sse,
    tool_call,
    user,
)
from tests.support.servers import ScriptedUpstream, serving
from tests.support.sockets import response
from tests.viewer.explained_turns import BOOKING_CHAT, clock_turns
from turntap.channels.draft import RewriteOptions
from turntap.channels.repair.plan import RepairPlan, rewrite_for_plan
from turntap.index.open_store import open_store
from turntap.viewer.cache import get_cache
from turntap.viewer.changes import get_changes
from turntap.viewer.differences import MAX_DIFFERENCES, MAX_PLACES, differences_json
from turntap.viewer.prompt import get_prompt
from turntap.viewer.query import QueryParams
from turntap.viewer.repair import get_repair
from turntap.wire.apis import read_request
from turntap.wire.types import Api


@pytest.fixture
def read(db):
    def call(endpoint, turn_id, attempt=""):
        with open_store(db, pytest.fail) as store:
            return endpoint(store, QueryParams(f"id={turn_id}&attempt={attempt}"))

    return call


def marked(change):
    return [(place["before"][1::2], place["after"][1::2]) for place in change["places"]]


def test_differences_that_are_left_out_are_counted():
    many = differences_json({"a": [0] * 500}, {"a": [1] * 500})
    assert (len(many["changes"]), many["left_out"]) == (MAX_DIFFERENCES, 500 - MAX_DIFFERENCES)
    before, after = ("".join(f"{word}\n{line} {'same ' * 40}\n" for line in range(50)) for word in "AB")
    [text] = differences_json({"a": before}, {"a": after})["changes"]
    assert (marked(text), text["left_out"]) == ([(["A"], ["B"])] * MAX_PLACES, 50 - MAX_PLACES)
    assert [place["line"] for place in text["places"][:2]] == [1, 3]


def test_an_added_message_shows_its_lines_as_lines():
    [added] = differences_json([], [{"role": "tool", "content": "if a:\n    b"}])["changes"]
    assert added["places"][0]["after"] == ['role: "tool"\ncontent:\n  if a:\n      b']


def test_the_cache_tab_marks_the_bytes_that_changed(db, read):
    first, second = record(db, *clock_turns("09:30", "09:41"))
    found = read(get_cache, second)
    assert (found["change"]["path"], marked(found["change"])) == ("messages[0].content", [(["30"], ["41"])])
    assert (found["previous"], found["cached_tokens"]) == (first, 5)
    assert read(get_cache, first) == {"previous": None}


def test_a_history_that_only_grows_breaks_no_cache(db, read):
    first, second = record(db, *clock_turns("09:30", "09:30"))
    found = read(get_cache, second)
    assert (found["previous"], found["change"]) == (first, None)


@pytest.mark.server
def test_the_prompt_tab_names_the_command_and_then_shows_what_it_stored(db, read, cli, turns):
    server = RenderingOllama(context=200)
    with ScriptedUpstream(server) as upstream:
        record_sent(db, upstream, BOOKING_CHAT)
        turn = turns()[0]["id"]
        before = read(get_prompt, turn)
        assert (before["stored"], before["fill"]["of_request"], server.renderings) == (None, True, 0)
        assert (
            sum(share["tokens"] for share in before["fill"]["shares"]) > before["fill"]["context_size"] == 200
        )
        printed = cli(*shlex.split(before["command"])[1:], "--format", "json").json
    after = read(get_prompt, turn)
    rows, lost = after["stored"]["rows"], after["stored"]["lost"]
    assert [part["where"] for part in lost] == [part["where"] for part in printed["lost"]]
    assert [row["where"] for row in rows if row["lost"]] == ["messages[0]"]
    assert [(row["label"], lost[at]["what"]) for row in rows for at in row["lacks"]] == [
        ("book", "schema_keyword")
    ]
    shown = "".join(span["text"] for row in rows if not row["lost"] for span in row["spans"])
    assert shown.replace("\n", "") == printed["prompt"].replace("\n", "")
    assert [share["tokens"] for share in after["fill"]["shares"]] == [
        share["tokens"] for share in printed["fill"]
    ]


def faulty_server(asked, peer):
    """Fails in the way that the model's name says."""
    body = json.loads(asked.body)
    text, calls = f"Let me look.\n{TAGGED_CALL}", []
    if body["model"] == "refusing" and body.get("tools"):
        return peer.send(response(encoded({"error": "refusing does not support tools"}), "400 Bad Request"))
    if "chat" not in asked.path:
        return peer.send(response(b"404 page not found", "404 Not Found", ["Content-Type: text/plain"]))
    if body["model"] == "mistyped":
        text, calls = None, [tool_call('{"city": "Oslo", "days": "3"}', "Get_Weather") | {"index": 0}]
    if not body.get("stream"):
        return peer.send(response(encoded(answering(text, *calls))))
    events = chunk(role="assistant", content=text, tool_calls=calls), chunk("tool_calls" if calls else "stop")
    return peer.send(response(sse(*events), headers=["Content-Type: text/event-stream"]))


@pytest.mark.server
def test_the_reply_after_a_repair_is_the_one_that_the_client_got(db, read, turns):
    function = WEATHER["function"]
    as_messages = {
        "tools": [{"name": function["name"], "input_schema": function["parameters"]}],
        "max_tokens": 99,
    }
    requests = [
        (sdk, asking(user(f"Weather, {stream}, {model}?"), model=model, stream=stream) | fields)
        for sdk, fields in ((sdks.chat, {}), (sdks.messages, as_messages))
        for model in ("in-text", "mistyped", "refusing")
        for stream in (False, True)
    ]
    with ScriptedUpstream(faulty_server) as upstream, serving(upstream.url, db, "--repair") as proxy:
        got = [sdk(proxy.url, body) for sdk, body in requests]
    ids = [turn["id"] for turn in turns()]
    found = [read(get_repair, each) for each in ids]
    for said, shown in zip(got, found, strict=True):
        after = shown["reply"]["after"]
        assert said.calls and after["text"] == said.text.strip()
        assert [(call["name"], call["id"]) for call in after["calls"]] == [("get_weather", *said.call_ids)]

    in_text, _, mistyped, _, refused, _, translated, *_ = found
    assert TAGGED_CALL in in_text["reply"]["before"]["text"] and not in_text["reply"]["before"]["calls"]
    assert not in_text["request"]["rewritten"]
    corrections = mistyped["reply"]["corrections"]["changes"]
    assert [each["path"] for each in corrections] == ["call 1.name", "call 1.arguments.days"]
    assert corrections[1]["places"] == [{"line": None, "before": ['"3"'], "after": ["3"]}]
    changes = {(each["path"], each["kind"]) for each in refused["request"]["changes"]}
    assert {("messages[0]", "added"), ("tools", "removed")} <= changes
    assert "does not support tools" in refused["after_attempt"]["evidence"]
    assert read(get_repair, ids[4], attempt=1)["reply"] == {"state": "withheld"}
    assert read(get_changes, ids[4], attempt=2)["changes"] == refused["request"]["changes"]
    assert translated["request"]["paths"] == ["/v1/messages", "/v1/chat/completions"]


def test_a_repair_that_cannot_be_made_again_is_not_made_up(db, read):
    healthy = exchange(reply=answering("Sunny."), channel="repair")
    plain, masked = record(db, healthy, replace(healthy, notes={"live_repairs": ["call_from_text"]}))
    assert read(get_repair, plain)["reply"] == {"state": "unchanged"}
    reply = read(get_repair, masked)["reply"]
    assert reply["state"] == "unknown" and "after" not in reply


def test_a_reply_that_was_held_to_an_envelope_is_unwrapped(db, read):
    plan = RepairPlan(bypasses_parser=True, constrains_reply=True)
    sent = rewrite_for_plan(read_request(Api.CHAT, encoded(asking())), plan, RewriteOptions()).sent
    envelope = json.dumps({"final_answer": "It is sunny."})
    notes = {"live_repairs": ["parser_bypassed"]}
    [turn] = record(
        db, exchange(reply=answering(envelope), channel="repair", sent_body=sent.body, notes=notes)
    )
    reply = read(get_repair, turn)["reply"]
    assert (reply["before"]["text"], reply["after"]["text"]) == (envelope, "It is sunny.")
