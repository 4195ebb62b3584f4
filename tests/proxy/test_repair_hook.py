"""--repair, with a real proxy between the real SDKs and a scripted server."""

import gzip
import json
import threading
from dataclasses import dataclass
from itertools import count

import openai
import pytest

import turntap
from tests.support import replies, sdks
from tests.support.replies import TAGGED_CALL, answering, asking, encoded, sse, tool_call, user
from tests.support.sdks import Conversation
from tests.support.servers import ScriptedUpstream, listening, stored
from tests.support.sockets import PATIENCE, STREAM_HEAD, ask, chunk, connect, request, response, wait_for
from turntap.channels.repair.reply import ReplyRepairer
from turntap.index.open_store import open_store
from turntap.proxy import editing_filter, repair_hook
from turntap.stacks.upstream import parse_url

pytestmark = pytest.mark.server

PARIS = ("get_weather", {"city": "Paris"})
NO_TOOLS = response(
    encoded({"error": {"message": "m does not support tools"}}), "400 Bad Request", ["X-N: 1"]
)
NO_ROUTE = response(b"404 page not found", "404 Not Found")
CRASH = {"error": {"message": "error parsing tool call: raw='{', err=unexpected end of JSON input"}}
OVERFLOW = {"error": {"message": "the request exceeds the available context size, try increasing it"}}
ROLE = replies.chunk(role="assistant", content="")
_models = (f"model-{number}" for number in count())


def say(asked, peer, text=None, *calls):
    """Answer in chat completions, streamed if that was asked for."""
    if not json.loads(asked.body).get("stream"):
        return peer.send(response(encoded(answering(text, *calls, tokens=(300, 20)))))
    pieces = [replies.chunk(content=text[at : at + 5]) for at in range(0, len(text or ""), 5)]
    pieces += [replies.chunk(tool_calls=[call | {"index": 0}]) for call in calls]
    last = replies.chunk("tool_calls" if calls else "stop")
    last["usage"] = {"prompt_tokens": 300, "completion_tokens": 20}
    events = [chunk(sse(event, done=event is last)) for event in (ROLE, *pieces, last)]
    return peer.send(STREAM_HEAD + b"".join(events) + chunk(b""))


def has_tools(asked):
    return "tools" in json.loads(asked.body)


def failing_with_tools(failure):
    """Return a server that has only chat completions, and that fails in this way if it gets `tools`."""

    def handler(asked, peer):
        if asked.path != "/v1/chat/completions":
            return peer.send(NO_ROUTE)
        if has_tools(asked):
            return peer.send(failure)
        return say(asked, peer, "It is fine." if b"Sunny" in asked.body else TAGGED_CALL)

    return handler


@dataclass
class Live:
    """A repairing proxy, with a model that it has not met."""

    upstream: ScriptedUpstream
    recording: turntap.Recording
    model: str

    @property
    def port(self):
        return parse_url(self.recording.url).port

    def request(self, *messages, **fields):
        return request(encoded(asking(*messages, model=self.model, **fields)))

    def post(self, *messages, **fields):
        return ask(self.port, self.request(*messages, **fields))

    def conversation(self, sdk, stream=False):
        return Conversation(sdk, self.recording.url, stream, model=self.model)

    def exchanges(self, number):
        def own():
            found = [
                each for each in stored(self.recording.db) if f'"{self.model}"'.encode() in each.request_body
            ]
            return len(found) >= number and found

        found = wait_for(own)
        assert len(found) == number
        return found


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    db = tmp_path_factory.mktemp("repair") / "turntap.db"
    with (
        ScriptedUpstream() as upstream,
        turntap.record(upstream.url, db=db, identify=False, repair=True) as recording,
    ):
        yield upstream, recording


@pytest.fixture
def live(shared):
    shared[0].requests.clear()
    return Live(*shared, next(_models))


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


def test_a_healthy_stream_passes_byte_for_byte_as_it_arrives(live):
    heard, pieces = (
        threading.Event(),
        [b": hi\r\n\r\n" + sse(ROLE, replies.chunk(content="Well, then,"), done=False)],
    )
    pieces += [sse(replies.chunk(tool_calls=[tool_call() | {"index": 0}]), replies.chunk("tool_calls")), b""]

    def handler(_, peer):
        peer.send(STREAM_HEAD + chunk(pieces[0]))
        heard.wait(PATIENCE)
        peer.send(chunk(pieces[1]) + chunk(b""))

    live.upstream.handler, sent = handler, live.request(stream=True)
    with connect(live.port) as client:
        client.send(sent)
        assert (client.read_head().head, client.read_chunk()) == (STREAM_HEAD, pieces[0])
        heard.set()
        assert [client.read_chunk(), client.read_chunk()] == pieces[1:]
    assert live.upstream.requests[0].body == sent.partition(b"\r\n\r\n")[2]
    [kept] = live.exchanges(1)
    assert (kept.channel, kept.sent_body, "live_repairs" in kept.notes) == ("repair", None, False)


