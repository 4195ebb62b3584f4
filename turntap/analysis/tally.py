"""Counting a group's turns."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from turntap.analysis import rates
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import ANSWERED, FindingCode, Outcome


class Setting(NamedTuple):
    run: str
    arm: str
    model: str
    channel: str
    stack: StackInfo

    @classmethod
    def of(cls, turn: ClassifiedTurn) -> "Setting":
        return cls(turn.run, turn.arm, turn.model, turn.channel, turn.stack)


_ANSWERED, _EMPTY = 0, 1
_MARKS_OF = {name: slice(2 * at, 2 * at + 2) for at, name in enumerate(rates.MEASURES, 1)}


def marks_of(table: TurnTable) -> Column:
    """For each row: whether it was answered, whether `empty` counts, and each rate's success and count."""

    def marks(turn: ClassifiedTurn) -> list[bool]:
        found = [turn.outcome in ANSWERED, turn.outcome is Outcome.EMPTY and turn.measurable]
        for measure in rates.MEASURES.values():
            found += [bool(success := measure(turn)), success is not None]
        return found

    return table.each(marks)


class Tally:
    def __init__(self, table: TurnTable, marks: Column, rows: Column) -> None:
        self.settings: Counter[Setting] = Counter()
        self.outcomes: Counter[Outcome] = Counter()
        self.causes: Counter[str] = Counter()
        self.findings: Counter[FindingCode] = Counter()
        self.counts: Counter[str] = Counter()
        for turn, count in table.kinds_among(rows):
            self._add(turn, count)

        self._table = table
        self._answered = rows[marks[rows, _ANSWERED]]
        by_episode = rows[np.argsort(table["episode"][rows], kind="stable")]
        starts = np.flatnonzero(np.diff(table["episode"][by_episode], prepend=-1))
        self._first_rows = by_episode[starts]
        self._sums = np.add.reduceat(marks[by_episode], starts, dtype=np.int32)
        self.episodes = len(starts)
        self.empty = int(self._sums[:, _EMPTY].sum())

    def scores(self, rate: str) -> Iterator[tuple[int, int, int]]:
        """Each episode's `Score`. The naive rate already counts an empty reply as a failure."""
        good, turns = self._sums[:, _MARKS_OF[rate]].T.tolist()
        empty = [0] * self.episodes if rate == "naive" else self._sums[:, _EMPTY].tolist()
        return zip(good, turns, empty, strict=True)

    def episode_id(self, at: int) -> str:
        """Of the episode with this place in `scores`."""
        return self._table.turns_at([self._first_rows[at]])[0].episode

    def sample(self, quantity: str) -> list[float]:
        """In order, over the answered turns: a quick refusal says nothing about speed."""
        values = self._table[quantity][self._answered]
        ordered: list[float] = np.sort(values[~np.isnan(values)]).tolist()
        return ordered

    def _add(self, turn: ClassifiedTurn, count: int) -> None:
        self.settings[Setting.of(turn)] += count
        self.outcomes[turn.outcome] += count
        self.counts["attempts"] += count * len(turn.attempt_outcomes)
        self.counts["provisional"] += count * turn.provisional
        if turn.cause:
            self.causes[turn.cause] += count
        for code in {finding.code for finding in turn.findings}:
            self.findings[code] += count
        if not turn.offered:
            self.counts["no_tools"] += count
        elif not turn.counted:
            self.counts["prompt_lost" if turn.outcome in ANSWERED else "unanswered"] += count
        elif turn.attempted_call and rates.call_validity(turn) is None:
            self.counts["unjudged"] += count
