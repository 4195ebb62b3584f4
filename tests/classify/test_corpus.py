"""Real traffic: every label holds, and no change to it makes the judge raise."""

import json
import random
from dataclasses import replace

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.corpus import CAPTURED, CASES, exchange_of
from tests.support.replies import exchange, sse
from turntap.classify.catalogue import FindingCode
from turntap.classify.turn.classifier import judge
from turntap.classify.verdict import ANSWERED
from turntap.wire.apis import LAST_EVENT, PATHS
from turntap.wire.events import read_events

LABELLED = [case for case in CASES if "expect" in case]
READINGS = {case["name"]: reading for case in CASES if (reading := judge(exchange_of(case)))}


@pytest.mark.parametrize("case", LABELLED, ids=lambda case: case["name"])
def test_label(case):
    verdict, expected = READINGS[case["name"]].verdict, dict(case["expect"])
    codes = {finding.code for finding in verdict.findings}
    assert codes >= set(expected.pop("findings", ()))
    assert codes.isdisjoint(expected.pop("not_findings", ()))
    calls = [{"name": call.name, "arguments": call.arguments} for call in verdict.calls]
    seen = {"outcome": verdict.outcome, "calls": calls, "valid": verdict.valid, "cause": verdict.cause}
    assert {key: seen[key] for key in expected} == expected
    assert (verdict.cause is None) == (verdict.outcome in ANSWERED)


def with_finding(code):
    return {name for name, read in READINGS.items() if any(f.code is code for f in read.verdict.findings)}


def test_only_these_turns_leave_the_rates():
    assert with_finding(FindingCode.TOOLS_DROPPED) == {
        "llama.cpp/chat-tools-silently-dropped",
        "llama.cpp/chat-unknown-model",
        "sglang/default_tools_unscripted",
        "sglang/recover_ollama_api_chat_tools_ignored",
    }
    assert with_finding(FindingCode.PROMPT_TRUNCATED) == {
        "ollama/chat-prompt-silently-truncated",
        "window-full-empty-length",
    }


def test_a_stack_is_never_taken_for_another():
    for case in CAPTURED:
        if reading := READINGS.get(case["name"]):
            name = reading.verdict.stack.name
            assert name in (case["stack"], "unknown"), case["name"]
            if reading.request.api == "chat" and reading.verdict.outcome in ANSWERED:
                assert name == case["stack"], case["name"]


def test_whole_streams_hold_their_last_event():
    for case in LABELLED:
        reading = READINGS[case["name"]]
        if reading.reply.streamed and reading.verdict.outcome in ANSWERED:
            body = case["response"]["body"].encode()
            assert any(mark in body for mark in LAST_EVENT[reading.request.api]), case["name"]


ODD = [None, True, -1, 1.5, 10**30, float("nan"), "", "error", "\ud800", [], {}, [None], [{}], {"type": []}]


def spoiled(value, chance):
    if chance.random() < 0.04:
        return chance.choice(ODD)
    if isinstance(value, dict):
        return {key: spoiled(inner, chance) for key, inner in value.items()}
    return [spoiled(inner, chance) for inner in value] if isinstance(value, list) else value


def assert_writable(made):
    if reading := judge(made):
        assert orjson.loads(orjson.dumps(reading))["verdict"]["evidence"]


@pytest.mark.parametrize("seed", range(6))
def test_any_field_may_have_any_type(seed):
    chance = random.Random(seed)
    for case in LABELLED:
        made = exchange_of(case)
        events = [spoiled(e, chance) for e in read_events(made.response_body) if isinstance(e, dict)]
        reply = json.dumps(events[0]).encode() if len(events) == 1 else sse(*events)
        request = json.dumps(spoiled(case["request"]["body"], chance)).encode()
        assert_writable(replace(made, request_body=request, response_body=reply))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from(sorted(PATHS.values())),
    st.binary(),
    st.sampled_from(["", "gzip", "deflate", "br", "zstd"]),
)
def test_any_bytes(path, body, coding):
    headers = [("Content-Encoding", coding)]
    assert_writable(exchange(body, body, path=path, request_headers=headers, response_headers=headers))
