"""The sampling settings of both sides of a comparison, as their stacks got them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from turntap.analysis.stored_exchange import read_exchange
from turntap.classify.turn_table import Column, TurnTable
from turntap.store.store import Store
from turntap.text import json_text, one_line
from turntap.wire.sampling import SAMPLING_SETTINGS, read_sampling

NOT_SET = "not set"  # the server's default applies

# The settings are in the requests' bodies, which are slow to read.
_MAX_TURNS_READ = 200  # on each side
_MAX_BYTES_READ = 20_000_000  # on both
_MAX_VALUES_LISTED = 4
_MAX_VALUE_LENGTH = 200


@dataclass(frozen=True)
class SideSampling:
    """The settings that one side's requests gave."""

    settings: dict[str, str | None]  # each one's distinct values; None if no request gave it
    turns: int  # how many requests were read
    apis: set[str]  # those in which the stack was asked


@dataclass
class _Tally:
    values: dict[str, set[float | str]] = field(default_factory=lambda: {s: set() for s in SAMPLING_SETTINGS})
    apis: set[str] = field(default_factory=set)
    turns: int = 0
    size: int = 0

    def add(self, store: Store, table: TurnTable, row: int) -> None:
        [turn] = table.read_rows([row])
        parsed = read_exchange(store, turn)
        if parsed is None or parsed.upstream_request.read_error:
            return
        self.turns += 1
        self.apis.add(parsed.upstream_api.value)
        self.size += len(parsed.exchange.upstream_body)
        given = read_sampling(parsed.upstream_request)
        for setting, values in self.values.items():
            values.add(_normalise(given[setting]) if setting in given else NOT_SET)

    def result(self, *, is_sample: bool) -> SideSampling:
        settings = {name: _describe(values, is_sample=is_sample) for name, values in self.values.items()}
        return SideSampling(settings, self.turns, self.apis)


def read_side_sampling(
    store: Store, a: TurnTable, a_rows: Column, b: TurnTable, b_rows: Column
) -> tuple[SideSampling, SideSampling]:
    """Read the settings of these rows, or of a sample if they are many.

    Where the rows are aligned, the sample is of pairs. Otherwise a setting that varies would seem to differ.
    """
    a_tally, b_tally = _Tally(), _Tally()
    is_sample = max(len(a_rows), len(b_rows)) > _MAX_TURNS_READ
    for a_row, b_row in zip_longest(_draw_rows(a_rows), _draw_rows(b_rows)):
        for tally, table, row in ((a_tally, a, a_row), (b_tally, b, b_row)):
            if row is not None:
                tally.add(store, table, row)
        if a_tally.size + b_tally.size > _MAX_BYTES_READ:
            is_sample = True
            break
    return a_tally.result(is_sample=is_sample), b_tally.result(is_sample=is_sample)


def _draw_rows(rows: Column) -> Iterator[int]:
    """Yield distinct rows in a random order, which depends only on how many there are."""
    places = np.random.default_rng(0).choice(len(rows), min(len(rows), _MAX_TURNS_READ), replace=False)
    return iter(dict.fromkeys(rows[places].tolist()))


def _normalise(value: Any) -> float | str:
    """Make a value hashable, and 1.0 the same as 1."""
    if type(value) is float and value.is_integer():
        return int(value)
    if type(value) in (int, float):
        number: float = value
        return number
    return one_line(value if type(value) is str else json_text(value), _MAX_VALUE_LENGTH)


def _describe(values: set[float | str], *, is_sample: bool) -> str | None:
    if values <= {NOT_SET}:
        return None
    numbers = sorted(value for value in values if not isinstance(value, str))
    words = sorted(value for value in values if isinstance(value, str) and value != NOT_SET)
    listed = list(map(str, numbers))
    if len(numbers) > _MAX_VALUES_LISTED:
        # Two samples of one spread have different counts and ends, which is no difference between the sides.
        listed = [
            "many values" if is_sample else f"{len(numbers):,} values from {numbers[0]} to {numbers[-1]}"
        ]
    listed += words[:_MAX_VALUES_LISTED]
    if len(words) > _MAX_VALUES_LISTED:
        listed.append(f"{len(words) - _MAX_VALUES_LISTED:,} more")
    return ", ".join([*listed, NOT_SET] if NOT_SET in values else listed)
