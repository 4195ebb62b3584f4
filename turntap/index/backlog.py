"""Classifies the exchanges that wait in the backlog, in the order in which they ended.

Each batch is classified with no lock held and stored in one transaction. So the work can stop anywhere, and any
process can go on with it.
"""

import logging
import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from turntap.index.verdict_writer import VerdictWriter
from turntap.index.worker_pool import (
    MAX_BATCH_BYTES,
    ClassifiedBatch,
    ClassifyAll,
    WorkerPool,
    lookups_version,
)
from turntap.store.database import Connection, bulk_mode, read_value, transaction

_log = logging.getLogger(__name__)

BATCH_SIZE = 1000
MIN_FOR_WORKERS = 5000  # below this, starting the processes costs more than they save

_MAX_WORKERS = 16  # one process links and stores, and could not keep up with more
_POLL_INTERVAL = 0.2
_STALL_TIMEOUT = 3.0  # seconds without progress, after which another indexer is taken to have stopped

_Entry = tuple[float, int]  # an exchange's `ended` and `seq`, by which the backlog is ordered
_START = (float("-inf"), 0)
_IS_WAITING = "SELECT 1 FROM exchanges JOIN backlog USING (ended, seq) WHERE seq = ?"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_waiting(db: Connection) -> int:
    return int(read_value(db, "SELECT count(*) FROM backlog"))


@dataclass
class BacklogJob:
    """Classifies until the backlog is empty, or `may_go_on` says no. A large one gets workers."""

    db: Connection
    path: Path
    classify_all: ClassifyAll  # for the batches that no worker takes
    may_go_on: Callable[[], bool]
    last_submitted: _Entry = _START

    def run(self, waiting: int) -> Generator[int, None, None]:
        """Yield how many more are done, often and with no transaction open. Close it to end the workers."""
        cores, batch_size = usable_cores(), BATCH_SIZE
        workers = min(cores, _MAX_WORKERS) if waiting >= MIN_FOR_WORKERS and cores > 1 else 0
        _log.debug("Classifying a backlog of %d exchanges, with %d workers.", waiting, workers)
        with (
            bulk_mode(self.db) if waiting >= MIN_FOR_WORKERS else nullcontext(),
            WorkerPool(self.db, self.path, workers, self.classify_all) as pool,
        ):
            while self.may_go_on() and self._next_entries(_START, 1):
                if not pool.pending:
                    self.last_submitted = _START
                    self._submit_batches(pool, batch_size)
                    continue
                if not pool.wait(_POLL_INTERVAL):
                    yield 0  # the caller may have new turns to store
                    continue
                batch = pool.next_result()
                # Aim at half the limit of bytes, so that few batches are cut short.
                fitting = len(batch.results) * MAX_BATCH_BYTES // (2 * batch.body_bytes + 1)
                batch_size = max(1, min(fitting, BATCH_SIZE))
                self._submit_batches(pool, batch_size)
                if self._store(batch):
                    yield len(batch.results)
                else:
                    pool.discard_pending()
                    if not read_value(self.db, _IS_WAITING, (next(iter(batch.results)),)):
                        yield from self._wait_for_other_indexer()

    def _next_entries(self, after: _Entry, limit: int) -> list[_Entry]:
        query = "SELECT ended, seq FROM backlog WHERE (ended, seq) > (?, ?) ORDER BY ended, seq LIMIT ?"
        return self.db.execute(query, (*after, limit)).fetchall()

    def _submit_batches(self, pool: WorkerPool, size: int) -> None:
        while pool.has_room() and (entries := self._next_entries(self.last_submitted, size)):
            pool.submit([seq for _, seq in entries])
            self.last_submitted = entries[-1]

    def _store(self, batch: ClassifiedBatch) -> bool:
        """Store a classified batch. Return False if the backlog or the look-ups changed since it was read."""
        with transaction(self.db):
            entries = self._next_entries(_START, len(batch.results))
            is_next = [seq for _, seq in entries] == list(batch.results)  # not after a batch was cut short
            if not (is_next and batch.lookups_version == lookups_version(self.db) and self.may_go_on()):
                return False
            with VerdictWriter(self.db, self.path) as writer:
                for seq, result in batch.results.items():
                    writer.add(seq, result)
            self.db.execute("DELETE FROM backlog WHERE (ended, seq) <= (?, ?)", entries[-1])
        _log.debug("Stored %d classified exchanges from the backlog.", len(entries))
        return True

    def _wait_for_other_indexer(self) -> Iterator[int]:
        """Wait for as long as it makes progress, or each of us would classify every exchange."""
        _log.debug("Another process is classifying the backlog. Waiting for it.")
        waiting, last_progress = count_waiting(self.db), time.monotonic()
        while waiting and time.monotonic() < last_progress + _STALL_TIMEOUT:
            time.sleep(_POLL_INTERVAL)
            left = count_waiting(self.db)
            if left < waiting:
                last_progress = time.monotonic()
            yield max(waiting - left, 0)
            waiting = left
