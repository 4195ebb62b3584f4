"""Pairing the turns of two sides, and measuring the change in a rate and whether it is significant."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import hypot, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from turntap.analysis import statistics
from turntap.analysis.compare.chance import Floats, sign_flip_p_value, uneven_repeats_p_value
from turntap.analysis.interval_choice import IntervalChoice, using_interval
from turntap.analysis.statistics import IntervalMethod, Measure
from turntap.classify.turn_table import Column, EpisodeGroups, TurnTable, expand_sizes, start_offsets

MIN_EPISODES = 6
"""With fewer, even a change the same way in every one fails a sign test at 5%."""


# For each way in which two sides can be related: the column that names the question in A, and the one in B.
_RELATIONS = {
    "same_source": ("source", "source"),
    "b_replays_a": ("id", "source"),
    "a_replays_b": ("source", "id"),
}
_TOLERANCE = 1e-9
_FALSE_ALARM_RATE = 0.05


class Significance(StrEnum):
    """How B compares with A, as far as the data can show."""

    BETTER = "better"
    WORSE = "worse"
    NOISE = "noise"  # within two standard errors of one side's own repeats
    UNCLEAR = "unclear"


@dataclass(frozen=True, slots=True, kw_only=True)
class RateChange:
    """A rate on both sides, as means over episodes. The fields from `turns` on are None if the sides do not pair."""

    a: float
    b: float
    change: float
    ci_low: float
    ci_high: float
    method: IntervalMethod
    verdict: Significance
    episodes: int  # unpaired, those of the smaller side
    turns: int | None = None  # source turns that count on both sides
    left_out: int | None = None  # source turns that are on both sides, and do not count on both
    fixed: int | None = None  # source turns that do better in B, with repeats averaged
    broken: int | None = None
    noise_floor: float | None = None  # the furthest that a side's rate moves between its repeats
    p_value: float | None = None  # two-sided, for "both sides are the same setup"


@dataclass(frozen=True)
class PairedTurns:
    """The turns of one side that have a partner on the other, sorted by question and then by repeat."""

    table: TurnTable
    rows: Column
    question: Column  # of each row, numbered 0, 1, 2…

    def __getitem__(self, column: str) -> Column:
        return self.table[column][self.rows]

    @property
    def repeats(self) -> Column:
        """How many turns answer each question."""
        return np.bincount(self.question)

    def filter(self, mask: Column) -> "PairedTurns":
        """Keep the turns where the mask is true, and renumber the questions that are left."""
        question = self.question[mask]
        renumbered = np.cumsum(np.diff(question, prepend=question[:1]) > 0)
        return PairedTurns(self.table, self.rows[mask], renumbered)


class Pairing(NamedTuple):
    """The turns of both sides that answer the same questions."""

    relation: str  # same_source, b_replays_a or a_replays_b
    a: PairedTurns
    b: PairedTurns

    @property
    def questions(self) -> int:
        return int(self.a.question[-1]) + 1

    def aligned_rows(self, side: PairedTurns) -> Column:
        """Return the side's row in each pair, repeat against repeat. The side with fewer repeats reuses them."""
        question, repeat = expand_sizes(np.maximum(self.a.repeats, self.b.repeats))
        rows: Column = side.rows[start_offsets(side.repeats)[question] + repeat % side.repeats[question]]
        return rows


def pair_turns(a: TurnTable, b: TurnTable) -> Pairing | None:
    """Pair two sides by the relation that pairs the most turns. Return None if no turn pairs."""
    shared = {
        relation: np.intersect1d(_distinct_ids(a[a_column]), _distinct_ids(b[b_column]), assume_unique=True)
        for relation, (a_column, b_column) in _RELATIONS.items()
    }
    relation = max(shared, key=lambda relation: len(shared[relation]))
    questions, (a_column, b_column) = shared[relation], _RELATIONS[relation]
    if not len(questions):
        return None
    return Pairing(relation, _find_answers(a, a_column, questions), _find_answers(b, b_column, questions))


