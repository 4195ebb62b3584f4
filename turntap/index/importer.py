"""Adds records from an export or another database: all of them or none, and each only once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import orjson

from turntap.index.held_runs import REPLACED, hold
from turntap.store.database import IN_JSON_ARRAY, Connection, bulk_mode, read_value, set_state, transaction
from turntap.store.exchanges import ExchangeWriter
from turntap.store.lookups import LookupRecord, attempts_affected, find_lookup, save_lookup
from turntap.store.prompt_answers import holds_answer, note_if_answer
from turntap.store.records import Record, RunRecord, imported_losses, losses_by_origin
from turntap.store.runs import save_plan
from turntap.text import counted, json_text, one_line
from turntap.wire.exchange import Ending, Exchange


@dataclass
class ImportResult:
    """How many exchanges were added, and to which runs."""

    added: int = 0
    known: int = 0  # exchanges that were there already
    runs: dict[str, None] = field(default_factory=dict)  # those that gained any

    def describe(self) -> str:
        known = f"{counted(self.known, 'exchange')} {'was' if self.known == 1 else 'were'} there already."
        if not self.added:
            return f"Nothing was added. {known}" if self.known else "There were no exchanges to add."
        noun = "runs" if len(self.runs) > 1 else "run"
        added = f"Added {counted(self.added, 'exchange')} to {noun} {one_line(', '.join(self.runs))}."
        return f"{added} {known}" if self.known else added


def import_records(db: Connection, records: Iterable[Record]) -> ImportResult:
    """Store the records that are new. Their exchanges wait in the backlog for the indexer."""
    importer = Importer(db)
    with bulk_mode(db), transaction(db):
        for record in records:
            importer.add(record)
    return importer.result


class Importer:
    """Stores records within its caller's transactions, and holds each run whose links or verdicts they may change."""

    def __init__(self, db: Connection) -> None:
        self.result = ImportResult()
        self.stale_runs: set[int] = set()  # to be classified again from their start
        self._db = db
        self.exchanges = ExchangeWriter(db)
        self._last_end: dict[int, float] = {}

    def add(self, record: Record) -> None:
        match record:
            case RunRecord():
                self.add_run(record)
            case LookupRecord():
                self.add_lookup(record)
            case Exchange():
                self.add_exchange(record)

    def add_run(self, run: RunRecord) -> None:
        """Add a run. One that is here keeps its kind, and its plan unless the other is that plan carried out."""
        row = self._db.execute("SELECT plan FROM runs WHERE name = ?", (run.name,)).fetchone()
        run_id = self.exchanges.run_id(run.name, run.created, run.kind)
        our_plan = row and row[0] and orjson.loads(row[0])
        plan = run.plan
        if plan is not None and (not our_plan or (plan.get("finished") and plan == plan | our_plan)):
            save_plan(self._db, run_id, plan)
        stored = losses_by_origin(self._db, run_id) if row else {}
        imported = imported_losses(self._db, run_id)
        for origin, count in run.lost.items():
            more = count - stored.get(origin, 0)
            if more > 0:
                self._db.execute("UPDATE runs SET lost = lost + ? WHERE id = ?", (more, run_id))
                if origin in imported or origin not in stored:
                    imported[origin] = count
                    set_state(self._db, f"lost {run_id}", orjson.dumps(imported))

    def add_lookup(self, lookup: LookupRecord) -> None:
        if find_lookup(self._db, lookup.id) is None:
            save_lookup(self._db, vars(lookup))
            affected = json_text(attempts_affected(self._db, lookup.id))
            query = f"SELECT DISTINCT run FROM exchanges WHERE seq {IN_JSON_ARRAY}"
            for (run,) in self._db.execute(query, (affected,)).fetchall():
                self._mark_stale(run)

    def add_exchange(self, exchange: Exchange) -> None:
        if self.admit(exchange.id, exchange.ending):
            run = self.exchanges.run_id(exchange.run, exchange.started)
            note_if_answer(self._db, exchange)
            self.queue(
                self.exchanges.add(exchange), run, exchange.run, exchange.ended, holds_answer(exchange)
            )

    def admit(self, exchange_id: str, ending: str) -> bool:
        """Return whether an exchange is to be stored. If it replaces one that is here, that one gives up its id."""
        row = self._db.execute(
            "SELECT seq, run, ending FROM exchanges WHERE id = ?", (exchange_id,)
        ).fetchone()
        if row:
            seq, run, our_ending = row
            if not replaces(ending, our_ending):
                self.result.known += 1
                return False
            self._db.execute("UPDATE exchanges SET id = ? || seq WHERE seq = ?", (REPLACED, seq))
            self._mark_stale(run)
        return True

    def queue(self, seq: int, run: int, run_name: str, ended: float, is_answer: bool) -> None:
        """Put an exchange that was just stored in the backlog."""
        if run not in self._last_end:
            query = "SELECT coalesce(max(ended), 0) FROM exchanges WHERE run = ? AND seq < ?"
            self._last_end[run] = read_value(self._db, query, (run, seq))
        if ended >= self._last_end[run]:
            self._last_end[run] = ended
        elif not is_answer:  # that moves no link
            self._mark_stale(run)
        self._db.execute("INSERT INTO backlog VALUES (?, ?)", (ended, seq))
        self.result.added += 1
        self.result.runs[run_name] = None

    def note_recorded(self, after: int) -> None:
        """Take account of the exchanges past this `seq`, which others have stored between our transactions."""
        for run, ended in self._db.execute(
            "SELECT run, ended FROM exchanges WHERE seq > ?", (after,)
        ).fetchall():
            if run in self._last_end:
                self._last_end[run] = max(self._last_end[run], ended)

    def _mark_stale(self, run: int) -> None:
        if run not in self.stale_runs:
            self.stale_runs.add(run)
            hold(self._db, run)


def replaces(ending: str, our_ending: str) -> bool:
    """Whether an exchange replaces ours: a spool that was copied while it was in flight shows it as stopped."""
    return our_ending == Ending.STOPPED and ending != Ending.STOPPED
