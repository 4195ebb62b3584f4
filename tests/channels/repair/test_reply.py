"""`ReplyRepairer`: what passes unchanged, when it passes, and what a repaired reply holds."""

import gc
import gzip
import json
import re
from random import Random

import pytest

from tests.support import corpus
from tests.support.channels import function
from tests.support.replies import TAGGED_CALL, WEATHER, answering, chunk, encoded, sse
from tests.support.server_replies import (
    EDITED_APIS,
    Output,
    repaired,
    request_body,
    server_reply,
    start_repairer,
)
from turntap.channels.repair import reply as reply_module
from turntap.channels.repair import reply_queue
from turntap.channels.repair.reply import ReplyRepairer
from turntap.classify.turn.corrections import correct_calls
from turntap.wire.apis import detect_api, read_reply, read_request
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.events import read_events
from turntap.wire.types import Api, Finish

each_api = pytest.mark.parametrize("api", EDITED_APIS)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])

PARIS = ("get_weather", {"city": "Paris"})
ROME_CALL = TAGGED_CALL.replace("Paris", "Rome")
GOOD = '{"city": "Paris", "days": 3}'
QUOTED = '{"city": "Paris", "days": "3"}'
FRAMINGS = {
    "plain": lambda body: body,
    "crlf": lambda body: body.replace(b"\n", b"\r\n"),
    "cr": lambda body: body.replace(b"\n", b"\r") if b"data:" in body else body,
    "comments": lambda body: body.replace(b"\n\n", b"\n\n: ping {}\n\n"),
    "no space": lambda body: body.replace(b"data: ", b"data:"),
    "no blank lines": lambda body: body.replace(b"\n\n", b"\n"),
    "no last line end": lambda body: body.rstrip(),
    "several data lines": lambda body: body.replace(b"data: {", b"data: {\ndata: "),
    "byte order mark": lambda body: b"\xef\xbb\xbf" + body,
}


def calls_of(reply):
    return [(call.name, call.arguments) for call in reply.calls]


def read_repaired(api, reply, body=None, **options):
    """Return a reply that must need a repair, as its client reads it."""
    repairer, sent = repaired(api, reply, body, **options)
    assert repairer.changed
    return read_reply(api, sent)


def events_of(body):
    return re.findall(rb".*?\n\n" if b"data:" in body else rb".*?\n", body, re.DOTALL)


def assert_untouched(api, reply, body=None, **options):
    repairer, sent = repaired(api, reply, body, Random(1), **options)
    assert sent == reply
    assert (repairer.changed, repairer.live_repairs) == (False, [])


def test_a_real_reply_changes_only_if_it_holds_a_call_to_repair():
    random, changed = Random(16), 0
    for case in corpus.CASES + corpus.MISJUDGED:
        exchange = corpus.exchange_of(case)
        if not (api := detect_api(exchange.method, exchange.path)):
            continue
        body, status = exchange.response_body, exchange.status
        whole = not case["response"].get("cut")
        repairer, sent = repaired(api, body, exchange.request_body, random, whole, status=status)
        if not repairer.changed:
            assert sent == body, case["name"]
            continue
        changed += 1
        tools = read_request(api, exchange.request_body).tools
        before, after = read_reply(api, body), read_reply(api, sent)
        schemas = {tool.name: tool.parameters for tool in tools}
        found = before.calls or read_text_calls(before.text, schemas, before.reasoning, ended=True).calls
        meant, corrections = correct_calls(found, tools)
        assert corrections or not before.calls, case["name"]
        assert calls_of(after) == [(call.name, call.arguments) for call in meant], case["name"]
        kept = ("id", "model", "reasoning", "prompt_tokens", "output_tokens", "decode_seconds", "read_error")
        assert [getattr(after, key) for key in kept] == [getattr(before, key) for key in kept], case["name"]
        assert after.complete, case["name"]
    assert changed >= 30


