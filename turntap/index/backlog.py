"""Classifying the exchanges that wait, in the order in which they ended.

Each batch is judged with no lock held and stored in one transaction. So the work can stop anywhere, and any
process can go on with it.
"""

import time
from collections.abc import Callable
from pathlib import Path

from turntap.index.progress import Advance, Progress, no_progress
from turntap.index.verdict_writer import VerdictWriter
from turntap.index.worker_pool import (
    MAX_BATCH_BYTES,
    ClassifiedBatch,
    WorkerPool,
    lookups_version,
    usable_cores,
)
from turntap.store.database import Connection, transaction

BATCH_SIZE = 1000
MIN_FOR_WORKERS = 5000  # below this, starting the processes costs more than they save

_MOST_PROCESSES = 16  # one process links and stores, and could not keep up with more
_STALLED = 3.0  # seconds without progress, after which another process is taken to have stopped
_START = (float("-inf"), 0)


def classify_backlog(db: Connection, path: Path, may_go_on: Callable[[], bool], progress: Progress) -> None:
    waiting = _count(db)
    is_large = waiting >= MIN_FOR_WORKERS
    cores = min(usable_cores(), _MOST_PROCESSES) if is_large else 1
    shown = progress if is_large else no_progress
    with shown(waiting) as advance, WorkerPool(db, path, cores if cores > 1 else 0) as crew:
        _Work(db, crew, may_go_on, advance).finish()


def _count(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM backlog").fetchone()[0])


class _Work:
    def __init__(
        self, db: Connection, crew: WorkerPool, may_go_on: Callable[[], bool], advance: Advance
    ) -> None:
        self._db, self._crew, self._may_go_on, self._advance = db, crew, may_go_on, advance
        self._given = _START  # the last entry that the crew has
        self._size = BATCH_SIZE

    def finish(self) -> None:
        while self._may_go_on() and self._after(_START, 1):
            if not self._crew.is_busy:
                self._given = _START
                self._hand_out()
                continue
            done = self._crew.take()
            self._size = max(
                1, min(len(done.assessments) * MAX_BATCH_BYTES // (2 * done.size + 1), BATCH_SIZE)
            )
            self._hand_out()
            if not self._store(done):
                self._crew.drop_all()
                if self._is_classified(next(iter(done.assessments))):
                    self._leave_it_to_the_other()

    def _after(self, entry: tuple[float, int], most: int) -> list[tuple[float, int]]:
        query = "SELECT ended, seq FROM backlog WHERE (ended, seq) > (?, ?) ORDER BY ended, seq LIMIT ?"
        return self._db.execute(query, (*entry, most)).fetchall()

    def _hand_out(self) -> None:
        while self._crew.has_room and (batch := self._after(self._given, self._size)):
            self._crew.give([seq for _, seq in batch])
            self._given = batch[-1]

    def _store(self, done: ClassifiedBatch) -> bool:
        """Not if the batch before was cut short, or another process took or added some, or more is now known."""
        with transaction(self._db):
            due = self._after(_START, len(done.assessments))
            is_next = [seq for _, seq in due] == list(done.assessments)
            if not (is_next and done.knowledge == lookups_version(self._db) and self._may_go_on()):
                return False
            deriver = VerdictWriter(self._db)
            for seq, assessment in done.assessments.items():
                deriver.add(seq, assessment)
            self._db.execute("DELETE FROM backlog WHERE (ended, seq) <= (?, ?)", due[-1])
        self._advance(len(due))
        return True

    def _is_classified(self, seq: int) -> bool:
        query = "SELECT 1 FROM exchanges JOIN backlog USING (ended, seq) WHERE seq = ?"
        return not self._db.execute(query, (seq,)).fetchall()

    def _leave_it_to_the_other(self) -> None:
        """For as long as it gets on. Two processes would each judge every exchange."""
        waiting, moved = _count(self._db), time.monotonic()
        while waiting and time.monotonic() < moved + _STALLED:
            time.sleep(0.2)
            if (left := _count(self._db)) < waiting:
                self._advance(waiting - left)
                moved = time.monotonic()
            waiting = left
