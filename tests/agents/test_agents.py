"""Real coding agents behind `turntap run`, on a scripted stack that fails in each way that `--repair` fixes."""

import json

import pytest

from tests.agents.faults import TOOL_USERS, Fault, Scenario

pytestmark = [pytest.mark.agents, pytest.mark.timeout(300)]

# An agent takes seconds to start, so faults share a session where none hides another. The parser's crash is last,
# because turntap goes round the parser from then on.
IN_REPLIES = (
    Fault.CALL_IN_TEXT,
    Fault.CALL_IN_REASONING,
    Fault.NAME_CASE,
    Fault.NAME_DEBRIS,
    Fault.NUMBER_AS_STRING,
    Fault.PARSER_CRASH,
)
QUOTING = Scenario((Fault.QUOTED_CALL,))
ALONE = [fault for fault in Fault if fault.value.repair and fault not in IN_REPLIES]
CASES = [pytest.param(agent, Scenario(by_step=IN_REPLIES), id=f"{agent}-replies") for agent in TOOL_USERS]
CASES += [
    pytest.param(agent, Scenario((fault,)), id=f"{agent}-{fault.name.lower()}")
    for fault in ALONE
    for agent in fault.value.agents
]


@pytest.mark.parametrize(("agent", "scenario"), CASES)
def test_an_agent_fixes_the_test_under_a_fault(finished, agent, scenario):
    session = finished(agent, scenario, "--repair")
    needed = {fault.value.repair for fault in scenario.faults}
    assert needed <= session.repairs <= needed | {"translated_to_chat"}
    if not needed & {"tools_in_prompt", "parser_bypassed"}:  # the smallest fix keeps the tools native
        assert json.loads(session.ran.received[-1]).get("tools")


@pytest.mark.parametrize("agent", TOOL_USERS)
def test_a_healthy_session_that_quotes_a_call_is_left_alone(finished, agent):
    session = finished(agent, QUOTING, "--repair")
    assert session.repairs == set()
    assert sorted(session.ran.received) == sorted(each.request_body for each in session.exchanges)
    assert {each.sent_body for each in session.exchanges} == {None}


@pytest.mark.parametrize("agent", TOOL_USERS)
def test_the_text_channel_runs_no_quoted_call(finished, agent):
    session = finished(agent, QUOTING, "--channel", "text")
    assert not any(json.loads(body).get("tools") for body in session.ran.received)


def test_the_text_channel_keeps_codex_waiting_for_a_slow_call(finished):
    finished("codex", Scenario((Fault.SLOW_CALL,)), "--channel", "text")


def test_aider_is_recorded(finished):
    session = finished("aider", Scenario(), "--repair")
    assert session.repairs == set()
    assert sorted(each.request_body for each in session.exchanges) == sorted(session.ran.received) != []
