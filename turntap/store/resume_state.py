"""What a recording needs in order to go on in another database: its runs, its look-ups and its place in the spool."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from turntap.store.database import Connection, get_state, snapshot, transaction
from turntap.store.lookups import LookupRecord, count_lookup_changes, read_lookups
from turntap.store.records import Record, RunRecord

# Those begun since the recorder started, and those that it has added to.
_SELECT_RUNS = """
SELECT name, kind, created, plan FROM runs WHERE created >= :since
OR (SELECT connection FROM exchanges WHERE run = runs.id ORDER BY seq DESC LIMIT 1) LIKE :recorder || '%'
"""
_LATEST_LOOKUPS = "id IN (SELECT id FROM lookups WHERE asked >= :since ORDER BY asked DESC LIMIT 1024)"


@dataclass
class ResumeState:
    """It is read in advance, since a database that was written over can no longer be asked."""

    runs: list[RunRecord] = field(default_factory=list)
    lookups: list[LookupRecord] = field(default_factory=list)
    lookup_changes: int | None = None
    checkpoints: list[tuple[str, Any]] = field(default_factory=list)  # rows of `state`, for every recorder

    @property
    def records(self) -> list[Record]:
        return [*self.runs, *self.lookups]

    def read_again(self, db: Connection, recorder: str, since: float) -> "ResumeState":
        """Return the present state. Look-ups add up over months, so they are read only when one is new."""
        with snapshot(db):
            state = ResumeState(lookups=self.lookups, lookup_changes=count_lookup_changes(db))
            for name, kind, created, plan in db.execute(_SELECT_RUNS, {"since": since, "recorder": recorder}):
                state.runs.append(RunRecord(name, kind, created, plan and orjson.loads(plan)))
            if state.lookup_changes != self.lookup_changes:
                state.lookups = list(read_lookups(db, _LATEST_LOOKUPS, since=since))
            state.checkpoints += db.execute("SELECT name, value FROM state WHERE name GLOB 'spool *'")
        return state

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
