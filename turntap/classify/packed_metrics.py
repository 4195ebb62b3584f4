"""A verdict as a few numbers, by which a million turns are counted without being read."""

import re
import struct
from math import nan
from typing import Any

import orjson
from xxhash import xxh3_64_intdigest

from turntap.classify.causes import Cause
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.verdict import AttemptVerdict, FindingCode

QUANTITIES = ("latency", "first_token", "prompt_tokens", "output_tokens")

METRIC_COLUMNS = {
    "id": "q",  # a hash
    "started": "d",
    "source": "q",  # a hash; 0 for none
    "tools": "q",  # a hash of the names called, in any order; 0 with no call
    "calls": "q",  # the same, with the arguments
    **dict(zip(QUANTITIES, "ddff", strict=True)),  # NaN for None
    "repeat": "I",
    "tokens_named": "I",  # the most, in the evidence that a prompt was too long
}
"""In the order in which they are packed, with the type codes that `struct` and numpy share."""

OPENING_BYTES = 16
"""The first two figures, which a turn has from its first attempt. The rest are those of the deciding one."""

_PACKED = struct.Struct("<" + "".join(METRIC_COLUMNS.values()))
_TOKEN_COUNT = re.compile(r"(?<=at least )\d[\d,]{0,8}|\d[\d,]{0,8}(?= (?:\w+ )?tokens)")


def hash_kind(verdict: AttemptVerdict) -> int:
    """Equal for verdicts that differ only in their evidence, their stack, and their calls' names and arguments."""
    calls = sorted((call.name, call.errors, call.arguments is None) for call in verdict.calls)
    faults = [fault for _, *fault in calls]
    return _hash(
        (
            *(verdict.outcome, verdict.cause, verdict.blame, verdict.guess, verdict.valid, verdict.dialect),
            *(verdict.tools_sent, verdict.offered, verdict.faithful, verdict.unrunnable),
            [(finding.code, finding.blame, finding.guess) for finding in verdict.findings],
            faults if any(map(any, faults)) else bool(calls),
        )
    )


def pack_metrics(judged: AttemptVerdict | ClassifiedTurn, **facts: Any) -> bytes:
    """`facts` are a turn's fields of these names: id, source_turn, repeat, started, and the QUANTITIES."""
    calls = judged.calls
    whole = (_hash((call.name, call.raw if call.arguments is None else call.arguments)) for call in calls)
    return _PACKED.pack(
        _hash(facts["id"]),
        facts["started"],
        _hash(facts["source_turn"]) if facts["source_turn"] else 0,
        _hash(sorted(call.name for call in calls)) if calls else 0,
        _hash(sorted(whole)) if calls else 0,
        *(nan if facts[name] is None else facts[name] for name in QUANTITIES),
        (facts["repeat"] or 0) % 2**32,
        _tokens_named(judged),
    )


def _tokens_named(judged: AttemptVerdict | ClassifiedTurn) -> int:
    texts = [finding.evidence for finding in judged.findings if finding.code is FindingCode.PROMPT_TRUNCATED]
    if judged.cause == Cause.CONTEXT_OVERFLOW:
        texts.append(judged.evidence)
    counts = (int(found.replace(",", "")) for text in texts for found in _TOKEN_COUNT.findall(text))
    return max(counts, default=0)


def _hash(value: object) -> int:
    """Leaves room in SQLite's integers for a row's id to be added."""
    return xxh3_64_intdigest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)) >> 2