@pytest.mark.parametrize(
    "body", [encoded(answering(None, tool_call())), sse(replies.chunk("stop", content="Hi"))]
)
@pytest.mark.parametrize("pack", [gzip.compress, bytes])
def test_a_healthy_reply_keeps_its_head_and_compression(live, body, pack):
    coding = ["Content-Encoding: gzip"] * (pack is gzip.compress)
    answer = response(pack(body), "200 Fine", [*coding, "ETag: x"])
    live.upstream.handler = lambda _, peer: peer.send(answer)
    packed = pack(encoded(asking(model=live.model)))
    got = ask(live.port, request(packed, headers=["Accept-Encoding: gzip", *coding]))
    [sent] = live.upstream.requests
    assert (got.head + got.body, sent.body, sent.header("accept-encoding")) == (answer, packed, "gzip")


def test_a_call_in_text_is_handed_over_with_no_extra_request(live, stream):
    live.upstream.handler = lambda asked, peer: say(asked, peer, TAGGED_CALL)
    assert live.conversation(sdks.chat, stream).ask(strict=False).calls == [PARIS]
    [kept] = live.exchanges(1)
    assert (kept.sent_body, kept.notes["live_repairs"]) == (None, ["call_from_text"])


@pytest.mark.parametrize(
    "body", [encoded(answering(TAGGED_CALL)), sse(replies.chunk("stop", content=TAGGED_CALL))]
)
def test_a_changed_body_gets_its_own_length(live, body):
    live.upstream.handler = lambda _, peer: peer.send(response(body))
    got = live.post()
    assert b"<tool_call>" not in got.body
    assert got.body.rstrip().endswith((b"}", b"[DONE]"))
    assert got.header("content-length") == str(len(got.body))


@pytest.mark.parametrize("second_reply", [response(encoded(answering(TAGGED_CALL))), NO_ROUTE])
def test_a_turn_that_is_sent_again_is_announced_only_after_its_last_attempt(live, second_reply):
    live.upstream.handler = lambda asked, peer: peer.send(NO_TOOLS if has_tools(asked) else second_reply)
    live.post()
    refused, _ = live.exchanges(2)
    with open_store(live.recording.db, print) as store:
        last = store.latest_seq()
        assert store.recent_turns("", last - 2, last - 1) == []
        assert [turn.id for turn in store.recent_turns("", last - 1, last)] == [refused.id]


@pytest.mark.parametrize("sdk", [sdks.chat, sdks.responses, sdks.messages])
def test_a_refusal_costs_requests_only_in_the_first_turn(live, sdk, stream):
    client, live.upstream.handler = live.conversation(sdk, stream), failing_with_tools(NO_TOOLS)
    assert client.ask().calls == [PARIS]
    assert client.ask().text == "It is fine."
    *attempts, second_turn = live.exchanges(3 if sdk is sdks.chat else 4)
    assert [each.notes.get("repair_of") for each in attempts] == [None, *(each.id for each in attempts[:-1])]
    assert [each.notes.get("withheld", False) for each in attempts[1:]] == [True, False][3 - len(attempts) :]
    assert {each.request_body for each in attempts} == {attempts[0].request_body}
    assert (attempts[0].sent_body, second_turn.notes.get("repair_of")) == (None, None)
    assert "tools_in_prompt" in second_turn.notes["live_repairs"]


def test_first_requests_side_by_side_all_work(live):
    together, refusing = threading.Barrier(4), failing_with_tools(NO_TOOLS)

    def handler(asked, peer):
        if has_tools(asked):
            together.wait(PATIENCE)
        refusing(asked, peer)

    live.upstream.handler, clients = handler, [connect(live.port) for _ in range(4)]
    for client in clients:
        client.send(live.request())
    for client in clients:
        with client:
            assert b'"tool_calls"' in client.read_body(client.read_head()).body


@pytest.mark.parametrize(
    "failure",
    [
        response(encoded(CRASH), "500 Internal Server Error"),
        STREAM_HEAD + chunk(sse(ROLE, CRASH, done=False)) + chunk(b""),
        STREAM_HEAD
        + chunk(sse(ROLE, replies.chunk("stop") | {"usage": {"completion_tokens": 40}}))
        + chunk(b""),
        STREAM_HEAD + chunk(sse(ROLE, replies.chunk("stop"))) + chunk(b""),
    ],
    ids=["status", "event", "swallowed", "swallowed and not counted"],
)
def test_a_parser_s_failure_is_bypassed_and_once_is_not_remembered(live, failure):
    live.upstream.handler = failing_with_tools(failure)
    for _ in range(3):
        assert live.conversation(sdks.chat, stream=True).ask().calls == [PARIS]
    assert list(map(has_tools, live.upstream.requests)) == [True, False, True, False, False]


