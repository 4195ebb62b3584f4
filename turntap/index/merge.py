"""`turntap merge`: adds other databases to one, in short transactions, so that recording there goes on.

Every source is checked first. Their exchanges are then copied in the order in which they ended, into the backlog.
A run that comes whole from one source takes its verdicts from there, and the others are classified.
"""

import heapq
import resource
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from turntap.errors import UnfinishedError
from turntap.index import held_runs
from turntap.index.held_runs import ShortTransactions, last_seq
from turntap.index.importer import Importer, ImportResult, replaces
from turntap.index.indexer import IndexedStore
from turntap.index.merge_source import MergeSource, open_source
from turntap.index.progress import Advance, Progress, no_progress
from turntap.index.verdict_copy import WholeRun, classified_runs, copy_verdicts
from turntap.store import database
from turntap.store.copying import ExchangeCopier, StoredRow
from turntap.store.database import IN_JSON_ARRAY, Connection, get_state, read_value
from turntap.store.lookups import ANSWER_PREFIX, mark_new_lookup
from turntap.store.prompt_answers import ANSWER_PATH
from turntap.store.unfinished_merges import UnfinishedMerge, read_unfinished_merges
from turntap.text import json_text
from turntap.wire.exchange import Exchange

_MAX_BATCH_BYTES = 8 << 20
_READ_AT_ONCE = 50  # few, since their size is known only afterwards
_SOURCE_CACHES_KB = 24_000  # of all sources together
_FILES_PER_SOURCE = 5
_SELECT_ENTRIES = f"""
SELECT ended, ?, seq, e.id, ending, name, lookup, iif(path = '{ANSWER_PATH}', source_turn, NULL)
FROM exchanges e CROSS JOIN runs ON runs.id = e.run WHERE e.id NOT GLOB '{held_runs.REPLACED}*' ORDER BY ended, seq
"""


class _SourceEntry(NamedTuple):
    """One of a source's stored exchanges. Entries sort in the order in which they are merged."""

    ended: float
    source: int
    seq: int
    id: str
    ending: str
    run: str
    lookup: str | None
    prompt_of: str | None  # the attempt whose prompt it holds


@dataclass
class _CopyBatch:
    """What was read for one transaction."""

    entries: list[_SourceEntry] = field(default_factory=list)
    rows: dict[int, dict[int, StoredRow]] = field(default_factory=dict)  # by source and `seq`
    endings: dict[str, str] = field(default_factory=dict)  # by id: of ours, once the rows are stored
    replaced: set[str] = field(default_factory=set)  # ids


def merge_databases(
    path: Path, files: Sequence[Path], warn: Callable[[str], None], progress: Progress = no_progress
) -> ImportResult:
    """Add the files' records to the database at `path`. If any file is damaged, nothing is added."""
    if path.exists():
        database.connect(path, create=False).close()  # refuse what is not ours before the long check
    _allow_open_files(_FILES_PER_SOURCE * len(files))
    with ExitStack() as cleanup:
        reading = cleanup.enter_context(ExitStack())
        scratch, cache_kb = reading.enter_context(TemporaryFile()), _SOURCE_CACHES_KB // max(len(files), 1)
        sources = [
            reading.enter_context(open_source(each, scratch, cache_kb, warn, progress)) for each in files
        ]
        db = cleanup.enter_context(closing(database.connect(path, create=True)))
        cleanup.enter_context(database.translate_errors(path))
        store = cleanup.enter_context(closing(IndexedStore(db, path, warn, progress)))
        with held_runs.lock_merging(path, warn):
            store.catch_up()
            with database.bulk_mode(db):
                result = _Merge(db, sources).run(progress)
                reading.close()  # while we read a source, its recorder cannot empty its log
                held_runs.reset_held_runs(db, progress)
        store.catch_up()
        return result


