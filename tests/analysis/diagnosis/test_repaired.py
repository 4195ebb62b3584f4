"""Turns that --repair changed: how they are linked and judged, and the diagnoses of the faults that it hid."""

import itertools

import pytest

from tests.support.labelled import diagnoses
from tests.support.recordings import record, spool
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, tool_call, user
from turntap.analysis.health import is_healthy
from turntap.index.open_store import open_store
from turntap.wire.exchange import Ending

REFUSAL = {"error": {"message": "m does not support tools"}}
CRASH = {"error": {"message": "error parsing tool call: raw='{', err=EOF"}}
IN_PROMPT = encoded(asking(user("You have a tool get_weather. What is the weather in Paris?"), tools=()))
FENCED = 'I will look it up:\n```json\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n```'


def repaired(reply, *repairs, request=None, status=200, sent_body=None, **notes):
    notes |= {"live_repairs": list(repairs)} if repairs else {}
    return exchange(request, reply, status=status, channel="repair", sent_body=sent_body, notes=notes)


def record_attempts(db, *turns):
    """Record turns, each a list of exchanges of which --repair sent all but the first."""
    exchanges = [each for turn in turns for each in turn]
    for number, each in enumerate(exchanges):
        each.id, each.run, each.upstream = f"{number:020x}", "r", "http://recorded"
        each.started, each.ended = 1e9 + number, 1e9 + number + 0.5
    for turn in turns:
        for before, extra in itertools.pairwise(turn):
            extra.notes["repair_of"] = before.id
    spool(db, exchanges)


def turns_of(db):
    with open_store(db, print) as store:
        return list(store.turns())


def refused_then_carried():
    carried = repaired(answering(TAGGED_CALL), "tools_in_prompt", sent_body=IN_PROMPT)
    return [repaired(REFUSAL, status=400), carried]


def bypassed():
    request = asking(user("And Paris?"))
    return repaired(answering(TAGGED_CALL), "parser_bypassed", request=request, sent_body=IN_PROMPT)


def test_an_extra_request_is_an_attempt_of_the_same_turn(db):
    record_attempts(db, refused_then_carried())
    [turn] = turns_of(db)
    assert (turn.outcome, turn.attempt_outcomes) == ("text_call", ["rejection", "text_call"])
    assert (turn.record()["live_repairs"], turn.harness_attempts) == (["tools_in_prompt"], 1)
    assert is_healthy(turn)


def test_the_same_question_asked_again_is_no_retry_of_a_refusal_that_the_harness_never_saw(db):
    record_attempts(db, refused_then_carried(), refused_then_carried()[1:])
    assert [len(turn.attempt_outcomes) for turn in turns_of(db)] == [2, 1]


def test_a_refusal_is_diagnosed_for_every_turn_that_its_repair_served(db):
    record_attempts(db, refused_then_carried(), refused_then_carried()[1:])
    [found] = diagnoses(db)
    assert (found["cause"], found["turns"], found["repaired"]) == ("tools_unsupported", 2, True)
    assert "does not support tools" in found["evidence"]
    assert "--repair" not in found["fix"]


def test_a_repair_that_failed_leaves_the_turn_with_the_failure_that_the_harness_got(db):
    crash = repaired({"error": "boom"}, "tools_in_prompt", status=500, sent_body=IN_PROMPT, withheld=True)
    record_attempts(db, [repaired(REFUSAL, status=400), crash])
    [turn] = turns_of(db)
    assert (turn.outcome, turn.cause, turn.live_repairs) == ("rejection", "tools_unsupported", ())
    [found] = diagnoses(db)
    assert (found["cause"], found["repaired"], "--repair" in found["fix"]) == (
        "tools_unsupported",
        False,
        False,
    )


@pytest.mark.parametrize(
    ("reply", "repair", "outcome", "cause"),
    [
        (answering(TAGGED_CALL), "call_from_text", "text_call", "parser_mismatch"),
        (answering("", reasoning=TAGGED_CALL), "call_from_reasoning", "text_call", "call_in_reasoning"),
        (
            answering(None, tool_call(name="Get_Weather")),
            "name_corrected",
            "native_call",
            "hallucinated_tool",
        ),
        (
            answering(None, tool_call('{"city": "Paris", "days": "3"}')),
            "argument_corrected",
            "native_call",
            "wrong_arg_type",
        ),
    ],
)
def test_a_repaired_reply_keeps_its_outcome_and_its_diagnosis(db, reply, repair, outcome, cause):
    record(db, repaired(reply, repair))
    [turn] = turns_of(db)
    assert (turn.outcome, turn.delivered_valid, is_healthy(turn)) == (outcome, True, True)
    assert [call.name for call in turn.delivered_calls()] == ["get_weather"]
    assert [(each["cause"], each["repaired"]) for each in diagnoses(db)] == [(cause, True)]


