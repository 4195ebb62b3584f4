"""All that is primary, as it travels between databases: runs, look-ups and exchanges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.store.database import Connection, get_state
from turntap.store.exchanges import ExchangeReader
from turntap.store.lookups import PROBE_PREFIX
from turntap.store.runs import Selection
from turntap.wire.exchange import Exchange


@dataclass(frozen=True)
class RunRecord:
    name: str
    kind: str
    created: float
    plan: dict[str, Any] | None = None
    lost: dict[str, int] = field(default_factory=dict)  # by origin, so that none is ever counted twice


@dataclass(frozen=True)
class LookupRecord:
    id: str
    upstream: str
    model: str
    asked: float
    stack: StackInfo


Record = RunRecord | LookupRecord | Exchange

_CHOSEN = """
FROM json_each(:selections) AS chosen JOIN runs ON runs.name = json_extract(chosen.value, '$.run')
JOIN exchanges e ON e.run = runs.id
WHERE json_extract(chosen.value, '$.arms') IS NULL OR (
    SELECT s.arm FROM verdicts v JOIN settings s ON s.id = v.setting WHERE v.seq = e.seq
) IN (SELECT value FROM json_each(chosen.value, '$.arms'))
"""
_THEIR_LOOKUPS = f"""
WHERE id IN (SELECT e.lookup {_CHOSEN})
OR (id LIKE '{PROBE_PREFIX}%' AND upstream IN (SELECT e.upstream {_CHOSEN}))
"""


def read_records(db: Connection, selections: Sequence[Selection] = ()) -> Iterator[Record]:
    """Runs, then look-ups, then exchanges in the order in which they ended. With no selection, everything."""
    named = {selection.run for selection in selections}
    chosen = {"selections": orjson.dumps(selections).decode()}
    for run_id, name, kind, created, plan in db.execute(
        "SELECT id, name, kind, created, plan FROM runs ORDER BY created"
    ):
        if name in named or not named:
            lost = {origin: count for origin, count in losses_by_origin(db, run_id).items() if count}
            yield RunRecord(name, kind, created, plan and orjson.loads(plan), lost)
    lookups = f"SELECT id, upstream, model, asked, stack FROM lookups {_THEIR_LOOKUPS if named else ''}"
    for lookup_id, upstream, model, asked, stack in db.execute(lookups, chosen):
        yield LookupRecord(lookup_id, upstream, model, asked, StackInfo(**orjson.loads(stack)))
    among = f"WHERE seq IN (SELECT e.seq {_CHOSEN})" if named else ""
    ordered = db.execute(f"SELECT seq FROM exchanges {among} ORDER BY ended, seq", chosen)
    reader = ExchangeReader(db)
    yield from filter(None, (reader.get(seq) for (seq,) in ordered))


def imported_losses(db: Connection, run_id: int) -> dict[str, int]:
    return dict(orjson.loads(get_state(db, f"lost {run_id}") or "{}"))


def losses_by_origin(db: Connection, run_id: int) -> dict[str, int]:
    """By origin, which is when the run began in the database that lost them. This database's come last."""
    created, total = db.execute("SELECT created, lost FROM runs WHERE id = ?", (run_id,)).fetchone()
    others, here = imported_losses(db, run_id), repr(created)
    while here in others:  # the run came from there, and was then recorded into here
        here += "+"
    return others | {here: total - sum(others.values())}
