"""The change in a rate from one side to another, and whether to believe it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from math import hypot
from statistics import fmean

import numpy as np

from turntap.analysis.intervals import Method, change_interval
from turntap.analysis.pairing import Answers, Pairing, pair
from turntap.analysis.rates import Measure, Rate, Score, estimate, naive
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn_table import Column, TurnTable, starts_of

LEAST_EPISODES = 6
"""With fewer, even a change the same way in every one fails a sign test at 5%, whatever a bootstrap says."""

_ROUNDING = 1e-9


class Reading(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    NOISE = "noise"
    UNCLEAR = "unclear"


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """Rates are means over episodes. The fields from `turns` on are None where the sides are not paired."""

    a: float
    b: float
    change: float
    ci_low: float
    ci_high: float
    method: Method
    verdict: Reading
    episodes: int  # unpaired, those of the smaller side
    turns: int | None = None  # source turns that count on both sides
    left_out: int | None = None  # source turns that are on both sides, and do not count on both
    fixed: int | None = None  # source turns that do better in B, with repeats averaged
    broken: int | None = None
    noise_floor: float | None = None  # the furthest that a side's rate moves between its repeats


def paired_change(
    a: Iterable[ClassifiedTurn], b: Iterable[ClassifiedTurn], measure: Measure = naive
) -> Change | None:
    """From A to B, where one replays the other or both replay one source. None if no turn counts in both."""
    pairing = pair(TurnTable.of(a), TurnTable.of(b))
    return pairing and change_over(pairing, measure)


def change_over(pairing: Pairing, measure: Measure) -> Change | None:
    sides = _counted_on_both_sides(pairing, measure)
    if not len(sides[0].rows):
        return None
    goods = [side.table.each(measure)[side.rows] for side in sides]
    before, after = (
        np.bincount(side.question, good) / side.sizes for side, good in zip(sides, goods, strict=True)
    )
    episode = sides[0]["episode"][starts_of(sides[0].sizes)]
    rates = [_episode_means(episode, shares) for shares in (before, after)]
    changes = (rates[1] - rates[0]).tolist()
    change = round(fmean(changes), 12) + 0.0  # not -0.0
    low, high, method = change_interval(changes)
    floor = max((drift for drift in map(_drift, sides, goods) if drift is not None), default=None)
    moved = sum(abs(each) > _ROUNDING for each in changes)
    return Change(
        a=fmean(rates[0].tolist()),
        b=fmean(rates[1].tolist()),
        change=change,
        ci_low=low,
        ci_high=high,
        method=method,
        verdict=Reading.NOISE if floor and abs(change) < floor + _ROUNDING else _read(low, high, moved),
        episodes=len(changes),
        turns=len(before),
        left_out=pairing.questions - len(before),
        fixed=int((after > before).sum()),
        broken=int((after < before).sum()),
        noise_floor=floor,
    )


def change_between(a: Rate | None, b: Rate | None) -> Change | None:
    """For independent sides: Newcombe's way of combining their own intervals."""
    if a is None or b is None:
        return None
    change = b.episode_mean - a.episode_mean
    low = change - hypot(b.episode_mean - b.ci_low, a.ci_high - a.episode_mean)
    high = change + hypot(b.ci_high - b.episode_mean, a.episode_mean - a.ci_low)
    episodes = min(a.episodes, b.episodes)
    return Change(
        a=a.episode_mean,
        b=b.episode_mean,
        change=change,
        ci_low=low,
        ci_high=high,
        method=Method.MOVER,
        verdict=_read(low, high, episodes),
        episodes=episodes,
    )


def rate_of(table: TurnTable, measure: Measure) -> Rate | None:
    counted = _counts(table, measure)
    episode = table["episode"][counted]
    good, turns = np.bincount(episode, table.each(measure)[counted]), np.bincount(episode)
    return estimate(map(Score, good.astype(int).tolist(), turns.tolist()))


def episode_mean(table: TurnTable, rows: Column, measure: Measure) -> float | None:
    rows = rows[_counts(table, measure)[rows]]
    rates = _episode_means(table["episode"][rows], table.each(measure)[rows])
    return fmean(rates.tolist()) if len(rates) else None


def _counts(table: TurnTable, measure: Measure) -> Column:
    return table.each(lambda turn: measure(turn) is not None)


def _counted_on_both_sides(pairing: Pairing, measure: Measure) -> list[Answers]:
    sides = [(side, _counts(side.table, measure)[side.rows]) for side in (pairing.a, pairing.b)]
    in_a, in_b = (np.bincount(side.question, counts) > 0 for side, counts in sides)
    return [side.only(counts & (in_a & in_b)[side.question]) for side, counts in sides]


def _episode_means(episode: Column, values: Column) -> Column:
    sizes = np.bincount(episode)
    means: Column = np.bincount(episode, values)[sizes > 0] / sizes[sizes > 0]
    return means


def _drift(side: Answers, good: Column) -> float | None:
    """The range of one side's rate over its repeats, on the turns that count in all of them."""
    sizes, episode = side.sizes, side["episode"]
    most = int(sizes.max())
    if most < 2:
        return None
    # Otherwise a replay stopped midway would show a different set of turns as noise.
    firsts = starts_of(sizes)[sizes == most]
    rates = [fmean(_episode_means(episode[firsts + at], good[firsts + at]).tolist()) for at in range(most)]
    return max(rates) - min(rates)


def _read(low: float, high: float, episodes: int) -> Reading:
    if episodes < LEAST_EPISODES or (low < _ROUNDING and high > -_ROUNDING):
        return Reading.UNCLEAR
    return Reading.BETTER if low > 0 else Reading.WORSE
