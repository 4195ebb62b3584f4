"""Worker processes that classify batches of the backlog, ahead of the process that links and stores them.

They are plain subprocesses, since multiprocessing would fork an open SQLite connection or import the user's script.
"""

import gc
import logging
import pickle
import select
import signal
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any, NamedTuple, Self

from turntap.errors import TurntapError
from turntap.index import process_limits
from turntap.index.classifier import Classifier, ClassifierError, ClassifierResult
from turntap.index.set_aside import OUT_OF_MEMORY
from turntap.log import configure_log, subprocess_environment
from turntap.store.database import Connection, DamagedRowError, SqliteError, connect, snapshot
from turntap.store.exchanges import ExchangeReader
from turntap.wire.exchange import Exchange

_log = logging.getLogger(__spec__.name)  # in a worker, __name__ is "__main__"

MAX_BATCH_BYTES = 32 << 20  # a batch is cut short once its bodies come to this


class ClassifiedBatch(NamedTuple):
    results: dict[int, ClassifierResult]  # by `seq`, in the order given
    body_bytes: int
    lookups_version: object  # when it was read


def lookups_version(db: Connection) -> object:
    """Return a value that changes whenever a look-up may change how an exchange is classified."""
    return db.execute("SELECT count(*), total(asked) FROM lookups").fetchone()


ClassifyAll = Callable[[Classifier, Sequence[Exchange]], list[ClassifierResult]]


def classify_batch(db: Connection, seqs: Sequence[int], classify_all: ClassifyAll) -> ClassifiedBatch:
    """Classify stored exchanges: all of them, or as many of the first as fit in a batch."""
    results: dict[int, ClassifierResult] = {}
    exchanges: dict[int, Exchange] = {}
    body_bytes = 0
    with snapshot(db):
        reader = ExchangeReader(db)
        for seq in seqs:
            results[seq] = None
            try:
                exchange = reader.get(seq)
            except DamagedRowError as error:
                results[seq] = ClassifierError(str(error) or "Its stored bytes are damaged.")
            except MemoryError:
                results[seq] = ClassifierError(OUT_OF_MEMORY)
            else:
                if exchange:
                    exchanges[seq] = exchange
                    body_bytes += len(exchange.request_body) + len(exchange.response_body)
            if body_bytes >= MAX_BATCH_BYTES:
                break
        classifier, version = Classifier(db, exchanges.values()), lookups_version(db)
    results.update(zip(exchanges, classify_all(classifier, list(exchanges.values())), strict=True))
    return ClassifiedBatch(results, body_bytes, version)


class WorkerPool:
    """Returns batches in the order submitted. Any that no worker finishes goes to `classify_all`."""

    def __init__(self, db: Connection, path: Path, size: int, classify_all: ClassifyAll) -> None:
        self._db = db
        self._classify_all = classify_all
        command = [sys.executable, "-P", "-m", __name__, str(path.absolute())]
        # A worker is out of Ctrl-C's reach. It ends when its stdin closes, also when we are killed.
        start = partial(Popen, stdin=PIPE, stdout=PIPE, env=subprocess_environment(), process_group=0)
        self.processes: list[Popen[Any]] = [start(command) for _ in range(size)]
        self._idle = deque(self.processes)
        self.pending: deque[tuple[Popen[bytes] | None, Sequence[int]]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()

    def has_room(self) -> bool:
        return bool(self._idle) or not self.pending

    def submit(self, seqs: Sequence[int]) -> None:
        process = self._idle.popleft() if self._idle else None
        if process and process.stdin:
            with suppress(BrokenPipeError):
                pickle.dump(seqs, process.stdin)
                process.stdin.flush()
        self.pending.append((process, seqs))

    def wait(self, seconds: float) -> bool:
        """Wait at most so long for the worker that has the next batch. Return whether `next_result` can go ahead."""
        process, _ = self.pending[0]
        if process is None or process.stdout is None:
            return True
        poll = (
            select.poll()
        )  # `select.select` fails on a descriptor above 1023, as after a merge of many files
        poll.register(process.stdout, select.POLLIN)
        return bool(poll.poll(1000 * seconds))

    def next_result(self) -> ClassifiedBatch:
        process, seqs = self.pending.popleft()
        return self._receive(process) or classify_batch(self._db, seqs, self._classify_all)

    def discard_pending(self) -> None:
        for process, _ in self.pending:
            self._receive(process)
        self.pending.clear()

    def _receive(self, process: Popen[bytes] | None) -> ClassifiedBatch | None:
        if process and process.stdout:
            with suppress(EOFError, pickle.UnpicklingError):
                batch = ClassifiedBatch(*pickle.load(process.stdout))
                self._idle.append(process)
                return batch
            _log.info("Worker %d died. Going on without it.", process.pid)
        return None


def _classify_within_limits(classifier: Classifier, exchanges: Sequence[Exchange]) -> list[ClassifierResult]:
    results = []
    for exchange in exchanges:
        process_limits.set_timer(process_limits.time_limit(exchange))
        results.append(classifier.classify(exchange))
    process_limits.set_timer(0)
    return results


def _run_worker(path: str) -> None:
    for number in (signal.SIGINT, signal.SIGPIPE):  # end without a traceback, as when the parent is killed
        signal.signal(number, signal.SIG_DFL)
    gc.set_threshold(50_000)  # parsed JSON holds no cycles, and the collector would keep walking it
    process_limits.limit_this_process()
    configure_log()
    _log.debug("Worker started.")
    try:
        db = connect(Path(path), create=False)
        while True:
            batch = classify_batch(db, pickle.load(sys.stdin.buffer), _classify_within_limits)
            sys.stdout.buffer.write(pickle.dumps(tuple(batch)))  # the parent cannot unpickle our own class
            sys.stdout.buffer.flush()
    except (EOFError, pickle.UnpicklingError, MemoryError, TurntapError, SqliteError) as error:
        _log.debug("Worker stopped: %r", error)  # the parent has gone, or will meet the error and report it


if __name__ == "__main__":
    _run_worker(*sys.argv[1:])
