"""Finds the largest number of tools that holds, and what failed beyond it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate
from typing import NamedTuple

from turntap.analysis.statistics import Rate
from turntap.analysis.sweep.steps import SweepStep
from turntap.classify.catalogue import Cause, FindingCode


class LimitCause(StrEnum):
    """What failed at the first size that does not hold."""

    MODEL = "model"
    CONTEXT_WINDOW = "context_window"
    STACK = "stack"


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolLimit:
    """The largest size that holds, in tools. 0 means that not even the smallest size holds."""

    size: int
    ci_low: int
    ci_high: int | None  # None where no size is shown to fail
    gave_out: LimitCause | None  # None where the largest size holds
    gave_out_at: int | None


class _RateBounds(NamedTuple):
    low: float
    mean: float
    high: float


def find_limit(steps: Sequence[SweepStep], hold: float) -> ToolLimit:
    """Find the limit. A size holds when `hold` of its requests are served, and `hold` of those choose rightly."""
    failures = [_bounds(step.serving_failures) for step in steps]
    right_tool = [_bounds(step.right_tool) for step in steps]
    served = _steps_held((1 - rate.mean for rate in failures), hold)
    held = min(served, _steps_held((rate.mean for rate in right_tool), hold))
    at_worst = [1 - rate.high for rate in failures], [rate.low for rate in right_tool]
    at_best = [1 - rate.low for rate in failures], [rate.high for rate in right_tool]
    low = min(_steps_held(rates, hold) for rates in at_worst)
    high = min(_steps_held(rates, hold) for rates in at_best)
    sizes = [0, *(step.size for step in steps)]
    cause = None
    if held < len(steps):
        cause = _serving_failure_cause(steps[held], held) if served == held else LimitCause.MODEL
    return ToolLimit(
        size=sizes[held],
        ci_low=sizes[low],
        ci_high=steps[high].size - 1 if high < len(steps) else None,  # the sizes between steps were not tried
        gave_out=cause,
        gave_out_at=steps[held].size if cause else None,
    )


def _bounds(rate: Rate | None) -> _RateBounds:
    if rate is None:  # what was not measured is not known to hold, nor to fail
        return _RateBounds(0, 0, 1)
    return _RateBounds(rate.ci_low, rate.episode_mean, rate.ci_high)


def _steps_held(rates: Iterable[float], hold: float) -> int:
    """Count the steps before the best-fitting curve that never rises drops below `hold`.

    One unlucky step then decides nothing. That isotonic fit crosses a level just where the running sum of the
    distances from the level peaks.
    """
    sums = [round(total, 9) for total in accumulate((rate - hold for rate in rates), initial=0.0)]
    return max(range(len(sums)), key=lambda steps: (sums[steps], steps))


def _serving_failure_cause(step: SweepStep, held: int) -> LimitCause:
    too_long = [Cause.CONTEXT_OVERFLOW.value, FindingCode.PROMPT_TRUNCATED.value]
    if held:  # tools that are dropped even from the smallest catalogue are a template's doing
        too_long.append(FindingCode.TOOLS_DROPPED)
    by_window = sum(step.failures.get(cause, 0) for cause in too_long)
    return LimitCause.CONTEXT_WINDOW if 2 * by_window >= sum(step.failures.values()) else LimitCause.STACK
