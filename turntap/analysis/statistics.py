"""The rates: what each counts, its mean over episodes, and the 95% interval of that mean.

The turns of one episode are not independent, so each episode gives one rate, and intervals resample episodes.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from math import sqrt
from statistics import fmean
from typing import NamedTuple, TypeVar

import numpy as np

from turntap.classify.classified_turn import TurnKind
from turntap.classify.turn_table import Column, EpisodeGroups, TurnTable
from turntap.classify.verdict import ANSWERED

T = TypeVar("T")

NOT_MEASURED = "not measured"

DRAWS = 10_000  # resamples in a bootstrap
SEED = 0
_Z_95 = 1.959963984540054
_MAX_CELLS_IN_MEMORY = 100_000
_MIN_COMMON_COUNT = 8  # a cell of a multinomial draw costs about as much as this many picks
_MAX_UNPOOLED_RARE_VALUES = 50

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
    if len(counts) > 1:
        return _bootstrap(counts)
    [(rate, episodes)] = counts.items()
    weight = _Z_95**2 / episodes
    margin = sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    # At 0 and at 1, rounding would leave the rate just outside.
    low = (rate + weight / 2 - margin) / (1 + weight) if rate > 0 else 0.0
    high = (rate + weight / 2 + margin) / (1 + weight) if rate < 1 else 1.0
    return Interval(low, high, IntervalMethod.WILSON)


def change_interval(changes: Iterable[float]) -> Interval:
    """Return the interval of the mean of the episodes' changes in a rate, each from -1 to 1."""
    counts = Counter(round(change, 12) for change in changes)  # 0.3 - 0.2 is the same change as 0.1
    if len(counts) > 1:
        return _bootstrap(counts)
    # Wilson's bound on the share of episodes that are unlike all those seen, put at either extreme.
    [(change, episodes)] = counts.items()
    unseen = _Z_95**2 / (episodes + _Z_95**2)
    return Interval(change - unseen * (1 + change), change + unseen * (1 - change), IntervalMethod.WILSON)


def _bootstrap(counts: Counter[float]) -> Interval:
    """Return the percentile interval of the mean, given how many episodes have each value.

    A resample is a multinomial draw over the distinct values, so the episodes' order and number cost nothing.
    Where many values are rare, they are pooled in the last cell of that draw, and each pick from it is a second draw.
    """
    rare = sorted(value for value, count in counts.items() if count < _MIN_COMMON_COUNT)
    pooled = rare if len(rare) > _MAX_UNPOOLED_RARE_VALUES else []
    pool = np.array([value for value in pooled for _ in range(counts[value])])
    values = sorted(counts.keys() - set(pooled))
    cells = [counts[value] for value in values]
    if pooled:
        cells.append(len(pool))
    episodes = counts.total()
    random = np.random.default_rng(SEED)
    batch_size = max(1, _MAX_CELLS_IN_MEMORY // (len(values) + len(pool)))
    sums = []
    for done in range(0, DRAWS, batch_size):
        drawn = random.multinomial(episodes, np.array(cells) / episodes, size=min(batch_size, DRAWS - done))
        sums.append((drawn[:, : len(values)] * values).sum(axis=1))
        if pooled:
            ends = np.cumsum(drawn[:, -1])
            running_sum = np.concatenate([[0], pool[random.integers(len(pool), size=ends[-1])].cumsum()])
            sums[-1] += np.diff(running_sum[ends], prepend=0)
    low, high = np.quantile(np.concatenate(sums) / episodes, [0.025, 0.975])
    return Interval(float(low), float(high), IntervalMethod.BOOTSTRAP)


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
