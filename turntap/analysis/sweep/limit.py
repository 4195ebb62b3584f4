"""The largest size that holds, and what gave out beyond it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate

from turntap.analysis.rates import Rate
from turntap.analysis.sweep.steps import SweepStep
from turntap.classify.causes import Cause
from turntap.classify.verdict import FindingCode


class LimitCause(StrEnum):
    MODEL = "model"
    CONTEXT_WINDOW = "context_window"
    STACK = "stack"


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolLimit:
    """In tools. 0 means that not even the smallest size holds."""

    size: int
    ci_low: int
    ci_high: int | None  # None where no size is shown to fail
    gave_out: LimitCause | None  # None where the largest size holds
    gave_out_at: int | None


def find_limit(steps: Sequence[SweepStep], hold: float) -> ToolLimit:
    """A size holds when `hold` of its requests are served, and `hold` of those choose the right tool."""
    failures = zip(*(_bounds(step.serving_failures) for step in steps), strict=True)
    # The most failures give the fewest steps.
    served = [_steps_held((1 - rate for rate in curve), hold) for curve in failures][::-1]
    chosen = [
        _steps_held(curve, hold) for curve in zip(*(_bounds(step.right_tool) for step in steps), strict=True)
    ]
    low, held, high = map(min, served, chosen)
    sizes = [0, *(step.size for step in steps)]
    culprit = None
    if held < len(steps):
        culprit = _what_failed_to_serve(steps[held], held) if served[1] == held else LimitCause.MODEL
    return ToolLimit(
        size=sizes[held],
        ci_low=sizes[low],
        ci_high=steps[high].size - 1 if high < len(steps) else None,  # the sizes between steps were not tried
        gave_out=culprit,
        gave_out_at=steps[held].size if culprit else None,
    )


def _bounds(rate: Rate | None) -> tuple[float, float, float]:
    """What was not measured is not known to hold, nor to fail."""
    return (rate.ci_low, rate.episode_mean, rate.ci_high) if rate else (0, 0, 1)


def _steps_held(rates: Iterable[float], hold: float) -> int:
    """Where the best-fitting curve that never rises drops below `hold`, so that one unlucky step decides nothing.

    That isotonic fit crosses a level just where the running sum of the distances from the level peaks.
    """
    sums = [round(total, 9) for total in accumulate((rate - hold for rate in rates), initial=0.0)]
    return max(range(len(sums)), key=lambda steps: (sums[steps], steps))


def _what_failed_to_serve(step: SweepStep, held: int) -> LimitCause:
    # Tools that are dropped even from the smallest catalogue are a template's doing.
    too_long = [
        Cause.CONTEXT_OVERFLOW,
        FindingCode.PROMPT_TRUNCATED,
        *([FindingCode.TOOLS_DROPPED] if held else []),
    ]
    by_window = sum(step.failures.get(cause, 0) for cause in too_long)
    return LimitCause.CONTEXT_WINDOW if 2 * by_window >= sum(step.failures.values()) else LimitCause.STACK


limit_of = find_limit  # SHIM
