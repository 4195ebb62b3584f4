"""Brings the database up to date with the spools, with this version's classifier, and with the clock."""

import logging
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from turntap import classify
from turntap.errors import UnfinishedError
from turntap.index.held_runs import held_runs, lock_merging, reset_held_runs, try_lock_merging
from turntap.index.importer import ImportResult, import_records
from turntap.index.progress import CLASSIFYING, Progress, no_progress
from turntap.index.set_aside import retry_set_aside
from turntap.index.spool_reader import SpoolBatch, SpoolReader, open_readers
from turntap.index.waiting_turns import find_due_turns
from turntap.store import database, spool
from turntap.store.database import IN_JSON_ARRAY, Connection, SqliteError, get_state, read_value
from turntap.store.exchanges import ExchangeWriter
from turntap.store.lookups import NEW_LOOKUP, attempts_affected, mark_new_lookup, save_lookup
from turntap.store.prompt_answers import ANSWER_PATH, note_if_answer
from turntap.store.records import Record
from turntap.store.runs import IN_RUN, add_losses, save_plan
from turntap.store.store import Store
from turntap.store.unclassified import count_unclassified, find_unclassified
from turntap.text import counted, json_text

if TYPE_CHECKING:
    from turntap.index.isolated_classifier import IsolatedClassifier

_log = logging.getLogger(__name__)

_DELETE_OLD_CHECKPOINTS = f"DELETE FROM state WHERE name LIKE 'spool %' AND name NOT {IN_JSON_ARRAY}"
_PATIENCE_UNDER_LOCK = 2.0  # seconds for one exchange. A slower one goes to the backlog, which needs no lock.
_REVISION_SIZE = 1000
_GROUP_SIZE = 32  # a step is quicker for several exchanges in a row, as its code stays in the cache
_LIVE_SHARE = 0.5  # seconds for a large backlog in each catch-up beside a recorder
# A run is classified in the order in which its exchanges ended, so its latest are the last to leave the backlog.
_IS_RUN_WAITING = f"""
SELECT 1 FROM (SELECT ended, seq FROM exchanges WHERE {IN_RUN} AND path != '{ANSWER_PATH}' ORDER BY seq DESC LIMIT 1000)
CROSS JOIN backlog USING (ended, seq) LIMIT 1
"""


