"""A count that does not grow with the history, on each API, and the healthy episodes that look the same."""

import json

import pytest

from tests.support.labelled import diagnoses, record_episode
from tests.support.replies import WEATHER, answering, tool_call, user
from turntap.index.open_store import open_store

CUT, LOST = "context_cut_silently", "tool_result_not_rendered"
FUNCTION = WEATHER["function"]
QUESTION = user("What is the weather? " + "word " * 1000)


def result(number):
    return f"Page {number}: " + "word " * 300


def history(results, calling, answering_call):
    pairs = ((calling(n), answering_call(f"c{n}", text)) for n, text in enumerate(results))
    return [QUESTION, *(message for pair in pairs for message in pair)]


def chat(results, count):
    def calling(n):
        return {"role": "assistant", "tool_calls": [tool_call(f'{{"city": "{n}"}}', call_id=f"c{n}")]}

    sent = history(results, calling, lambda id, text: {"role": "tool", "tool_call_id": id, "content": text})
    reply = answering(None, *calling(len(results))["tool_calls"], tokens=(count, 17))
    return "/v1/chat/completions", {"messages": sent, "tools": [WEATHER]}, reply


def ollama_chat(results, count):
    def calling(n):
        function = {"name": "get_weather", "arguments": {"city": f"{n}"}}
        return {"role": "assistant", "tool_calls": [{"function": function}]}

    sent = history(results, calling, lambda _, text: {"role": "tool", "content": text})
    reply = {"message": calling(len(results)), "done": True, "prompt_eval_count": count, "eval_count": 17}
    return "/api/chat", {"messages": sent, "tools": [WEATHER], "stream": False}, reply


def messages(results, count):
    def calling(n):
        block = {"type": "tool_use", "id": f"c{n}", "name": "get_weather", "input": {"city": f"{n}"}}
        return {"role": "assistant", "content": [block]}

    sent = history(
        results, calling, lambda id, text: user([{"type": "tool_result", "tool_use_id": id, "content": text}])
    )
    tools = [{"name": "get_weather", "input_schema": FUNCTION["parameters"]}]
    usage = {"input_tokens": count, "output_tokens": 17}
    reply = calling(len(results)) | {"type": "message", "stop_reason": "tool_use", "usage": usage}
    return "/v1/messages", {"messages": sent, "tools": tools}, reply


def responses(results, count):
    def calling(n):
        return {
            "type": "function_call",
            "call_id": f"c{n}",
            "name": "get_weather",
            "arguments": f'{{"city":"{n}"}}',
        }

    sent = history(
        results, calling, lambda id, text: {"type": "function_call_output", "call_id": id, "output": text}
    )
    usage = {"input_tokens": count, "output_tokens": 17}
    reply = {"object": "response", "status": "completed", "output": [calling(len(results))], "usage": usage}
    return "/v1/responses", {"input": sent, "tools": [{"type": "function", **FUNCTION}]}, reply


APIS = [chat, ollama_chat, messages, responses]


def growing(api, *counts):
    return [api([result(n) for n in range(turn)], count) for turn, count in enumerate(counts)]


def record(db, turns, context=None, trained=None):
    model_info = {"general.architecture": "a", "a.context_length": trained}
    lookups = {
        "/api/version": {"version": "0.24.0"},
        "/api/show": {"capabilities": ["tools"], "model_info": model_info},
        "/api/ps": {"models": [{"name": "m", "context_length": context}]},
    }
    common = {"status": 200, "content_type": "application/json"}
    exchanges = [
        common | {"path": path, "request": request | {"model": "m"}, "response": json.dumps(reply)}
        for path, request, reply in turns
    ]
    record_episode(db, {"name": "r", "lookups": lookups if context else {}, "exchanges": exchanges})


def reasons(db, turns, context=None):
    record(db, turns, context)
    with open_store(db, print) as store:
        stored = list(store.turns())
    assert len({turn.episode for turn in stored}) == 1
    return [" ".join(f.reason for f in turn.findings if f.code.startswith("prompt_")) for turn in stored]


@pytest.mark.parametrize("context", [4096, None])
@pytest.mark.parametrize("api", APIS)
def test_a_count_that_falls_is_a_cut_and_stays_one_while_it_grows_again(db, api, context):
    # The count is far above the floor, so no turn shows the cut by itself.
    found = reasons(db, growing(api, 3001, 3501, 4001, 3101, 3461, 3821), context)
    assert found == ["", "", "", CUT, CUT, CUT]


