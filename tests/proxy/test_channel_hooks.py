"""--channel and the caps, with a real proxy between the real SDKs and a scripted model."""

import gzip
import json
import threading
from contextlib import ExitStack

import openai
import pytest

from tests.support import replies, sdks, sockets
from tests.support.channels import AFTER_A_CALL, TEMPLATE
from tests.support.replies import TAGGED_CALL, answering, asking, encoded, sse, tool_call, user
from tests.support.sdks import Conversation
from tests.support.servers import ScriptedUpstream, serving
from tests.support.sockets import PATIENCE, STREAM_HEAD, ask, chunk, request, response

pytestmark = pytest.mark.server

PARIS = ("get_weather", {"city": "Paris"})
ENVELOPE = json.dumps({"tool_calls": [{"name": PARIS[0], "arguments": PARIS[1]}] * 2})
USAGE = {"prompt_tokens": 300, "completion_tokens": 20}


def event(asked, text="", reasoning="", last=False, finish="stop"):
    """Return one event, or a whole reply, in the shape of the route that was asked."""
    if asked.path == "/api/chat":
        ending = {"done_reason": finish, "prompt_eval_count": 300, "eval_count": 20} if last else {}
        return encoded({"message": {"content": text, "thinking": reasoning}, "done": last, **ending}) + b"\n"
    content = {"content": text, "reasoning_content": reasoning}
    streamed = json.loads(asked.body).get("stream")
    choice = (
        {"text": text} if asked.path == "/v1/completions" else {"delta" if streamed else "message": content}
    )
    document = {
        "choices": [choice | {"finish_reason": finish if last else None}],
        "usage": USAGE if last else None,
    }
    return sse(document, done=last) if streamed else encoded(document)


def reply_with(text, reasoning="", finish="stop"):
    def handler(asked, peer):
        if not json.loads(asked.body).get("stream"):
            return peer.send(response(event(asked, text, reasoning, True, finish)))
        tokens = [event(asked, text[at : at + 3]) for at in range(0, len(text), 3)]
        events = [event(asked, "", reasoning), *tokens, event(asked, last=True, finish=finish), b""]
        return peer.send(STREAM_HEAD + b"".join(map(chunk, events)))

    return handler


def not_found(asked, peer):
    peer.send(response(b"{}", "404 Not Found"))


@pytest.fixture(scope="module")
def upstream():
    with ScriptedUpstream() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def proxy(upstream, tmp_path_factory):
    """Return a function that gives the proxy for a channel, started when it is first wanted."""
    folder, started = tmp_path_factory.mktemp("live"), {}
    (folder / "t.jinja").write_text(TEMPLATE.source)

    def get_proxy(channel="text"):
        if channel not in started:
            upstream.handler = not_found
            flags = ["--channel", channel]
            if channel == "raw":
                flags += ["--template", folder / "t.jinja"]
            started[channel] = stack.enter_context(serving(upstream.url, folder / "db", *flags))
        return started[channel]

    with ExitStack() as stack:
        yield get_proxy


@pytest.fixture(params=[sdks.chat, sdks.responses, sdks.messages, sdks.ollama_chat])
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def sdk(request, kind, proxy):
    return lambda channel="text": Conversation(kind, proxy(channel).url, request.param)


def post(proxy, body, path="/v1/chat/completions", **options):
    return ask(proxy.port, request(encoded(body), path, **options))


@pytest.mark.parametrize("channel", ["hint", "text", "constrained", "raw"])
def test_each_sdk_gets_native_calls_and_then_an_answer_on_each_channel(sdk, upstream, channel):
    client, enveloped, thought = sdk(channel), channel == "constrained", "" if channel == "raw" else "Hm."
    upstream.handler = reply_with(
        ENVELOPE if enveloped else f"I will look.\n{TAGGED_CALL}{TAGGED_CALL}", thought
    )
    first = client.ask()
    assert first.calls == [PARIS, PARIS]
    assert len(set(first.call_ids)) == 2
    assert (first.text, first.reasoning, first.tokens) == (
        "" if enveloped else "I will look.",
        thought,
        (300, 20),
    )
    finishes = {
        sdks.chat: "tool_calls",
        sdks.responses: "completed",
        sdks.messages: "tool_use",
        sdks.ollama_chat: "stop",
    }
    assert first.finish == finishes[client.sdk]

    upstream.handler = reply_with(json.dumps({"final_answer": "Sunny ☀"}) if enveloped else "Sunny ☀")
    second = client.ask()
    assert (second.text, second.calls) == ("Sunny ☀", [])
    assert upstream.requests[-1].body.count(b"Sunny") == 2
    assert (b'"tools"' in upstream.requests[-1].body) == (channel == "hint")