def _allow_open_files(more: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY:
        with suppress(ValueError, OSError):
            wanted = soft + more if hard == resource.RLIM_INFINITY else min(soft + more, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class _Merge:
    def __init__(self, db: Connection, sources: Sequence[MergeSource]) -> None:
        self._db, self._sources = db, sources
        self._writes, self._importer = ShortTransactions(db), Importer(db)
        writer = self._importer.exchanges
        self._copiers = [ExchangeCopier(source.db, db, writer, len(sources)) for source in sources]
        self._run_ids: dict[str, int] = {}
        self._unfinished: dict[tuple[int, str], UnfinishedMerge] = {}  # by source and run
        self._whole: dict[str, WholeRun] = {}
        self._prunes, self._last_seq = get_state(db, "prunes"), last_seq(db)

    def run(self, progress: Progress) -> ImportResult:
        self._add_runs_and_lookups()
        with progress(sum(each.left for each in self._unfinished.values()), "Copying exchanges") as advance:
            rows = [each.db.execute(_SELECT_ENTRIES, (number,)) for number, each in enumerate(self._sources)]
            entries = heapq.merge(*(map(_SourceEntry._make, each) for each in rows))
            while count := self._copy_batch(entries):
                advance(count)
            for number, source in enumerate(self._sources):
                self._add_spooled(number, source.spooled_exchanges(), advance)
        self._mark_finished()
        for source in self._sources:
            runs = [run for run in self._whole.values() if run.source is source.db]
            copy_verdicts(
                self._writes, [run for run in runs if run.id not in self._importer.stale_runs], progress
            )
        return self._importer.result

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Run a transaction, with account taken of what others have added and deleted since our last."""
        with self._writes.next():
            if (prunes := get_state(self._db, "prunes")) != self._prunes:
                self._prunes = prunes
                self._forget_pruned()
            self._importer.note_recorded(self._last_seq)
            yield
            self._last_seq = last_seq(self._db)

    def _forget_pruned(self) -> None:
        self._importer.exchanges.clear_cache()
        for copier in self._copiers:
            copier.clear_cache()
        query = f"SELECT count(*) FROM runs WHERE id {IN_JSON_ARRAY}"
        if read_value(self._db, query, (json_text(list(self._run_ids.values())),)) < len(self._run_ids):
            raise UnfinishedError("A run was deleted while it was being merged. Merge again.")

    def _add_runs_and_lookups(self) -> None:
        holders = Counter(
            name for each in self._sources for name, run in each.runs.items() if run.last_exchange
        )
        classified = [classified_runs(source.db) for source in self._sources]
        with self._writing():
            begun = {merge.run_id for _, merge in read_unfinished_merges(self._db)}
            begun.update(held_runs.held_runs(self._db))
            for number, source in enumerate(self._sources):
                for record in source.runs_and_lookups:
                    self._importer.add(record)
                for name, merge in source.unfinished_merges:  # what is incomplete there is so here
                    run_id = self._importer.exchanges.run_id(name, source.runs[name].created)
                    merge._replace(run_id=run_id).save(self._db)
                for name, run in source.runs.items():
                    if run.last_exchange is None:
                        continue
                    run_id = self._run_ids[name] = self._importer.exchanges.run_id(name, run.created)
                    path, total = str(source.path.absolute()), run.stored + run.spooled
                    merge = UnfinishedMerge(run_id, run.last_exchange, path, total, left=total)
                    self._unfinished[number, name] = merge
                    merge.save(self._db)
                    is_new = not read_value(self._db, "SELECT 1 FROM exchanges WHERE run = ?", (run_id,))
                    is_whole = holders[name] == 1 and run.stored and not run.has_spooled_prompts
                    if is_whole and run.id in classified[number] and (is_new or run_id in begun):
                        self._whole[name] = WholeRun(source.db, run.id, run_id, run.stored)
                        held_runs.hold(self._db, run_id)

    def _copy_batch(self, entries: Iterator[_SourceEntry]) -> int:
        """Copy the next of the entries, and return how many they were."""
        batch = _CopyBatch()
        while len(batch.entries) < held_runs.BATCH_SIZE and self._unwritten_bytes() < _MAX_BATCH_BYTES:
            if not (some := list(islice(entries, min(_READ_AT_ONCE, held_runs.BATCH_SIZE)))):
                break
            self._read(some, batch)
        if batch.entries:
            with self._writing():
                for source, rows in batch.rows.items():
                    self._copiers[source].write_chunks(rows.values())
                for entry in batch.entries:
                    self._store(entry, batch)
                self._count_done((entry.source, entry.run) for entry in batch.entries)
        return len(batch.entries)

    def _unwritten_bytes(self) -> int:
        return sum(copier.unwritten_bytes for copier in self._copiers)

    def _read(self, entries: list[_SourceEntry], batch: _CopyBatch) -> None:
        """Add the entries to the batch, with the rows of those that are to be stored."""
        query = f"SELECT id, ending FROM exchanges WHERE id {IN_JSON_ARRAY}"
        for exchange_id, ending in self._db.execute(query, (json_text([each.id for each in entries]),)):
            batch.endings.setdefault(exchange_id, ending)
        wanted = defaultdict[int, list[int]](list)
        for entry in entries:
            ours = batch.endings.get(entry.id)
            if ours is None or replaces(entry.ending, ours):
                wanted[entry.source].append(entry.seq)
                batch.endings[entry.id] = entry.ending
                if ours:
                    batch.replaced.add(entry.id)
        for source, seqs in wanted.items():
            batch.rows.setdefault(source, {}).update(self._copiers[source].read(seqs))
        batch.entries += entries

    def _store(self, entry: _SourceEntry, batch: _CopyBatch) -> None:
        whole, row, seq = self._whole.get(entry.run), batch.rows.get(entry.source, {}).get(entry.seq), None
        if row is None:
            self._importer.result.known += 1
        elif entry.id not in batch.replaced or self._importer.admit(entry.id, entry.ending):
            run_id = self._run_ids[entry.run]
            seq = self._copiers[entry.source].write(row, run_id)
            self._importer.queue(seq, run_id, entry.run, entry.ended, entry.prompt_of is not None)
            if entry.prompt_of is not None and not whole:
                mark_new_lookup(self._db, ANSWER_PREFIX + entry.prompt_of)
        if whole:
            seq = seq or read_value(self._db, "SELECT seq FROM exchanges WHERE id = ?", (entry.id,))
            whole.note(entry.seq, seq or 0, entry.lookup)

    def _add_spooled(self, source: int, exchanges: Iterator[Exchange], advance: Advance) -> None:
        while batch := _next_batch(exchanges):
            with self._writing():
                for exchange in batch:
                    self._importer.add_exchange(exchange)
                self._count_done((source, exchange.run) for exchange in batch)
            advance(len(batch))

    def _count_done(self, sources_and_runs: Iterable[tuple[int, str]]) -> None:
        for key, count in Counter(sources_and_runs).items():
            merge = self._unfinished[key]
            self._unfinished[key] = merge._replace(left=merge.left - count)
            self._unfinished[key].save(self._db)

    def _mark_finished(self) -> None:
        """Delete our notes, and those of stopped merges that we have finished."""
        with self._writing():
            for merge in self._unfinished.values():
                merge.delete(self._db)
            for run, stopped in read_unfinished_merges(self._db):
                if any(source.finishes(run, stopped) for source in self._sources):
                    stopped.delete(self._db)


def _next_batch(exchanges: Iterator[Exchange]) -> list[Exchange]:
    batch, size = [], 0
    for exchange in islice(exchanges, held_runs.BATCH_SIZE):
        batch.append(exchange)
        if (size := size + len(exchange.request_body) + len(exchange.response_body)) > _MAX_BATCH_BYTES:
            break
    return batch