@pytest.mark.parametrize("api", APIS)
def test_a_count_that_barely_grows_at_a_full_context_is_a_cut(db, api):
    assert reasons(db, growing(api, 3601, 4001, 4013), 4096) == ["", "", CUT]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("counts", "context", "found"),
    [
        ((1243, 1277, 1273, 1279), 1280, ["", "", CUT, CUT]),
        ((1183, 1215, 1247, 1279), 1280, [""] * 4),
        ((1243, 1277, 1273, 1279), 4096, [""] * 4),
    ],
    ids=["at the limit", "just fits", "with room"],
)
def test_a_count_that_falls_a_little_is_a_cut_only_at_the_limit(db, api, counts, context, found):
    turns = [api(["It is sunny and warm."] * turn, count) for turn, count in enumerate(counts)]
    assert reasons(db, turns, context) == found


@pytest.mark.parametrize("context", [32768, None])
@pytest.mark.parametrize("api", APIS)
def test_a_count_that_grows_only_by_the_calls_lacks_the_results(db, api, context):
    assert reasons(db, growing(api, 1201, 1224, 1247, 1271), context) == ["", LOST, LOST, LOST]
    found = diagnoses(db)[0]
    assert (found["cause"], found["blame"]) == ("prompt_part_lost", "stack")
    assert found["where"] in ("messages[2]", "messages[2].content[0]", "input[2]")


@pytest.mark.parametrize("context", [32768, None])
@pytest.mark.parametrize(
    "counts",
    [(1201, 1541, 1881, 2221), (1201, 331, 334, 329), (151, 151, 151, 151), (11, 12, 13, 14)],
    ids=["whole", "without the cached tokens", "always the same", "made up"],
)
def test_other_counts_are_healthy(db, counts, context):
    assert reasons(db, growing(chat, *counts), context) == [""] * 4


@pytest.mark.parametrize(("words", "growth"), [(100, 24), (900, 451)], ids=["a short result", "half of one"])
def test_less_need_be_missing_where_the_context_is_known_to_have_room(db, words, growth):
    assert reasons(db, [chat([], 1201), chat(["word " * words], 1201 + growth)], 32768) == ["", LOST]


def test_a_gateway_may_count_a_dense_result_by_its_length(db):
    table = "1 " * 600
    assert reasons(db, [chat([], 1201), chat([table], 1223 + len(table) // 4)], 32768) == ["", ""]


def test_a_test_double_may_count_in_tens(db):
    assert reasons(db, growing(chat, 1200, 1210, 1220)) == [""] * 3


def test_a_harness_may_clear_old_results(db):
    cleared = chat(["[cleared]", result(1), result(2)], 3901)
    assert reasons(db, [*growing(chat, 3001, 3501, 4001), cleared], 4096) == [""] * 4


def test_a_cut_ends_when_the_harness_shortens_its_history(db):
    cleared = chat(["[cleared]", result(1), "Rain."], 3401)
    assert reasons(db, [*growing(chat, 3601, 4001, 3101), cleared], 4096) == ["", "", CUT, ""]


def test_a_template_may_leave_out_tools_that_must_not_be_called(db):
    first, (path, request, reply) = growing(chat, 3901, 3701)
    assert reasons(db, [first, (path, request | {"tool_choice": "none"}, reply)], 4096) == ["", ""]


@pytest.mark.parametrize(
    "change",
    [{"reasoning_content": "word " * 900}, {"content": f"<think>{'word ' * 900}</think>"}],
    ids=["in its field", "in the text"],
)
def test_a_template_may_drop_thinking_once_the_user_speaks_again(db, change):
    path, request, _ = chat([result(0)], 0)
    request["messages"][1] |= change
    later = [*request["messages"], {"role": "assistant", "content": "Sunny."}, user("And now?")]
    turns = [
        (path, request, answering("Sunny.", tokens=(3901, 2))),
        (path, request | {"messages": later}, answering("Rain.", tokens=(3021, 2))),
    ]
    assert reasons(db, turns, 4096) == ["", ""]


def test_a_server_may_drop_an_earlier_image(db):
    turns = growing(chat, 3901, 3101)
    picture = user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])
    turns = [(path, each | {"messages": [picture, *each["messages"]]}, reply) for path, each, reply in turns]
    assert reasons(db, turns, 4096) == ["", ""]


def test_the_suggested_context_fits_the_largest_request_of_the_run(db):
    path, request, reply = chat([], 0)
    large = (path, request | {"messages": [user("other " * 20_000)]}, reply | {"usage": None})
    record(db, [*growing(chat, 3601, 4001, 3101), large], 4096)
    assert "num_ctx 65536" in diagnoses(db)[0]["fix"]


@pytest.mark.parametrize(
    ("trained", "size", "words"),
    [
        (131072, 8192, "needs about"),
        (6000, 6000, "can grow no further"),
        (4096, 8192, "trained for only 4,096"),
    ],
)
def test_the_suggested_context_allows_for_the_trained_length(db, trained, size, words):
    record(db, growing(chat, 3601, 4001, 3101), 4096, trained)
    fix = diagnoses(db)[0]["fix"]
    assert f"num_ctx {size}" in fix
    assert words in fix