@each_api
@pytest.mark.parametrize("framing", FRAMINGS)
def test_any_framing_passes_or_is_repaired(api, framing):
    frame = FRAMINGS[framing]
    assert_untouched(api, frame(server_reply(api, Output("Hi {x} <b>", [("get_weather", GOOD)], "Hm."))))
    for seed in range(4):
        _, sent = repaired(
            api, frame(server_reply(api, Output(f"Né 🌦.\n{TAGGED_CALL}"))), random=Random(seed)
        )
        reply = read_reply(api, sent)
        assert (reply.text.strip(), calls_of(reply), reply.read_error) == ("Né 🌦.", [PARIS], None)


@each_api
@pytest.mark.parametrize(
    "output",
    [
        Output("Hello there. It is sunny, and 3 < 4.\n\nThen it rains."),
        Output("Run this:\n```python\nimport os\nprint(os.name)\nx = 1\n```\nThat is all.", step=11),
        Output("It is sunny.", reasoning="The user asks about the weather."),
        Output(calls=[("get_weather", json.dumps({"days": 3, "city": 'A "long" text\n' * 30}))]),
    ],
)
def test_a_healthy_stream_flows(api, output):
    repairer, waiting = start_repairer(api), b""
    for event in events_of(server_reply(api, output)):
        waiting = (waiting + event).removeprefix(repairer.feed(event))
        assert len(events_of(waiting)) <= 3  # such as the start of a block, or a possible marker
    assert waiting == repairer.end(whole=True) == b""


@each_api
def test_the_first_event_needs_no_request(api):
    repairer = ReplyRepairer(api, pytest.fail, "s1")
    repairer.begin(200, [])
    first = events_of(server_reply(api, Output("Hi, there")))[0]
    assert repairer.feed(first) == first


@each_api
@pytest.mark.parametrize("fields", [{"tools": []}, {"tool_choice": "none"}])
def test_a_request_that_allows_no_call_is_never_held(api, fields):
    repairer = start_repairer(api, request_body(api, **fields))
    events = events_of(server_reply(api, Output(TAGGED_CALL, [("GET_WEATHER", QUOTED)])))
    assert repairer.feed(b"".join(events[:5])) == b"".join(events[:5])
    assert [repairer.feed(event) for event in events[5:]] == events[5:]


@each_api
@streamed_or_not
@pytest.mark.parametrize(
    ("output", "text", "calls", "repairs"),
    [
        (Output(TAGGED_CALL), "", [PARIS], ["call_from_text"]),
        (Output(f"I will look.\n{TAGGED_CALL}\nOne moment."), "I will look. One moment.", [PARIS], None),
        (Output(f"<think>Hm.</think>\n{TAGGED_CALL}"), "<think>Hm.</think>", [PARIS], ["call_from_text"]),
        (Output(f"{TAGGED_CALL}\n{ROME_CALL}"), "", [PARIS, ("get_weather", {"city": "Rome"})], None),
        (Output(reasoning=f"I should look.\n{TAGGED_CALL}"), "", [PARIS], ["call_from_reasoning"]),
        (Output("Sure.", [("Get_Weather", '{"city": "Paris"}')]), "Sure.", [PARIS], ["name_corrected"]),
        (
            Output(calls=[("get_weather", GOOD), ("get_weather<|channel|>commentary", QUOTED)]),
            "",
            [("get_weather", json.loads(GOOD))] * 2,
            ["name_corrected", "argument_corrected"],
        ),
        (
            Output(f'<tool_call>{{"name": "GET_WEATHER", "arguments": {QUOTED}}}</tool_call>'),
            "",
            [("get_weather", json.loads(GOOD))],
            ["call_from_text", "name_corrected", "argument_corrected"],
        ),
    ],
)
def test_a_broken_reply_is_repaired_in_place(api, stream, output, text, calls, repairs):
    repairer, sent = repaired(api, server_reply(api, output, stream), random=Random(2))
    reply = read_reply(api, sent)
    assert (" ".join(reply.text.split()), calls_of(reply), reply.finish) == (text, calls, Finish.CALLS)
    assert repairer.live_repairs == (repairs or ["call_from_text"])
    assert (reply.model, reply.prompt_tokens, reply.output_tokens) == ("own_model", 11, 7)
    assert reply.reasoning == output.reasoning
    assert b"own_extra" in sent
    assert (repairer.changed, repairer.streaming) == (True, stream)


