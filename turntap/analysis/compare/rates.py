"""Measures every rate on both sides and its change, for sides that pair by turn, by case or task, or not at all."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from turntap.analysis.compare import change
from turntap.analysis.compare.change import Pairing, RateChange
from turntap.analysis.compare.item_change import ItemSide, Observations, measure_by_item
from turntap.analysis.compare.items import ITEM_RATES
from turntap.analysis.health import is_healthy
from turntap.analysis.statistics import MEASURES, Measure, episode_rates
from turntap.classify.turn_table import TurnTable

TURN_RATES = ("healthy", *MEASURES)
COMPARED_RATES = (*ITEM_RATES, *TURN_RATES)


class ComparedRate(NamedTuple):
    """A rate's value in each episode of each side, and its change."""

    a: list[float]
    b: list[float]
    change: RateChange | None


def compare_by_turn(a: TurnTable, b: TurnTable, pairing: Pairing) -> dict[str, ComparedRate]:
    """Compare the rates of turns, turn by turn."""
    rates = {}
    for name in TURN_RATES:
        a_table, b_table = (_join_side_calls(each) if name == "healthy" else each for each in (a, b))
        measure = get_measure(name, a_table, b_table)
        paired = pairing._replace(a=replace(pairing.a, table=a_table), b=replace(pairing.b, table=b_table))
        a_rates = episode_rates(a_table, measure, pairing.a.rows)
        b_rates = episode_rates(b_table, measure, pairing.b.rows)
        rates[name] = ComparedRate(a_rates, b_rates, change.measure_paired(paired, measure))
    return rates


def compare_by_item(a: ItemSide, b: ItemSide) -> dict[str, ComparedRate]:
    """Compare every rate case by case, or task by task."""
    observed = {name: (_observe(a, name), _observe(b, name)) for name in COMPARED_RATES}
    return {
        name: ComparedRate(in_a.rates(), in_b.rates(), measure_by_item(in_a, in_b, len(a.numbers)))
        for name, (in_a, in_b) in observed.items()
    }


def compare_as_groups(
    a: TurnTable | ItemSide, b: TurnTable | ItemSide, names: Iterable[str]
) -> dict[str, ComparedRate]:
    """Compare these rates between independent sides."""
    rates = {}
    for name in names:
        before, after = _list_rates(a, name), _list_rates(b, name)
        measured = change.unpaired_change(before, after) if before and after else None
        rates[name] = ComparedRate(before, after, measured)
    return rates


def _list_rates(side: TurnTable | ItemSide, name: str) -> list[float]:
    if isinstance(side, ItemSide):
        return _observe(side, name).rates()
    if name in ITEM_RATES:
        return []
    table = _join_side_calls(side) if name == "healthy" else side
    return episode_rates(table, get_measure(name, table))


def _observe(side: ItemSide, name: str) -> Observations:
    if name in ITEM_RATES:
        return side.observe_results(name)
    return side.observe_turns(get_measure(name, side.table))


def get_measure(name: str, *tables: TurnTable) -> Measure:
    """Return a rate's measure of these tables' kinds. `healthy` needs the tables, since a kind says too little."""
    if name != "healthy":
        return MEASURES[name]
    by_kind = {id(kind): is_healthy(table.example(kind)) for table in tables for kind in table.kinds}
    return lambda kind: by_kind[id(kind)]


def _join_side_calls(table: TurnTable) -> TurnTable:
    """Return the same rows with each side call in its parent's episode, as a report counts `healthy`."""
    if table.families is None:
        return table
    columns = {"seq": np.arange(len(table)), "episode": table.families}
    columns |= {name: table[name] for name in ("kind", "repeat")}
    return TurnTable([table.example(kind) for kind in table.kinds], columns, table.read_rows)
