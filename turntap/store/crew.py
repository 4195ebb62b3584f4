"""Processes that assess exchanges ahead of the one that links and stores them.

They are plain subprocesses, since multiprocessing would fork an open SQLite connection or import the user's script.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, Self

from turntap.store.assessment import Assessment, Assessor
from turntap.store.database import Connection, connect
from turntap.store.exchanges import read_exchanges

MOST_PROCESSES = 16  # linking takes a fifth of the work, and one process, so more would only wait


class Assessed(NamedTuple):
    knowledge: object  # `knowledge_of` the database at the time
    assessments: dict[int, Assessment]


def knowledge_of(db: Connection) -> object:
    """Differs whenever an exchange may be judged differently."""
    return db.execute("SELECT count(*), total(asked) FROM lookups").fetchone()


def assess_all(db: Connection, seqs: Sequence[int]) -> dict[int, Assessment]:
    assessor = Assessor(db)
    return {seq: assessor.assess(exchange) for seq, exchange in read_exchanges(db, seqs)}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Crew:
    """Batches come back in the order in which they were given. A process that dies is done without."""

    def __init__(self, path: Path, size: int) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(path.absolute())]
        pipe = subprocess.PIPE
        # Out of Ctrl-C's reach. Each ends when its pipes close, also when we are killed.
        self._all = [subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0) for _ in range(size)]
        self._idle = deque(self._all)
        self._busy: deque[subprocess.Popen[bytes]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._all:
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()

    @property
    def has_room(self) -> bool:
        return bool(self._idle)

    def give(self, seqs: Sequence[int]) -> None:
        process = self._idle.popleft()
        assert process.stdin
        with suppress(BrokenPipeError):
            pickle.dump(seqs, process.stdin)
            process.stdin.flush()
        self._busy.append(process)

    def take(self) -> Assessed | None:
        if not self._busy:
            return None
        process = self._busy.popleft()
        assert process.stdout
        try:
            done = Assessed(*pickle.load(process.stdout))
        except (EOFError, pickle.UnpicklingError):
            return None
        self._idle.append(process)
        return done


def _work(path: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    gc.set_threshold(50_000)  # parsed JSON holds no cycles, and the collector would keep walking it
    with closing(connect(Path(path), create=False)) as db, suppress(EOFError):
        while True:
            seqs = pickle.load(sys.stdin.buffer)
            db.execute("BEGIN")
            done = knowledge_of(db), assess_all(db, seqs)
            db.rollback()
            sys.stdout.buffer.write(pickle.dumps(done))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _work(*sys.argv[1:])
