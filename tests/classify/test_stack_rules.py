"""How the rules of several stacks are merged: which error pattern and which fingerprint wins."""

from dataclasses import replace

import pytest

from tests.support.replies import answering, exchange
from turntap.classify.stack_rules import ErrorKind, Fingerprint, KnownError, ReplyPart, StackRules
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES, STACKS


def test_kinds_with_the_same_cause_stay_apart():
    assert len(ErrorKind) == len(ErrorKind.__members__)


def test_a_kind_with_no_pattern_matches_nothing():
    assert StackRules([]).error_kind("something else") is None


def test_a_new_stack_is_recognised_and_its_error_is_tried_in_its_kind_s_turn():
    new = replace(
        STACKS["vllm"],
        name="new",
        fingerprints=[Fingerprint(ReplyPart.SERVER_HEADER, "new")],
        errors=[KnownError(ErrorKind.PARSER_OFF, r"no reader")],
    )
    rules = StackRules([*STACKS.values(), new])

    def classify(message):
        refused = exchange(reply=message, status=400, response_headers=[("Server", "new")])
        verdict = classify_exchange(refused, rules).verdict
        return verdict.stack.name, verdict.cause

    assert classify(b"No reader for this tool_choice") == ("new", "parser_flag_missing")
    assert classify(b"No reader: out of memory") == ("new", "out_of_memory")


@pytest.mark.parametrize(
    ("reply", "name"),
    [
        (answering("Hi", system_fingerprint="fp_ollama", timings={"prompt_n": 1}), "ollama"),
        (answering("Hi", timings={"prompt_n": 1}, kv_transfer_params=None), "llama.cpp"),
        ({"error": "--jinja or --allow-auto-truncate"}, "sglang"),
        ({"error": "--allow-auto-truncate or --enable-auto-tool-choice"}, "vllm"),
    ],
)
def test_the_most_telling_fingerprint_wins(reply, name):
    assert classify_exchange(exchange(reply=reply), STACK_RULES).verdict.stack.name == name
