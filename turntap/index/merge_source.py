"""Opens and checks another database and its spools for `turntap merge`, and changes neither."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import IO

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError, UnfinishedError
from turntap.index.progress import Progress
from turntap.index.spool_reader import Checkpoint, SpoolReader, open_readers
from turntap.store import spool
from turntap.store.copying import find_damaged
from turntap.store.database import Connection, DamagedRowError, has_wal, open_file, read_value
from turntap.store.lookups import LookupRecord
from turntap.store.prompt_answers import holds_answer
from turntap.store.records import Record, RunRecord, losses_by_origin, read_records
from turntap.store.schema import APPLICATION_ID, MIGRATIONS
from turntap.store.unfinished_merges import UnfinishedMerge, read_unfinished_merges
from turntap.text import counted, one_line
from turntap.wire.exchange import Exchange

_SELECT_RUNS = """SELECT name, created, id, (SELECT count(*) FROM exchanges WHERE run = runs.id),
                         (SELECT id FROM exchanges WHERE run = runs.id ORDER BY seq DESC LIMIT 1) FROM runs"""


@dataclass
class SourceRun:
    """What a source holds of one run."""

    created: float
    id: int | None = None  # None if only the spool knows it
    stored: int = 0
    last_exchange: str | None = None
    spooled: int = 0
    has_spooled_prompts: bool = False


class MergeSource:
    """A database and its spools, as they stood at one moment."""

    def __init__(self, db: Connection, path: Path, scratch: IO[bytes]) -> None:
        self.db, self.path = db, path
        rows = db.execute(_SELECT_RUNS)
        self.runs = {name: SourceRun(*values) for name, *values in rows}
        self.runs_and_lookups: list[Record] = list(
            takewhile(lambda each: not isinstance(each, Exchange), read_records(db))
        )
        self.unfinished_merges = read_unfinished_merges(db)
        self._scratch, self._spooled_at = scratch, scratch.tell()

    def finishes(self, name: str, stopped: UnfinishedMerge) -> bool:
        """Whether this holds all that a stopped merge had yet to bring. Its source may have moved or grown since."""
        if any(merge.last_exchange == stopped.last_exchange for _, merge in self.unfinished_merges):
            return False
        if stopped.source == str(self.path.absolute()):
            return True
        query = (
            "SELECT count(*) FROM exchanges WHERE run = ? AND seq <= (SELECT seq FROM exchanges WHERE id = ?)"
        )
        run = self.runs.get(name)  # another source may have the same last exchange, and lack earlier ones
        return bool(run and read_value(self.db, query, (run.id, stopped.last_exchange)) >= stopped.total)

    def keep_spooled(self, record: Record) -> None:
        """Keep a record of the spool, which its recorder may soon delete. Exchanges go to the scratch file."""
        if isinstance(record, Exchange):
            pickle.dump(record, self._scratch)
            run = self.runs.setdefault(record.run, SourceRun(record.started))
            run.spooled, run.last_exchange = run.spooled + 1, record.id
            run.has_spooled_prompts |= holds_answer(record)
        else:
            self.runs_and_lookups.append(record)

    def spooled_exchanges(self) -> Iterator[Exchange]:
        self._scratch.seek(self._spooled_at)
        return (pickle.load(self._scratch) for run in self.runs.values() for _ in range(run.spooled))


@contextmanager
def open_source(
    path: Path, scratch: IO[bytes], cache_kb: int, warn: Callable[[str], None], progress: Progress
) -> Iterator[MergeSource]:
    """Open a database and check all of it. Raise InputError if any part is damaged."""
    if not path.is_file():
        raise InputError(f"There is no database at {path}. Check the path.")
    folder = spool.spool_folder(path)
    # Before the snapshot: what a recorder's indexer deletes from the spool until then is in the database.
    readers = open_readers(folder)
    with ExitStack() as cleanup:
        with _translate_errors(path):
            path.open("rb").close()  # raises an OSError that says what is wrong
            # SQLite's own read-only mode would leave a log and its index behind.
            db = cleanup.enter_context(closing(open_file(path, "ro" if has_wal(path) else "rw")))
            db.execute("PRAGMA query_only = ON")
            db.execute(f"PRAGMA cache_size = -{cache_kb}")
            db.execute("BEGIN")
            _check_database(db, path)
            source = MergeSource(db, path, scratch)
            runs = {each.name: each for each in source.runs_and_lookups if isinstance(each, RunRecord)}
            for record in _read_spools(db, path, readers, runs):
                source.keep_spooled(record)
            _check_exchanges(source, progress)
            if _lacks_its_spool(db, {*(each.recorder for each in readers), *spool.list_recorders(folder)}):
                problem = f"{path} is empty, or was copied while recording went on"
                advice = "Stop its recorder, run `turntap runs` on it, and copy and merge it again."
                warn(f"{problem}, and so may lack its latest turns. {advice}")
        yield source


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise UnfinishedError(f"Another program has locked {path}. Close it, and try again.") from None
        raise (_not_ours_error(path) if code == sqlite3.SQLITE_NOTADB else _damaged_error(path)) from None
    except (DamagedRowError, ValueError, TypeError):
        raise _damaged_error(path) from None
    except OSError as error:
        advice = "If a recorder is writing there, merge again."
        raise UnfinishedError(f"Cannot read {error.filename or path}: {error.strerror}. {advice}") from None


def _check_database(db: Connection, path: Path) -> None:
    query = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_size"
    application, version, page_size = db.execute(query).fetchone()
    size = path.stat().st_size
    if not size or size % page_size:
        raise _damaged_error(path)
    if application != APPLICATION_ID:
        raise _not_ours_error(path)
    if version > len(MIGRATIONS):
        raise InputError(f"{path} was written by a newer turntap (format {version}). Upgrade turntap.")
    if version < len(MIGRATIONS):
        raise InputError(f"{path} has an older format. Upgrade it with `turntap runs --db {path}`.")


def _check_exchanges(source: MergeSource, progress: Progress) -> None:
    db, path = source.db, source.path
    total = sum(run.stored for run in source.runs.values())
    with progress(total, f"Checking {one_line(path.name, 40)}") as advance:
        if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise _damaged_error(path)
        damaged = find_damaged(db, advance)
        if first := next(damaged, None):
            count = 1 + sum(1 for _ in damaged)
            problem = f"{path} has {counted(count, 'damaged exchange')}, so nothing was merged."
            advice = f"To keep the others, import what `turntap export --db {path}` writes."
            raise InputError(f"{problem} {first} {advice}")


def _lacks_its_spool(db: Connection, present: set[str]) -> bool:
    checkpoints = db.execute("SELECT substr(name, 7), value FROM state WHERE name GLOB 'spool *'").fetchall()
    unfinished = {name for name, saved in checkpoints if not Checkpoint(**orjson.loads(saved)).finished}
    return bool(unfinished - present) or not (present or read_value(db, "SELECT 1 FROM runs"))


def _read_spools(
    db: Connection, path: Path, readers: list[SpoolReader], runs: dict[str, RunRecord]
) -> Iterator[Record]:
    """Yield what the database's own next command would index."""
    lost: Counter[str] = Counter()
    for reader in readers:
        reader.resume(db)
        more = True
        while more:
            batch = reader.read()
            if batch.interrupted:
                raise UnfinishedError(f"The spool of {path} changed while it was being read. Merge again.")
            if batch.damaged:
                advice = f"Copy it again, or keep what can be read with `turntap runs --db {path}`."
                raise InputError(f"The spool in {spool.spool_folder(path)} is damaged. {advice}")
            for fields in batch.runs:
                runs.setdefault(fields["name"], RunRecord(**fields))
                yield RunRecord(**fields)
            for fields in batch.lookups:
                yield LookupRecord(stack=StackInfo(**fields.pop("stack")), **fields)
            yield from batch.exchanges
            lost.update(batch.lost)
            more = not batch.reached_end
    for name, count in lost.items():
        run = runs.get(name) or RunRecord(name, "recording", spool.spool_folder(path).stat().st_mtime)
        run_id = read_value(db, "SELECT id FROM runs WHERE name = ?", (name,))
        origin, stored = losses_by_origin(db, run_id).popitem() if run_id else (repr(run.created), 0)
        yield replace(run, lost={origin: stored + count})


def _damaged_error(path: Path) -> InputError:
    return InputError(f"{path} is damaged or half copied, so nothing was merged. Copy it again.")


def _not_ours_error(path: Path) -> InputError:
    return InputError(f"{path} is not a turntap database. For an export or a HAR file, use `turntap import`.")
