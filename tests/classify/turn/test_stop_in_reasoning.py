"""A stop sequence that fires while the model is thinking."""

import pytest

from tests.support.labelled import diagnose_episode
from tests.support.replies import TAGGED_CALL, answering, asking, encoded

REASON = "stop_sequence_in_reasoning"
DRAFT = "Perhaps:\n" + TAGGED_CALL.removesuffix("</tool_call>")


def diagnosed(db, request, reply, path="/v1/chat/completions"):
    sent = {"path": path, "request": request, "status": 200, "content_type": "application/json"}
    episode = {"name": "e", "lookups": {}, "exchanges": [sent | {"response": encoded(reply).decode()}]}
    return [(d["reason"], d["blame"], d["where"], d["guess"]) for d in diagnose_episode(db, episode)]


@pytest.mark.parametrize(
    ("reply", "stop", "is_guess"),
    [
        (answering("", reasoning=DRAFT), "</tool_call>", False),
        (answering(f"<think>{DRAFT}"), "</tool_call>", False),
        (answering("", reasoning="I act, and then I wait for the"), "Observation", True),
        (
            answering("", reasoning='Say <tool_call>{"name": "get_weather", "arguments": {"city": "'),
            "Paris",
            True,
        ),
    ],
)
def test_the_harness_s_stop_is_named(db, reply, stop, is_guess):
    assert diagnosed(db, asking(stop=[stop]), reply) == [(REASON, "harness", "stop", is_guess)]


def test_it_is_certain_where_the_server_names_the_stop(db):
    thinking = [{"type": "thinking", "thinking": "I will act."}]
    reply = {"type": "message", "content": thinking, "stop_reason": "stop_sequence", "stop_sequence": "\nObs"}
    found = diagnosed(db, asking(stop_sequences=["\nObs"], tools=()), reply, "/v1/messages")
    assert found == [(REASON, "harness", "stop_sequences", False)]


def test_on_ollama_s_own_api(db):
    reply = {
        "message": {"role": "assistant", "content": "", "thinking": DRAFT},
        "done": True,
        "done_reason": "stop",
    }
    found = diagnosed(db, asking(options={"stop": ["</tool_call>"]}), reply, "/api/chat")
    assert found == [(REASON, "harness", "options.stop", False)]


@pytest.mark.parametrize(
    ("reply", "stop", "reason"),
    [
        (answering("", reasoning="It is sunny."), "Observation", "reasoning_only"),
        (answering("", reasoning=TAGGED_CALL), "Observation", "call_in_reasoning"),
        (answering("", reasoning=DRAFT), "<|im_end|>", "call_in_reasoning"),
        (answering("", reasoning="I wait for the", finish="length"), "Observation", "cut_by_max_tokens"),
    ],
)
def test_reasoning_that_ended_otherwise_keeps_its_cause(db, reply, stop, reason):
    assert [each[0] for each in diagnosed(db, asking(stop=[stop]), reply)] == [reason]
