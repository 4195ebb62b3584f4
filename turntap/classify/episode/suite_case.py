"""Reads what a suite's case adds to a turn: a second reading under the suite's tool names, and its step in a sweep."""

from dataclasses import replace
from typing import NamedTuple

import orjson

from turntap.classify.classified_turn import SecondReading
from turntap.classify.packed_metrics import hash_value
from turntap.classify.stack_rules import StackRules
from turntap.classify.turn.classifier import ClassifiedExchange, classify_exchange
from turntap.classify.verdict import ANSWERED
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import as_count, as_object, parse_json
from turntap.wire.types import Json


class CaseFacts(NamedTuple):
    """A row of `case_turns`."""

    second_reading: str | None  # a `SecondReading`, as JSON
    sweep_key: int | None  # equal where a question on one curve had the same count of prompt tokens
    sweep_size: int | None  # the number of tools


def read_case_facts(exchange: Exchange, attempt: ClassifiedExchange, rules: StackRules) -> CaseFacts | None:
    """Return None unless the exchange asked a case that has renamed tools, or is part of a sweep."""
    case = as_object(exchange.notes.get("case"))
    if not case:
        return None
    renamed, step = as_object(case.get("renamed")), as_object(as_object(case.get("labels")).get("sweep"))
    second_reading = sweep_key = None
    if renamed and attempt.verdict.outcome in ANSWERED and not attempt.verdict.faithful:
        again = classify_with_both_names(exchange, renamed, rules).verdict
        second_reading = orjson.dumps(SecondReading(again.outcome, again.calls, again.faithful)).decode()
    size = as_count(step.get("size"))
    if size is not None:
        curve = [exchange.run, (exchange.arm or "").rpartition(f"/{size}-tools/")[0]]
        axes = [step.get(name) for name in ("description_length", "name_length", "position", "draw")]
        sweep_key = hash_value([curve, axes, case.get("id"), attempt.reply.prompt_tokens])
    return CaseFacts(second_reading, sweep_key, size) if renamed or step else None


def classify_with_both_names(exchange: Exchange, renamed: Json, rules: StackRules) -> ClassifiedExchange:
    """Classify as if each renamed tool had been offered under the suite's name too, which a description may use."""
    body = parse_json(exchange.request_body)
    functions = [tool["function"] for tool in body.get("tools", ())]
    functions += [each | {"name": renamed[each["name"]]} for each in functions if each["name"] in renamed]
    both = orjson.dumps(body | {"tools": [{"function": each} for each in functions]})
    offering_both = replace(exchange, request_body=both, sent_body=exchange.upstream_body)
    classified = classify_exchange(offering_both, rules)
    assert classified is not None
    return classified
