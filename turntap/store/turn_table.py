"""Rows into a table of turns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.packed_metrics import OPENING_BYTES
from turntap.classify.turn_table import Column, TurnTable, unpack_metrics
from turntap.store.database import Connection
from turntap.store.runs import Selection
from turntap.store.turns import Moment, read_turns, selection_sql
from turntap.text import json_text

_BATCH = 5000

# Fetching costs by the column, and more for text. Most turns have one attempt and leave no call waiting.
_SELECT = f"""
SELECT l.seq, l.episode,
       CASE WHEN l.last = l.seq AND NOT v.unrunnable THEN v.shape
       ELSE printf('%d %s %d %d', v.shape, l.outcomes, l.continued, CASE WHEN l.continued THEN 1
                   ELSE is_settled(l.ended, l.gap, (SELECT connection FROM exchanges WHERE seq = v.seq)) END) END,
       CASE WHEN v.seq = l.seq THEN v.figures
       ELSE CAST((SELECT substr(figures, 1, {OPENING_BYTES}) FROM verdicts WHERE seq = l.seq)
                 || substr(v.figures, {OPENING_BYTES + 1}) AS BLOB) END
FROM exchanges opening CROSS JOIN links l ON l.seq = opening.seq CROSS JOIN verdicts v ON v.seq = l.deciding
"""


def read_table(
    db: Connection,
    moment: Moment,
    selections: Sequence[Selection],
    figures: Iterable[str],
    join_replays: bool,
) -> TurnTable:
    """Call it, and use the table, within one snapshot."""
    names = {"started", *figures}
    kinds: defaultdict[object, int] = defaultdict(count().__next__)

    def columns_of(batch: list[Any]) -> dict[str, Column]:
        place, episode, kind, packed = zip(*batch, strict=True) if batch else [()] * 4
        labels = {"seq": place, "episode": episode, "kind": map(kinds.__getitem__, kind)}
        return {name: np.fromiter(each, np.int64) for name, each in labels.items()} | unpack_metrics(
            packed, names
        )

    db.create_function("is_settled", 3, moment.is_settled)
    where, parameters = selection_sql(db, selections)
    rows = db.execute(_SELECT + where, parameters)
    pieces = [columns_of([]), *map(columns_of, iter(partial(rows.fetchmany, _BATCH), []))]
    columns = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    order = np.lexsort((columns["seq"], columns.pop("started")))
    ordered = {name: columns.pop(name)[order] for name in list(columns)}
    if join_replays:
        ordered["episode"] = _source_episodes(db, ordered["episode"])
    return TurnTable.from_columns(ordered, partial(_read, db, moment))


def _source_episodes(db: Connection, episode: Column) -> Column:
    """What we send ourselves is labelled with its case, or with the id of its source's episode."""
    roots, which = np.unique(episode, return_inverse=True)
    names = db.execute(
        """SELECT CASE WHEN arm IS NULL THEN e.id ELSE coalesce(episode_label, e.id) END
           FROM json_each(?) AS root CROSS JOIN exchanges e ON seq = root.value""",
        (json_text(roots.tolist()),),
    )
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    sources: Column = np.fromiter((numbers[name] for (name,) in names), np.int64)[which]
    return sources


def _read(db: Connection, moment: Moment, places: Sequence[int]) -> list[ClassifiedTurn]:
    """A place may be asked for twice."""
    return list(map(read_turns(db, moment, places).__getitem__, places))
