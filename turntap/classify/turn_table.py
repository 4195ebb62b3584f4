"""Many turns as columns of numbers.

Turns of one *kind* have the same setting, shape of verdict (see `traits`) and outcomes of attempts. A rule that
is written for one turn is therefore run once for each kind, and numpy carries its answer to the rest.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.packed_metrics import METRIC_COLUMNS, QUANTITIES, pack_figures

Column = NDArray[Any]
Reader = Callable[[Sequence[int]], Sequence[ClassifiedTurn]]

_READ_AT_ONCE = 200
_ALL = slice(None)
_PACKED = np.dtype([(name, f"<{code}") for name, code in METRIC_COLUMNS.items()])
_FACTS = ("id", "source_turn", "repeat", "started", *QUANTITIES)


@dataclass(frozen=True)
class TurnTable:
    """A row for each turn, in order of first attempt.

    Its columns are `place`, `kind`, `episode` and some `METRIC_COLUMNS`.
    """

    kinds: Sequence[ClassifiedTurn]  # the first turn of each, in their order
    columns: dict[str, Column]
    read: Reader  # whole turns, by their places

    @classmethod
    def of(cls, turns: Iterable[ClassifiedTurn]) -> Self:
        """With every column. Each turn is a kind of its own, so a rule may look at any part of it."""
        kept = list(turns)
        places = np.arange(len(kept))
        packed = (pack_figures(turn, **{name: getattr(turn, name) for name in _FACTS}) for turn in kept)
        episode = numbered(np.array([turn.episode for turn in kept]))[0]
        columns = {
            "place": places,
            "kind": places,
            "episode": episode,
            **unpack_figures(packed, METRIC_COLUMNS),
        }
        return cls(kept, columns, lambda wanted: [kept[place] for place in wanted])

    @classmethod
    def from_columns(cls, columns: dict[str, Column], read: Reader) -> Self:
        """`kind` and `episode` may be any integers."""
        kind, firsts = numbered(columns["kind"])
        renumbered = {"kind": kind, "episode": numbered(columns["episode"])[0]}
        places = columns["place"][firsts].tolist()
        batches = (read(places[at : at + _READ_AT_ONCE]) for at in range(0, len(places), _READ_AT_ONCE))
        return cls(
            [_without_arguments(turn) for batch in batches for turn in batch], columns | renumbered, read
        )

    def __len__(self) -> int:
        return len(self["place"])

    def __getitem__(self, column: str) -> Column:
        return self.columns[column]

    def turns_at(self, rows: Sequence[int] | Column) -> Sequence[ClassifiedTurn]:
        return self.read(self["place"][rows].tolist())

    def each(self, rule: Callable[[ClassifiedTurn], object], dtype: type = bool) -> Column:
        """The rule's answer for every row."""
        answers: Column = np.array([rule(turn) for turn in self.kinds], dtype)
        return answers.take(self["kind"], axis=0)

    def count(self, rule: Callable[[ClassifiedTurn], bool]) -> int:
        return int(self.each(rule).sum())

    def by_kind(self) -> Iterator[tuple[ClassifiedTurn, Column]]:
        """Each kind, with its rows."""
        return zip(self.kinds, rows_by(self["kind"]), strict=True)

    def kinds_among(self, rows: Column | slice = _ALL) -> Iterator[tuple[ClassifiedTurn, int]]:
        """Each kind, with how many of the rows have it."""
        present, counts = np.unique(self["kind"][rows], return_counts=True)
        return zip(map(self.kinds.__getitem__, present.tolist()), counts.tolist(), strict=True)

    def where(self, rule: Callable[[ClassifiedTurn], bool]) -> Self:
        return self.flat_map(lambda turn: [turn] if rule(turn) else [])

    def flat_map(self, rule: Callable[[ClassifiedTurn], Sequence[ClassifiedTurn]]) -> Self:
        """With a row for each of the turns that the rule makes of a turn."""
        made = [rule(turn) for turn in self.kinds]
        sizes = np.array([len(turns) for turns in made], np.int64)
        rows, within = spread(sizes[self["kind"]])
        columns = {name: column[rows] for name, column in self.columns.items()}
        columns["kind"] = starts_of(sizes)[columns["kind"]] + within
        return type(self)([turn for turns in made for turn in turns], columns, self.read)

    def with_tools_apart(self) -> Self:
        """Turns of one kind then call the same tools too. Needs the column `tools`."""
        return self.from_columns(self.columns | {"kind": joined(self["kind"], self["tools"])}, self.read)


def _without_arguments(turn: ClassifiedTurn) -> ClassifiedTurn:
    """They can be large, and the other turns of its kind have others."""
    return replace(turn, calls=[replace(call, arguments=call.arguments and {}) for call in turn.calls])


def unpack_figures(packed: Iterable[bytes], names: Iterable[str]) -> dict[str, Column]:
    figures = np.frombuffer(b"".join(packed), _PACKED)
    return {name: figures[name].copy() for name in names}


def numbered(labels: Column) -> tuple[Column, Column]:
    """The labels as 0, 1, 2… in order of first appearance, and the row at which each first appears."""
    _, firsts, which = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order)[which], firsts[order]


def joined(one: Column, other: Column) -> Column:
    """A label for each pair of labels. The first must be small numbers, as from `numbered`."""
    pairs: Column = one * len(other) + np.unique(other, return_inverse=True)[1]
    return pairs


def rows_by(labels: Column) -> Iterator[Column]:
    """The rows of each label, in order of first appearance."""
    numbers, _ = numbered(labels)
    rows, start = np.argsort(numbers, kind="stable"), 0
    for size in np.bincount(numbers).tolist():
        yield rows[start : (start := start + size)]


def starts_of(sizes: Column) -> Column:
    """Where each stretch begins, when they are laid end to end."""
    starts: Column = np.cumsum(sizes) - sizes
    return starts


def spread(sizes: Column) -> tuple[Column, Column]:
    """For stretches laid end to end: the stretch that each place lies in, and how far into it."""
    stretch = np.repeat(np.arange(len(sizes)), sizes)
    return stretch, np.arange(len(stretch)) - starts_of(sizes)[stretch]
