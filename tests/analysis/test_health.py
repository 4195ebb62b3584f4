"""What the rate `healthy` counts."""

import pytest

from tests.support.analysis import table_from_turns
from tests.support.turns import turn
from turntap.analysis import GroupBy
from turntap.analysis.diagnosis.build import diagnose
from turntap.analysis.health import is_healthy
from turntap.analysis.report.build import build_report
from turntap.classify.catalogue import Blame
from turntap.wire.types import ToolCall

BAD_CALL = ToolCall("get_time", {}, errors=("missing_required_arg",))
HEALTHY = [
    turn(),
    turn("no_call"),
    turn("no_call", offered=False),
    turn("text_call", channel="text"),
    turn(findings=["cache_broken"]),
    turn(attempt_outcomes=["server_error", "native_call"]),
]
UNHEALTHY = [
    turn("rejection", cause="tools_unsupported"),
    turn("no_call", findings=["prompt_truncated"]),
    turn(findings=["loop"]),
    turn(valid=False, calls=[BAD_CALL]),
    turn("text_call", tools_sent=True, blame=Blame.STACK),
    turn("empty", cause="no_output"),
    turn("retry_exhaustion", cause="recorder_stopped"),
]


def healthy(turns, *by):
    return [group.healthy for group in build_report(table_from_turns(turns), by=by).groups]


def test_the_turns_that_are_not_healthy_are_those_that_diagnose_explains():
    assert all(map(is_healthy, HEALTHY))
    assert {is_healthy(each) for each in UNHEALTHY} == {False}
    [rate] = healthy(HEALTHY + UNHEALTHY)
    found = diagnose(table_from_turns(HEALTHY + UNHEALTHY)).diagnoses
    assert (rate.successes, rate.turns) == (len(HEALTHY), len(HEALTHY + UNHEALTHY))
    assert rate.turns - rate.successes == sum(each.turns for each in found if each.cause != "cache_broken")
    assert rate.worst_case == rate.episode_mean


@pytest.mark.parametrize("cause", ["recorder_stopped", "not_captured"])
def test_a_turn_whose_end_was_not_seen_does_not_count(cause):
    assert healthy([turn("cancelled", cause=cause)]) == [None]
    [rate] = healthy([turn(), turn("cancelled", cause=cause)])
    assert (rate.episode_mean, rate.turns) == (1, 1)


def test_by_tool_a_turn_is_judged_by_its_calls_of_that_tool():
    both = turn(valid=False, calls=[ToolCall("get_weather", {}), BAD_CALL])
    assert [rate.episode_mean for rate in healthy([both], GroupBy.TOOL)] == [1, 0]