@each_api
@streamed_or_not
@pytest.mark.parametrize(
    "output",
    [
        Output(TAGGED_CALL[:-25], is_cut=True),
        Output(f"{TAGGED_CALL}\n{ROME_CALL[:-25]}", is_cut=True),
        Output(TAGGED_CALL[:-25]),
        Output(calls=[("GET_WEATHER", QUOTED)], is_cut=True),
        Output(TAGGED_CALL, [("get_weather", GOOD)]),
        Output(f"You could write {TAGGED_CALL} to call it."),
        Output("It is sunny.", reasoning=TAGGED_CALL),
        Output(calls=[("get_forecast", QUOTED), ("get_weather", '{"city": "3", "days": "three"}')]),
    ],
)
def test_a_reply_that_cannot_be_repaired_for_sure_is_untouched(api, stream, output):
    assert_untouched(api, server_reply(api, output, stream))


@each_api
def test_a_reply_that_used_all_its_tokens_is_untouched(api):
    limit = {"max_tokens": 7, "max_output_tokens": 7, "options": {"num_predict": 7}}
    assert_untouched(api, server_reply(api, Output(TAGGED_CALL)), request_body(api, **limit))


@each_api
def test_a_stream_that_breaks_off_or_fails_goes_out_as_it_came(api):
    reply = server_reply(api, Output(f"Sure.\n{TAGGED_CALL}"))
    events = events_of(reply)
    for end in range(0, len(reply) - len(events[-1]), 97):
        assert_untouched(api, reply[:end], whole=False)
    error = b'{"error": "out of memory"}\n'
    error = error if api is Api.OLLAMA_CHAT else b"data: %b\n" % error
    assert_untouched(api, b"".join(events[:-1]) + error + events[-1])


def test_other_apis_errors_and_several_choices_are_untouched():
    assert_untouched(Api.COMPLETIONS, sse({"choices": [{"text": TAGGED_CALL}]}), {"prompt": "Go"})
    assert_untouched(Api.CHAT, encoded(answering(TAGGED_CALL)), status=500)
    assert_untouched(Api.CHAT, sse(chunk("stop", content=TAGGED_CALL), chunk("stop", 1, content="Hi")))


def test_a_name_or_string_that_proves_harmless_is_released_at_once():
    def piece(**function):
        return sse(chunk(tool_calls=[{"index": 0, "function": function}]), done=False)

    repairer = start_repairer(Api.CHAT)
    first, second = piece(name="get_"), piece(name="weather")
    assert (repairer.feed(first), repairer.feed(second)) == (b"", first + second)
    first, second = piece(arguments='{"days": "so'), piece(arguments='on"}')
    assert (repairer.feed(first), repairer.feed(second)) == (b"", first + second)


def test_arguments_flow_until_the_string_to_correct():
    arguments = json.dumps({"city": "x" * 400, "days": "3"})
    *events, finish, usage, done = events_of(
        server_reply(Api.CHAT, Output(calls=[("get_weather", arguments)]))
    )
    repairer = start_repairer(Api.CHAT)
    early = repairer.feed(b"".join(events))
    assert len(events_of(early)) >= len(events) - 2
    late = repairer.feed(finish + usage + done)
    assert late.endswith(finish + usage + done)
    assert read_reply(Api.CHAT, early + late).calls[0].raw == arguments.replace('"3"', "3")