def test_a_fault_after_the_first_output_is_repaired_in_the_next_request(live):
    heard, otherwise = threading.Event(), failing_with_tools(None)

    def handler(asked, peer):
        if not has_tools(asked):
            return otherwise(asked, peer)
        peer.send(STREAM_HEAD + chunk(sse(ROLE, replies.chunk(content="I will look."), done=False)))
        heard.wait(PATIENCE)
        return peer.send(chunk(sse(CRASH, done=False)) + chunk(b""))

    client, live.upstream.handler = live.conversation(sdks.chat, stream=True), handler
    with pytest.raises(openai.APIError, match="error parsing tool call"):
        client.ask(lambda _: heard.set(), strict=False)
    live.exchanges(1)
    assert client.ask().calls == [PARIS]
    assert list(map(has_tools, live.upstream.requests)) == [True, False]


@pytest.mark.parametrize("second", [response(b"{}", "500 Oops"), None], ids=["error", "hang-up"])
def test_if_no_plan_works_the_client_gets_the_first_answer_and_its_retry_costs_nothing(live, second):
    def handler(asked, peer):
        reply = NO_TOOLS if has_tools(asked) else second
        return peer.send(reply) if reply else peer.close()

    live.upstream.handler = handler
    for _ in range(2):
        got = live.post()
        assert got.head + got.body == NO_TOOLS
    assert [each.notes.get("withheld") for each in live.exchanges(3)] == [None, True, None]


def test_an_overflow_behind_a_refusal_reaches_the_client_in_its_own_api(live):
    overflow = response(encoded(OVERFLOW), "400 Bad Request")
    client, live.upstream.handler = live.conversation(sdks.messages), failing_with_tools(overflow)
    for _ in range(2):
        with pytest.raises(client.error, match="exceeds the available context"):
            client.ask()


@pytest.mark.parametrize(
    ("status", "error"), [("401 No", CRASH), ("429 Slow", CRASH), ("400 Bad", OVERFLOW), ("503 Wait", {})]
)
def test_a_failure_that_repair_cannot_help_passes_with_no_extra_request(live, status, error):
    answer = response(encoded(error), status, ["Retry-After: 1"])
    live.upstream.handler = lambda _, peer: peer.send(answer)
    got = live.post()
    assert (got.head + got.body, len(live.upstream.requests)) == (answer, 1)


def test_a_client_that_leaves_cancels_the_extra_request(live):
    hung_up = threading.Event()

    def handler(asked, peer):
        if has_tools(asked):
            return peer.send(NO_TOOLS)
        peer.wait_closed()
        return hung_up.set()

    live.upstream.handler = handler
    with connect(live.port) as client:
        client.send(live.request())
        wait_for(lambda: len(live.upstream.requests) == 2)
    assert hung_up.wait(PATIENCE)
    assert [each.ending for each in live.exchanges(2)] == ["complete", "client_left"]


def test_previous_response_id_works_after_a_translated_turn(live, stream):
    client, live.upstream.handler = live.conversation(sdks.responses, stream), failing_with_tools(NO_TOOLS)
    first = client.ask()
    client.history = first.results
    assert client.ask(previous_response_id=first.id).text == "It is fine."
    assert b"Weather in Paris?" in live.upstream.requests[-1].body


@pytest.mark.parametrize("text", ["Hello", TAGGED_CALL], ids=["healthy", "repaired"])
def test_the_server_continues_its_own_response_unless_that_was_repaired(live, text):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    own = response(encoded({"id": f"resp_{live.model}", "status": "completed", "output": [message]}))
    live.upstream.handler = lambda asked, peer: (
        say(asked, peer, "Ok") if "chat" in asked.path else peer.send(own)
    )
    client = live.conversation(sdks.responses)
    first = client.ask(strict=False)
    client.history = first.results or [user("And?")]
    client.ask(previous_response_id=first.id, strict=False)
    second = live.upstream.requests[-1]
    if text == TAGGED_CALL:
        assert [each["role"] for each in json.loads(second.body)["messages"]] == ["user", "assistant", "tool"]
    else:
        assert (second.path, json.loads(second.body)["previous_response_id"]) == ("/v1/responses", first.id)


