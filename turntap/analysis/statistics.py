"""The rates: what each counts, its mean over episodes, and the 95% interval of that mean.

The turns of one episode are not independent, so each episode gives one rate, and intervals are over episodes.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple, TypeVar

from turntap.analysis import bootstrap, gaffke
from turntap.analysis.interval_choice import IntervalChoice, chosen_interval
from turntap.classify.classified_turn import TurnKind
from turntap.classify.turn_table import Column, EpisodeGroups, TurnTable
from turntap.classify.verdict import ANSWERED

T = TypeVar("T")

NOT_MEASURED = "not measured"

_TAIL = 0.025  # the chance that a 95% interval may miss on each side

Measure = Callable[[TurnKind], bool | None]  # whether a turn succeeds, or None where it does not count


def fidelity(turn: TurnKind) -> bool | None:
    """Whether the model made a readable call to a real tool. A serving failure does not count."""
    return turn.faithful if turn.counted else None


def call_validity(turn: TurnKind) -> bool | None:
    """Whether the calls fit their schemas. Only a turn that attempted a call counts."""
    if not (turn.counted and turn.attempted_call):
        return None
    # A call that cannot be read fails whatever the tools are. Any other needs its schema to be checked.
    return turn.valid if turn.faithful else bool(turn.valid)


def naive(turn: TurnKind) -> bool | None:
    """Fidelity as a harness would measure it, with every serving failure as the model's zero."""
    return (turn.faithful and turn.outcome in ANSWERED) if turn.offered else None


MEASURES: dict[str, Measure] = {"fidelity": fidelity, "call_validity": call_validity, "naive": naive}


class IntervalMethod(StrEnum):
    GAFFKE = "gaffke"
    BOOTSTRAP = "bootstrap"
    WILSON = "wilson"  # where all episodes are equal, so that a bootstrap would give no width
    MOVER = "mover"  # two independent intervals, combined
    BAYESIAN_BOOTSTRAP = "bayesian_bootstrap"  # for --verify, whose samples are small and weighted


class Interval(NamedTuple):
    low: float
    high: float
    method: IntervalMethod


class EpisodeCounts(NamedTuple):
    """What one episode adds to a rate."""

    successes: int
    turns: int
    empty: int = 0  # empty replies: left out of `turns`, but failures in the worst case


@dataclass(frozen=True, slots=True, kw_only=True)
class Rate:
    """A rate, both as the mean over episodes and pooled over turns. The interval is that of the mean."""

    episode_mean: float
    pooled: float
    ci_low: float
    ci_high: float
    method: IntervalMethod
    worst_case: float  # with every empty reply as a failure
    worst_case_pooled: float
    successes: int
    turns: int
    episodes: int


def estimate_rate(episodes: Iterable[tuple[int, int, int]]) -> Rate | None:
    """Return the rate, given each episode's `EpisodeCounts`, or None if no turn counts."""
    rates, worst_rates = [], []
    successes = turns = empties = 0
    for good, counted, empty in episodes:
        if counted:
            rates.append(good / counted)
        if counted or empty:
            worst_rates.append(good / (counted + empty))
        successes, turns, empties = successes + good, turns + counted, empties + empty
    if not rates:
        return None

    interval = rate_interval(rates)
    return Rate(
        episode_mean=fmean(rates),
        pooled=successes / turns,
        ci_low=interval.low,
        ci_high=interval.high,
        method=interval.method,
        worst_case=fmean(worst_rates),
        worst_case_pooled=successes / (turns + empties),
        successes=successes,
        turns=turns,
        episodes=len(rates),
    )


def episode_rates(table: TurnTable, measure: Measure, rows: Column | None = None) -> list[float]:
    """Return the rate of each episode in which a turn counts, over these rows or else over all."""
    counts = table.evaluate(lambda turn: measure(turn) is not None)
    rows = counts if rows is None else rows[counts[rows]]
    return list(EpisodeGroups(table["episode"][rows]).means(table.evaluate(measure)[rows]).tolist())


def rate_interval(rates: Iterable[float]) -> Interval:
    """Return the interval of the mean of the episodes' rates."""
    counts = Counter(rates)
    if chosen_interval() is IntervalChoice.GAFFKE:
        return _gaffke_interval(frozenset(counts.items()), lowest=0)
    if len(counts) > 1:
        return Interval(*bootstrap.percentile_interval(counts), IntervalMethod.BOOTSTRAP)
    [(rate, episodes)] = counts.items()
    return Interval(*bootstrap.wilson_interval(rate, episodes), IntervalMethod.WILSON)


def change_interval(changes: Iterable[float]) -> Interval:
    """Return the interval of the mean of the episodes' changes in a rate, each from -1 to 1."""
    counts = Counter(round(change, 12) for change in changes)  # 0.3 - 0.2 is the same change as 0.1
    if chosen_interval() is IntervalChoice.GAFFKE:
        return _gaffke_interval(frozenset(counts.items()), lowest=-1)
    if len(counts) > 1:
        return Interval(*bootstrap.percentile_interval(counts), IntervalMethod.BOOTSTRAP)
    [(change, episodes)] = counts.items()
    return Interval(*bootstrap.wilson_change_interval(change, episodes), IntervalMethod.WILSON)


@lru_cache(maxsize=256)  # small groups, such as those of a report by tool, are often alike
def _gaffke_interval(counts: frozenset[tuple[float, int]], lowest: float) -> Interval:
    """Return Gaffke's interval, given how many episodes have each value from `lowest` to 1."""
    above, below = Counter[float](), Counter[float]()
    for value, count in counts:
        above[value - lowest] += count
        below[1 - value] += count
    low, high = lowest + gaffke.lower_bound(above, _TAIL), 1 - gaffke.lower_bound(below, _TAIL)
    return Interval(round(low, 10), round(high, 10), IntervalMethod.GAFFKE)


def commonest_first(counts: Counter[T]) -> dict[T, int]:
    """Sort counts from high to low, and equal ones by name, so that the order of the turns does not show."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], str(item[0]))))


def percent(share: float, digits: int = 0) -> str:
    """Format a share as a percentage. Rounding never turns some into none, or most into all."""
    step = 10**-digits
    shown = round(share * 100, digits)
    if shown == 0 and share > 1e-9:
        return f"<{step}%"
    if shown == 100 and share < 1 - 1e-9:
        return f">{100 - step}%"
    return f"{shown:.{digits}f}%"


def format_interval(rate: Rate, digits: int = 0) -> str:
    step = 10**-digits  # rounding never closes an interval at either end of the scale
    return f"{min(rate.ci_low * 100, 100 - step):.{digits}f}–{max(rate.ci_high * 100, step):.{digits}f}"


def format_rate(rate: Rate | None, digits: int = 0) -> str:
    """Return a rate's mean with its interval, such as `34% (12–56)`."""
    return f"{percent(rate.episode_mean, digits)} ({format_interval(rate, digits)})" if rate else NOT_MEASURED


def format_points(change: float) -> str:
    return f"{change:+.1f}" if abs(change) >= 0.05 else "0.0"
