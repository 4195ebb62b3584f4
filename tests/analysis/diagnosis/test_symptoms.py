"""A diagnosis leads with the root cause, and its symptoms are folded under it."""

from tests.support import turns as build
from tests.support.analysis import diagnose


def found(*turns):
    diagnoses = diagnose(turns).record()["diagnoses"]
    return [(each["reason"], each["turns"], each["symptoms"]) for each in diagnoses]


def call(*findings, episode="e"):
    return build.turn("native_call", findings=findings, episode=episode)


def stopped(cause, episode="e"):
    return build.turn("rejection", cause=cause, episode=episode)


def test_a_loop_under_a_cut_prompt_is_its_symptom():
    turns = [call("prompt_truncated"), call("prompt_truncated", "loop"), call("loop"), call("loop")]
    assert found(*turns, stopped("loop_cap")) == [("prompt_truncated", 5, {"loop": 3, "loop_cap": 1})]


def test_a_stop_after_a_loop_is_its_symptom():
    assert found(call("loop"), stopped("client_left")) == [("loop", 2, {"client_left": 1})]


def test_a_loop_after_a_healthy_turn_stands_alone():
    turns = [call("prompt_truncated"), call(), call("loop"), call("loop")]
    assert found(*turns) == [("loop", 2, {}), ("prompt_truncated", 1, {})]


def test_only_the_loop_in_the_same_episode_is_folded():
    turns = [call("prompt_truncated"), call("loop", episode="other"), call("loop")]
    assert found(*turns) == [("prompt_truncated", 2, {"loop": 1}), ("loop", 1, {})]


def test_an_unrelated_failure_is_not_folded():
    assert found(call("loop"), stopped("out_of_memory")) == [("out_of_memory", 1, {}), ("loop", 1, {})]


def test_of_two_equal_faults_the_refusal_comes_first():
    turns = [call("cut_by_max_tokens"), stopped("context_overflow")]
    assert [reason for reason, _, _ in found(*turns)] == ["context_overflow", "cut_by_max_tokens"]


def test_a_loop_of_prose_is_not_also_a_model_that_never_calls():
    turns = [build.turn("no_call", findings=findings, episode="e") for findings in ([], [], ["loop"])]
    assert found(*turns) == [("loop", 1, {})]


def test_faults_that_failed_no_turn_come_last():
    turns = [call("cache_broken", "marker_leaked") for _ in range(3)] + [stopped("bad_request")]
    assert [reason for reason, *_ in found(*turns)] == ["bad_request", "marker_leaked", "cache_broken"]
