"""What a recording needs in order to go on in another database: its runs, its look-ups and its place in the spool."""

from dataclasses import dataclass, field
from typing import Any, Self

import orjson

from turntap.store.database import Connection, get_state, snapshot, transaction
from turntap.store.lookups import read_lookups
from turntap.store.records import Record, RunRecord

# Those begun since the recorder started, and those that it has added to.
_SELECT_RUNS = """
SELECT name, kind, created, plan FROM runs WHERE created >= :since
OR (SELECT connection FROM exchanges WHERE run = runs.id ORDER BY seq DESC LIMIT 1) LIKE :recorder || '%'
"""


@dataclass
class Handover:
    """It is read in advance, since a database that was written over can no longer be asked."""

    records: list[Record] = field(default_factory=list)
    checkpoints: list[tuple[str, Any]] = field(default_factory=list)  # rows of `state`, for every recorder

    @classmethod
    def read(cls, db: Connection, recorder: str, since: float) -> Self:
        handover = cls()
        with snapshot(db):
            for name, kind, created, plan in db.execute(_SELECT_RUNS, {"since": since, "recorder": recorder}):
                handover.records.append(RunRecord(name, kind, created, plan and orjson.loads(plan)))
            handover.records += read_lookups(db, "asked >= :since", since=since)
            handover.checkpoints += db.execute("SELECT name, value FROM state WHERE name GLOB 'spool *'")
        return handover

    def is_ahead_of(self, db: Connection, recorder: str) -> bool:
        """Whether the database lacks something of this recorder's that was stored, and so is another one."""
        name = f"spool {recorder}"
        return _position(dict(self.checkpoints).get(name)) > _position(get_state(db, name))

    def save_checkpoints(self, db: Connection) -> None:
        """Keep the spools from being read again from their start. A restored backup keeps its own, earlier place."""
        with transaction(db):
            db.executemany("INSERT OR IGNORE INTO state VALUES (?, ?)", self.checkpoints)


def _position(checkpoint: bytes | None) -> tuple[int, int]:
    fields = orjson.loads(checkpoint or "{}")
    return fields.get("segment", 0), fields.get("offset", 0)
