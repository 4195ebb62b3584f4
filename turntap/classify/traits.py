"""A verdict as a few numbers, by which a million turns are counted without being read."""

import re
from collections.abc import Sequence

import orjson
from xxhash import xxh3_64_intdigest

from turntap.classify.causes import Cause
from turntap.classify.turn import Turn
from turntap.classify.verdict import Code, Verdict
from turntap.wire.neutral import Call

_TOKEN_COUNT = re.compile(r"(?<=at least )\d[\d,]{0,8}|\d[\d,]{0,8}(?= (?:\w+ )?tokens)")


def shape_of(verdict: Verdict) -> int:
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


def hash_names(calls: Sequence[Call]) -> int:
    """Of the tools called, in any order. 0 with no call."""
    return _hash(sorted(call.name for call in calls)) if calls else 0


def hash_whole_calls(calls: Sequence[Call]) -> int:
    """The same, with the arguments."""
    each = (_hash((call.name, call.raw if call.arguments is None else call.arguments)) for call in calls)
    return _hash(sorted(each)) if calls else 0


def hash_id(turn_id: str | None) -> int:
    return xxh3_64_intdigest(turn_id.encode()) >> 1 if turn_id else 0


def tokens_named(verdict: Verdict | Turn) -> int:
    """The largest number of tokens in the evidence that a prompt was too long. 0 where there is none."""
    texts = [finding.evidence for finding in verdict.findings if finding.code is Code.PROMPT_TRUNCATED]
    if verdict.cause == Cause.CONTEXT_OVERFLOW:
        texts.append(verdict.evidence)
    return max(
        (int(found.replace(",", "")) for text in texts for found in _TOKEN_COUNT.findall(text)), default=0
    )


def _hash(value: object) -> int:
    """Leaves room in SQLite's integers for a row's id to be added."""
    return xxh3_64_intdigest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)) >> 2
