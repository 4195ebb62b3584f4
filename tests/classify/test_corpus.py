"""Real traffic: every label holds, and no change to it makes the classifier raise."""

import json
import random
from dataclasses import replace

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.corpus import CAPTURED, CASES, MISJUDGED, exchange_of
from tests.support.replies import exchange, sse
from turntap.classify.catalogue import FindingCode
from turntap.classify.episode.neighbours import decode_summaries, summarise_attempt
from turntap.classify.turn.classifier import classify_exchange
from turntap.classify.verdict import ANSWERED
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import APIS, PATHS
from turntap.wire.events import read_events

LABELLED = [case for case in CASES if "expect" in case]
CLASSIFIED = {
    case["name"]: classified
    for case in CASES
    if (classified := classify_exchange(exchange_of(case), STACK_RULES))
}


# For the cases of misjudged.jsonl whose label is missing, or says too little.
MORE_LABELS = {
    "ollama-drops-dense-history": {"findings": ["prompt_truncated"]},
    "ollama-responses-qualified-namespace-call": {"outcome": "native_call", "valid": True, "blame": None},
    "ollama-call-swallowed-after-thinking": {
        "outcome": "empty",
        "cause": "output_swallowed",
        "blame": "stack",
    },
    "ollama-ignores-max-completion-tokens": {
        "findings": ["cut_by_max_tokens", "max_tokens_ignored"],
        "blame": "stack",
    },
    "ollama-responses-cut-says-completed": {"not_findings": ["output_swallowed"], "blame": "harness"},
    "llamacpp-responses-skips-namespace-tools": {"blame": "stack"},
    "ollama-model-arguments-unreadable": {"blame": "stack"},
}


def labelled(case):
    label = case.get("expect", {}) | MORE_LABELS.get(case["name"], {})
    return pytest.param(case, label, id=case["name"])


@pytest.mark.parametrize(("case", "label"), [labelled(case) for case in LABELLED + MISJUDGED])
def test_the_verdict_matches_the_label(case, label):
    assert label
    verdict, expected = classify_exchange(exchange_of(case), STACK_RULES).verdict, dict(label)
    codes = {finding.code for finding in verdict.findings}
    assert codes >= set(expected.pop("findings", ()))
    assert codes.isdisjoint(expected.pop("not_findings", ()))
    calls = [{"name": call.name, "arguments": call.arguments} for call in verdict.calls]
    seen = {"outcome": verdict.outcome, "calls": calls, "valid": verdict.valid, "cause": verdict.cause}
    seen["blame"] = verdict.blame
    assert {key: seen[key] for key in expected} == expected
    assert (verdict.cause is None) == (verdict.outcome in ANSWERED)


def with_finding(code):
    return {
        name
        for name, classified in CLASSIFIED.items()
        if any(f.code is code for f in classified.verdict.findings)
    }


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
        if classified := CLASSIFIED.get(case["name"]):
            name = classified.verdict.stack.name
            assert name in (case["stack"], "unknown"), case["name"]
            if classified.request.api == "chat" and classified.verdict.outcome in ANSWERED:
                assert name == case["stack"], case["name"]


def test_whole_streams_hold_their_last_event():
    for case in LABELLED:
        classified = CLASSIFIED[case["name"]]
        if classified.reply.streamed and classified.verdict.outcome in ANSWERED:
            body = case["response"]["body"].encode()
            assert any(mark in body for mark in APIS[classified.request.api].last_event_marks), case["name"]


ODD = [None, True, -1, 1.5, 10**30, float("nan"), "", "error", "\ud800", [], {}, [None], [{}], {"type": []}]


def with_odd_values(value, rng):
    if rng.random() < 0.04:
        return rng.choice(ODD)
    if isinstance(value, dict):
        return {key: with_odd_values(inner, rng) for key, inner in value.items()}
    return [with_odd_values(inner, rng) for inner in value] if isinstance(value, list) else value


def assert_writable(recorded):
    if classified := classify_exchange(recorded, STACK_RULES):
        requests = [replace(each, memo=None) for each in (classified.request, classified.sent)]
        parts = [classified.verdict, *requests, classified.reply]
        assert orjson.loads(orjson.dumps(parts))[0]["evidence"]
        assert decode_summaries(summarise_attempt(classified))


@pytest.mark.parametrize("seed", range(6))
def test_any_field_may_have_any_type(seed):
    rng = random.Random(seed)
    for case in LABELLED + MISJUDGED:
        recorded = exchange_of(case)
        events = [with_odd_values(e, rng) for e in read_events(recorded.response_body) if isinstance(e, dict)]
        reply = json.dumps(events[0]).encode() if len(events) == 1 else sse(*events)
        request = json.dumps(with_odd_values(case["request"]["body"], rng)).encode()
        assert_writable(replace(recorded, request_body=request, response_body=reply))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from(sorted(PATHS.values())),
    st.binary(),
    st.sampled_from(["", "gzip", "deflate", "br", "zstd"]),
)
def test_any_bytes_get_a_verdict_that_can_be_stored(path, body, coding):
    headers = [("Content-Encoding", coding)]
    assert_writable(exchange(body, body, path=path, request_headers=headers, response_headers=headers))
