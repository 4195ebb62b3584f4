"""Runs every `TurnComparison` on a turn and its neighbours. To add one, list it in `COMPARISONS`."""

import zlib
from collections.abc import Sequence
from typing import Any

import orjson

from turntap.classify.episode.comparison import TurnComparison
from turntap.classify.episode.progress import PROGRESS
from turntap.classify.episode.prompt_cache import PROMPT_CACHE
from turntap.classify.episode.prompt_growth import PROMPT_GROWTH
from turntap.classify.episode.retried_prefill import RETRIED_PREFILL
from turntap.classify.episode.returned_calls import RETURNED_CALLS
from turntap.classify.episode.returned_reasoning import RETURNED_REASONING
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.verdict import REPLIED, Explanation, Finding, Outcome

COMPARISONS: tuple[TurnComparison[Any], ...] = (
    PROMPT_GROWTH,
    RETURNED_CALLS,
    RETURNED_REASONING,
    PROGRESS,
    PROMPT_CACHE,
    RETRIED_PREFILL,
)

Summaries = list[Any]
"""One attempt's summary for each comparison, in their order."""

# What most summaries hold, which halves their size when compressed. Changing it needs a new `classify.VERSION`.
_USUAL_TEXT = (
    b'"input[1"messages[10]",null,false,false],[0,0,0],[,null],[0]]'
    b'[[,0,1000,,"",0,0,0,0,0,0],[,"",0,"",0,""],[0,"",'
)
_WINDOW = -9  # the smallest, with no header: a larger one takes longer to set up than to use


def summarise_attempt(attempt: ClassifiedExchange) -> bytes:
    """Return the attempt's summaries, as they are stored."""
    return encode_summaries([comparison.summarise(attempt) for comparison in COMPARISONS])


def decode_summaries(stored: bytes) -> Summaries:
    text = zlib.decompressobj(_WINDOW, _USUAL_TEXT).decompress(stored)
    rows = zip(COMPARISONS, orjson.loads(text), strict=True)
    return [comparison.summary_type(*values) for comparison, values in rows]


def encode_summaries(summaries: Summaries) -> bytes:
    compressor = zlib.compressobj(wbits=_WINDOW, memLevel=4, zdict=_USUAL_TEXT)
    return compressor.compress(orjson.dumps(list(map(tuple, summaries)))) + compressor.flush()


def carry_forward(previous: Summaries, current: Summaries) -> Summaries:
    """Return this turn's summaries, with what the previous turn hands on to them."""
    rows = zip(COMPARISONS, previous, current, strict=True)
    return [each.carry(before, now) if each.carry else now for each, before, now in rows]


def detect_since_previous(outcome: Outcome, previous: Summaries, current: Summaries) -> list[Finding]:
    if outcome not in REPLIED:
        return []
    rows = zip(COMPARISONS, previous, current, strict=True)
    return [finding for each, before, now in rows if each.detect for finding in each.detect(before, now)]


def explain_by_previous(outcome: Outcome, previous: Summaries, current: Summaries) -> Explanation | None:
    if outcome in REPLIED:
        return None
    rows = zip(COMPARISONS, previous, current, strict=True)
    return next(filter(None, (each.explain(before, now) for each, before, now in rows if each.explain)), None)


def explain_by_retries(outcomes: Sequence[str], current: Summaries) -> Explanation | None:
    rows = zip(COMPARISONS, current, strict=True)
    found = (each.explain_retries(now, outcomes) for each, now in rows if each.explain_retries)
    return next(filter(None, found), None)


def previous_matters(outcome: Outcome, previous: Summaries, current: Summaries) -> bool:
    """Whether the previous turn shows anything about this one."""
    return bool(
        detect_since_previous(outcome, previous, current) or explain_by_previous(outcome, previous, current)
    )


def is_disproved(finding: Finding, current: Summaries, following: Summaries) -> bool:
    rows = zip(COMPARISONS, current, following, strict=True)
    return any(each.disproves(finding, now, after) for each, now, after in rows if each.disproves)