def test_a_malformed_call_reaches_the_client_as_text(sdk, upstream):
    client, upstream.handler = sdk(), reply_with(TAGGED_CALL[:50])
    content = client.ask()
    assert (content.text, content.calls) == (TAGGED_CALL[:50], [])


def test_a_refusal_keeps_its_status_and_message(sdk, upstream):
    client = sdk()
    error = {"error": "No such model" if client.sdk is sdks.ollama_chat else {"message": "No such model"}}
    upstream.handler = lambda _, peer: peer.send(response(encoded(error), "404 Not Found"))
    with pytest.raises(client.error, match="No such model") as raised:
        client.ask()
    assert raised.value.status_code == 404


def test_an_error_sent_with_status_200_is_raised_by_the_sdk(sdk, upstream):
    def fail(asked, peer):
        error = {"error": "Out of memory"}
        as_events = client.stream and asked.path != "/api/chat"
        opening = event(asked, "So, ") if client.stream else b""
        peer.send(response(opening + (sse(error) if as_events else encoded(error))))

    client, upstream.handler = sdk(), fail
    with pytest.raises(client.error, match="Out of memory"):
        client.ask()


def test_a_cut_reply_is_cut_for_the_client_too(sdk, upstream):
    def cut(asked, peer):
        peer.send(STREAM_HEAD + chunk(event(asked, "So, ")[: None if client.stream else 20]))
        peer.close()

    client, upstream.handler = sdk(), cut
    with pytest.raises(Exception, match=r"Connection error|incomplete chunked read|disconnected"):
        client.ask()


def test_a_compressed_reply_is_read(sdk, upstream):
    client = sdk()
    upstream.handler = lambda asked, peer: peer.send(
        response(gzip.compress(event(asked, TAGGED_CALL, last=True)), headers=["Content-Encoding: gzip"])
    )
    assert client.ask().calls == [PARIS]
    assert upstream.requests[-1].header("accept-encoding") == "identity"


@pytest.mark.parametrize(("channel", "opening"), [("text", ""), ("constrained", '{"final_answer": "')])
def test_prose_is_streamed_before_the_reply_ends(kind, proxy, upstream, channel, opening):
    heard, in_time = threading.Event(), []

    def pause(asked, peer):
        peer.send(STREAM_HEAD + chunk(event(asked, f"{opening}Well, then,")))
        in_time.append(heard.wait(PATIENCE))
        peer.send(chunk(event(asked, last=True)) + chunk(b""))

    client, upstream.handler = Conversation(kind, proxy(channel).url, stream=True), pause
    assert (client.ask(lambda text: text and heard.set()).text, in_time) == ("Well, then,", [True])


def test_a_known_previous_response_id_restores_the_history_and_an_unknown_one_is_refused(proxy, upstream):
    client = Conversation(sdks.responses, proxy().url)
    upstream.handler = reply_with(TAGGED_CALL)
    first = client.ask()
    client.history = first.results
    client.ask(previous_response_id=first.id)
    _, question, call, result = (
        each["content"] for each in json.loads(upstream.requests[-1].body)["messages"]
    )
    assert (question, "Paris" in call, "Sunny" in result) == ("Weather in Paris?", True, True)
    with pytest.raises(openai.BadRequestError, match="previous_response_id names no response"):
        client.ask(previous_response_id="resp_unknown")


def test_a_response_that_passed_unchanged_can_be_continued(proxy, upstream):
    live, own = proxy(), encoded({"id": "resp_own", "output": [{"type": "message", "content": "Hello"}]})
    upstream.handler = lambda _, peer: peer.send(response(own))
    assert post(live, {"input": "Hi"}, "/v1/responses").body == own
    upstream.handler = reply_with("Fine")
    post(live, {"input": "And?", "previous_response_id": "resp_own"}, "/v1/responses")
    assert [each["content"] for each in json.loads(upstream.requests[-1].body)["messages"]] == [
        "Hi",
        "Hello",
        "And?",
    ]


