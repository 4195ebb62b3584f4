"""What each rate counts, and its estimate over episodes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from turntap.analysis.intervals import Method, rate_interval
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.verdict import ANSWERED

NOT_MEASURED = "not measured"

Measure = Callable[[ClassifiedTurn], bool | None]
"""Whether a turn succeeds, or None where it does not count."""


def fidelity(turn: ClassifiedTurn) -> bool | None:
    return turn.faithful if turn.counted else None


def call_validity(turn: ClassifiedTurn) -> bool | None:
    if not (turn.counted and turn.attempted_call):
        return None
    # A call that cannot be read fails whatever the tools are. Any other needs its schema to be judged.
    return turn.valid if turn.faithful else bool(turn.valid)


def naive(turn: ClassifiedTurn) -> bool | None:
    """Fidelity as a harness would measure it, with every serving failure as the model's zero."""
    return (turn.faithful and turn.outcome in ANSWERED) if turn.offered else None


MEASURES: dict[str, Measure] = {"fidelity": fidelity, "call_validity": call_validity, "naive": naive}


class Score(NamedTuple):
    """An episode's part in a rate."""

    good: int
    turns: int
    empty: int = 0  # left out of `turns`; failures in the worst case


@dataclass(frozen=True, slots=True, kw_only=True)
class Rate:
    episode_mean: float
    pooled: float
    ci_low: float
    ci_high: float
    method: Method
    worst_case: float
    worst_case_pooled: float
    successes: int
    turns: int
    episodes: int


def estimate(scores: Iterable[tuple[int, int, int]]) -> Rate | None:
    """Given each episode's `Score`. None where no turn counts."""
    rates, worst = [], []
    successes = total = empties = 0
    for good, turns, empty in scores:
        if turns:
            rates.append(good / turns)
        if turns or empty:
            worst.append(good / (turns + empty))
        successes, total, empties = successes + good, total + turns, empties + empty
    if not rates:
        return None
    low, high, method = rate_interval(rates)
    return Rate(
        episode_mean=fmean(rates),
        pooled=successes / total,
        ci_low=low,
        ci_high=high,
        method=method,
        worst_case=fmean(worst),
        worst_case_pooled=successes / (total + empties),
        successes=successes,
        turns=total,
        episodes=len(rates),
    )


def percent(share: float, digits: int = 0) -> str:
    """Rounding never turns some into none, or most into all."""
    step = 10**-digits
    shown = round(share * 100, digits)
    if shown == 0 and share > 1e-9:
        return f"<{step}%"
    if shown == 100 and share < 1 - 1e-9:
        return f">{100 - step}%"
    return f"{shown:.{digits}f}%"
