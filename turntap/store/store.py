"""The database as the rest of turntap sees it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.errors import InputError
from turntap.store import database, prune, runs, spool
from turntap.store.browse import PageReader
from turntap.store.exchanges import ExchangeWriter
from turntap.store.records import Record, read_records
from turntap.store.runs import SIDE_KINDS, Run, RunTotals, Selection
from turntap.store.turns import Moment, iter_turns, read_turns
from turntap.text import one_line
from turntap.wire.exchange import Exchange

if TYPE_CHECKING:
    from turntap.classify.turn_table import TurnTable

_WITH_PREFIX = "id >= :prefix AND id < :prefix || 'g'"  # ids are hexadecimal
_ATTEMPTS = """
WITH opening AS (SELECT seq FROM exchanges WHERE id = ?)
SELECT seq, id, outcome, cause, evidence, retry, retry_certain FROM verdicts JOIN exchanges USING (seq)
WHERE seq IN (SELECT seq FROM opening UNION SELECT seq FROM verdicts WHERE turn IN opening AND retry IS NOT NULL)
ORDER BY seq
"""


@dataclass
class StoredAttempt:
    exchange: Exchange
    outcome: str
    cause: str | None
    evidence: str
    retry: str | None  # how it was joined to the turn; None for the first
    certain: bool

    def record(self) -> dict[str, object]:
        exchange = self.exchange
        return {
            "id": exchange.id,
            "outcome": self.outcome,
            "cause": self.cause,
            "evidence": self.evidence,
            "link": self.retry,
            "link_certain": self.certain,
            "status": exchange.status,
            "ending": exchange.ending,
            "started": exchange.started,
            "latency": exchange.ended - exchange.started,
        }


@contextmanager
def read_store(path: Path, warn: Callable[[str], None]) -> Iterator["Store"]:
    """The store as it stands. It cannot write, and so waits for no writer."""
    with closing(database.connect(path, create=False)) as db, database.translate_errors(path):
        db.execute("PRAGMA query_only = ON")
        yield Store(db, path, warn)


def prepare_database(path: Path) -> None:
    """Create the database, or check that it is ours, without waiting for anyone."""
    database.connect(path, create=True).close()


class Store:
    def __init__(self, db: database.Connection, path: Path, warn: Callable[[str], None]) -> None:
        self.path = path
        self.warn = warn
        self.browse = PageReader(db, path)
        self._db = db
        self._exchanges = ExchangeWriter(db)

    def runs(self) -> list[Run]:
        return runs.list_runs(self._db, {})

    def runs_in(self, selections: Sequence[Selection]) -> list[Run]:
        """With no selection, every run but the side runs."""
        named = {selection.run for selection in selections}
        return [run for run in self.runs() if (run.name in named if named else run.kind not in SIDE_KINDS)]

    def select(self, spec: str) -> Selection:
        return runs.parse_selection(self._db, spec)

    def arms(self, run: str) -> list[str]:
        return runs.list_arms(self._db, run)

    def totals(self, run: str) -> RunTotals:
        return runs.count_turns(self._db, run)

    def idle_runs(self, since: float) -> list[str]:
        return runs.idle_runs(self._db, since)

    def prune(self, names: Sequence[str]) -> int:
        """Returns the number of bytes freed."""
        with database.bulk_mode(self._db):
            return prune.prune(self._db, names)

    def snapshot(self) -> AbstractContextManager[None]:
        return database.snapshot(self._db)

    def records(self, selections: Sequence[Selection] = ()) -> Iterator[Record]:
        return read_records(self._db, selections)

    def turns(self, selections: Sequence[Selection] = ()) -> Iterator[ClassifiedTurn]:
        """In order of first attempt. With no selection, those of every run but the side runs."""
        return iter_turns(self._db, Moment(self.path), selections)

    @contextmanager
    def table(
        self, selections: Sequence[Selection], figures: Iterable[str] = (), *, join_replays: bool = False
    ) -> "Iterator[TurnTable]":
        """The same turns, for counting. Each of the `figures` takes memory, so ask only for those needed.

        With `join_replays`, an episode and its replays on every arm count as one, as do all askings of a case.
        """
        from turntap.store.turn_table import read_table  # with numpy, which a recorder can do without

        with self.snapshot():
            yield read_table(self._db, Moment(self.path), selections, figures, join_replays)

    def turn(self, prefix: str) -> ClassifiedTurn:
        """By the id of any of its attempts, or the start of one."""
        found = self._db.execute(
            f"SELECT DISTINCT turn FROM exchanges JOIN verdicts USING (seq) WHERE {_WITH_PREFIX} LIMIT 2",
            {"prefix": one_line(prefix).lower()},
        ).fetchall()
        if not found:
            raise InputError(f"There is no turn {one_line(prefix)}. `turntap turns` lists them.")
        if len(found) > 1:
            raise InputError(f"Several turns begin with '{one_line(prefix)}'. Give more of the id.")
        return read_turns(self._db, Moment(self.path), found[0])[found[0][0]]

    def attempts(self, turn_id: str) -> list[StoredAttempt]:
        rows = self._db.execute(_ATTEMPTS, (turn_id,)).fetchall()
        return [
            StoredAttempt(self._exchanges.get(seq), outcome, cause, evidence, retry, bool(certain))
            for seq, _, outcome, cause, evidence, retry, certain in rows
        ]

    def deciding_exchange(self, turn_id: str) -> Exchange:
        """The attempt whose verdict is the turn's."""
        query = "SELECT deciding FROM exchanges JOIN links USING (seq) WHERE id = ?"
        return self._exchanges.get(self._db.execute(query, (turn_id,)).fetchone()[0])

    def exchange(self, exchange_id: str) -> Exchange:
        query = "SELECT seq FROM exchanges WHERE id = ?"
        return self._exchanges.get(self._db.execute(query, (exchange_id,)).fetchone()[0])

    def attempt_ids(self, turn_id: str) -> list[str]:
        return [attempt_id for _, attempt_id, *_ in self._db.execute(_ATTEMPTS, (turn_id,))]

    def parent_of(self, turn_id: str) -> str | None:
        """The turn that this one continues."""
        row = self._db.execute(
            "SELECT p.id FROM exchanges e JOIN links USING (seq) JOIN exchanges p ON p.seq = parent WHERE e.id = ?",
            (turn_id,),
        ).fetchone()
        return row[0] if row else None

    def repeats_done(self, turn_id: str, run: str, arm: str) -> set[int]:
        """Which of a turn's repeats a replay's arm already holds."""
        rows = self._db.execute(
            """SELECT repeat FROM exchanges INDEXED BY exchanges_by_source JOIN runs ON runs.id = run
               WHERE source_turn = ? AND runs.name = ? AND arm = ?""",
            (turn_id, run, arm),
        )
        return {repeat for (repeat,) in rows}

    def notes(self, run: str, name: str) -> dict[str, Any]:
        """The note of this name, by the id of each of the run's exchanges that has one."""
        rows = self._db.execute(
            "SELECT id, notes FROM exchanges WHERE run = (SELECT id FROM runs WHERE name = ?) AND notes IS NOT NULL",
            (run,),
        )
        return {noted: found[name] for noted, notes in rows if name in (found := orjson.loads(notes))}

    def is_recording(self, run: str) -> bool:
        """Whether the recorder that last wrote to the run is still alive."""
        row = self._db.execute(
            """SELECT connection FROM exchanges WHERE run = (SELECT id FROM runs WHERE name = ?)
               ORDER BY seq DESC LIMIT 1""",
            (run,),
        ).fetchone()
        return bool(row and row[0]) and spool.is_alive(
            spool.spool_folder(self.path), row[0].partition(".")[0]
        )

    def latest_seq(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(seq), 0) FROM verdicts").fetchone()[0])

    def turns_touched(self, recorder: str, after: int, until: int) -> list[ClassifiedTurn]:
        """The turns to which the recorder added an attempt between two values of `latest_seq`."""
        places = self._db.execute(
            """SELECT l.seq FROM links l JOIN exchanges e ON e.seq = l.deciding
               WHERE l.seq IN (SELECT turn FROM verdicts WHERE seq > ? AND seq <= ?)
               AND e.connection LIKE ? || '%' ORDER BY l.last""",
            (after, until, recorder),
        )
        return list(read_turns(self._db, Moment(self.path), [place for (place,) in places]).values())


prepare = prepare_database  # SHIM
Attempt = StoredAttempt  # SHIM
