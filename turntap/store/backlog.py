"""Classifying the exchanges that wait, in the order in which they ended.

Each batch is a transaction, so the work can stop anywhere, and any process can go on with it.
"""

from collections.abc import Callable, Iterator
from itertools import repeat
from pathlib import Path

from turntap.store.crew import MOST_PROCESSES, Assessed, Crew, assess_all, knowledge_of, usable_cores
from turntap.store.database import Connection, transaction
from turntap.store.derive import Deriver
from turntap.store.progress import Advance, Progress

BATCH = 1000
WORTH_A_CREW = 5000  # below this, starting the processes costs more than they save

_AFTER = "SELECT ended, seq FROM backlog WHERE (ended, seq) > (?, ?) ORDER BY ended, seq LIMIT ?"
_START = (float("-inf"), 0)


def work_off(db: Connection, path: Path, may_go_on: Callable[[], bool], progress: Progress) -> None:
    (waiting,) = db.execute("SELECT count(*) FROM backlog").fetchone()
    if waiting < WORTH_A_CREW:
        _store_all(db, repeat(None), may_go_on, lambda _: None)
        return
    cores = min(usable_cores(), MOST_PROCESSES)
    with progress(waiting) as advance, Crew(path, cores if cores > 1 else 0) as crew:
        _store_all(db, _assessed_ahead(db, crew), may_go_on, advance)


def _store_all(
    db: Connection,
    ahead: Iterator[Assessed | None],
    may_go_on: Callable[[], bool],
    advance: Advance,
) -> None:
    for assessed in ahead:
        with transaction(db):
            due = db.execute(_AFTER, (*_START, BATCH)).fetchall() if may_go_on() else []
            if not due:
                return
            # Another process may have taken some meanwhile, or added some, or learned more about a stack.
            ready = assessed.assessments if assessed and assessed.knowledge == knowledge_of(db) else {}
            ready |= assess_all(db, [seq for _, seq in due if seq not in ready])
            deriver = Deriver(db)
            for _, seq in due:
                deriver.add(seq, ready[seq])
            db.execute("DELETE FROM backlog WHERE (ended, seq) <= (?, ?)", due[-1])
        advance(len(due))


def _assessed_ahead(db: Connection, crew: Crew) -> Iterator[Assessed | None]:
    given = _START

    def keep_busy() -> None:
        nonlocal given
        while crew.has_room and (batch := db.execute(_AFTER, (*given, BATCH)).fetchall()):
            crew.give([seq for _, seq in batch])
            given = batch[-1]

    keep_busy()
    while True:
        done = crew.take()
        keep_busy()
        yield done
