"""Adds records from an export or another database: all of them or none, and each only once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import orjson

from turntap.store.database import IN_JSON_ARRAY, Connection, bulk_mode, set_state, transaction
from turntap.store.exchanges import ExchangeWriter
from turntap.store.lookups import LookupRecord, attempts_affected, find_lookup, save_lookup
from turntap.store.prompt_answers import holds_answer, note_if_answer
from turntap.store.records import Record, RunRecord, imported_losses, losses_by_origin
from turntap.store.runs import delete_derived_rows, save_plan
from turntap.text import counted, json_text, one_line
from turntap.wire.exchange import Ending, Exchange

# Linking, and the order of a turn's attempts, take a higher `seq` to mean a later end.
_RENUMBER = f"""
UPDATE exchanges SET seq = ranked.rank + (SELECT seq FROM sqlite_sequence WHERE name = 'exchanges')
FROM (SELECT seq AS old, row_number() OVER (ORDER BY ended, seq) AS rank
      FROM exchanges WHERE run {IN_JSON_ARRAY}) ranked
WHERE seq = ranked.old
"""
_RAISE_SEQUENCE = """UPDATE sqlite_sequence SET seq = max(seq, (SELECT max(seq) FROM exchanges))
                     WHERE name = 'exchanges'"""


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
    importer = _Importer(db)
    with bulk_mode(db), transaction(db):
        for record in records:
            match record:
                case RunRecord():
                    importer.add_run(record)
                case LookupRecord():
                    importer.add_lookup(record)
                case Exchange():
                    importer.add_exchange(record)
        if importer.stale_runs:
            importer.reset_stale_runs()
    return importer.result


class _Importer:
    def __init__(self, db: Connection) -> None:
        self.result = ImportResult()
        self.stale_runs: set[int] = set()  # to be classified again from their start
        self._replaced: list[int] = []  # exchanges that are deleted when their run is reset
        self._db = db
        self._exchanges = ExchangeWriter(db)
        self._last_end: dict[int, float] = {}

    def add_run(self, run: RunRecord) -> None:
        """Add a run. One that is here keeps its kind, and its plan unless the other is that plan carried out."""
        row = self._db.execute("SELECT plan FROM runs WHERE name = ?", (run.name,)).fetchone()
        run_id = self._exchanges.run_id(run.name, run.created, run.kind)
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
            self.stale_runs.update(run for (run,) in self._db.execute(query, (affected,)))

    def add_exchange(self, exchange: Exchange) -> None:
        query = "SELECT seq, run, ending FROM exchanges WHERE id = ?"
        row = self._db.execute(query, (exchange.id,)).fetchone()
        if row:
            seq, run, ending = row
            # A spool that was copied while a request was in flight shows that request as stopped.
            if ending != Ending.STOPPED or exchange.ending is Ending.STOPPED:
                self.result.known += 1
                return
            self._db.execute("UPDATE exchanges SET id = 'replaced ' || seq WHERE seq = ?", (seq,))
            self._replaced.append(seq)
            self.stale_runs.add(run)
        run = self._exchanges.run_id(exchange.run, exchange.started)
        if run not in self._last_end:
            query = "SELECT coalesce(max(ended), 0) FROM exchanges WHERE run = ?"
            (self._last_end[run],) = self._db.execute(query, (run,)).fetchone()
        if exchange.ended < self._last_end[run] and not holds_answer(exchange):  # that moves no link
            self.stale_runs.add(run)
        self._last_end[run] = max(self._last_end[run], exchange.ended)
        note_if_answer(self._db, exchange)
        self._db.execute("INSERT INTO backlog VALUES (?, ?)", (exchange.ended, self._exchanges.add(exchange)))
        self.result.added += 1
        self.result.runs[exchange.run] = None

    def reset_stale_runs(self) -> None:
        """Put back in the backlog each run whose links or verdicts the new records may change."""
        db, runs = self._db, (json_text(list(self.stale_runs)),)
        delete_derived_rows(db, list(self.stale_runs))
        db.execute(f"DELETE FROM exchanges WHERE seq {IN_JSON_ARRAY}", (json_text(self._replaced),))
        db.execute(_RENUMBER, runs)
        db.execute(_RAISE_SEQUENCE)
        db.execute(f"INSERT INTO backlog SELECT ended, seq FROM exchanges WHERE run {IN_JSON_ARRAY}", runs)
