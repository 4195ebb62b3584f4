"""Rows into a table of turns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from turntap.classify.traits import hash_id
from turntap.classify.turn import Turn
from turntap.classify.turn_table import QUANTITIES, Column, TurnTable
from turntap.store.database import Connection
from turntap.store.runs import Selection
from turntap.store.turns import Moment, chosen, turns_at

_BATCH = 5000

# Most turns have one attempt and leave no call waiting, and a number is much cheaper to fetch than text.
_KIND = """CASE WHEN l.last = l.seq AND NOT v.unrunnable THEN v.shape
           ELSE printf('%d %s %d %d', v.shape, l.outcomes, l.continued,
                       l.continued OR is_settled(l.ended, l.gap, e.connection)) END"""
_COLUMNS = {
    "place": "l.seq",
    "kind": _KIND,
    "episode": "l.episode",
    "started": "opening.started",
    "latency": "e.ended - e.started",
    "first_token": "CASE WHEN v.streamed THEN e.first_byte - e.started END",
    "prompt_tokens": "v.prompt_tokens",
    "output_tokens": "v.output_tokens",
    "id": "opening.id",
    "source": "e.source_turn",
    "repeat": "coalesce(e.repeat, 0)",
    "tools": "v.names_hash",
    "calls": "v.calls_hash",
    "tokens_named": "v.tokens_named",
}
_ALWAYS = ("place", "kind", "episode", "started")
_FROM = """
FROM exchanges opening CROSS JOIN links l ON l.seq = opening.seq
CROSS JOIN verdicts v ON v.seq = l.deciding CROSS JOIN exchanges e ON e.seq = l.deciding
"""


def read_table(
    db: Connection, moment: Moment, selections: Sequence[Selection], columns: Iterable[str]
) -> TurnTable:
    """Call it, and use the table, within one snapshot. Each column costs time, so ask for no more than needed."""
    names = list(dict.fromkeys([*_ALWAYS, *columns]))
    numbers: defaultdict[object, int] = defaultdict(count().__next__)
    coders: dict[str, Callable[[Any], int]] = {"kind": numbers.__getitem__, "id": hash_id, "source": hash_id}
    types = {name: float if name in (*QUANTITIES, "started") else np.int64 for name in names}
    pieces: dict[str, list[Column]] = {name: [np.empty(0, types[name])] for name in names}

    db.create_function("is_settled", 3, moment.is_settled)
    where, parameters = chosen(db, selections)
    rows = db.execute(f"SELECT {', '.join(_COLUMNS[name] for name in names)} {_FROM} {where}", parameters)
    while batch := rows.fetchmany(_BATCH):
        for name, values in zip(names, zip(*batch, strict=True), strict=True):
            coded = list(map(coders[name], values)) if name in coders else values
            pieces[name].append(np.array(coded, types[name]))

    order = np.lexsort((np.concatenate(pieces["place"]), np.concatenate(pieces.pop("started"))))
    ordered = {name: np.concatenate(pieces.pop(name))[order] for name in list(pieces)}
    return TurnTable.from_columns(ordered, partial(_read, db, moment))


def _read(db: Connection, moment: Moment, places: Sequence[int]) -> list[Turn]:
    """A place may be asked for twice."""
    return list(map(turns_at(db, moment, places).__getitem__, places))
