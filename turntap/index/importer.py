"""Taking in records from elsewhere: all of them or none, and each only once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import orjson

from turntap.store import lookups
from turntap.store.database import Connection, bulk_mode, set_state, transaction
from turntap.store.exchanges import ExchangeWriter
from turntap.store.records import LookupRecord, Record, RunRecord, imported_losses, losses_by_origin
from turntap.text import counted, json_text, one_line
from turntap.wire.exchange import Ending, Exchange

_STALE = "SELECT seq FROM exchanges WHERE run IN (SELECT value FROM json_each(:runs))"
_START_OVER = (
    f"DELETE FROM link_keys WHERE turn IN ({_STALE})",
    *(
        f"DELETE FROM {table} WHERE seq IN ({_STALE})"
        for table in ("links", "verdicts", "backlog", "awaiting", "unclassified")
    ),
    "DELETE FROM settings WHERE run IN (SELECT value FROM json_each(:runs))",
    "DELETE FROM exchanges WHERE seq IN (SELECT value FROM json_each(:replaced))",
    # Linking, and the order of a turn's attempts, take a higher `seq` to mean a later end.
    f"""UPDATE exchanges SET seq = ranked.place + (SELECT seq FROM sqlite_sequence WHERE name = 'exchanges')
        FROM (SELECT seq AS old, row_number() OVER (ORDER BY ended, seq) AS place
              FROM exchanges WHERE seq IN ({_STALE})) AS ranked
        WHERE seq = ranked.old""",
    "UPDATE sqlite_sequence SET seq = max(seq, (SELECT max(seq) FROM exchanges)) WHERE name = 'exchanges'",
    f"INSERT INTO backlog SELECT ended, seq FROM exchanges WHERE seq IN ({_STALE})",
)


@dataclass
class ImportResult:
    added: int = 0
    known: int = 0  # exchanges that were there already
    runs: dict[str, None] = field(default_factory=dict)  # those that gained any

    def describe(self) -> str:
        known = f"{counted(self.known, 'exchange')} {'was' if self.known == 1 else 'were'} there already."
        if not self.added:
            return f"Nothing was added. {known}" if self.known else "There were no exchanges to add."
        runs = f"run{'s' * (len(self.runs) > 1)} {one_line(', '.join(self.runs))}"
        return f"Added {counted(self.added, 'exchange')} to {runs}." + f" {known}" * bool(self.known)


def import_records(db: Connection, records: Iterable[Record]) -> ImportResult:
    """What is new waits in the backlog for the indexer."""
    intake = _Importer(db)
    with bulk_mode(db), transaction(db):
        for record in records:
            match record:
                case RunRecord():
                    intake.add_run(record)
                case LookupRecord():
                    intake.add_lookup(record)
                case Exchange():
                    intake.add_exchange(record)
        if intake.stale:
            names = {"runs": json_text(list(intake.stale)), "replaced": json_text(intake.replaced)}
            for statement in _START_OVER:
                db.execute(statement, names)
    return intake.taken


class _Importer:
    def __init__(self, db: Connection) -> None:
        self.taken = ImportResult()
        self.stale: set[int] = set()  # runs to derive again from their start
        self.replaced: list[int] = []  # exchanges that go when their run starts over
        self._db = db
        self._exchanges = ExchangeWriter(db)
        self._last_end: dict[int, float] = {}

    def add_run(self, run: RunRecord) -> None:
        """A run that is here keeps its kind, and its plan unless the other is that plan carried out."""
        row = self._db.execute("SELECT plan FROM runs WHERE name = ?", (run.name,)).fetchone()
        run_id = self._exchanges.run_id(run.name, run.created, run.kind)
        ours = row and row[0] and orjson.loads(row[0])
        if run.plan is not None and (not ours or (run.plan.get("finished") and run.plan == run.plan | ours)):
            self._db.execute(
                "UPDATE runs SET plan = ? WHERE id = ?", (orjson.dumps(run.plan).decode(), run_id)
            )
        booked, others = losses_by_origin(self._db, run_id) if row else {}, imported_losses(self._db, run_id)
        for origin, count in run.lost.items():
            if (more := count - booked.get(origin, 0)) > 0:
                self._db.execute("UPDATE runs SET lost = lost + ? WHERE id = ?", (more, run_id))
                if origin in others or origin not in booked:
                    others[origin] = count
                    set_state(self._db, f"lost {run_id}", orjson.dumps(others))

    def add_lookup(self, lookup: LookupRecord) -> None:
        row = (lookup.id, lookup.upstream, lookup.model, lookup.asked, orjson.dumps(lookup.stack).decode())
        if not self._db.execute("INSERT OR IGNORE INTO lookups VALUES (?, ?, ?, ?, ?)", row).rowcount:
            return
        probed = lookup.id.startswith(lookups.PROBE_PREFIX)
        informed = (
            lookups.attempts_affected_by_probe(self._db, lookup.upstream, lookup.model) if probed else []
        )
        runs = self._db.execute(
            """SELECT DISTINCT run FROM exchanges
               WHERE seq IN (SELECT value FROM json_each(?) UNION SELECT seq FROM awaiting WHERE lookup = ?)""",
            (orjson.dumps(informed).decode(), lookup.id),
        )
        self.stale.update(run for (run,) in runs)

    def add_exchange(self, exchange: Exchange) -> None:
        row = self._db.execute(
            "SELECT seq, run, ending FROM exchanges WHERE id = ?", (exchange.id,)
        ).fetchone()
        if row:
            seq, run, ending = row
            # A spool that was copied while a request was in flight shows that request as stopped.
            if ending != Ending.STOPPED or exchange.ending is Ending.STOPPED:
                self.taken.known += 1
                return
            self._db.execute("UPDATE exchanges SET id = 'replaced ' || seq WHERE seq = ?", (seq,))
            self.replaced.append(seq)
            self.stale.add(run)
        run = self._exchanges.run_id(exchange.run, exchange.started)
        if run not in self._last_end:
            query = "SELECT coalesce(max(ended), 0) FROM exchanges WHERE run = ?"
            (self._last_end[run],) = self._db.execute(query, (run,)).fetchone()
        if exchange.ended < self._last_end[run]:
            self.stale.add(run)
        self._last_end[run] = exchange.ended
        self._db.execute("INSERT INTO backlog VALUES (?, ?)", (exchange.ended, self._exchanges.add(exchange)))
        self.taken.added += 1
        self.taken.runs[exchange.run] = None
