"""Holds back from the classifier the runs that a merge or an import has changed, and makes them ready for it again.

While a run is held, its new exchanges go to the backlog, and nobody classifies the backlog. Each of its exchanges
always has its verdict or waits in the backlog, so any process can finish what a killed merge began.
"""

import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from pathlib import Path

from turntap import classify
from turntap.errors import UnfinishedError
from turntap.index.progress import Advance, Progress
from turntap.store.database import IN_JSON_ARRAY, Connection, get_state, read_value, set_state, transaction
from turntap.store.file_lock import try_lock
from turntap.store.schema import DERIVED_TABLES_BY_SEQ
from turntap.text import json_text

BATCH_SIZE = 1000
REPLACED = "replaced "  # before its `seq`, the id of an exchange that goes when its run is reset

_HELD = "held "
_CLEARINGS = "clearings"
_QUIET_TRIES = 10
_KEYS_AT_ONCE = 20_000
_IDLE_SHARE = 0.25  # of the time for which the lock was held: other writers only poll for it
_QUEUE = f"INSERT OR IGNORE INTO backlog SELECT ended, seq FROM exchanges WHERE seq {IN_JSON_ARRAY}"
_UNQUEUE = (
    f"DELETE FROM backlog WHERE (ended, seq) IN (SELECT ended, seq FROM exchanges WHERE seq {IN_JSON_ARRAY})"
)
_DELETE_KEYS = f"""DELETE FROM link_keys WHERE key BETWEEN ? AND ?
                   AND (SELECT run FROM exchanges WHERE seq = turn) {IN_JSON_ARRAY}"""
_LAST_SEQ = "SELECT seq FROM sqlite_sequence WHERE name = 'exchanges'"


def try_lock_merging(database: Path) -> AbstractContextManager[bool]:
    """Yield whether this process may hold runs, or release them. One at a time may."""
    return try_lock(Path(f"{database.resolve()}-merge.lock"))


@contextmanager
def lock_merging(path: Path, warn: Callable[[str], None]) -> Iterator[None]:
    """Wait until no other merge or import is at work on the database, and keep them out."""
    for tries in count():
        with try_lock_merging(path) as is_ours:
            if is_ours:
                yield
                return
        if tries == _QUIET_TRIES:
            warn(f"Waiting for another merge or import into {path}.")
        time.sleep(0.1)


def held_runs(db: Connection) -> list[int]:
    return [run for (run,) in db.execute(f"SELECT value FROM state WHERE name GLOB '{_HELD}*'")]


def hold(db: Connection, run_id: int) -> None:
    set_state(db, f"{_HELD}{run_id}", run_id)


def release(db: Connection, run_id: int) -> None:
    db.execute("DELETE FROM state WHERE name = ?", (f"{_HELD}{run_id}",))


def last_seq(db: Connection) -> int:
    """Return the highest `seq` that an exchange has ever had."""
    return read_value(db, _LAST_SEQ) or 0


def unqueue(db: Connection, seqs: list[int]) -> int:
    """Take exchanges out of the backlog. Return how many of them were there."""
    return db.execute(_UNQUEUE, (json_text(seqs),)).rowcount


