"""Pairing the turns of two sides, and measuring the change in a rate and whether it is significant."""

from dataclasses import dataclass
from enum import StrEnum
from math import hypot
from statistics import fmean
from typing import NamedTuple

import numpy as np

from turntap.analysis import statistics
from turntap.analysis.statistics import IntervalMethod, Measure, episode_rates
from turntap.classify.turn_table import Column, EpisodeGroups, TurnTable, expand_sizes, start_offsets

MIN_EPISODES = 6
"""With fewer, even a change the same way in every one fails a sign test at 5%, whatever a bootstrap says."""


# For each way in which two sides can be related: the column that names the question in A, and the one in B.
_RELATIONS = {
    "same_source": ("source", "source"),
    "b_replays_a": ("id", "source"),
    "a_replays_b": ("source", "id"),
}
_TOLERANCE = 1e-9


class Significance(StrEnum):
    """How B compares with A, as far as the data can show."""

    BETTER = "better"
    WORSE = "worse"
    NOISE = "noise"  # no larger than the difference between one side's own repeats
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
    episodes = EpisodeGroups(a["episode"][start_offsets(a.repeats)])
    a_rates, b_rates = episodes.means(before).tolist(), episodes.means(after).tolist()
    changes = np.subtract(b_rates, a_rates).tolist()
    change = round(fmean(changes), 12) + 0.0  # not -0.0
    interval = statistics.change_interval(changes)
    ranges = (_range_over_repeats(a, a_successes), _range_over_repeats(b, b_successes))
    noise_floor = max((each for each in ranges if each is not None), default=None)
    if noise_floor and abs(change) < noise_floor + _TOLERANCE:
        verdict = Significance.NOISE
    else:
        verdict = _significance(interval.low, interval.high, sum(abs(each) > _TOLERANCE for each in changes))
    return RateChange(
        a=fmean(a_rates),
        b=fmean(b_rates),
        change=change,
        ci_low=interval.low,
        ci_high=interval.high,
        method=interval.method,
        verdict=verdict,
        episodes=len(changes),
        turns=len(before),
        left_out=pairing.questions - len(before),
        fixed=int((after > before).sum()),
        broken=int((after < before).sum()),
        noise_floor=noise_floor,
    )


def measure_unpaired(a: TurnTable, b: TurnTable, measure: Measure) -> RateChange | None:
    """Measure the change between independent sides, by Newcombe's way of combining their own intervals."""
    a_rates, b_rates = episode_rates(a, measure), episode_rates(b, measure)
    if not (a_rates and b_rates):
        return None
    before, after = fmean(a_rates), fmean(b_rates)
    a_interval, b_interval = statistics.rate_interval(a_rates), statistics.rate_interval(b_rates)
    low = after - before - hypot(after - b_interval.low, a_interval.high - before)
    high = after - before + hypot(b_interval.high - after, before - a_interval.low)
    episodes = min(len(a_rates), len(b_rates))
    return RateChange(
        a=before,
        b=after,
        change=after - before,
        ci_low=low,
        ci_high=high,
        method=IntervalMethod.MOVER,
        verdict=_significance(low, high, episodes),
        episodes=episodes,
    )


def _range_over_repeats(side: PairedTurns, successes: Column) -> float | None:
    """Return how far one side's rate moves between its repeats, or None if it has only one."""
    max_repeats = int(side.repeats.max())
    if max_repeats < 2:
        return None
    # Only questions with every repeat: a replay stopped midway would show a different set of turns as noise.
    firsts = start_offsets(side.repeats)[side.repeats == max_repeats]
    episode, repeats = side["episode"], (firsts + repeat for repeat in range(max_repeats))
    rates = [fmean(EpisodeGroups(episode[turns]).means(successes[turns])) for turns in repeats]
    return max(rates) - min(rates)


def _significance(low: float, high: float, episodes: int) -> Significance:
    if episodes < MIN_EPISODES or (low < _TOLERANCE and high > -_TOLERANCE):
        return Significance.UNCLEAR
    return Significance.BETTER if low > 0 else Significance.WORSE