class IndexedStore(Store):
    """A store that can also index new recordings. It imports the classifier only when there is work for it."""

    def __init__(
        self,
        db: Connection,
        path: Path,
        warn: Callable[[str], None],
        progress: Progress,
        *,
        is_live: bool = False,
    ) -> None:
        """`is_live` says that it is beside a recorder, whose new turns must not wait for a large backlog."""
        super().__init__(db, path, warn)
        self._is_live = is_live
        self._backlog_job: Generator[int, None, None] | None = None
        self._progress = progress
        self._folder = spool.spool_folder(path)
        self._exchanges = ExchangeWriter(db)
        self._prunes_seen = None
        self._has_our_tables = self._is_behind = False
        self._isolated: IsolatedClassifier | None = None

    def close(self) -> None:
        """End the classifying processes, if there are any."""
        self._end_backlog_job()
        if self._isolated:
            self._isolated.close()

    def catch_up(self) -> bool:
        """Index what was recorded until now. Return False, with one warning, if that needs a write that fails."""
        readers = open_readers(self._folder)
        while True:
            commits = read_value(self._db, "PRAGMA data_version")  # it changes when another process commits
            try:
                self._index(readers)
                self._is_behind = False
                return True
            except SqliteError as error:
                # Whoever holds the lock and keeps committing is most likely doing this very work.
                if database.is_busy(error) and read_value(self._db, "PRAGMA data_version") != commits:
                    _log.debug("Another process is writing the database. Trying again.")
                    continue
                if not self._has_our_tables:
                    raise
                if not self._is_behind:
                    delay = "the latest turns and findings will appear only once it is writable"
                    self.warn(f"{database.translate_error(error, self.path)} Nothing is lost, but {delay}.")
                self._is_behind = True
                return False

    def import_records(self, records: Iterable[Record]) -> ImportResult:
        """Add the records that are new, and index them."""
        with lock_merging(self.path, self.warn):
            result = import_records(self._db, records)
        self.catch_up()
        return result

    def _unstored_losses(self) -> Counter[str]:
        losses: Counter[str] = Counter()
        for reader in open_readers(self._folder) if self._is_behind else ():
            reader.resume(self._db)
            losses.update(reader.new_losses())
        return losses

    def _index(self, readers: list[SpoolReader]) -> None:
        # Only once, or a recorder that outlives an upgrade would undo each command's work.
        if not self._has_our_tables and not self._is_our_version():
            self._reset_derived_tables()
        is_first, self._has_our_tables = not self._has_our_tables, True
        if is_first:
            with suppress(SqliteError):  # a database that cannot be written now can still be read
                retry_set_aside(self._db, self._can_classify)
        unclassified = count_unclassified(self._db)
        self._classify_new_exchanges(readers)
        if self._due_turns():
            with self._writing():
                due = self._due_turns()  # another process may have been first
                from turntap.index.turn_verdicts import decide_turns

                decide_turns(self._db, self.path, due)
            _log.debug("Settled %d turns that were waiting for a retry or a result.", len(due))
        self._warn_of_unclassified(count_unclassified(self._db) - unclassified)

    def _classify_new_exchanges(self, readers: list[SpoolReader]) -> None:
        for reader in readers:
            reader.resume(self._db)
        more = any(reader.has_unread() for reader in readers)
        while more:
            more = self._index_next_batches(readers)
        if self._new_lookups():
            with self._writing():
                self._apply_new_lookups()
        if self._is_our_version() and held_runs(self._db):
            self._reset_held_runs()
        if self._may_classify() and self._has_backlog():
            self._classify_backlog()
        else:
            self._end_backlog_job()

    def _reset_held_runs(self) -> None:
        if not os.access(self.path.resolve().parent, os.W_OK):  # a read-only database can still be read
            return
        with try_lock_merging(self.path) as is_ours:
            if is_ours:  # or else the merge is still at work, and will do it
                reset_held_runs(self._db, self._progress)

    def _classify_backlog(self) -> None:
        """Classify all of the backlog. Beside a recorder, leave a large one to go on at the next catch-up."""
        from turntap.index import backlog

        if not self._backlog_job:
            waiting, classify_all = backlog.count_waiting(self._db), self._isolated_classifier().classify
            job = backlog.BacklogJob(self._db, self.path, classify_all, self._may_classify)
            is_large = waiting >= backlog.MIN_FOR_WORKERS
            if not (is_large and self._is_live):
                progress = self._progress if is_large else no_progress
                with progress(waiting, CLASSIFYING) as advance, closing(job.run(waiting)) as steps:
                    for count in steps:
                        advance(count)
                return
            self._backlog_job = job.run(waiting)
        deadline = time.monotonic() + _LIVE_SHARE
        if not any(time.monotonic() > deadline for _ in self._backlog_job):
            self._end_backlog_job()

    def _end_backlog_job(self) -> None:
        if self._backlog_job:
            self._backlog_job.close()
        self._backlog_job = None

    def _isolated_classifier(self) -> "IsolatedClassifier":
        from turntap.index.isolated_classifier import IsolatedClassifier

        self._isolated = self._isolated or IsolatedClassifier()
        return self._isolated

    def _can_classify(self, seq: int, patience: float) -> bool:
        from turntap.index.classifier import ClassifierError
        from turntap.index.worker_pool import classify_batch

        batch = classify_batch(self._db, [seq], partial(self._isolated_classifier().classify_once, patience))
        return not isinstance(batch.results[seq], ClassifierError)

    def _warn_of_unclassified(self, count: int) -> None:
        latest = find_unclassified(self._db) if count > 0 else None
        if latest:
            self.warn(
                f"NOT CLASSIFIED: {counted(count, 'exchange')}, kept but left out of all counts. {latest}"
            )

    def _is_our_version(self) -> bool:
        return bool(get_state(self._db, "classifier") == classify.VERSION)

    def _may_classify(self) -> bool:
        return self._is_our_version() and not held_runs(self._db)

    def _waiting_runs(self, names: set[str]) -> set[str]:
        """Return those of the runs whose new exchanges must wait in the backlog. No link joins two runs."""
        query = f"SELECT name FROM runs WHERE id {IN_JSON_ARRAY}"
        held = {name for (name,) in self._db.execute(query, (json_text(held_runs(self._db)),))}
        if not self._has_backlog():
            return held
        return held | {name for name in names if read_value(self._db, _IS_RUN_WAITING, {"run": name})}

    def _has_backlog(self) -> bool:
        return self._db.execute("SELECT 1 FROM backlog LIMIT 1").fetchone() is not None

    def _due_turns(self) -> list[int]:
        return find_due_turns(self._db, self.path) if self._is_our_version() else []

    def _new_lookups(self) -> list[str]:
        rows = self._db.execute("SELECT value FROM state WHERE name GLOB ? || '*'", (NEW_LOOKUP,)).fetchall()
        return [lookup_id for (lookup_id,) in rows] if rows and self._is_our_version() else []

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Run a transaction, and drop the cached row ids that a prune or a rollback has made wrong."""
        try:
            with database.transaction(self._db):
                prunes = get_state(self._db, "prunes")
                if prunes != self._prunes_seen:
                    self._prunes_seen = prunes
                    self._exchanges.clear_cache()
                yield
        except BaseException:
            self._exchanges.clear_cache()
            raise

    def _reset_derived_tables(self) -> None:
        try:
            with self._writing():
                waiting = 0 if self._is_our_version() else database.reset_derived_tables(self._db)
        except SqliteError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_READONLY:
                raise
            problem = f"{self.path} is read-only, and this version of turntap must classify it again."
            copy = f"copy it with `turntap merge {self.path} --db COPY.db`"
            raise UnfinishedError(f"{problem} Make it and its folder writable, or {copy}.") from None
        if waiting:
            exchanges = counted(waiting, "exchange")
            self.warn(f"Classifying {exchanges} again, as this version reads recordings differently.")

    def _index_next_batches(self, readers: list[SpoolReader]) -> bool:
        """Store a batch from each spool, in one transaction. Return whether there is more."""
        import_module("turntap.index.verdict_writer")  # these are too slow to do while we hold the lock
        self._isolated_classifier()
        database.load_sqlite_utils()
        with self._writing():
            batches = []
            for reader in readers:
                reader.resume(self._db)
                batches.append(reader.read())
                self._store_runs_and_lookups(batches[-1])
                reader.save_checkpoint(self._db)
            more = not all(batch.reached_end for batch in batches)
            # Links depend on the order in which exchanges ended, over all recorders.
            in_order = not (more and len(readers) > 1)
            if self._new_lookups():
                self._apply_new_lookups()
            self._store_exchanges(batches, classify_now=in_order and self._is_our_version())
            present = json_text([f"spool {name}" for name in spool.list_recorders(self._folder)])
            self._db.execute(_DELETE_OLD_CHECKPOINTS, (present,))
        for reader in readers:
            reader.delete_consumed()
        return more

    def _store_runs_and_lookups(self, batch: SpoolBatch) -> None:
        for run in batch.runs:
            run_id = self._exchanges.run_id(run["name"], run["created"], run["kind"])
            if run["plan"] is not None:
                save_plan(self._db, run_id, run["plan"])
        for lookup in batch.lookups:
            save_lookup(self._db, lookup)
            mark_new_lookup(self._db, lookup["id"])
        for name, lost in batch.lost.items():
            run_id = self._exchanges.run_id(name, self._folder.stat().st_mtime)
            add_losses(self._db, run_id, lost)
        if batch.damaged:
            self.warn(f"Part of {self._folder} is damaged, as by a power cut. Its exchanges are lost.")

    def _store_exchanges(self, batches: list[SpoolBatch], *, classify_now: bool) -> None:
        from turntap.index.classifier import Classifier, ClassifierResult
        from turntap.index.verdict_writer import VerdictWriter

        exchanges = sorted((each for batch in batches for each in batch.exchanges), key=attrgetter("ended"))
        results: Iterator[ClassifierResult] = iter(())
        behind = self._waiting_runs({each.run for each in exchanges})
        ready = [each for each in exchanges if each.run not in behind]
        exchanges = ready + [each for each in exchanges if each.run in behind]
        if classify_now and ready:
            classifier, isolated = Classifier(self._db, ready), self._isolated_classifier()
            results = isolated.classify_until_failure(classifier, ready, _PATIENCE_UNDER_LOCK)
        done = 0
        with VerdictWriter(self._db, self.path) as writer:
            while group := list(islice(results, _GROUP_SIZE)):  # the child works ahead, while we store
                seqs = [self._exchanges.add(each) for each in exchanges[done : done + len(group)]]
                for seq, result in zip(seqs, group, strict=True):
                    writer.add(seq, result)
                done += len(group)
        waiting = [(exchange.ended, self._exchanges.add(exchange)) for exchange in exchanges[done:]]
        self._db.executemany("INSERT INTO backlog VALUES (?, ?)", waiting)
        for exchange in exchanges:
            note_if_answer(self._db, exchange)
        if exchanges:
            action = f"put {len(waiting)} in the backlog" if waiting else "classified them"
            _log.debug("Read %d exchanges from the spool, and %s.", len(exchanges), action)

    def _apply_new_lookups(self) -> None:
        """Classify again the attempts that were stored before their look-up, their prompt, or a probe."""
        from turntap.index.verdict_writer import VerdictWriter
        from turntap.index.worker_pool import classify_batch

        classify_all = self._isolated_classifier().classify
        with VerdictWriter(self._db, self.path) as writer:
            for lookup_id in self._new_lookups():
                seqs, done = attempts_affected(self._db, lookup_id), 0
                listed = set(seqs)
                while done < len(seqs):
                    batch = classify_batch(self._db, seqs[done : done + _REVISION_SIZE], classify_all)
                    for seq, result in batch.results.items():
                        writer.revise(seq, result)
                    done += len(batch.results)
                    outdated = sorted(set(writer.take_outdated()) - listed)
                    listed.update(outdated)
                    seqs[done:] = sorted(seqs[done:] + outdated)  # each after the turn that it follows
                self._db.execute("DELETE FROM awaiting WHERE lookup = ?", (lookup_id,))
                self._db.execute("DELETE FROM state WHERE name = ?", (NEW_LOOKUP + lookup_id,))
                _log.debug("Stored look-up %s, and classified %d attempts again.", lookup_id, len(seqs))
