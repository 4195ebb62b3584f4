"""Gives merged runs the verdicts and links that their source made, where classifying them would give the same.

No link joins two runs, and a verdict rests only on its run and on look-ups. So that holds for a run that has nothing
but one source's exchanges, if the source has this classifier's version and the same look-ups for it.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from turntap import classify
from turntap.index import held_runs
from turntap.index.held_runs import ShortTransactions
from turntap.index.progress import Advance, Progress
from turntap.store.database import IN_JSON_ARRAY, Connection, get_state, read_value
from turntap.store.lookups import NEW_LOOKUP, PROBE_PREFIX, LookupRecord, read_lookups
from turntap.store.schema import DERIVED_TABLES_BY_SEQ
from turntap.text import json_text

_SEQ_COLUMNS = {  # by table, those beside `seq` itself that hold a `seq`
    "verdicts": ("turn",),
    "links": ("episode", "parent", "last", "deciding", "parent_episode", "caller"),
}
_KEYS_AT_ONCE = 20_000
_SELECT_CLASSIFIED = """
SELECT id FROM runs EXCEPT SELECT run FROM backlog CROSS JOIN exchanges USING (seq)
EXCEPT SELECT run FROM unclassified CROSS JOIN exchanges USING (seq)
"""
# An attempt that was stored after one that began later may be its parent, though the source could not join them.
_IS_ANY_ATTEMPT_LATE = """
SELECT 1 FROM (SELECT e.ended < lag(e.ended) OVER (PARTITION BY l.episode ORDER BY e.seq)
                      OR e.ended < max(e.started) OVER (ORDER BY e.seq) AS is_late
               FROM exchanges e CROSS JOIN verdicts v USING (seq) CROSS JOIN links l ON l.seq = v.turn WHERE e.run = ?)
WHERE is_late LIMIT 1
"""
_USED_LOOKUPS = f"""id IN (SELECT value FROM json_each(:ids))
OR (id GLOB '{PROBE_PREFIX}*' AND upstream IN (SELECT value FROM json_each(:upstreams))) ORDER BY id"""


class _MissingRowError(Exception):
    """A row names an exchange that is not here, as when older turns have been deleted."""


@dataclass
class WholeRun:
    """A run that comes from one source alone, and where each of its exchanges went."""

    source: Connection
    source_id: int | None
    id: int
    size: int
    their_seqs: "array[int]" = field(default_factory=lambda: array("q"))
    our_seqs: "array[int]" = field(default_factory=lambda: array("q"))
    lookups: set[str | None] = field(default_factory=set)

    def note(self, their_seq: int, our_seq: int, lookup: str | None) -> None:
        """Call it for each exchange, in the order in which they ended."""
        self.their_seqs.append(their_seq)
        self.our_seqs.append(our_seq)
        self.lookups.add(lookup)

    def has_same_order(self) -> bool:
        """Whether our exchanges stand in the order in which they ended, and the source linked them in that order."""
        if not _is_rising(self.our_seqs):
            return False
        return _is_rising(self.their_seqs) or not read_value(
            self.source, _IS_ANY_ATTEMPT_LATE, (self.source_id,)
        )

    def has_same_inputs(self, db: Connection) -> bool:
        """Whether our run begins with just the source's exchanges, and has the same look-ups."""
        query = "SELECT count(*) FROM exchanges WHERE run = ? AND seq <= ?"
        if read_value(db, query, (self.id, self.our_seqs[-1])) != self.size:
            return False
        return self._read_lookups(db) == self._read_lookups(self.source)

    def _read_lookups(self, db: Connection) -> list[LookupRecord]:
        rows = self.source.execute("SELECT DISTINCT upstream FROM settings WHERE run = ?", (self.source_id,))
        upstreams = json_text([upstream for (upstream,) in rows])
        return list(read_lookups(db, _USED_LOOKUPS, ids=json_text(list(self.lookups)), upstreams=upstreams))


def _is_rising(seqs: Iterable[int]) -> bool:
    return all(earlier < later for earlier, later in pairwise(seqs))


def classified_runs(source: Connection) -> set[int]:
    """Return the ids of the runs whose verdicts are this version's, complete and up to date."""
    has_new_lookups = read_value(source, "SELECT 1 FROM state WHERE name GLOB ? || '*'", (NEW_LOOKUP,))
    if get_state(source, "classifier") != classify.VERSION or has_new_lookups:
        return set()
    return {run for (run,) in source.execute(_SELECT_CLASSIFIED)} - set(held_runs.held_runs(source))


def copy_verdicts(writes: ShortTransactions, runs: Sequence[WholeRun], progress: Progress) -> None:
    """Copy what one source derived from these held runs, and release them. One that must be classified stays held."""
    db = writes.db
    runs = [
        run for run in runs if run.has_same_order() and run.has_same_inputs(db) and _has_no_earlier(db, run)
    ]
    if not runs:
        return
    with progress(sum(run.size for run in runs), "Copying verdicts") as advance, suppress(_MissingRowError):
        begun = [run.id for run in runs if _has_derived_rows(db, run.id)]  # by a merge that was stopped
        held_runs.clear_runs(writes, begun, lambda _: advance(0))
        _VerdictCopy(writes, runs).run(advance)
        for run in runs:
            with writes.next():
                if run.has_same_inputs(db):
                    held_runs.release(db, run.id)


