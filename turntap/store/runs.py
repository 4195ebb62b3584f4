"""Lists runs, and deletes them with the chunks and headers that only they used."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import orjson

from turntap.errors import UnfinishedError
from turntap.store import database
from turntap.store.database import (
    IN_JSON_ARRAY,
    Connection,
    SqliteError,
    read_value,
)
from turntap.store.schema import DERIVED_TABLES_BY_SEQ
from turntap.store.scope import Subset
from turntap.store.unclassified import find_unclassified
from turntap.store.unfinished_merges import read_unfinished_merges
from turntap.store.unused_rows import delete_all_unused
from turntap.text import json_text

SIDE_KINDS = ("probe", "shrink", "verify")  # such runs are left out wherever no run is named
STUDY_KIND = "study"
LAST_LOSS = "last loss "  # in `state`, before a run's id: a time after its latest loss
IN_RUN = "run = (SELECT id FROM runs WHERE name = :run)"
_FILE_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"


@dataclass(frozen=True)
class Run:
    """A run, with its counts of exchanges."""

    name: str
    kind: str  # recording, replay, bench, sweep, study, or one of SIDE_KINDS
    created: float
    plan: dict[str, Any] | None
    exchanges: int
    lost: int  # exchanges that were forwarded and could not be written
    unclassified: int  # exchanges on which the classifier failed
    waiting: int = 0  # exchanges in the backlog, not yet classified, and those that a merge has yet to bring
    unclassified_reason: str | None = None  # names the latest of the `unclassified`, and says why


@dataclass(frozen=True)
class Selection:
    """A run, or some of its arms. With a subset, only those of their turns that are in it."""

    run: str
    arms: tuple[str, ...] | None = None
    subset: Subset | None = None  # selections that are used together share one

    def includes(self, run: str, arm: str) -> bool:
        return run == self.run and (self.arms is None or arm in self.arms)

    def __str__(self) -> str:
        return f"{self.run}:{self.arms[0]}" if self.arms and len(self.arms) == 1 else self.run


def shared_subset(selections: Sequence[Selection]) -> Subset | None:
    return selections[0].subset if selections else None


def arm_name(upstream: str, model: str, channel: str) -> str:
    return f"{upstream.rpartition('://')[2]}/{model}/{channel}"


def save_plan(db: Connection, run_id: int, plan: dict[str, Any]) -> None:
    database.wrap_connection(db).table("runs").update(run_id, {"plan": orjson.dumps(plan).decode()})


def add_losses(db: Connection, run_id: int, count: int) -> None:
    db.execute("UPDATE runs SET lost = lost + ? WHERE id = ?", (count, run_id))
    database.set_state(db, f"{LAST_LOSS}{run_id}", int(time.time()) + 1)


def list_runs(db: Connection, unstored_losses: Mapping[str, int]) -> list[Run]:
    """Return every run, oldest first, with those that are known only by losses that are not stored yet."""
    query = """SELECT id, name, kind, created, plan, (SELECT count(*) FROM exchanges WHERE run = runs.id), lost,
                      (SELECT count(*) FROM unclassified CROSS JOIN exchanges USING (seq) WHERE run = runs.id)
               FROM runs ORDER BY created"""
    rows = db.execute(query)
    backlog = db.execute("SELECT run, count(*) FROM backlog CROSS JOIN exchanges USING (seq) GROUP BY run")
    waiting, found = Counter(dict(backlog)), {}
    for _, merge in read_unfinished_merges(db):
        waiting[merge.run_id] += merge.left
    for run_id, name, kind, created, encoded_plan, exchanges, lost, unclassified in rows:
        plan = encoded_plan and orjson.loads(encoded_plan)
        reason = find_unclassified(db, run_id=run_id) if unclassified else None
        found[name] = Run(
            name, kind, created, plan, exchanges, lost, unclassified, waiting.get(run_id, 0), reason
        )
    for name, lost in unstored_losses.items():
        run = found.get(name) or Run(name, "recording", time.time(), None, 0, 0, 0)
        found[name] = replace(run, lost=run.lost + lost)
    return list(found.values())


class RunTotals(NamedTuple):
    episodes: int
    turns: int


def delete_derived_rows(db: Connection, run_ids: Sequence[int]) -> None:
    """Delete all that was derived from these runs, and take them out of the backlog."""
    runs, their_seqs = (json_text(run_ids),), f"IN (SELECT seq FROM exchanges WHERE run {IN_JSON_ARRAY})"
    db.execute(f"DELETE FROM link_keys WHERE turn {their_seqs}", runs)
    for table in (*DERIVED_TABLES_BY_SEQ, "backlog"):
        db.execute(f"DELETE FROM {table} WHERE seq {their_seqs}", runs)
    db.execute(f"DELETE FROM settings WHERE run {IN_JSON_ARRAY}", runs)


def prune_runs(db: Connection, names: Sequence[str]) -> int:
    """Delete the runs and shrink the file. Return the number of bytes freed."""
    before: int = read_value(db, _FILE_SIZE)
    with database.transaction(db):
        found = db.execute(f"SELECT id FROM runs WHERE name {IN_JSON_ARRAY}", (json_text(names),))
        run_ids = [run_id for (run_id,) in found]
        delete_derived_rows(db, run_ids)
        db.execute(f"DELETE FROM exchanges WHERE run {IN_JSON_ARRAY}", (json_text(run_ids),))
        db.execute(f"DELETE FROM runs WHERE id {IN_JSON_ARRAY}", (json_text(run_ids),))
        delete_all_unused(db)
    try:
        db.execute("VACUUM")
    except SqliteError as error:
        done = "The runs are deleted, and new recordings will reuse their space"
        advice = "That needs free space of twice its size, and no other writer."
        raise UnfinishedError(f"{done}, but the file was not shrunk: {error}. {advice}") from None
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return before - int(read_value(db, _FILE_SIZE))
