"""Pairs two sides by case or by task, and measures the change in a rate. Repeats are averaged inside each item."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from turntap.analysis.compare import change
from turntap.analysis.compare.change import PairedTurns, Pairing, RateChange
from turntap.analysis.compare.items import ArmItems
from turntap.analysis.statistics import Measure
from turntap.classify.turn_table import Column, TurnTable, combine_labels

_NO_ITEM = -1


class Observations(NamedTuple):
    """What counts toward a rate on one side: a row for each repeat of an item, or for each of a case's turns."""

    item: Column  # a number
    repeat: Column
    success: Column  # from 0 to 1

    def filter(self, mask: Column) -> "Observations":
        return Observations(self.item[mask], self.repeat[mask], self.success[mask])

    def rates(self) -> list[float]:
        """Return the rate of each item that has a row, in order of number."""
        _, item = np.unique(self.item, return_inverse=True)
        return list((np.bincount(item, self.success) / np.bincount(item)).tolist())

    def count_repeats(self) -> list[int]:
        """Return in how many repeats each of those items has a row."""
        _, firsts = np.unique(combine_labels(self.item, self.repeat), return_index=True)
        return list(np.unique(self.item[firsts], return_counts=True)[1].tolist())

    def rates_by_repeat(self) -> list[float]:
        """Return the mean over items in each repeat.

        Only items with every repeat count, or a run that was stopped midway would show other items as noise.
        """
        repeats = np.unique(self.repeat)
        complete = np.unique(self.item)[np.array(self.count_repeats()) == len(repeats)]
        kept = self.filter(np.isin(self.item, complete))
        return [fmean(kept.filter(kept.repeat == each).rates()) for each in repeats] if len(complete) else []


@dataclass(frozen=True)
class ItemSide:
    """One side's turns and results, for the items that have a number."""

    table: TurnTable
    items: ArmItems
    numbers: dict[str, int]
    row_items: Column  # each turn's item, or _NO_ITEM

    @classmethod
    def select(cls, table: TurnTable, items: ArmItems, names: set[str]) -> "ItemSide":
        numbers = {name: number for number, name in enumerate(sorted(names))}
        found = items.name_rows(table)
        row_items = np.fromiter(
            (_NO_ITEM if name is None else numbers.get(name, _NO_ITEM) for name in found), int
        )
        return cls(table, items, numbers, row_items)

    @property
    def rows(self) -> Column:
        return np.flatnonzero(self.row_items != _NO_ITEM)

    def observe_turns(self, measure: Measure) -> Observations:
        counts = self.table.evaluate(lambda turn: measure(turn) is not None) & (self.row_items != _NO_ITEM)
        turns = Observations(self.row_items, self.table["repeat"], self.table.evaluate(measure)).filter(
            counts
        )
        if self.items.noun == "case":
            return turns
        # As in a report: a play that loops for fifty turns weighs no more than one that takes two.
        _, firsts, play = np.unique(self.table.play_numbers[counts], return_index=True, return_inverse=True)
        rates = np.bincount(play, turns.success) / np.bincount(play)
        return Observations(turns.item[firsts], turns.repeat[firsts], rates)

    def observe_results(self, rate: str) -> Observations:
        kept = [each for each in self.items.results[rate] if each.item in self.numbers]
        return Observations(
            np.array([self.numbers[each.item] for each in kept], int),
            np.array([each.repeat for each in kept], int),
            np.array([each.success for each in kept], bool),
        )

    def first_turns(self) -> PairedTurns:
        rows = np.flatnonzero(
            np.isin(self.table["id"], self.items.first_turns) & (self.row_items != _NO_ITEM)
        )
        rows = rows[np.lexsort((self.table["repeat"][rows], self.row_items[rows]))]
        return PairedTurns(self.table, rows, self.row_items[rows])


def find_shared_items(a: ArmItems | None, b: ArmItems | None) -> set[str]:
    """Return the items to pair by. There are none if pairing would leave out most of both sides."""
    if a is None or b is None or a.noun != b.noun:
        return set()
    shared = a.names & b.names
    return shared if 2 * len(shared) >= min(len(a.names), len(b.names)) else set()


def pair_first_turns(a: ItemSide, b: ItemSide) -> Pairing:
    """Pair the first turn of each case. Later ones follow from the model's own replies, so they do not pair."""
    return Pairing("same_case", a.first_turns(), b.first_turns())


def measure_by_item(a: Observations, b: Observations, paired: int) -> RateChange | None:
    """Measure the change over those of the `paired` items that count on both sides. Return None if none does."""
    a, b = a.filter(np.isin(a.item, b.item)), b.filter(np.isin(b.item, a.item))
    if not len(a.item):
        return None
    measured = change.paired_change(
        a.rates(),
        b.rates(),
        repeats=(a.count_repeats(), b.count_repeats()),
        rates_by_repeat=(a.rates_by_repeat(), b.rates_by_repeat()),
    )
    return replace(measured, left_out=paired - measured.episodes)
