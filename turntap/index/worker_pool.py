"""Processes that assess exchanges ahead of the one that links and stores them.

They are plain subprocesses, since multiprocessing would fork an open SQLite connection or import the user's script.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from turntap.index.classifier import Classifier, ClassifierError, ClassifierResult
from turntap.store.database import Connection, DamagedRowError, connect, snapshot
from turntap.store.exchanges import ExchangeReader

MAX_BATCH_BYTES = 32 << 20
"""A batch is cut short once its bodies come to this."""


class ClassifiedBatch(NamedTuple):
    assessments: dict[int, ClassifierResult]  # by `seq`, in the order given
    size: int  # of their bodies
    knowledge: object  # `lookups_version` the database at the time


def lookups_version(db: Connection) -> object:
    """Differs whenever an exchange may be judged differently."""
    return db.execute("SELECT count(*), total(asked) FROM lookups").fetchone()


def classify_batch(db: Connection, seqs: Sequence[int]) -> ClassifiedBatch:
    assessments: dict[int, ClassifierResult] = {}
    size = 0
    with snapshot(db):
        assessor, reader = Classifier(db), ExchangeReader(db)
        for seq in seqs:
            try:
                exchange = reader.get(seq)
            except DamagedRowError:
                assessments[seq] = ClassifierError("Its stored bytes are damaged.")
                continue
            assessments[seq] = assessor.assess(exchange) if exchange else None
            size += len(exchange.request_body) + len(exchange.response_body) if exchange else 0
            if size >= MAX_BATCH_BYTES:
                break
        return ClassifiedBatch(assessments, size, lookups_version(db))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerPool:
    """Batches come back in the order given. With no process to do one, this process does, and meets any fault."""

    def __init__(self, db: Connection, path: Path, size: int) -> None:
        self._db = db
        self.processes = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(path.absolute())],
                stdin=subprocess.PIPE,  # it ends when this closes, also when we are killed
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                process_group=0,  # out of Ctrl-C's reach
            )
            for _ in range(size)
        ]
        self._idle = deque(self.processes)
        self._given: deque[tuple[subprocess.Popen[bytes] | None, Sequence[int]]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()

    @property
    def is_busy(self) -> bool:
        return bool(self._given)

    @property
    def has_room(self) -> bool:
        return bool(self._idle) or not self._given

    def give(self, seqs: Sequence[int]) -> None:
        process = self._idle.popleft() if self._idle else None
        if process and process.stdin:
            with suppress(BrokenPipeError):
                pickle.dump(seqs, process.stdin)
                process.stdin.flush()
        self._given.append((process, seqs))

    def take(self) -> ClassifiedBatch:
        process, seqs = self._given.popleft()
        return self._receive(process) or classify_batch(self._db, seqs)

    def drop_all(self) -> None:
        while self._given:
            self._receive(self._given.popleft()[0])

    def _receive(self, process: "subprocess.Popen[bytes] | None") -> ClassifiedBatch | None:
        if process and process.stdout:
            with suppress(EOFError, pickle.UnpicklingError):
                done = ClassifiedBatch(*pickle.load(process.stdout))
                self._idle.append(process)
                return done
        return None


def _work(path: str) -> None:
    gc.set_threshold(50_000)  # parsed JSON holds no cycles, and the collector would keep walking it
    db = connect(Path(path), create=False)
    with suppress(EOFError):
        while True:
            done = classify_batch(db, pickle.load(sys.stdin.buffer))
            sys.stdout.buffer.write(pickle.dumps(tuple(done)))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _work(*sys.argv[1:])
