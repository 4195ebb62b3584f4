"""Ids that are reused or rewritten are a fault only where a model sees them, or results can be confused."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.histories import Call, Refusal, Result, Said, calling

DONE = Said(text="They are the same.")


def two_calls_with(call_id):
    first, second = calling(Call(call_id)), calling(Call(call_id, "b.txt"))
    return [first], [first, Result(call_id), second], [first, Result(call_id), second, Result(call_id), DONE]


def returned_as(given, returned, reply=DONE):
    return [calling(Call(given))], [calling(Call(returned)), Result(returned), reply]


@pytest.mark.parametrize(
    ("call_id", "model"),
    [("functions.read:0", "m"), ("Zk81hGq0Lm3NbV7cXs5DaP2w", "m"), ("000000000", "Devstral-2")],
)
def test_a_later_call_gets_the_same_id(diagnose, api, call_id, model):
    [found] = diagnose(api, *two_calls_with(call_id), model=model)
    assert (found["reason"], found["blame"]) == ("call_id_reused", "stack")
    assert call_id in found["evidence"]
    places = {"messages": "messages[1].content[0].id", "responses": "input[1].call_id"}
    assert found["where"] == places.get(api, "messages[1].tool_calls[0].id")


@pytest.mark.parametrize("api", ["chat", "messages", "ollama"])
def test_two_calls_in_a_reply_share_an_id(reasons, api):
    assert reasons(api, [calling(Call("call_0"), Call("call_0", "b.txt"))]) == [("call_id_reused", "stack")]


@pytest.mark.parametrize(
    ("api", "call_id"), [("chat", "call_0"), ("ollama", "0"), ("chat", ""), ("messages", "")]
)
def test_a_server_may_count_from_zero_in_each_reply(reasons, api, call_id):
    assert reasons(api, *two_calls_with(call_id)) == []


@pytest.mark.parametrize(
    ("api", "call_id", "name"),
    [
        ("messages", "call_0", "read"),
        ("responses", "call_0", "read"),
        ("chat", "call_0", "git-log"),
        ("chat", "call_8f2a91c7", "read"),
    ],
)
def test_a_short_id_that_may_confuse_results_gives_a_guess(diagnose, api, call_id, name):
    first = calling(Call(call_id))
    [found] = diagnose(api, [first], [first, Result(call_id), calling(Call(call_id, "b.txt", name))])
    assert (found["reason"], found["guess"]) == ("call_id_reused", True)


@pytest.mark.parametrize(
    ("returned", "model", "reply"),
    [
        ("functions_read_0", "m", DONE),
        ("toolu_01A", "Kimi-K2", DONE),
        ("", "m", calling(Call("functions.read:1", "b.txt"))),
    ],
)
def test_an_id_that_the_model_wrote_is_rewritten(diagnose, api, returned, model, reply):
    [found] = diagnose(api, *returned_as("functions.read:0", returned, reply), model=model)
    assert (found["reason"], found["blame"], found["guess"]) == ("call_ids_rewritten", "harness", False)


@pytest.mark.parametrize(
    "reply", [Said(), Said(text='<tool_call>{"name": "read", "arguments": {}}</tool_call>')]
)
def test_a_rewritten_id_explains_the_call_that_is_then_lost(reasons, reply, tmp_path):
    assert reasons("chat", *returned_as("functions.read:0", "call_7", reply)) == [
        ("call_ids_rewritten", "harness")
    ]
    with closing(sqlite3.connect(tmp_path / "turntap.db")) as db:
        assert set(db.execute("SELECT blame FROM turns")) == {(None,), ("harness",)}


@pytest.mark.parametrize(
    ("name", "reason"), [("read_1", "call_ids_rewritten"), ("open", "hallucinated_tool")]
)
def test_a_rewritten_id_explains_only_a_name_that_copies_it(reasons, name, reason):
    turns = returned_as("functions.read:0", "read_0", calling(Call("x", name=name)))
    assert reasons("chat", *turns)[0][0] == reason


ID_REFUSED = Refusal("Tool call id was call_old but must be a-z, A-Z, 0-9, with a length of 9.")
OLD, NEW = calling(Call("call_old")), calling(Call("aB3dE6gH9", "b.txt"))


@pytest.mark.parametrize(
    "turns",
    [
        [[OLD, Result("call_old"), ID_REFUSED]],
        [[OLD, Result("call_old"), NEW], [OLD, Result("call_old"), NEW, Result("aB3dE6gH9"), ID_REFUSED]],
    ],
)
def test_who_made_a_refused_id_is_unknown_without_the_reply_that_had_it(diagnose, turns):
    [found] = diagnose("chat", *turns)
    assert (found["reason"], found["blame"], found["guess"]) == ("own_call_id_refused", "unknown", True)
    assert found["where"] == "messages[1].tool_calls[0].id"


@pytest.mark.parametrize(
    ("given", "expected"),
    [("call_old", ("own_call_id_refused", "stack")), ("x1", ("call_ids_rewritten", "harness"))],
)
def test_a_second_refusal_of_an_id_has_the_reason_of_the_first(reasons, given, expected):
    again = [OLD, Result("call_old"), "Try again.", ID_REFUSED]
    assert reasons("chat", *returned_as(given, "call_old", ID_REFUSED), again) == [expected]


@pytest.mark.parametrize(
    ("given", "returned", "model"),
    [
        ("call_8f2a91c7", "toolu_01A", "Qwen3-32B"),
        ("call_8f2a91c7", "", "llama3.1"),
        ("chatcmpl-tool-8f2a91c7", "a1B2c3D4e", "Mistral-Small"),
        ("functions.read:0", "functions.read:5", "Kimi-K2"),
    ],
)
def test_a_harness_may_make_its_own_ids(reasons, api, given, returned, model):
    assert reasons(api, *returned_as(given, returned), model=model) == []
