"""Deletes the look-ups that no exchange names, except those that a running recorder may name again."""

from collections.abc import Collection, Iterator, Sequence
from heapq import nlargest

import orjson

from turntap.store.database import IN_JSON_ARRAY, Connection, get_state, set_state
from turntap.store.keep_scope import RECORDER
from turntap.store.lookups import PROBE_PREFIX, delete_lookups
from turntap.text import json_text

_HELD = "keep look-ups"  # in `state`: when each was asked, by recorder and model
_MAX_HELD = 1024
_SWEEP_STEP = 2000
_SELECT_LATEST = f"""SELECT {RECORDER} || ' ' || l.model, max(l.asked) FROM exchanges e
                     CROSS JOIN lookups l ON l.id = e.lookup WHERE seq {IN_JSON_ARRAY} GROUP BY 1"""


def hold_latest_lookups(db: Connection, seqs: Sequence[int], recorders: tuple[str, ...]) -> None:
    """Before these exchanges are deleted, note each model's latest look-up in each of the running `recorders`."""
    before = _read_held(db)
    held = {name: asked for name, asked in before.items() if name.startswith(recorders)}
    for name, asked in db.execute(_SELECT_LATEST, (json_text(seqs),)):
        if name and name.startswith(recorders):
            held[name] = max(asked, held.pop(name, asked))
    if held != before:
        set_state(db, _HELD, json_text(dict(list(held.items())[-_MAX_HELD:])))


def sweep_lookups(db: Connection, used: Collection[str | None], before: float) -> Iterator[None]:
    """Delete the unused look-ups that were asked before this time, a few with each step.

    Probes stay, and so does each model's newest look-up, which the next turn may be the first to name.
    """
    newest: dict[tuple[str, str], float] = {}
    for rows in _read_in_steps(db):
        for _, upstream, model, asked in rows:
            newest[upstream, model] = max(asked, newest.get((upstream, model), asked))
        yield
    current = set(nlargest(_MAX_HELD, newest.values()))
    for rows in _read_in_steps(db):
        held = current.union(_read_held(db).values())
        old = (lookup_id for lookup_id, _, _, asked in rows if asked < before and asked not in held)
        delete_lookups(db, [each for each in old if each not in used])
        yield


def _read_in_steps(db: Connection) -> Iterator[list[tuple[str, str, str, float]]]:
    query = f"""SELECT id, upstream, model, asked FROM lookups WHERE id > ? AND id NOT LIKE '{PROBE_PREFIX}%'
                ORDER BY id LIMIT {_SWEEP_STEP}"""
    after = ""
    while rows := db.execute(query, (after,)).fetchall():
        yield rows
        after = rows[-1][0]


def _read_held(db: Connection) -> dict[str, float]:
    return dict(orjson.loads(get_state(db, _HELD) or "{}"))