def _distinct_ids(ids: Column) -> Column:
    """Sort the ids, and drop duplicates and 0, which stands for no id."""
    ids = np.sort(ids[ids != 0])  # np.unique hashes, which on a million integers is many times slower
    return ids.compress(np.diff(ids, prepend=0) != 0)


def _find_answers(table: TurnTable, column: str, questions: Column) -> PairedTurns:
    rows = np.lexsort((table["repeat"], table[column]))
    ids = table[column][rows]
    question = np.minimum(np.searchsorted(questions, ids), len(questions) - 1)
    is_answer = questions[question] == ids
    return PairedTurns(table, rows[is_answer], question[is_answer])


def measure_paired(pairing: Pairing, measure: Measure) -> RateChange | None:
    """Measure the change over the questions that count on both sides. Return None if there is none."""
    a, b = pairing.a, pairing.b
    a_counts = a.table.evaluate(lambda turn: measure(turn) is not None)[a.rows]
    b_counts = b.table.evaluate(lambda turn: measure(turn) is not None)[b.rows]
    in_both = (np.bincount(a.question, a_counts) > 0) & (np.bincount(b.question, b_counts) > 0)
    a, b = a.filter(a_counts & in_both[a.question]), b.filter(b_counts & in_both[b.question])
    if not len(a.rows):
        return None
    a_successes, b_successes = a.table.evaluate(measure)[a.rows], b.table.evaluate(measure)[b.rows]
    before = np.bincount(a.question, a_successes) / a.repeats
    after = np.bincount(b.question, b_successes) / b.repeats
    change = paired_change(
        before,
        after,
        episodes=a["episode"][start_offsets(a.repeats)],
        repeats=(a.repeats, b.repeats),
        rates_by_repeat=(_rates_by_repeat(a, a_successes), _rates_by_repeat(b, b_successes)),
    )
    return replace(change, left_out=pairing.questions - len(before))


def paired_change(
    a_rates: ArrayLike,
    b_rates: ArrayLike,
    *,
    episodes: ArrayLike | None = None,
    repeats: tuple[ArrayLike, ArrayLike] | None = None,
    rates_by_repeat: tuple[Sequence[float], Sequence[float]] = ((), ()),
) -> RateChange:
    """Measure the change between two aligned lists of rates, one rate for each turn, case or task.

    `episodes` numbers the episode of each pair; by default each is its own. `repeats` says how many repeats each
    rate averages. Give it if the sides may differ in that, or the verdict can be a false alarm. `rates_by_repeat`
    is each side's overall rate in each of its repeats, for the noise floor.
    """
    a, b = np.asarray(a_rates, dtype=float), np.asarray(b_rates, dtype=float)
    if len(a) != len(b) or not len(a):
        raise ValueError("A paired change needs two lists of one length, and at least one pair.")
    episode = np.arange(len(a)) if episodes is None else np.asarray(episodes)
    uneven_p_value = 0.0
    if repeats and not np.array_equal(*repeats):
        _, number, sizes = np.unique(episode, return_inverse=True, return_counts=True)
        counts = np.asarray(repeats[0], dtype=float), np.asarray(repeats[1], dtype=float)
        uneven_p_value = uneven_repeats_p_value((a, b), counts, 1 / sizes[number])
    groups = EpisodeGroups(episode)
    return replace(
        _measure_change(groups.means(a), groups.means(b), uneven_p_value, rates_by_repeat),
        turns=len(a),
        left_out=0,
        fixed=int((b > a + _TOLERANCE).sum()),
        broken=int((b < a - _TOLERANCE).sum()),
    )