def test_a_correction_hides_no_error_that_remains(db):
    record(db, repaired(answering(None, tool_call("{}", "Get_Weather")), "name_corrected"))
    assert [(each["cause"], each["repaired"]) for each in diagnoses(db)] == [("missing_required_arg", False)]


def test_a_healthy_turn_under_repair_has_no_diagnosis(db):
    record(db, repaired(answering(None, tool_call())))
    assert (diagnoses(db), turns_of(db)[0].record()["live_repairs"]) == ([], [])


@pytest.mark.parametrize(
    "recorded",
    [
        lambda: exchange(reply=answering(FENCED)),
        lambda: repaired(answering(FENCED)),
        lambda: repaired(answering(FENCED), "tools_in_prompt", sent_body=IN_PROMPT, accept_quoted=False),
    ],
)
def test_a_call_in_a_fence_after_prose_gets_the_advice_to_opt_in(db, recorded):
    record(db, recorded())
    fix = diagnoses(db)[0]["fix"]
    assert fix.count("--repair") == fix.count("--repair --accept-quoted-calls") == 1


def test_advice_says_how_many_of_the_turns_repair_would_fix(db):
    days = ('"3"', '"three"', '"soon"')
    record(db, *(exchange(reply=answering(None, tool_call(f'{{"city": "A", "days": {n}}}'))) for n in days))
    assert "fix the calls in 1 turn of these" in diagnoses(db)[0]["fix"]


def test_notes_from_an_import_may_hold_anything(db):
    record(db, *(repaired(answering(None, tool_call()), live_repairs=odd) for odd in (7, [[], "new_code"])))
    assert [turn.live_repairs for turn in turns_of(db)] == [(), ()]


def test_an_attempt_that_repair_cancelled_is_no_timeout_of_the_harness(db):
    dropped = repaired(b"")
    dropped.status, dropped.ending = None, Ending.STOPPED
    record_attempts(db, [dropped, refused_then_carried()[1]])
    assert turns_of(db)[0].attempt_outcomes == ["cancelled", "text_call"]
    assert [(each["cause"], each["repaired"]) for each in diagnoses(db)] == [("tools_dropped", True)]


def test_a_repair_stands_for_the_fault_that_an_earlier_turn_met(db):
    record_attempts(db, [repaired(CRASH, status=500)], [bypassed()])
    assert [(each["cause"], each["repaired"]) for each in diagnoses(db)] == [
        ("parser_crash", False),
        ("parser_crash", True),
    ]


def test_a_late_crash_that_the_next_turn_got_past_needs_no_other_channel(db):
    record_attempts(db, [repaired(CRASH, status=500)], [bypassed()])
    late = diagnoses(db)[0]
    assert "--channel raw" not in late["fix"]
    assert "bypassed the parser in later turns" in late["notes"][0]


def test_a_crash_despite_the_bypass_still_gets_the_raw_channel(db):
    again = repaired(CRASH, "parser_bypassed", status=500, sent_body=IN_PROMPT, withheld=True)
    record_attempts(db, [repaired(CRASH, status=500), again], [bypassed()])
    crash = diagnoses(db)[0]
    assert ("--channel raw" in crash["fix"], crash["notes"]) == (True, [])


@pytest.mark.parametrize("in_prompt", [False, True])
def test_the_hint_channel_is_advised_only_where_the_server_takes_tools(db, in_prompt):
    repairs, sent_body = (["tools_in_prompt"], IN_PROMPT) if in_prompt else ([], None)
    record(db, repaired(answering("I cannot look up the weather."), *repairs, sent_body=sent_body))
    [prose] = [each for each in diagnoses(db) if each["cause"] == "no_call"]
    assert ("--channel hint" in prose["fix"]) is not in_prompt


def test_a_translation_that_only_restores_a_history_is_no_fault_of_the_server(db):
    request = {"model": "m", "input": "And then?", "previous_response_id": "resp_1"}
    restored = repaired(answering("Sunny."), "translated_to_chat", request=request, sent_body=IN_PROMPT)
    restored.path, restored.sent_path = "/v1/responses", restored.path
    record(db, restored)
    assert (turns_of(db)[0].outcome, diagnoses(db)) == ("no_call", [])


def test_tools_that_a_stack_is_known_to_drop_are_named_without_a_guess(db):
    tools = [{"type": "namespace", "name": "weather", "tools": [{"type": "function", **WEATHER["function"]}]}]
    notes = {"live_repairs": ["translated_to_chat"]}
    translated = exchange(
        {"model": "m", "input": "What is the weather in Paris?", "tools": tools},
        answering(None, tool_call()),
        path="/v1/responses",
        channel="repair",
        sent_path="/v1/chat/completions",
        sent_body=encoded(asking()),
        response_headers=[("Server", "llama.cpp")],
        notes=notes,
    )
    record(db, translated)
    [found] = diagnoses(db)
    assert (found["reason"], found["guess"], found["repaired"]) == (
        "namespace_tools_unsupported",
        False,
        True,
    )
    assert "get_weather" in found["evidence"]
