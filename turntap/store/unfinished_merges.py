"""Notes, in `state`, which runs a merge has yet to complete, so that half a run never passes for the whole."""

from typing import NamedTuple

import orjson

from turntap.store.database import Connection, set_state

_PREFIX = "merging "


class UnfinishedMerge(NamedTuple):
    """What one source has yet to add to one run."""

    run_id: int
    last_exchange: str  # the id of the run's last one in the source, by which a moved source is known again
    source: str
    total: int
    left: int

    @property
    def key(self) -> str:
        return f"{_PREFIX}{self.run_id} {self.last_exchange} {self.total}"

    def save(self, db: Connection) -> None:
        set_state(db, self.key, orjson.dumps(tuple(self)))

    def delete(self, db: Connection) -> None:
        db.execute("DELETE FROM state WHERE name = ?", (self.key,))


def read_unfinished_merges(db: Connection) -> list[tuple[str, UnfinishedMerge]]:
    """Return each one with the name of its run. Those of pruned runs are left out."""
    query = f"""SELECT r.name, s.value FROM state s
                CROSS JOIN runs r ON r.id = CAST(substr(s.name, {len(_PREFIX) + 1}) AS INTEGER)
                WHERE s.name GLOB '{_PREFIX}*'"""
    return [(run, UnfinishedMerge(*orjson.loads(value))) for run, value in db.execute(query)]
