"""Finding the turns on two sides that answer the same question: one source turn."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from turntap.classify.turn_table import Column, TurnTable, spread, starts_of

RELATIONS = {
    "same_source": ("source", "source"),
    "b_replays_a": ("id", "source"),
    "a_replays_b": ("source", "id"),
}
"""The column of each side that names the question."""

COLUMNS = ("id", "source", "repeat")


@dataclass(frozen=True)
class Answers:
    """Some of a side's turns, by question and then by repeat. Questions are numbered 0, 1, 2…"""

    table: TurnTable
    rows: Column
    question: Column

    def __getitem__(self, column: str) -> Column:
        return self.table[column][self.rows]

    @property
    def sizes(self) -> Column:
        """How many there are to each question."""
        return np.bincount(self.question)

    def only(self, kept: Column) -> "Answers":
        """The questions that are left are numbered anew."""
        question = self.question[kept]
        return Answers(self.table, self.rows[kept], np.cumsum(np.diff(question, prepend=question[:1]) > 0))


class Pairing(NamedTuple):
    relation: str  # a key of RELATIONS
    a: Answers
    b: Answers

    @property
    def questions(self) -> int:
        return int(self.a.question[-1]) + 1

    def rows(self) -> tuple[Column, Column]:
        """Repeat against repeat. The side with fewer goes round again."""
        question, repeat = spread(np.maximum(self.a.sizes, self.b.sizes))
        a, b = (
            side.rows[starts_of(side.sizes)[question] + repeat % side.sizes[question]]
            for side in (self.a, self.b)
        )
        return a, b


def pair(a: TurnTable, b: TurnTable) -> Pairing | None:
    """By the relation that pairs the most turns. None where no turn pairs."""
    shared = {name: _shared(a[of_a], b[of_b]) for name, (of_a, of_b) in RELATIONS.items()}
    relation = max(shared, key=lambda name: len(shared[name]))
    if not len(shared[relation]):
        return None
    of_a, of_b = RELATIONS[relation]
    return Pairing(relation, _answers(a, a[of_a], shared[relation]), _answers(b, b[of_b], shared[relation]))


def _shared(a: Column, b: Column) -> Column:
    """Sorted. 0 stands for no id."""
    a, b = (_distinct(side[side != 0]) for side in (a, b))
    return np.intersect1d(a, b, assume_unique=True)


def _distinct(keys: Column) -> Column:
    """np.unique hashes, which on a million integers is many times slower than sorting."""
    keys = np.sort(keys)
    distinct: Column = keys[np.diff(keys, prepend=0) != 0]
    return distinct


def _answers(table: TurnTable, keys: Column, questions: Column) -> Answers:
    rows = np.lexsort((table["repeat"], keys))
    question = np.minimum(np.searchsorted(questions, keys[rows]), len(questions) - 1)
    asked = questions[question] == keys[rows]
    return Answers(table, rows[asked], question[asked])