def test_a_large_request_and_a_large_reply_are_repaired_in_order(live, stream):
    city = "".join(f"{number} " for number in range(60_000))
    call = f"<tool_call>{json.dumps({'name': 'get_weather', 'arguments': {'city': city}})}</tool_call>"

    def handler(asked, peer):
        if has_tools(asked):
            return peer.send(NO_TOOLS)
        events = [replies.chunk(content=call[at : at + 200]) for at in range(0, len(call), 200)]
        return peer.send(
            response(sse(*events, replies.chunk("stop")) if stream else encoded(answering(call)))
        )

    client, live.upstream.handler = live.conversation(sdks.chat, stream), handler
    client.history = [user(city)]
    assert client.ask().calls == [("get_weather", {"city": city})]


def test_a_silent_stream_gets_its_head_and_a_held_call_its_keep_alives(live, monkeypatch):
    for name in ("MAX_HOLD", "KEEP_ALIVE_INTERVAL", "_TICK"):
        monkeypatch.setattr(editing_filter, name, 0.01)
    steps = threading.Semaphore(0)

    def handler(_, peer):
        for event in (ROLE, replies.chunk(content=TAGGED_CALL[:30])):
            peer.send(STREAM_HEAD * (event is ROLE) + chunk(sse(event, done=False)))
            steps.acquire(timeout=PATIENCE)
        peer.send(chunk(sse(replies.chunk("stop", content=TAGGED_CALL[30:]))) + chunk(b""))

    live.upstream.handler = handler
    with connect(live.port) as client:
        client.send(live.request(stream=True))
        head = client.read_head()
        assert client.read_chunk() == sse(ROLE, done=False)
        steps.release()
        assert not json.loads(client.read_chunk()[5:])["choices"][0]["delta"].get("content")
        steps.release()
        assert b'"tool_calls"' in client.read_body(head).body


@pytest.mark.parametrize(
    ("owner", "name", "answer"),
    [
        (repair_hook, "classify_exchange", NO_TOOLS),
        (ReplyRepairer, "feed", response(encoded(answering(TAGGED_CALL)))),
        (ReplyRepairer, "end", response(encoded(answering(TAGGED_CALL)))),
        (repair_hook.TurnRewriter, "translate_reply", NO_TOOLS),
    ],
    ids=["judging", "feed", "end", "rewriting"],
)
def test_a_bug_in_repair_lets_the_turn_pass(live, monkeypatch, owner, name, answer):
    monkeypatch.setattr(owner, name, lambda *_, **__: 1 / 0)
    live.upstream.handler = lambda _, peer: peer.send(answer)
    got = live.post()
    assert got.head + got.body == answer


def test_a_count_of_tokens_is_left_to_the_server_and_spoils_no_plan(live):
    client, live.upstream.handler = live.conversation(sdks.messages), failing_with_tools(NO_TOOLS)
    client.ask()
    got = ask(live.port, request(encoded({"model": "x", "messages": []}), "/v1/messages/count_tokens"))
    assert got.head + got.body == NO_ROUTE
    live.upstream.requests.clear()
    assert (client.ask().text, len(live.upstream.requests)) == ("It is fine.", 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--repair", "--channel", "text"], "Leave one out"), (["--accept-quoted-calls"], "Add --repair")],
)
def test_flags_that_do_not_fit_together_are_refused(cli, flags, message):
    result = cli("serve", *flags)
    assert (result.status, message in " ".join(result.err.split())) == (2, True)


def test_a_quoted_call_is_handed_over_only_if_the_user_opts_in(live, db):
    quoted = f"I will look with {TAGGED_CALL} and then tell you."
    live.upstream.handler = lambda asked, peer: say(asked, peer, quoted)
    assert live.conversation(sdks.chat).ask(strict=False).text == quoted
    with turntap.record(
        live.upstream.url, db=db, identify=False, repair=True, accept_quoted_calls=True
    ) as opted:
        assert Conversation(sdks.chat, opted.url).ask(strict=False).calls == [PARIS]
    assert stored(db)[0].notes["accept_quoted"] is True


def test_playback_behind_repair_gives_the_harness_what_it_got(live, db, tmp_path):
    def converse(url, database):
        with turntap.record(url, run="r", db=database, identify=False, repair=True) as recording:
            client = Conversation(sdks.messages, recording.url, stream=True)
            return client.ask().calls, client.ask().text

    live.upstream.handler = failing_with_tools(NO_TOOLS)
    assert converse(live.upstream.url, db) == ([PARIS], "It is fine.")
    with listening("playback", "r", "--port", 0, "--db", db) as played:
        played.wait_for_output("turntap run --repair --upstream")
        assert converse(played.url, tmp_path / "again.db") == ([PARIS], "It is fine.")