class ShortTransactions:
    """Runs a long job's transactions, with time between them for other writers."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        self._idle_until = 0.0

    @contextmanager
    def next(self) -> Iterator[None]:
        time.sleep(max(self._idle_until - time.monotonic(), 0))
        with transaction(self.db):
            began = time.monotonic()
            if get_state(self.db, "classifier") != classify.VERSION:
                raise UnfinishedError(
                    "Another version of turntap has opened the database. Try again with it."
                )
            yield
            now = time.monotonic()
            self._idle_until = now + _IDLE_SHARE * (now - began)


def clear_runs(writes: ShortTransactions, run_ids: list[int], advance: Advance) -> None:
    """Delete all that was derived from these held runs, and put their exchanges in the backlog."""
    db, runs = writes.db, json_text(run_ids)
    if read_value(db, f"SELECT 1 FROM settings WHERE run {IN_JSON_ARRAY}", (runs,)):
        _delete_link_keys(writes, runs)
    for run_id in run_ids:
        before = last_seq(db) + 1  # from the end, so that no turn is left without its parent
        query = "SELECT seq FROM exchanges WHERE run = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
        while seqs := [seq for (seq,) in db.execute(query, (run_id, before, BATCH_SIZE))]:
            with writes.next():
                for table in DERIVED_TABLES_BY_SEQ:
                    _delete_by_seq(db, table, seqs)
                db.execute(_QUEUE, (json_text(seqs),))
            before = seqs[-1]
            advance(len(seqs))
    with writes.next():
        db.execute(f"DELETE FROM settings WHERE run {IN_JSON_ARRAY}", (runs,))
        set_state(db, _CLEARINGS, count_clearings(db) + 1)


def count_clearings(db: Connection) -> int:
    """Return how often `clear_runs` has been called: an old exchange may then have got a new verdict."""
    return get_state(db, _CLEARINGS) or 0


def _delete_by_seq(db: Connection, table: str, seqs: list[int]) -> None:
    if table == "awaiting":  # it is ordered by look-up, and would be read in full
        pairs = f"SELECT lookup, seq FROM exchanges WHERE seq {IN_JSON_ARRAY}"
        db.execute(f"DELETE FROM awaiting WHERE (lookup, seq) IN ({pairs})", (json_text(seqs),))
    else:
        db.execute(f"DELETE FROM {table} WHERE seq {IN_JSON_ARRAY}", (json_text(seqs),))


def _delete_link_keys(writes: ShortTransactions, runs: str) -> None:
    query = "SELECT max(key) FROM (SELECT key FROM link_keys WHERE key >= ? ORDER BY key LIMIT ?)"
    first = -(2**63)
    while first < 2**63 and (last := read_value(writes.db, query, (first, _KEYS_AT_ONCE))) is not None:
        with writes.next():
            writes.db.execute(_DELETE_KEYS, (first, last, runs))
        first = last + 1


def _count_exchanges(db: Connection, run_ids: list[int]) -> int:
    return int(
        read_value(db, f"SELECT count(*) FROM exchanges WHERE run {IN_JSON_ARRAY}", (json_text(run_ids),))
    )


def reset_held_runs(db: Connection, progress: Progress) -> None:
    """Release every held run, to be classified from its start."""
    writes, run_ids = ShortTransactions(db), held_runs(db)
    if not run_ids:
        return
    with progress(2 * _count_exchanges(db, run_ids), "Ordering") as advance:
        clear_runs(writes, run_ids, advance)
        with writes.next():
            replaced = [
                seq for (seq,) in db.execute(f"SELECT seq FROM exchanges WHERE id GLOB '{REPLACED}*'")
            ]
            unqueue(db, replaced)
            db.execute(f"DELETE FROM exchanges WHERE seq {IN_JSON_ARRAY}", (json_text(replaced),))
        for run_id in run_ids:
            _renumber_and_release(writes, run_id, advance)


def _renumber_and_release(writes: ShortTransactions, run_id: int, advance: Advance) -> None:
    """Linking, and the order of a turn's attempts, take a higher `seq` to mean a later end."""
    db, seen = writes.db, last_seq(writes.db)
    query = "SELECT seq FROM exchanges WHERE run = ? AND seq > ? AND seq <= ? ORDER BY ended, seq"
    ordered = array("q", (seq for (seq,) in db.execute(query, (run_id, 0, seen))))
    done = previous = 0
    while True:
        with writes.next():
            newest = last_seq(db)
            ordered.extend(seq for (seq,) in db.execute(query, (run_id, seen, newest)))  # recorded meanwhile
            batch, moves = ordered[done : done + BATCH_SIZE], []
            for seq in batch:
                if seq < previous:
                    newest += 1
                    moves.append((newest, seq))
                previous = newest if seq < previous else seq
            unqueue(db, [old for _, old in moves])
            db.executemany("UPDATE exchanges SET seq = ? WHERE seq = ?", moves)
            db.execute(_QUEUE, (json_text([new for new, _ in moves]),))
            db.execute("UPDATE sqlite_sequence SET seq = ? WHERE name = 'exchanges'", (newest,))
            seen, done = newest, done + len(batch)
            if done == len(ordered):
                release(db, run_id)
        advance(len(batch))
        if done == len(ordered):
            return
