"""Bringing the database up to date with the spools and with this version's classifier."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import orjson

from turntap import classify
from turntap.index.progress import Progress
from turntap.index.spool_reader import SpoolBatch, SpoolReader
from turntap.store import lookups, spool
from turntap.store.database import (
    IN_JSON_ARRAY,
    Connection,
    SqliteError,
    get_state,
    is_busy,
    reset_derived_tables,
    set_state,
    transaction,
)
from turntap.store.exchanges import ExchangeWriter

_NEW_LOOKUP = "new lookup "


class Indexer:
    def __init__(
        self,
        db: Connection,
        path: Path,
        exchanges: ExchangeWriter,
        warn: Callable[[str], None],
        progress: Progress,
    ) -> None:
        self._db = db
        self._path = path
        self._progress = progress
        self._folder = spool.spool_folder(path)
        self._exchanges = exchanges
        self._warn = warn
        self._prunes_seen = None
        self.has_our_tables = False

    def catch_up(self) -> None:
        """Take in all that was recorded before this call. Writes only if there is something to write."""
        drains = self._drains()
        while True:
            commits = self._others_commits()
            try:
                return self._take_in(drains)
            except SqliteError as error:
                # Whoever holds the lock and keeps committing is most likely doing this very work.
                if not is_busy(error) or self._others_commits() == commits:
                    raise

    def unbooked_losses(self) -> Counter[str]:
        """By run. A full disk, which causes losses, also keeps them out of the database."""
        drains = self._drains()
        self._resume(drains)
        return sum((Counter(drain.new_losses()) for drain in drains), Counter())

    def _drains(self) -> list[SpoolReader]:
        return [SpoolReader(self._folder, recorder) for recorder in spool.list_recorders(self._folder)]

    def _take_in(self, drains: list[SpoolReader]) -> None:
        # Only once, or a recorder that outlives an upgrade would undo each command's work.
        if not self.has_our_tables and not self._is_classifier():
            self._start_over()
        self.has_our_tables = True
        self._resume(drains)
        more = any(drain.has_news() for drain in drains)
        while more:
            more = self._drain_batch(drains)
        if self._is_classifier() and self._new_lookups():
            with self._writing():
                self._apply_new_lookups()
        if self._is_classifier() and self._has_backlog():
            from turntap.index.backlog import classify_backlog

            classify_backlog(self._db, self._path, self._is_classifier, self._progress)

    def _is_classifier(self) -> bool:
        return bool(get_state(self._db, "classifier") == classify.VERSION)

    def _others_commits(self) -> int:
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with transaction(self._db):
                prunes = get_state(self._db, "prunes")
                if prunes != self._prunes_seen:
                    self._prunes_seen = prunes
                    self._exchanges.forget()
                yield
        except BaseException:
            self._exchanges.forget()
            raise

    def _start_over(self) -> None:
        with self._writing():
            waiting = 0 if self._is_classifier() else reset_derived_tables(self._db)
        if waiting:
            self._warn(f"Classifying {waiting:,} exchanges again, as this version reads them differently.")

    def _resume(self, drains: list[SpoolReader]) -> None:
        for drain in drains:
            drain.resume(get_state(self._db, f"spool {drain.recorder}"))

    def _drain_batch(self, drains: list[SpoolReader]) -> bool:
        import_module("turntap.index.verdict_writer")  # too slow to do while we hold the lock
        with self._writing():
            self._resume(drains)
            batches = [drain.read() for drain in drains]
            more = not all(batch.reached_end for batch in batches)
            # Links depend on the order in which exchanges ended, over all recorders.
            in_order = not self._has_backlog() and not (more and len(drains) > 1)
            self._store(batches, derive=in_order and self._is_classifier())
            self._save_bookmarks(drains)
        for drain in drains:
            drain.tidy()
        return more

    def _save_bookmarks(self, drains: list[SpoolReader]) -> None:
        for drain in drains:
            set_state(self._db, f"spool {drain.recorder}", drain.bookmark())
        present = orjson.dumps([f"spool {name}" for name in spool.list_recorders(self._folder)]).decode()
        self._db.execute(
            f"DELETE FROM state WHERE name LIKE 'spool %' AND name NOT {IN_JSON_ARRAY}",
            (present,),
        )

    def _store(self, batches: list[SpoolBatch], *, derive: bool) -> None:
        # A reader with nothing to take in never loads the classifier.
        from turntap.index.classifier import Classifier
        from turntap.index.verdict_writer import VerdictWriter

        for batch in batches:
            self._store_facts(batch)
        self._apply_new_lookups()
        assessor, deriver = Classifier(self._db), VerdictWriter(self._db)
        ended = sorted((each for batch in batches for each in batch.exchanges), key=attrgetter("ended"))
        for exchange in ended:
            seq = self._exchanges.add(exchange)
            if derive:
                deriver.add(seq, assessor.assess(exchange))
            else:
                self._db.execute("INSERT INTO backlog VALUES (?, ?)", (exchange.ended, seq))

    def _new_lookups(self) -> list[tuple[str, str]]:
        """They wait in `state`, since a recorder that outlives an upgrade must leave them to the new version."""
        query = "SELECT name, value FROM state WHERE name GLOB ? || '*'"
        return self._db.execute(query, (_NEW_LOOKUP,)).fetchall()

    def _apply_new_lookups(self) -> None:
        from turntap.index.classifier import Classifier
        from turntap.index.verdict_writer import VerdictWriter

        if not (self._is_classifier() and (new := self._new_lookups())):
            return
        assessor, deriver = Classifier(self._db), VerdictWriter(self._db)
        for name, lookup in new:
            for seq in self._affected_by(lookup):
                deriver.revise(seq, assessor.assess(self._exchanges.get(seq)))
            self._db.execute("DELETE FROM state WHERE name = ?", (name,))

    def _affected_by(self, lookup: str) -> list[int]:
        if lookup.startswith(lookups.PROBE_PREFIX):
            server = self._db.execute(
                "SELECT upstream, model FROM lookups WHERE id = ?", (lookup,)
            ).fetchone()
            return lookups.attempts_affected_by_probe(self._db, *server)
        waiting = self._db.execute("DELETE FROM awaiting WHERE lookup = ? RETURNING seq", (lookup,))
        return [seq for (seq,) in waiting]

    def _store_facts(self, batch: SpoolBatch) -> None:
        for run in batch.runs:
            plan = None if run["plan"] is None else orjson.dumps(run["plan"]).decode()
            run_id = self._exchanges.run_id(run["name"], run["created"], run["kind"])
            self._db.execute("UPDATE runs SET plan = coalesce(?, plan) WHERE id = ?", (plan, run_id))
        self._db.executemany(
            "INSERT OR REPLACE INTO lookups VALUES (:id, :upstream, :model, :asked, :stack)",
            [lookup | {"stack": orjson.dumps(lookup["stack"]).decode()} for lookup in batch.lookups],
        )
        for lookup in batch.lookups:
            set_state(self._db, _NEW_LOOKUP + lookup["id"], lookup["id"])
        for name, lost in batch.lost.items():
            run_id = self._exchanges.run_id(name, self._folder.stat().st_mtime)
            self._db.execute("UPDATE runs SET lost = lost + ? WHERE id = ?", (lost, run_id))
        if batch.damaged:
            self._warn(
                f"Part of a spool in {self._folder} is damaged, as by a power cut. Its exchanges are lost."
            )

    def _has_backlog(self) -> bool:
        return self._db.execute("SELECT 1 FROM backlog LIMIT 1").fetchone() is not None
