"""A call or a result that is missing from the history is the harness's fault, and its look-alikes are healthy."""

import pytest

from tests.support.histories import Call, Result, Said, calling, episode
from tests.support.labelled import diagnose_episode

A, B = Call("id-a"), Call("id-b", "b.txt")
ONE, BOTH, DONE = calling(A), calling(A, B), Said(text="They are the same.")
CALLS_MISSING, RESULT_MISSING = (
    [("calls_missing_from_history", "harness")],
    [("tool_result_missing", "harness")],
)


@pytest.mark.parametrize(
    "history",
    [
        [Said(), Result(A.id)],
        [Said(text="One moment."), Result(A.id)],
        [Said(text="One moment."), Result("")],
        [Result(A.id)],
        [Result("")],
        [Said(), "Output: 42"],
    ],
)
def test_a_result_comes_back_without_its_call(reasons, api, history):
    assert reasons(api, [ONE], [*history, calling(A._replace(id="again"))]) == CALLS_MISSING


def test_one_of_two_calls_is_left_out(reasons, api):
    assert reasons(api, [BOTH], [ONE, Result(A.id), Result(B.id), DONE]) == CALLS_MISSING


def test_the_loop_that_follows_is_only_a_symptom(diagnose):
    turns = [[*[Said(), Result(A.id)] * count, ONE] for count in range(5)]
    [found] = diagnose("chat", *turns)
    assert (found["reason"], found["where"], found["turns"]) == (
        "calls_missing_from_history",
        "messages[1]",
        4,
    )


def test_one_of_two_results_is_left_out(diagnose, api):
    [found] = diagnose(api, [BOTH], [BOTH, Result(A.id), DONE])
    places = {"messages": "messages[1].content[1]", "responses": "input[2]"}
    assert (found["reason"], found["where"]) == (
        "tool_result_missing",
        places.get(api, "messages[1].tool_calls[1]"),
    )


@pytest.mark.parametrize("after", [[], ["Continue."], [""]])
def test_no_result_follows_the_call(reasons, api, after):
    assert reasons(api, [ONE], [ONE, *after, DONE]) == RESULT_MISSING


def test_without_ids_a_result_is_missing_only_if_the_model_asks_again(reasons):
    both = calling(Call(""), Call("", "b.txt"))
    assert reasons("ollama", [both], [both, Result(""), calling(Call("", "b.txt"))]) == RESULT_MISSING


@pytest.mark.parametrize(
    "history",
    [
        [BOTH, Result(B.id), Result(A.id)],
        [BOTH, "Both files hold 42."],
        [BOTH, Result(A.id), "Do not open the second file."],
        [BOTH, Result("", "42 and 42")],
        [BOTH, Result(A.id), Result(B.id), Result(B.id, "and a second part")],
        [ONE, calling(B), Result(A.id), Result(B.id)],
        [ONE, Result(A.id), calling(B), Result(B.id)],
        [Said(text="I called read twice."), Result(A.id), Result(B.id)],
        [Said(), "Both files hold 42."],
        [calling(Call("old")), Said(text="[results pruned]"), "Go on.", BOTH, Result(A.id), Result(B.id)],
    ],
)
def test_other_ways_to_return_results_are_healthy(reasons, api, history):
    assert reasons(api, [BOTH], [*history, DONE]) == []


@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
def test_the_server_may_hold_the_call(tmp_path, field):
    written = episode("responses", [ONE], [Result(A.id), DONE])
    written["exchanges"][1]["request"][field] = "resp_1"
    assert diagnose_episode(tmp_path / "turntap.db", written) == []


def test_a_reference_may_stand_for_the_call(tmp_path):
    written = episode("responses", [ONE], [Result(A.id), DONE])
    written["exchanges"][1]["request"]["input"].insert(1, {"type": "item_reference", "id": "fc_1"})
    assert diagnose_episode(tmp_path / "turntap.db", written) == []


@pytest.mark.parametrize(("name", "places"), [("git-log", ["messages[1].tool_calls[0]"]), ("all_tools", [])])
def test_a_result_that_names_its_tool_does_not_answer_another_s_call(db, name, places):
    both = calling(Call(""), Call("", name="git-log"))
    written = episode("ollama", [both, Result(""), Said(text="I could not read it.")])
    written["exchanges"][0]["request"]["messages"][-1]["tool_name"] = name
    assert [each["where"] for each in diagnose_episode(db, written)] == places