def _measure_change(
    a: Floats, b: Floats, uneven_p_value: float, rates_by_repeat: Iterable[Sequence[float]]
) -> RateChange:
    """Measure the change between the episodes' rates, and give its verdict.

    The interval is about all episodes like these, so it allows for a kind that was not met, and repeats cannot
    narrow it much. The verdict is about these episodes, so it also has a test that does gain from repeats.
    """
    changes = (b - a).tolist()
    change = round(fmean(changes), 12) + 0.0  # not -0.0
    interval = statistics.change_interval(changes)
    with using_interval(IntervalChoice.GAFFKE):  # the verdict does not depend on which interval is shown
        strict = interval if interval.method is IntervalMethod.GAFFKE else statistics.change_interval(changes)
    p_value = max(sign_flip_p_value(b - a), uneven_p_value)
    repeated = [rates for rates in rates_by_repeat if len(rates) > 1]
    # Two standard errors of a side's rate. Unlike the range of its repeats, this shrinks as repeats are added.
    noise = max((2 * stdev(rates) / sqrt(len(rates)) for rates in repeated), default=0)
    if noise > _TOLERANCE and abs(change) < noise + _TOLERANCE:
        verdict = Significance.NOISE
    elif p_value <= _FALSE_ALARM_RATE or _excludes_zero(strict.low, strict.high):
        verdict = _direction(change)
    else:
        verdict = Significance.UNCLEAR
    return RateChange(
        a=fmean(a.tolist()),
        b=fmean(b.tolist()),
        change=change,
        ci_low=interval.low,
        ci_high=interval.high,
        method=interval.method,
        verdict=verdict,
        episodes=len(changes),
        noise_floor=max((max(rates) - min(rates) for rates in repeated), default=None),
        p_value=p_value,
    )


def unpaired_change(a_rates: Sequence[float], b_rates: Sequence[float]) -> RateChange:
    """Measure the change between two independent lists of rates, one rate for each episode, case or task."""
    before, after = fmean(a_rates), fmean(b_rates)
    low, high = _unpaired_interval(a_rates, b_rates)
    with using_interval(IntervalChoice.GAFFKE):
        is_shown = _excludes_zero(*_unpaired_interval(a_rates, b_rates))
    return RateChange(
        a=before,
        b=after,
        change=after - before,
        ci_low=low,
        ci_high=high,
        method=IntervalMethod.MOVER,
        verdict=_direction(after - before) if is_shown else Significance.UNCLEAR,
        episodes=min(len(a_rates), len(b_rates)),
    )


def _unpaired_interval(a_rates: Sequence[float], b_rates: Sequence[float]) -> tuple[float, float]:
    """Combine the sides' own intervals, in Newcombe's way."""
    before, after = fmean(a_rates), fmean(b_rates)
    a, b = statistics.rate_interval(a_rates), statistics.rate_interval(b_rates)
    return (
        after - before - hypot(after - b.low, a.high - before),
        after - before + hypot(b.high - after, before - a.low),
    )


def explain_verdict(change: RateChange) -> str | None:
    """Say why the verdict and the interval seem to disagree. Return None if they agree."""
    is_shown = change.verdict in (Significance.BETTER, Significance.WORSE)
    if is_shown == _excludes_zero(change.ci_low, change.ci_high):
        return None
    if is_shown:
        return (
            f"B is {change.verdict} on these episodes by more than chance. "
            "The interval includes zero because other episodes could differ."
        )
    if change.verdict is Significance.NOISE:
        return "The interval excludes zero, but a side's rate moves as much between its own repeats."
    return (
        "The interval excludes zero, but a bootstrap is too narrow here, and chance could give this change."
    )


def _rates_by_repeat(side: PairedTurns, successes: Column) -> list[float]:
    """Return one side's rate in each of its repeats, or nothing if it has only one."""
    max_repeats = int(side.repeats.max())
    if max_repeats < 2:
        return []
    # Only questions with every repeat: a replay stopped midway would show a different set of turns as noise.
    firsts = start_offsets(side.repeats)[side.repeats == max_repeats]
    episode, repeats = side["episode"], (firsts + repeat for repeat in range(max_repeats))
    return [fmean(EpisodeGroups(episode[turns]).means(successes[turns])) for turns in repeats]


def _excludes_zero(low: float, high: float) -> bool:
    return low > _TOLERANCE or high < -_TOLERANCE


def _direction(change: float) -> Significance:
    return Significance.BETTER if change > 0 else Significance.WORSE
