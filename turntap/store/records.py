"""The records that travel between databases, by export, import and merge: runs, look-ups and exchanges."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from turntap.store.database import Connection, DamagedRowError, get_state
from turntap.store.exchanges import ExchangeReader
from turntap.store.lookups import PROBE_PREFIX, LookupRecord, read_lookups
from turntap.store.prompt_answers import ANSWER_PATH
from turntap.store.runs import Selection, shared_subset
from turntap.store.subsets import find_exported
from turntap.text import json_text
from turntap.wire.exchange import Exchange


@dataclass(frozen=True)
class RunRecord:
    """A run, without its exchanges."""

    name: str
    kind: str
    created: float
    plan: dict[str, Any] | None = None
    lost: dict[str, int] = field(default_factory=dict)  # by origin, so that none is ever counted twice


Record = RunRecord | LookupRecord | Exchange

_IN_RUNS = """json_each(:selections) AS chosen JOIN runs ON runs.name = json_extract(chosen.value, '$.run')
              JOIN exchanges e ON e.run = runs.id"""
_IN_SUBSET = """json_each(:seqs) AS wanted CROSS JOIN exchanges e ON e.seq = wanted.value
                CROSS JOIN runs ON runs.id = e.run
                CROSS JOIN json_each(:selections) AS chosen ON runs.name = json_extract(chosen.value, '$.run')"""
_IN_ARMS = f"""
WHERE json_extract(chosen.value, '$.arms') IS NULL OR coalesce((
    SELECT s.arm FROM verdicts v JOIN settings s ON s.id = v.setting
    WHERE v.seq = iif(e.path = '{ANSWER_PATH}', (SELECT seq FROM exchanges WHERE id = e.source_turn), e.seq)
), json_extract(e.notes, '$.play.arm')) IN (SELECT value FROM json_each(chosen.value, '$.arms'))
"""


def read_records(
    db: Connection, selections: Sequence[Selection] = (), on_damage: Callable[[str], None] | None = None
) -> Iterator[Record]:
    """Yield runs, then look-ups, then exchanges in the order in which they ended. With no selection, everything.

    A damaged exchange is left out and described to `on_damage`. Without that, it raises DamagedRowError.
    """
    named, subset = {selection.run for selection in selections}, shared_subset(selections)
    seqs = find_exported(db, selections, subset) if subset else []
    if subset and not seqs:
        return
    runs = db.execute("SELECT id, name, kind, created, plan FROM runs ORDER BY created")
    for run_id, name, kind, created, plan in runs:
        if name in named or not named:
            lost = {origin: count for origin, count in losses_by_origin(db, run_id).items() if count}
            yield RunRecord(name, kind, created, plan and orjson.loads(plan), lost)
    selected = f"FROM {_IN_SUBSET if subset else _IN_RUNS} {_IN_ARMS}"
    parameters = {
        "selections": json_text([{"run": each.run, "arms": each.arms} for each in selections]),
        "seqs": json_text(seqs),
    }
    probed = f"id LIKE '{PROBE_PREFIX}%' AND upstream IN (SELECT e.upstream {selected})"
    used = f"id IN (SELECT e.lookup {selected}) OR ({probed})"
    yield from read_lookups(db, used if named else "TRUE", **parameters)
    condition = f"seq IN (SELECT e.seq {selected})" if named else "TRUE"
    query = f"SELECT seq FROM exchanges WHERE {condition} ORDER BY ended, seq"
    ordered, reader = db.execute(query, parameters), ExchangeReader(db)
    for (seq,) in ordered:
        try:
            exchange = reader.get(seq)
        except DamagedRowError as error:
            if on_damage is None:
                raise
            on_damage(str(error))
            continue
        if exchange:
            yield exchange


def imported_losses(db: Connection, run_id: int) -> dict[str, int]:
    return dict(orjson.loads(get_state(db, f"lost {run_id}") or "{}"))


def losses_by_origin(db: Connection, run_id: int) -> dict[str, int]:
    """Return a run's losses by origin: when the run began in the database that lost them. Ours come last."""
    created, total = db.execute("SELECT created, lost FROM runs WHERE id = ?", (run_id,)).fetchone()
    others, here = imported_losses(db, run_id), repr(created)
    while here in others:  # the run came from there, and was then recorded into here
        here += "+"
    return others | {here: total - sum(others.values())}