def test_custom_and_namespaced_tools_come_back_as_such(proxy, upstream):
    live = proxy()
    upstream.handler = reply_with(
        TAGGED_CALL + '<tool_call>{"name": "patch", "arguments": {"input": "+a"}}</tool_call>'
    )
    member = {"type": "function", **replies.WEATHER["function"]}
    tools = [{"type": "namespace", "name": "sky", "tools": [member]}, {"type": "custom", "name": "patch"}]
    weather, patch = json.loads(post(live, {"input": "Hi", "tools": tools}, "/v1/responses").body)["output"]
    assert (weather["namespace"], patch["type"], patch["input"]) == ("sky", "custom_tool_call", "+a")


def test_tool_choice_parallel_calls_and_n_are_honoured(proxy, upstream):
    def choices(body, reply, channel="text"):
        live, upstream.handler = proxy(channel), lambda _, peer: peer.send(response(encoded(reply)))
        return json.loads(post(live, body).body)["choices"]

    twice = answering(TAGGED_CALL * 2)
    assert len(choices(asking(parallel_tool_calls=False), twice)[0]["message"]["tool_calls"]) == 1
    assert choices(asking(tool_choice="none"), twice)[0]["message"]["content"] == TAGGED_CALL * 2
    native = answering(None, tool_call("{"))
    assert choices(asking(), native, "hint")[0]["message"]["tool_calls"] == [tool_call("{")]
    assert "tool_calls" not in choices(asking(tool_choice="none"), native, "hint")[0]["message"]
    legacy = asking(tools=(), functions=[replies.WEATHER["function"]])
    assert choices(legacy, twice)[0]["message"]["function_call"] == tool_call()["function"]
    both = answering("No", finish="length")
    both["choices"].append(twice["choices"][0] | {"index": 1})
    assert [each["finish_reason"] for each in choices(asking(n=2), both)] == ["length", "tool_calls"]


def test_a_translated_request_keeps_its_prefix_and_key(proxy, upstream):
    live, upstream.handler = proxy(), reply_with("Hi")
    headers = ["X-Api-Key: secret", "Content-Encoding: gzip"]
    post(live, gzip.compress(encoded(asking())), "/gate/v1/messages?beta=true", headers=headers)
    got = upstream.requests[-1]
    assert (got.path, got.header("authorization")) == ("/gate/v1/chat/completions", "Bearer secret")
    assert got.header("content-encoding") is None


def test_a_request_without_tools_passes_byte_for_byte(proxy, upstream):
    live, upstream.handler = proxy(), lambda _, peer: peer.send(response(b"{ }"))
    assert (ask(live.port).body, upstream.requests[-1].body) == (b"{ }", sockets.CHAT_REQUEST)


def test_the_client_s_request_and_the_stack_s_reply_are_both_recorded(upstream, db, turns, cli):
    with serving(upstream.url, db, "--channel", "text") as live:
        client = Conversation(sdks.messages, live.url)
        for text in (TAGGED_CALL, "Sunny"):
            upstream.handler = reply_with(text)
            client.ask()
    first, second = turns()
    assert (first["channel"], first["outcome"], first["valid"], first["blame"]) == (
        "text",
        "text_call",
        True,
        None,
    )
    assert (second["outcome"], second["episode"]) == ("no_call", first["episode"])
    assert "input_schema" in cli("show", first["id"], "--request").out
    assert cli("show", second["id"], "--response").raw == event(upstream.requests[-1], "Sunny", last=True)


def test_caps_end_an_episode(upstream, db, turns):
    question, *one_round = AFTER_A_CALL["messages"]
    talk = [{"role": "assistant", "content": "Hm"}, user("Go on")]
    upstream.handler = reply_with("Hi")
    with serving(upstream.url, db, "--max-turns", 4, "--max-repeats", 2) as live:
        histories = (one_round * 2, one_round * 3, talk * 3, talk * 4)
        statuses = [post(live, asking(question, *history)).status for history in histories]
    assert statuses == [200, 400, 200, 400]
    assert [turn["cause"] for turn in turns()] == [None, "loop_cap", None, "turn_cap"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--channel", "raw"], "--template"),
        (["--channel", "text", "--template", "t.jinja"], "--template is for the raw channel"),
        (["--channel", "text", "--config", "wrong.toml"], "[wording] has no key hint"),
    ],
)
def test_a_wrong_setup_stops_before_the_command(upstream, cli, db, flags, message):
    (db.parent / "wrong.toml").write_text('[wording]\nhint = "x"')
    upstream.handler = not_found
    result = cli("run", "--upstream", upstream.url, *flags, "--", "true")
    assert (result.status, message in " ".join(result.err.split()), db.exists()) == (2, True, False)
