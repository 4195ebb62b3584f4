"""Packs a verdict into a few numbers, by which a million turns are counted without being read."""

import struct
from math import nan
from typing import Any

import orjson
from xxhash import xxh3_64_intdigest

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.verdict import AttemptVerdict

QUANTITIES = ("latency", "first_token", "prompt_tokens", "output_tokens")

METRIC_COLUMNS = {
    "id": "q",  # a hash
    "started": "d",
    "source": "q",  # a hash; 0 for none
    "tools": "q",  # a hash of the names called, in any order; 0 with no call
    "calls": "q",  # the same, with the arguments
    **dict(zip(QUANTITIES, "ddff", strict=True)),  # NaN for None
    "repeat": "I",
    "context_needed": "I",  # about how many tokens the whole request and its reply take
}
"""The metrics in the order in which they are packed, with the type codes that `struct` and numpy share."""

_OPENING_BYTES = 16  # `id` and `started`, which a turn has from its first attempt
_PACKED = struct.Struct("<" + "".join(METRIC_COLUMNS.values()))


def hash_kind(verdict: AttemptVerdict) -> int:
    """Hash a verdict without its evidence, its stack, and its calls' names and arguments."""
    calls = sorted((call.name, call.errors, call.arguments is None) for call in verdict.calls)
    faults = [fault for _, *fault in calls]  # in order of name, so that a fault stays with its tool
    summary = (verdict.outcome, verdict.cause, verdict.reason, verdict.blame, verdict.guess, verdict.dialect)
    flags = (verdict.valid, verdict.tools_sent, verdict.offered, verdict.faithful, verdict.unrunnable)
    findings = [(finding.code, finding.blame, finding.guess, finding.reason) for finding in verdict.findings]
    repair = (verdict.live_repairs, verdict.delivered_valid, verdict.repairable)
    return hash_value((*summary, *flags, *repair, findings, faults if any(map(any, faults)) else bool(calls)))


def pack_metrics(verdict: AttemptVerdict | ClassifiedTurn, **facts: Any) -> bytes:
    """Pack the metrics. `facts` are id, source_turn, repeat, started, the QUANTITIES and any context_needed."""
    calls = verdict.calls
    whole_calls = ((call.name, call.raw if call.arguments is None else call.arguments) for call in calls)
    return _PACKED.pack(
        hash_value(facts["id"]),
        facts["started"],
        hash_value(facts["source_turn"]) if facts["source_turn"] else 0,
        hash_value(sorted(call.name for call in calls)) if calls else 0,
        hash_value(sorted(map(hash_value, whole_calls))) if calls else 0,
        *(nan if facts[name] is None else facts[name] for name in QUANTITIES),
        (facts["repeat"] or 0) % 2**32,
        min(facts.get("context_needed") or facts["prompt_tokens"] or 0, 2**32 - 1),
    )


def combine_metrics(first: bytes, deciding: bytes) -> bytes:
    """Return a turn's packed metrics, given those of its first and its deciding attempt."""
    return first[:_OPENING_BYTES] + deciding[_OPENING_BYTES:]


def hash_value(value: object) -> int:
    """Hash a JSON value to 62 bits, which leaves room in SQLite's integers for a row's id to be added."""
    return xxh3_64_intdigest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)) >> 2
