"""Writes exchanges to the database, and reads them back."""

import sqlite3
from functools import lru_cache
from operator import attrgetter
from typing import Any

import orjson

from turntap.http.headers import Headers
from turntap.store.bodies import BodyReader, BodyWriter
from turntap.store.database import Connection, DamagedRowError, read_value, wrap_connection
from turntap.text import one_line
from turntap.wire.exchange import Ending, Exchange

_PLAIN_COLUMNS = (
    *("id", "episode_label", "upstream", "connection", "method", "path", "channel", "sent_path", "status"),
    *("started", "first_byte", "last_byte", "ended", "reads", "ending", "fault", "lookup", "arm"),
    *("source_turn", "repeat"),
)
_BODY_NAMES = {
    "request_body": "request",
    "sent_body": "rewritten request",
    "declared_tools": "list of declared tools",
    "response_body": "reply",
}
BODY_COLUMNS = tuple(_BODY_NAMES)
COLUMNS = (*_PLAIN_COLUMNS, "notes", "request_headers", "response_headers", *BODY_COLUMNS)
INSERT = f"INSERT INTO exchanges (run, {', '.join(COLUMNS)}) VALUES (?{', ?' * len(COLUMNS)})"
_SELECT = f"""SELECT runs.name, e.{", e.".join(COLUMNS)}
              FROM exchanges e JOIN runs ON runs.id = e.run WHERE seq = ?"""
_plain_fields = attrgetter(*_PLAIN_COLUMNS)
_MAX_CACHED_HEADERS = 10_000
_UNSHARED_SUFFIXES = ("content-length", "date", "request-id")  # headers that differ in each exchange


class ExchangeWriter:
    """Stores exchanges, and caches the ids of what they share: runs, header lines and chunks."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._bodies = BodyWriter(db)
        self._header_ids: dict[tuple[str, str], int] = {}
        self._run_ids: dict[str, int] = {}

    def clear_cache(self) -> None:
        """Forget the ids. Call it when rows may have gone: after a rollback or a prune."""
        self._bodies.clear_cache()
        self._header_ids.clear()
        self._run_ids.clear()

    def run_id(self, name: str, created: float, kind: str = "recording") -> int:
        """Return the id of the run of this name, which is created if it is new. The first writer sets its kind."""
        if name not in self._run_ids:
            stored = read_value(self._db, "SELECT id FROM runs WHERE name = ?", (name,))
            runs = wrap_connection(self._db).table("runs")
            row = {"name": name, "kind": kind, "created": created}
            self._run_ids[name] = stored or runs.insert(row).last_rowid or 0
        return self._run_ids[name]

    def add(self, exchange: Exchange) -> int:
        """Store an exchange, and return its `seq`."""
        shared = self._bodies.put_shared
        row = (
            self.run_id(exchange.run, exchange.started),
            *_plain_fields(exchange),
            orjson.dumps(exchange.notes).decode() if exchange.notes else None,
            self.put_headers(exchange.request_headers),
            self.put_headers(exchange.response_headers),
            shared(exchange.request_body),
            None if exchange.sent_body is None else shared(exchange.sent_body),
            None if exchange.declared_tools is None else shared(exchange.declared_tools),
            self._bodies.put_whole(exchange.response_body),
        )
        return self._db.execute(INSERT, row).lastrowid or 0

    def put_headers(self, headers: Headers) -> str:
        """Return the headers as a JSON array, with an id in place of each line that exchanges may share."""
        if len(self._header_ids) > _MAX_CACHED_HEADERS:
            self._header_ids.clear()
        known = self._header_ids.get
        return orjson.dumps([known(line) or self._store_header(line) for line in headers]).decode()

    def _store_header(self, line: tuple[str, str]) -> int | tuple[str, str]:
        if line[0].lower().endswith(_UNSHARED_SUFFIXES):
            return line
        stored = read_value(self._db, "SELECT id FROM headers WHERE name = ? AND value = ?", line)
        insert = "INSERT INTO headers VALUES (NULL, ?, ?)"
        self._header_ids[line] = stored or self._db.execute(insert, line).lastrowid or 0
        return self._header_ids[line]


class ExchangeReader:
    """Reads exchanges. It caches what they share, so use it within one snapshot."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._bodies = BodyReader(db)
        query = "SELECT name, value FROM headers WHERE id = ?"
        self._header = lru_cache(_MAX_CACHED_HEADERS)(lambda line: db.execute(query, (line,)).fetchone())

    def get(self, seq: int) -> Exchange | None:
        """Return the exchange, or None if it was pruned. Raise DamagedRowError, which names it, if it is damaged."""
        try:
            return self._read(seq)
        except sqlite3.DatabaseError as error:
            # Text that is not UTF-8 gives an error with no code.
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF != sqlite3.SQLITE_CORRUPT:
                raise
            raise self._damaged_error(seq, "record") from None
        except (ValueError, TypeError):
            raise self._damaged_error(seq, "record") from None

    def read_headers(self, stored: str) -> Headers:
        return [self._header(line) if isinstance(line, int) else tuple(line) for line in orjson.loads(stored)]

    def _damaged_error(self, seq: int, part: str) -> DamagedRowError:
        stored_id = (
            read_value(self._db, "SELECT CAST(id AS BLOB) FROM exchanges WHERE seq = ?", (seq,)) or b"?"
        )
        problem = (
            f"The stored {part} of exchange {one_line(stored_id.decode(errors='replace'), 64)} is damaged"
        )
        return DamagedRowError(
            f"{problem}, and cannot be used. Check the disk, or use a backup of the database."
        )

    def _read(self, seq: int) -> Exchange | None:
        row = self._db.execute(_SELECT, (seq,)).fetchone()
        if row is None:
            return None
        fields: dict[str, Any] = dict(zip(("run", *COLUMNS), row, strict=True))
        fields["ending"] = Ending(fields["ending"])
        fields["notes"] = orjson.loads(fields["notes"] or "{}")
        for column in ("request_headers", "response_headers"):
            fields[column] = self.read_headers(fields[column])
        for column, name in _BODY_NAMES.items():
            try:
                if fields[column] is not None or column in ("request_body", "response_body"):
                    fields[column] = self._bodies.get(fields[column])
            except DamagedRowError:
                raise self._damaged_error(seq, name) from None
        return Exchange(**fields)
