"""Reading another database and its spools, and changing neither."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import orjson
from xxhash import xxh3_128_digest

from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError, UnfinishedError
from turntap.index.spool_reader import Checkpoint, SpoolReader
from turntap.store import spool
from turntap.store.bodies import BodyReader
from turntap.store.database import Connection, DamagedRowError, get_state, has_wal, is_busy, open_file
from turntap.store.records import LookupRecord, Record, RunRecord, losses_by_origin, read_records
from turntap.store.schema import APPLICATION_ID, MIGRATIONS


def read_database(path: Path, warn: Callable[[str], None]) -> Iterator[Record]:
    """As they stood at one moment."""
    if not path.is_file():
        raise InputError(f"There is no database at {path}. Check the path.")
    folder = spool.spool_folder(path)
    # Before the snapshot: what a recorder's follower deletes from the spool until then is in the database.
    drains = [SpoolReader(folder, recorder) for recorder in spool.list_recorders(folder)]
    try:
        with closing(_connect(path)) as db:
            db.execute("BEGIN")
            _check_format(db, path)
            _check_contents(db, path)
            if _lacks_its_spool(db, {*(drain.recorder for drain in drains), *spool.list_recorders(folder)}):
                warn(
                    f"{path} is empty, or was copied while recording went on, and so may lack its latest turns. "
                    "Stop its recorder, run `turntap runs` on it, and copy and merge it again."
                )
            runs = {}
            for record in read_records(db):
                if isinstance(record, RunRecord):
                    runs[record.name] = record
                yield record
            yield from _spooled(db, path, drains, runs)
    except sqlite3.Error as error:
        if hasattr(error, "sqlite_errorcode") and is_busy(error):
            raise UnfinishedError(f"Another program has locked {path}. Close it, and try again.") from None
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise _not_ours(path) from None
        raise _damaged(path) from None
    except (DamagedRowError, ValueError, TypeError):
        raise _damaged(path) from None
    except OSError as error:
        raise UnfinishedError(
            f"Cannot read {error.filename or path}: {error.strerror}. "
            "If a recorder is writing there, merge again."
        ) from None


def _connect(path: Path) -> Connection:
    """SQLite's read-only mode would leave a log and its index behind."""
    path.open("rb").close()
    db = open_file(path, "ro" if has_wal(path) else "rw")
    db.execute("PRAGMA query_only = ON")
    return db


def _check_format(db: Connection, path: Path) -> None:
    application, version, page = db.execute(
        "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_size"
    ).fetchone()
    size = path.stat().st_size
    if not size or size % page:
        raise _damaged(path)
    if application != APPLICATION_ID:
        raise _not_ours(path)
    if version > len(MIGRATIONS):
        raise InputError(f"{path} was written by a newer turntap (format {version}). Upgrade turntap.")
    if version < len(MIGRATIONS):
        raise InputError(f"{path} has an older format. Bring it forward with `turntap runs --db {path}`.")


def _check_contents(db: Connection, path: Path) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise _damaged(path)
    bodies = BodyReader(db)
    # An open cursor would keep the connection, and with it SQLite's side files.
    with closing(db.execute("SELECT id, digest FROM chunks WHERE digest IS NOT NULL")) as shared:
        if any(xxh3_128_digest(bodies.get(chunk)) != digest for chunk, digest in shared):
            raise _damaged(path)


def _lacks_its_spool(db: Connection, present: set[str]) -> bool:
    bookmarks = db.execute("SELECT substr(name, 7), value FROM state WHERE name GLOB 'spool *'").fetchall()
    unfinished = {recorder for recorder, saved in bookmarks if not Checkpoint(**orjson.loads(saved)).finished}
    return bool(unfinished - present) or not (present or db.execute("SELECT 1 FROM runs LIMIT 1").fetchall())


def _spooled(
    db: Connection, path: Path, drains: list[SpoolReader], runs: dict[str, RunRecord]
) -> Iterator[Record]:
    """What the database's own next command would take in."""
    lost: Counter[str] = Counter()
    for drain in drains:
        drain.resume(get_state(db, f"spool {drain.recorder}"))
        more = True
        while more:
            batch = drain.read()
            if batch.damaged:
                raise InputError(
                    f"The spool in {spool.spool_folder(path)} is damaged. "
                    f"Copy it again, or keep what can be read with `turntap runs --db {path}`."
                )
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
        row = db.execute("SELECT id FROM runs WHERE name = ?", (name,)).fetchone()
        origin, booked = losses_by_origin(db, row[0]).popitem() if row else (repr(run.created), 0)
        yield replace(run, lost={origin: booked + count})


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or half copied, so nothing was merged. Copy it again.")


def _not_ours(path: Path) -> InputError:
    return InputError(f"{path} is not a turntap database. For an export or a HAR file, use `turntap import`.")


records_in = read_database  # SHIM