def _has_no_earlier(db: Connection, run: WholeRun) -> bool:
    """Whether all that follows the source's exchanges in our run also ended after them."""
    query = """SELECT 1 FROM exchanges WHERE run = :run AND seq > :last
               AND ended < (SELECT ended FROM exchanges WHERE seq = :last)"""
    return not read_value(db, query, {"run": run.id, "last": run.our_seqs[-1]})


def _has_derived_rows(db: Connection, run_id: int) -> bool:
    query = """SELECT 1 FROM settings WHERE run = :run
               UNION SELECT 1 FROM unclassified CROSS JOIN exchanges USING (seq) WHERE run = :run"""
    return bool(read_value(db, query, {"run": run_id}))


class _VerdictCopy:
    def __init__(self, writes: ShortTransactions, runs: Sequence[WholeRun]) -> None:
        self._writes, self._db, self._source, self._runs = writes, writes.db, runs[0].source, runs
        theirs = np.concatenate([run.their_seqs for run in runs])
        order = np.argsort(theirs)
        self._theirs = array("q", theirs[order].tobytes())
        self._ours = array("q", np.concatenate([run.our_seqs for run in runs])[order].tobytes())
        self._settings: dict[int, int] = {}

    def run(self, advance: Advance) -> None:
        self._copy_settings()
        for start in range(0, len(self._theirs), held_runs.BATCH_SIZE):
            batch = slice(start, start + held_runs.BATCH_SIZE)
            self._copy_by_seq(dict(zip(self._theirs[batch], self._ours[batch], strict=True)))
            advance(len(self._theirs[batch]))
        self._copy_pairs("awaiting", advance)
        self._copy_pairs("link_keys", advance)

    def _find(self, their_seq: int) -> int | None:
        at = bisect_left(self._theirs, their_seq)
        return self._ours[at] if at < len(self._theirs) and self._theirs[at] == their_seq else None

    def _require(self, their_seq: int) -> int:
        if (seq := self._find(their_seq)) is None:
            raise _MissingRowError
        return seq

    def _copy_settings(self) -> None:
        with self._writes.next():
            for run in self._runs:
                query = "SELECT * FROM settings WHERE run = ? ORDER BY id"
                for their_id, _, *values in self._source.execute(query, (run.source_id,)):
                    insert = f"INSERT INTO settings VALUES (NULL, ?{', ?' * len(values)})"
                    self._settings[their_id] = self._db.execute(insert, (run.id, *values)).lastrowid or 0

    def _copy_by_seq(self, seqs: dict[int, int]) -> None:
        """Copy the rows of some exchanges, given our `seq` for each of theirs, and take them out of the backlog."""
        tables = {name: self._read(name, seqs) for name in DERIVED_TABLES_BY_SEQ if name != "awaiting"}
        with self._writes.next():
            if held_runs.unqueue(self._db, list(seqs.values())) < len(seqs):
                raise _MissingRowError
            for name, rows in tables.items():
                if rows:
                    self._db.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    def _read(self, table: str, seqs: dict[int, int]) -> list[list[Any]]:
        cursor = self._source.execute(
            f"SELECT * FROM {table} WHERE seq {IN_JSON_ARRAY}", (json_text(list(seqs)),)
        )
        place = {column[0]: at for at, column in enumerate(cursor.description)}
        rows, near = list(map(list, cursor)), seqs.get
        if table in ("verdicts", "turn_verdicts"):
            self._move_to_our_settings(rows, place)
        for at in (place[name] for name in ("seq", *_SEQ_COLUMNS.get(table, ()))):
            for row in rows:
                if theirs := row[at]:
                    row[at] = near(theirs) or self._require(theirs)
        return rows

    def _move_to_our_settings(self, rows: list[list[Any]], place: dict[str, int]) -> None:
        """A `shape` includes its setting's id, so that turns of two settings are never counted as one kind."""
        query = "SELECT v.setting FROM links l CROSS JOIN verdicts v ON v.seq = l.deciding WHERE l.seq = ?"
        shape, setting = place["shape"], place.get("setting")
        for row in rows:
            theirs = row[setting] if setting else read_value(self._source, query, (row[place["seq"]],))
            if theirs not in self._settings:
                raise _MissingRowError
            row[shape] += self._settings[theirs] - theirs
            if setting:
                row[setting] = self._settings[theirs]

    def _copy_pairs(self, table: str, advance: Advance) -> None:
        """Copy a table whose rows are a key and a `seq`, in the order of its keys."""
        cursor = self._source.execute(f"SELECT * FROM {table}")
        while batch := cursor.fetchmany(_KEYS_AT_ONCE):
            rows = [(key, seq) for key, theirs in batch if (seq := self._find(theirs))]
            with self._writes.next():
                self._db.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows)
            advance(0)
