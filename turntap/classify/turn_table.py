"""`TurnTable`: many turns as numpy columns, for counting them without reading each one.

Turns of one *kind* agree in every field of `TurnKind`. A rule is run once for each kind, and numpy carries its answer
to the kind's rows. So a rule is given a `TurnKind`, which lacks the fields on which that answer would be wrong.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.packed_metrics import METRIC_COLUMNS
from turntap.classify.plays import TaskResult, UnfinishedPlays

Column = NDArray[Any]
TurnLoader = Callable[[Sequence[int]], Sequence[ClassifiedTurn]]

NO_PLAY = -1

_READ_BATCH = 200
_ALL = slice(None)
_PACKED = np.dtype([(name, f"<{code}") for name, code in METRIC_COLUMNS.items()])


class TurnTable:
    """A row for each turn, in order of first attempt, with `seq`, `kind`, `episode` and some `METRIC_COLUMNS`."""

    def __init__(self, examples: list[ClassifiedTurn], columns: dict[str, Column], read: TurnLoader) -> None:
        self.kinds = [turn.kind() for turn in examples]
        self._examples = {id(kind): turn for kind, turn in zip(self.kinds, examples, strict=True)}
        self._columns = columns
        self._read = read
        self.plays: Sequence[TaskResult] = ()  # of the selected studies. One may have no row.
        self.unfinished: Sequence[UnfinishedPlays] = ()

    @classmethod
    def from_columns(cls, columns: dict[str, Column], read: TurnLoader) -> Self:
        """Build a table from columns in which `kind` and `episode` may be any integers."""
        kind, first_rows = renumber(columns["kind"])
        episode, _ = renumber(columns["episode"])
        seqs = columns["seq"][first_rows].tolist()
        batches = (read(seqs[at : at + _READ_BATCH]) for at in range(0, len(seqs), _READ_BATCH))
        examples = [_without_arguments(turn) for batch in batches for turn in batch]
        return cls(examples, columns | {"kind": kind, "episode": episode}, read)

    def __len__(self) -> int:
        return len(self["seq"])

    def __getitem__(self, column: str) -> Column:
        return self._columns[column]

    @property
    def families(self) -> Column | None:
        """Each row's episode, with side calls in their parent's. None where the table has no such calls."""
        return self._columns.get("family")

    @property
    def play_numbers(self) -> Column:
        """Each row's index in `plays`, or NO_PLAY."""
        return self._columns.get("play", np.broadcast_to(NO_PLAY, len(self)))

    def example(self, kind: TurnKind) -> ClassifiedTurn:
        """Return the first turn of one of this table's kinds. Its calls' arguments may have been emptied."""
        return self._examples[id(kind)]

    def read_rows(self, rows: Sequence[int] | Column) -> Sequence[ClassifiedTurn]:
        """Read the whole turns of these rows."""
        return self._read(self["seq"][rows].tolist())

    def evaluate(self, rule: Callable[[TurnKind], object], dtype: type = bool) -> Column:
        """Return the rule's answer for every row."""
        answers: Column = np.array([rule(kind) for kind in self.kinds], dtype)
        return answers.take(self["kind"], axis=0)

    def count(self, rule: Callable[[TurnKind], bool]) -> int:
        return int(self.evaluate(rule).sum())

    def rows_by_kind(self) -> Iterator[tuple[TurnKind, Column]]:
        """Yield each kind, with its rows."""
        return zip(self.kinds, group_rows(self["kind"]), strict=True)

    def count_kinds(self, rows: Column | slice = _ALL) -> Iterator[tuple[TurnKind, int]]:
        """Yield each kind that the rows have, with how many of them have it."""
        present, counts = np.unique(self["kind"][rows], return_counts=True)
        return zip(map(self.kinds.__getitem__, present.tolist()), counts.tolist(), strict=True)

    def where(self, rule: Callable[[TurnKind], bool]) -> Self:
        return self.split_kinds(lambda example: [example] if rule(example.kind()) else [])

    def split_kinds(self, split: Callable[[ClassifiedTurn], Sequence[ClassifiedTurn]]) -> Self:
        """Split each kind's example into any number of new kinds, and each of its rows likewise."""
        parts = [split(self.example(kind)) for kind in self.kinds]
        sizes = np.array([len(turns) for turns in parts], np.int64)
        rows, within = expand_sizes(sizes[self["kind"]])
        columns = {name: column[rows] for name, column in self._columns.items()}
        columns["kind"] = start_offsets(sizes)[columns["kind"]] + within
        return self._share_plays(type(self)([turn for turns in parts for turn in turns], columns, self._read))

    def split_by_tools_called(self) -> Self:
        """Split the kinds, so that a kind's turns all call its example's tools. Needs the column `tools`."""
        kind = combine_labels(self["kind"], self["tools"])
        return self._share_plays(self.from_columns(self._columns | {"kind": kind}, self._read))

    def _share_plays(self, other: Self) -> Self:
        other.plays, other.unfinished = self.plays, self.unfinished
        return other


class EpisodeGroups:
    """Some turns grouped by episode, given each one's episode number. Results are in order of that number."""

    def __init__(self, episode: Column) -> None:
        self._order = np.argsort(episode, kind="stable")
        self._starts = np.flatnonzero(np.diff(episode[self._order], prepend=-1))
        self.firsts: Column = self._order[self._starts]  # the index of each episode's first turn

    def __len__(self) -> int:
        return len(self._starts)

    def sizes(self) -> Column:
        return np.diff(self._starts, append=len(self._order))

    def counts(self, flags: Column) -> Column:
        """Count each episode's true flags. A turn may have one flag, or a row of them."""
        return np.add.reduceat(flags[self._order], self._starts, dtype=np.int32)

    def means(self, values: Column) -> Column:
        sizes = self.sizes()
        means: Column = np.bincount(np.repeat(np.arange(len(self)), sizes), values[self._order]) / sizes
        return means


def _without_arguments(turn: ClassifiedTurn) -> ClassifiedTurn:
    """Empty the calls' arguments, which can be large."""
    return replace(turn, calls=[replace(call, arguments=call.arguments and {}) for call in turn.calls])


def unpack_metrics(packed: Iterable[bytes], names: Iterable[str]) -> dict[str, Column]:
    metrics = np.frombuffer(b"".join(packed), _PACKED)
    return {name: metrics[name].copy() for name in names}


def renumber(labels: Column) -> tuple[Column, Column]:
    """Return the labels as 0, 1, 2… in order of first appearance, and the row at which each first appears."""
    _, firsts, which = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order)[which], firsts[order]


def combine_labels(one: Column, other: Column) -> Column:
    """Return a label for each pair of labels. The first must be small numbers, as from `renumber`."""
    pairs: Column = one * len(other) + np.unique(other, return_inverse=True)[1]
    return pairs


def group_rows(labels: Column) -> Iterator[Column]:
    """Yield the rows of each label, in order of first appearance."""
    numbers, _ = renumber(labels)
    rows, start = np.argsort(numbers, kind="stable"), 0
    for size in np.bincount(numbers).tolist():
        yield rows[start : start + size]
        start += size


def start_offsets(sizes: Column) -> Column:
    """Return where each group begins, when groups of these sizes are laid end to end."""
    starts: Column = np.cumsum(sizes) - sizes
    return starts


def expand_sizes(sizes: Column) -> tuple[Column, Column]:
    """Return each item's group, and its index in that group, when groups of these sizes are laid end to end."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    return group, np.arange(len(group)) - start_offsets(sizes)[group]
