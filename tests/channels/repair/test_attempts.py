"""How many requests a turn may cost, and what is remembered of it."""

from dataclasses import replace

import pytest

from tests.support.replies import TAGGED_CALL, answering, asking, encoded, exchange, tool_call, user
from turntap.channels.draft import RewriteOptions
from turntap.channels.repair import attempts
from turntap.channels.repair.attempts import MAX_EXTRA_REQUESTS, TurnAttempts
from turntap.channels.repair.memory import PlanMemory
from turntap.channels.repair.plan import RepairPlan
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import read_request
from turntap.wire.types import Api

REFUSAL = (400, {"error": "m does not support tools"})
CRASH = (500, {"error": "error parsing tool call: raw='{', err=unexpected end of JSON input"})
OTHER_ERROR = (500, {"error": "Oops"})
NATIVE_CALL, TEXT_CALL = (200, answering(None, tool_call())), (200, answering(TAGGED_CALL))


def take_turn(memory, with_tools, without_tools=TEXT_CALL, **fields):
    """Return a letter for each request: N where its tools were native, and P where they were in the prompt."""
    body, sent = asking(**fields), ""
    turn = TurnAttempts(memory, read_request(Api.CHAT, encoded(body)), RewriteOptions())
    planned = turn.first()
    while planned:
        sent += "P" if planned.needs_translator else "N"
        status, reply = without_tools if planned.needs_translator else with_tools
        made = exchange(body, reply, status=status, channel="repair", sent_body=planned.sent.body)
        made.notes["live_repairs"] = list(planned.live_repairs)
        planned = turn.after(classify_exchange(made, STACK_RULES))
    return sent + "!" * turn.gave_up


@pytest.fixture
def memory():
    return PlanMemory()


def test_a_refusal_is_remembered_for_its_model_until_that_is_forgotten(memory):
    assert [take_turn(memory, REFUSAL) for _ in range(3)] == ["NP", "P", "P"]
    assert take_turn(memory, NATIVE_CALL, model="other") == "N"
    memory.forget("m")
    assert take_turn(memory, NATIVE_CALL) == "N"


def test_crashes_between_good_calls_leave_the_model_native(memory):
    assert [take_turn(memory, reply) for reply in (CRASH, NATIVE_CALL) * 3] == ["NP", "N"] * 3


def test_a_parser_that_keeps_failing_is_bypassed_for_ever_longer_spells(memory):
    turns = [take_turn(memory, CRASH) for _ in range(44)]
    assert turns == ["NP", "NP", *["P"] * 8, "NP", *["P"] * 32, "NP"]


def test_a_plan_that_never_works_is_tried_ever_more_rarely(memory):
    turns = [take_turn(memory, REFUSAL, OTHER_ERROR, seed=number) for number in range(200)]
    assert [number for number, sent in enumerate(turns) if sent != "N"] == [0, 1, 10, 43, 172]
    assert set(turns) == {"N", "NP!"}


def test_one_hopeless_request_does_not_stop_the_repair_of_others(memory):
    assert [take_turn(memory, REFUSAL, OTHER_ERROR) for _ in range(3)] == ["NP!", "N", "N"]
    assert take_turn(memory, REFUSAL, seed=1) == "NP"


def test_a_busy_server_says_nothing_against_a_plan(memory):
    assert [take_turn(memory, REFUSAL, (429, {"error": "Busy"})) for _ in range(4)] == ["NP"] * 4


def test_tools_that_only_seem_dropped_go_in_the_prompt_for_good_once_that_brings_a_call(memory):
    tool = asking()["tools"][0]
    tools = [tool | {"function": tool["function"] | {"description": "Looks it up for you. " * 200}}]
    too_few_tokens, prose = (200, answering("No idea.", tokens=(20, 4))), (200, answering("Still no idea."))
    replies = (prose, TEXT_CALL, prose)
    assert [take_turn(memory, too_few_tokens, each, tools=tools) for each in replies] == ["NP", "NP", "P"]


def test_extra_requests_are_bounded(memory, monkeypatch):
    def one_more_step(plan, _):
        return replace(plan, dropped_fields=plan.dropped_fields | {str(len(plan.dropped_fields))})

    monkeypatch.setattr(attempts, "next_plan", one_more_step)
    assert take_turn(memory, OTHER_ERROR, messages=[user("Hi")]) == "N" * (1 + MAX_EXTRA_REQUESTS) + "!"


def test_the_memory_is_bounded_and_joins_what_turns_learn_side_by_side(memory):
    for plan in (RepairPlan(tools_in_prompt=True), RepairPlan(results_as_text=True)):
        memory.of("m", Api.CHAT).note_success(plan, parser_failed=False)
    assert memory.of("m", Api.CHAT).plan == RepairPlan(tools_in_prompt=True, results_as_text=True)
    for number in range(1000):
        memory.of(str(number), Api.CHAT)
    assert not memory.has_plan("m", Api.CHAT)
