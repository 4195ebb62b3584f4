"""The change in a rate from one side to another, and whether to believe it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import hypot
from statistics import fmean

from turntap.analysis.intervals import Method, change_interval
from turntap.analysis.pairing import Question, Trace, pair, trace
from turntap.analysis.rates import Measure, Rate, Score, estimate, naive
from turntap.classify.turn import Turn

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


def paired_change(a: Iterable[Turn], b: Iterable[Turn], measure: Measure = naive) -> Change | None:
    """From A to B, where one replays the other or both replay one source. None if no turn counts in both."""
    return change_over(pair(trace(a, [measure]), trace(b, [measure])).questions, 0)


def change_over(questions: Sequence[Question], measure: int) -> Change | None:
    """`measure` is a place in the traces' scores."""
    counted = []
    episodes = defaultdict(list)
    for question in questions:
        a, b = ([each for each in side if each.scores[measure] is not None] for side in question)
        if a and b:
            counted.append(Question(a, b))
            episodes[a[0].episode].append((_share(a, measure), _share(b, measure)))
    if not counted:
        return None
    rates = [(fmean(a for a, _ in turns), fmean(b for _, b in turns)) for turns in episodes.values()]
    changes = [b - a for a, b in rates]
    change = round(fmean(changes), 12) + 0.0  # not -0.0
    low, high, method = change_interval(changes)
    drifts = [_drift((question[side] for question in counted), measure) for side in (0, 1)]
    floor = max((drift for drift in drifts if drift is not None), default=None)
    moved = sum(abs(each) > _ROUNDING for each in changes)
    return Change(
        a=fmean(a for a, _ in rates),
        b=fmean(b for _, b in rates),
        change=change,
        ci_low=low,
        ci_high=high,
        method=method,
        verdict=Reading.NOISE if floor and abs(change) < floor + _ROUNDING else _read(low, high, moved),
        episodes=len(episodes),
        turns=len(counted),
        left_out=len(questions) - len(counted),
        fixed=sum(b > a for turns in episodes.values() for a, b in turns),
        broken=sum(b < a for turns in episodes.values() for a, b in turns),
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


def rate_of(traces: Iterable[Trace], measure: int) -> Rate | None:
    return estimate(_scores(traces, measure))


def _scores(traces: Iterable[Trace], measure: int) -> list[Score]:
    episodes = defaultdict(list)
    for each in traces:
        if (score := each.scores[measure]) is not None:
            episodes[each.episode].append(score)
    return [Score(sum(scores), len(scores)) for scores in episodes.values()]


def _share(answers: Sequence[Trace], measure: int) -> float:
    return sum(bool(each.scores[measure]) for each in answers) / len(answers)


def _drift(answers: Iterable[Sequence[Trace]], measure: int) -> float | None:
    """The range of one side's rate over its repeats, on the turns that count in all of them."""
    repeated = [each for each in answers if len(each) > 1]
    most = max(map(len, repeated), default=0)
    # Otherwise a replay stopped midway would show a different set of turns as noise.
    repeats = zip(*(each for each in repeated if len(each) == most), strict=True)
    rates = [fmean(good / turns for good, turns, _ in _scores(repeat, measure)) for repeat in repeats]
    return max(rates) - min(rates) if rates else None


def _read(low: float, high: float, episodes: int) -> Reading:
    if episodes < LEAST_EPISODES or (low < _ROUNDING and high > -_ROUNDING):
        return Reading.UNCLEAR
    return Reading.BETTER if low > 0 else Reading.WORSE