@pytest.mark.parametrize(
    "pieces",
    [
        [{"index": 0, "function": {"name": "Get_"}}, {"index": 0, "function": {"name": "Weather"}}, QUOTED],
        [{"function": {"name": "GET_WEATHER", "arguments": part}} for part in (QUOTED[:9], QUOTED[9:])],
        [{"index": 0, "function": {"name": "GET_WEATHER", "arguments": json.loads(QUOTED)}}],
        [{"index": 0, "function": {"name": "get_weather"}}, json.dumps(QUOTED)],
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_the_ways_in_which_servers_stream_a_call(pieces, count):
    entries = [
        {"index": 0, "function": {"arguments": each}} if type(each) is str else each for each in pieces
    ]
    chunks = []
    for number in range(count):
        chunks += [chunk(tool_calls=[entries[0] | {"id": f"c{number}"}])]
        chunks += [chunk(tool_calls=[entry]) for entry in entries[1:]]
    after = read_repaired(Api.CHAT, sse(*chunks, chunk("tool_calls")))
    assert calls_of(after) == [("get_weather", json.loads(GOOD))] * count


@pytest.mark.parametrize(
    "reply",
    [
        sse(chunk("stop", role="assistant", content=f"Sure.\n{TAGGED_CALL}")),
        sse(chunk(content=f"Sure.\n{TAGGED_CALL}")),
        sse(chunk(content=f"Sure.\n{TAGGED_CALL}"), chunk("tool_calls"), done=False),
    ],
)
def test_the_ways_in_which_servers_end_a_chat_stream(reply):
    after = read_repaired(Api.CHAT, reply)
    assert (after.text, calls_of(after), after.finish) == ("Sure.", [PARIS], Finish.CALLS)


def test_a_character_that_is_split_between_two_events_is_kept():
    halves = (chunk(content="Sun \ud83c"), chunk(content=f"\udf26.\n{TAGGED_CALL.replace('Paris', '🌦')}"))
    after = read_repaired(Api.CHAT, sse(*halves, chunk("stop")))
    assert (after.text, calls_of(after)) == ("Sun 🌦.", [("get_weather", {"city": "🌦"})])


def test_blocks_after_one_that_held_only_a_call_move_up():
    events = events_of(server_reply(Api.MESSAGES, Output(TAGGED_CALL, step=99)))
    thinking = events_of(server_reply(Api.MESSAGES, Output(reasoning="Hm.")))[1:-2]
    later = b"".join(thinking).replace(b'"index": 0', b'"index": 1')
    _, sent = repaired(Api.MESSAGES, b"".join([*events[:-2], later, *events[-2:]]))
    starts = [event for event in read_events(sent) if "content_block" in event]
    assert [(each["index"], each["content_block"]["type"]) for each in starts] == [
        (0, "thinking"),
        (1, "tool_use"),
    ]


@pytest.mark.parametrize("text", [TAGGED_CALL, f"Sure.\n{TAGGED_CALL}"])
@pytest.mark.parametrize(
    "quirk",
    [
        lambda body: re.sub(rb'"(output_index|content_index|sequence_number)": \d+, ', b"", body),
        lambda body: b"own_other".join(body.rsplit(b"own_item_0", 1)),  # a new id in the last event
        lambda body: b"".join(event for event in events_of(body) if b"output_text.delta" not in event),
        lambda body: b"".join(event for event in events_of(body) if b".done" not in event),
    ],
)
def test_the_ways_in_which_servers_stream_a_response(text, quirk):
    _, sent = repaired(Api.RESPONSES, quirk(server_reply(Api.RESPONSES, Output(text))))
    after = read_reply(Api.RESPONSES, sent)
    assert (after.text.strip(), calls_of(after)) == (text.removesuffix(TAGGED_CALL).strip(), [PARIS])
    assert b"<too" not in sent and b"call>" not in sent


def test_a_request_with_legacy_functions_gets_a_function_call():
    body = request_body(Api.CHAT, tools=()) | {"functions": [WEATHER["function"]]}
    _, sent = repaired(Api.CHAT, encoded(answering(TAGGED_CALL)), body)
    (choice,) = json.loads(sent)["choices"]
    assert (choice["finish_reason"], choice["message"]["function_call"]["name"]) == (
        "function_call",
        "get_weather",
    )


def test_parallel_tool_calls_and_tool_choice_are_respected():
    reply = server_reply(Api.CHAT, Output(f"{TAGGED_CALL}\n{ROME_CALL}"))
    assert calls_of(read_repaired(Api.CHAT, reply, request_body(Api.CHAT, parallel_tool_calls=False))) == [
        PARIS
    ]
    other = function("other", {})
    assert_untouched(Api.CHAT, reply, request_body(Api.CHAT, (WEATHER, other), tool_choice=other))
    assert repaired(Api.CHAT, reply, request_body(Api.CHAT, (WEATHER, other), tool_choice=WEATHER))[0].changed


def test_a_quoted_call_is_handed_over_only_on_request():
    reply = server_reply(Api.CHAT, Output(f"I will call it:\n```xml\n{TAGGED_CALL}\n```\nOne moment."))
    assert_untouched(Api.CHAT, reply)
    assert calls_of(read_repaired(Api.CHAT, reply, accept_quoted=True)) == [PARIS]


@each_api
@streamed_or_not
def test_numbers_stay_exact(api, stream):
    big = 2**70 + 1
    text = f'<tool_call>{{"name": "get_weather", "arguments": {{"city": "P", "days": {big}}}}}</tool_call>'
    native = ("get_weather", f'{{"id": {big}, "days": "{big}"}}')
    for output, count in ((Output(text, step=999), 1), (Output(calls=[native], step=999), 2)):
        repairer, sent = repaired(api, server_reply(api, output, stream))
        assert repairer.changed
        assert len(re.findall(rb"(?<=[ :])%d[,}]" % big, sent)) >= count


@streamed_or_not
def test_responses_namespaces_and_custom_tools(stream):
    namespace = {"type": "namespace", "name": "mcp", "tools": [{"type": "function", **WEATHER["function"]}]}
    body = request_body(Api.RESPONSES) | {"tools": [namespace, {"type": "custom", "name": "patch"}]}

    def last_items(output):
        _, sent = repaired(Api.RESPONSES, server_reply(Api.RESPONSES, output, stream), body)
        events = read_events(sent)
        done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
        items = events[-1].get("response", events[-1])["output"]
        assert done == (items if stream else [])
        return [(item["type"], item.get("namespace"), item["name"], item.get("input")) for item in items]

    weather = ("function_call", "mcp", "get_weather", None)
    patch = '<tool_call>{"name": "patch", "arguments": {"input": "a\\nb"}}</tool_call>'
    assert last_items(Output(TAGGED_CALL + patch)) == [weather, ("custom_tool_call", None, "patch", "a\nb")]
    assert last_items(Output(calls=[("mcp__get_weather", GOOD)])) == [weather]


def test_a_compressed_document_is_decompressed_only_if_it_changes():
    headers = [("Content-Encoding", "gzip")]
    assert_untouched(Api.CHAT, gzip.compress(encoded(answering("Hi"))), headers=headers)
    repairer, sent = repaired(Api.CHAT, gzip.compress(encoded(answering(TAGGED_CALL))), headers=headers)
    assert repairer.changed and calls_of(read_reply(Api.CHAT, sent)) == [PARIS]
    stream = gzip.compress(server_reply(Api.CHAT, Output(TAGGED_CALL)))
    assert start_repairer(Api.CHAT, headers=headers).feed(stream) == stream


@each_api
@streamed_or_not
def test_white_space_is_no_output(api, stream):
    outputs = (Output(), Output("\n"), Output("a"), Output(reasoning="a"), Output(calls=[("f", "{}")]))
    seen = [repaired(api, server_reply(api, output, stream))[0].has_output for output in outputs]
    assert seen == [False, False, True, True, True]


@pytest.mark.parametrize("api", [Api.MESSAGES, Api.RESPONSES])
def test_a_keep_alive_releases_the_start_of_a_block_that_has_no_text_yet(api):
    opening = b"".join(events_of(server_reply(api, Output("Hi")))[:2])
    repairer = start_repairer(api)
    assert repairer.feed(opening) + repairer.keep_alive() == opening
    assert (repairer.is_holding, repairer.keep_alive()) == (False, b"")


def test_held_events_give_the_garbage_collector_no_work():
    events = events_of(server_reply(Api.CHAT, Output(TAGGED_CALL.replace("Paris", "x" * 4000))))[:-3]
    repairer = start_repairer(Api.CHAT)
    repairer.feed(b"".join(events[:20]))
    gc.collect(1)
    before = len(gc.get_objects())
    assert repairer.feed(b"".join(events[20:])) == b""
    gc.collect(1)
    assert len(gc.get_objects()) - before < len(events) / 2


@streamed_or_not
def test_held_bytes_are_bounded(monkeypatch, stream):
    monkeypatch.setattr(reply_module, "MAX_HELD_BYTES", 5000)
    reply = server_reply(Api.CHAT, Output(TAGGED_CALL.replace("Paris", "x" * 6000), step=99), stream)
    repairer, sent = start_repairer(Api.CHAT), b""
    for start in range(0, len(reply), 500):
        assert start - len(sent) <= 5000
        sent += repairer.feed(reply[start : start + 500])
    assert sent + repairer.end(whole=True) == reply


@streamed_or_not
@pytest.mark.parametrize("step", ["add", "hand_over"])
def test_a_bug_in_repair_lets_the_reply_pass(monkeypatch, caplog, stream, step):
    monkeypatch.setattr(reply_queue.TextCallWatcher, step, lambda *_: 1 / 0)
    assert_untouched(Api.CHAT, server_reply(Api.CHAT, Output(TAGGED_CALL), stream))
    assert "ZeroDivisionError" in caplog.text


def test_each_dialect_is_handed_over_however_it_is_streamed():
    for number, example in enumerate(corpus.DIALECT_EXAMPLES[::3]):
        api, names = EDITED_APIS[number % 4], [call["name"] for call in example["calls"]]
        body = request_body(api, [function(name, {}) for name in set(names)])
        whole, streamed = (
            read_repaired(api, server_reply(api, Output(example["text"], step=3), stream), body)
            for stream in (False, True)
        )
        assert [call.name for call in whole.calls] == names, example["text"]
        assert (streamed.text.split(), calls_of(streamed)) == (whole.text.split(), calls_of(whole))


def test_events_of_any_shape_pass(caplog):
    random = Random(3)

    def spoil(value):
        if random.random() < 0.03:
            return random.choice((None, 1, "x", [], {}, [1], [{}], {"a": 1}))
        if type(value) is dict:
            return {key: spoil(member) for key, member in value.items()}
        return list(map(spoil, value)) if type(value) is list else value

    for api in EDITED_APIS * 50:
        reply = server_reply(
            api, Output("Hi <b>", [("get_weather", GOOD)], "Hm", step=9), random.random() < 0.7
        )
        assert_untouched(api, re.sub(rb"\{.*", lambda found: encoded(spoil(json.loads(found[0]))), reply))
    assert caplog.text == ""


@each_api
def test_nothing_is_lost_or_doubled(api):
    random = Random(api.value)
    prose = [
        "It is sunny.",
        "Né 🌦 <b>x</b>",
        "a = {1: [2]}",
        "```sh\nls\n```",
        "Use `get_weather`.",
        "[1] ok",
    ]
    for _ in range(50):
        cities = [f"C{random.randrange(99)}" for _ in range(random.randrange(3))]
        before, after = (random.sample(prose, random.randrange(3)) for _ in range(2))
        is_native, name = random.random() < 0.4, random.choice(["get_weather", "Get_weather"])
        arguments = [json.dumps({"city": city, "days": random.choice([3, "3"])}) for city in cities]
        written = [f'<tool_call>{{"name": "{name}", "arguments": {each}}}</tool_call>' for each in arguments]
        text = random.choice(["\n", "\n\n"]).join(before + ([] if is_native else written) + after)
        calls = [(name, each) for each in arguments] if is_native else []
        output = Output(text, calls, random.choice(["", "Hm."]), step=random.choice([1, 3, 10, 500]))
        reply = server_reply(api, output, random.random() < 0.8)
        repairer, sent = repaired(api, reply, random=random)
        got = read_reply(api, sent)
        assert got.text.split() == " ".join(before + after).split(), text
        assert calls_of(got) == [("get_weather", {"city": city, "days": 3}) for city in cities], text
        assert got.reasoning == output.reasoning
        assert repairer.changed == (sent != reply)
        assert sent == repaired(api, reply)[1], "where the pieces are cut makes no difference"
