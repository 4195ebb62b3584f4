"""Reads another database and its spools for `turntap merge`, and changes neither."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError, UnfinishedError
from turntap.index.spool_reader import Checkpoint, SpoolReader, open_readers
from turntap.store import spool
from turntap.store.database import Connection, DamagedRowError, has_wal, open_file, read_value
from turntap.store.lookups import LookupRecord
from turntap.store.records import Record, RunRecord, losses_by_origin, read_records
from turntap.store.schema import APPLICATION_ID, MIGRATIONS
from turntap.text import counted


def read_database(path: Path, warn: Callable[[str], None]) -> Iterator[Record]:
    """Check a database, and yield its records and its spools' as they stood at one moment."""
    if not path.is_file():
        raise InputError(f"There is no database at {path}. Check the path.")
    folder = spool.spool_folder(path)
    # Before the snapshot: what a recorder's indexer deletes from the spool until then is in the database.
    readers = open_readers(folder)
    try:
        path.open("rb").close()  # raises an OSError that says what is wrong
        # SQLite's own read-only mode would leave a log and its index behind.
        with closing(open_file(path, "ro" if has_wal(path) else "rw")) as db:
            db.execute("PRAGMA query_only = ON")
            db.execute("BEGIN")
            _check_database(db, path)
            recorders = {*(reader.recorder for reader in readers), *spool.list_recorders(folder)}
            if _lacks_its_spool(db, recorders):
                problem = f"{path} is empty, or was copied while recording went on"
                advice = "Stop its recorder, run `turntap runs` on it, and copy and merge it again."
                warn(f"{problem}, and so may lack its latest turns. {advice}")
            runs = {}
            damaged: list[str] = []
            for record in read_records(db, on_damage=damaged.append):
                if isinstance(record, RunRecord):
                    runs[record.name] = record
                yield record
            if damaged:
                problem = f"{path} has {counted(len(damaged), 'damaged exchange')}, so nothing was merged."
                advice = f"To keep the others, import what `turntap export --db {path}` writes."
                raise InputError(f"{problem} {damaged[0]} {advice}")
            yield from _read_spools(db, path, readers, runs)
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
    if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise _damaged_error(path)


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
