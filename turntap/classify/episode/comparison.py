"""`TurnComparison`: how a detector compares a turn with the one before or after it.

Attempts are classified apart, in any process, before it is known which follows which. So each comparison reduces
an attempt to a small *summary*, which is stored, and later compares two summaries. No body is read twice.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.verdict import Explanation, Finding

Summary = TypeVar("Summary")


@dataclass(frozen=True, kw_only=True)
class TurnComparison(Generic[Summary]):
    """One subject's summary, and its rules. They run for every turn, so each must be quick."""

    summary_type: Callable[..., Summary]  # a NamedTuple of a few numbers and short strings
    summarise: Callable[[ClassifiedExchange], Summary]
    # Each of these three takes the summary of the previous turn, and then this turn's.
    # This one returns the summary to store, so that what earlier turns showed can be handed on.
    carry: Callable[[Summary, Summary], Summary] | None = None
    detect: Callable[[Summary, Summary], Iterable[Finding]] | None = None  # where the server replied
    explain: Callable[[Summary, Summary], Explanation | None] | None = None  # where it did not
    # Takes this turn's summary, and the outcomes of all its attempts.
    explain_retries: Callable[[Summary, Sequence[str]], Explanation | None] | None = None
    # Takes one of this turn's findings, its summary and the next turn's. True withdraws the finding.
    disproves: Callable[[Finding, Summary, Summary], bool] | None = None
