"""A diagnosis of a study whose tasks failed."""

import shlex

import pytest

from tests.support.replies import WEATHER, answering, asking, exchange
from tests.support.studies import calls, play, refusal, store_study
from turntap.wire.exchange import Ending

WORDY = {"function": WEATHER["function"] | {"description": "Gets the weather in a city. " * 40}}


def evidence(cli, *runs):
    arms = cli("diagnose", *runs, "--format", "json").json.get("tasks", ())
    return {arm["arm"]: {name: count for name, count in arm["evidence"].items() if count} for arm in arms}


def said(result):
    return " ".join((result.out + result.err).split())


def prose():
    return [exchange(reply=answering("I cannot look up the weather."))]


def cut_off(ending=Ending.CLIENT_LEFT):
    return [exchange(status=None, ending=ending)]


@pytest.mark.parametrize("form", ["table", "md", "csv", "jsonl", "html"])
def test_failed_tasks_with_healthy_turns_are_never_nothing_wrong_or_the_models_fault(cli, db, form):
    store_study(db, *(play("sum", repeat, calls(), 1) for repeat in (1, 2, 3)))
    out = said(cli("report" if form == "html" else "diagnose", "paper", "--format", form))
    assert out.count("The task failed in 3 of 3 plays") == 1
    assert ("3 with no fault seen" in out, "not proof that the model is at fault" in out) == (True, True)
    assert ("nothing wrong" in out, "model's fault" in out) == (False, False)


def test_a_study_whose_tasks_succeeded_has_nothing_wrong(cli, db):
    store_study(db, play("sum", 1, calls()), play("sum", 1, calls(), 1, arm="two/m/native"))
    assert cli("diagnose", "paper:one", "--format", "json").json == {"diagnoses": []}
    assert "Found nothing wrong in 1 turn." in cli("diagnose", "paper:one").out
    assert "The task failed in 1 of 2 plays" in cli("diagnose").out


@pytest.mark.parametrize(
    ("turns", "status", "ending", "expected"),
    [
        (refusal, 1, "refused", "serving_fault"),
        (lambda: calls(name="nonesuch"), 1, "answered", "model_fault"),
        (lambda: [*calls(name="nonesuch"), *refusal()], 1, "refused", "serving_fault"),
        (lambda: [*calls(), *cut_off()], None, "timed_out", "timed_out"),
        (lambda: [*refusal(), *calls()], None, "timed_out", "serving_fault"),
        (lambda: [*calls(), *cut_off()], 1, "abandoned", "other_fault"),
        (prose, 1, "answered", "no_fault_seen"),
        (lambda: cut_off(Ending.STOPPED), 1, "abandoned", "not_checked"),
        (list, 1, "no_request", "no_request"),
        (list, 1, "answered", "not_checked"),
        (calls, 1, "answered", "no_fault_seen"),
    ],
)
def test_a_failed_play_is_counted_once_by_what_its_own_turns_show(cli, db, turns, status, ending, expected):
    survivor = play("other", 1, [*refusal(), *calls()])
    store_study(db, survivor, play("sum", 1, turns(), status, ending))
    assert evidence(cli) == {"one/m/native": {expected: 1}}
    [group] = cli("report", "--format", "json").json["groups"]
    coarse = {"serving_fault": "stack", "model_fault": "model", "other_fault": "other"}
    coarse |= dict.fromkeys(("no_fault_seen", "not_checked"), "none_seen")
    assert group["failed_plays"][coarse.get(expected, expected)] == 1


def test_plays_of_an_arm_that_never_calls_a_tool_are_not_said_to_show_nothing(cli, db):
    store_study(db, *(play("weather", repeat, prose(), 1) for repeat in (1, 2)))
    assert evidence(cli) == {"one/m/native": {"no_call": 2}}


def test_a_serving_fault_that_is_a_guess_is_only_suspected(cli, db):
    dropped = exchange(asking(tools=[WORDY]), answering("No.", tokens=(12, 2)))
    store_study(db, play("weather", 1, [dropped], 1))
    [diagnosis] = cli("diagnose", "--format", "json").json["diagnoses"]
    assert (diagnosis["blame"], diagnosis["guess"]) == ("stack", True)
    assert evidence(cli) == {"one/m/native": {"suspected_serving_fault": 1}}


def test_a_harness_that_never_sent_a_request_is_not_an_empty_database(cli, db):
    store_study(db, play("sum", 1, (), 127, "no_request"))
    out = said(cli("diagnose"))
    assert ("1 sent no request" in out, "base URL" in out, "empty" in out) == (True, True, False)


def test_a_server_that_died_in_a_play_is_diagnosed_and_the_task_has_not_failed(cli, db):
    store_study(db, play("sum", 1, calls()), play("sum", 2, cut_off(Ending.UNREACHABLE), ending=None))
    found = cli("diagnose", "--format", "json").json
    assert ([each["turns"] for each in found["diagnoses"]], "tasks" in found) == ([1], False)
    assert found["notes"] == ["1 play did not finish, so whether the task succeeded is not known."]


def test_the_printed_command_shows_the_output_of_a_play_that_no_fault_explains(cli, db):
    unexplained = play("What is 2 + 2?", 2, calls(), 1, arm="two/m/native", output="I say 5.")
    store_study(db, play("sum", 1, refusal(), 1, "refused", output="Refused."), unexplained)
    [line] = [line for line in cli("diagnose").out.splitlines() if "turntap plays" in line]
    assert "I say 5." in cli(*shlex.split(line.partition("turntap ")[2])).out
