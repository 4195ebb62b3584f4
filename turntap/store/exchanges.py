"""Exchanges and runs as rows."""

from functools import lru_cache
from operator import attrgetter
from typing import Any

import orjson

from turntap.errors import UnfinishedError
from turntap.http.headers import Headers
from turntap.store.bodies import BodyReader, BodyWriter
from turntap.store.database import Connection
from turntap.wire.exchange import Ending, Exchange

_PLAIN = (
    *("id", "episode_label", "upstream", "connection", "method", "path", "channel", "sent_path", "status"),
    *("started", "first_byte", "last_byte", "ended", "reads", "ending", "fault", "lookup", "arm"),
    *("source_turn", "repeat"),
)
BODY_COLUMNS = ("request_body", "sent_body", "declared_tools", "response_body")
_COLUMNS = (*_PLAIN, "notes", "request_headers", "response_headers", *BODY_COLUMNS)
_INSERT = f"INSERT INTO exchanges (run, {', '.join(_COLUMNS)}) VALUES (?{', ?' * len(_COLUMNS)})"
_SELECT = (
    f"SELECT runs.name, {', '.join(f'e.{column}' for column in _COLUMNS)} "
    "FROM exchanges e JOIN runs ON runs.id = e.run WHERE seq = ?"
)
_plain_fields = attrgetter(*_PLAIN)
_REMEMBERED_HEADERS = 10_000
_NEVER_THE_SAME = ("content-length", "date", "request-id")  # how such names end


class ExchangeWriter:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self._bodies = BodyWriter(db)
        self._reader = ExchangeReader(db)
        self._header_ids: dict[tuple[str, str], int] = {}
        self._run_ids: dict[str, int] = {}

    def forget(self) -> None:
        """Call when rows may have gone: after a rollback or a prune."""
        self._bodies.forget()
        self._header_ids.clear()
        self._run_ids.clear()

    def run_id(self, name: str, created: float, kind: str = "recording") -> int:
        """Runs of one name merge, and the first to be written sets the kind."""
        if name not in self._run_ids:
            row = self._db.execute("SELECT id FROM runs WHERE name = ?", (name,)).fetchone()
            insert = "INSERT INTO runs (name, kind, created) VALUES (?, ?, ?)"
            self._run_ids[name] = (
                row[0] if row else self._db.execute(insert, (name, kind, created)).lastrowid or 0
            )
        return self._run_ids[name]

    def add(self, exchange: Exchange) -> int:
        shared = self._bodies.put_shared
        row = (
            self.run_id(exchange.run, exchange.started),
            *_plain_fields(exchange),
            orjson.dumps(exchange.notes).decode() if exchange.notes else None,
            self._put_headers(exchange.request_headers),
            self._put_headers(exchange.response_headers),
            shared(exchange.request_body),
            None if exchange.sent_body is None else shared(exchange.sent_body),
            None if exchange.declared_tools is None else shared(exchange.declared_tools),
            self._bodies.put_whole(exchange.response_body),
        )
        return self._db.execute(_INSERT, row).lastrowid or 0

    def get(self, seq: int) -> Exchange:
        self._reader.forget()
        exchange = self._reader.get(seq)
        if exchange is None:
            raise UnfinishedError("A run was pruned while it was being read. Try again.")
        return exchange

    def _put_headers(self, headers: Headers) -> str:
        """As a JSON array, in which a line that exchanges may share is its id."""
        if len(self._header_ids) > _REMEMBERED_HEADERS:
            self._header_ids.clear()
        known = self._header_ids.get
        return orjson.dumps([known(line) or self._store_header(line) for line in headers]).decode()

    def _store_header(self, line: tuple[str, str]) -> int | tuple[str, str]:
        if line[0].lower().endswith(_NEVER_THE_SAME):
            return line
        row = self._db.execute("SELECT id FROM headers WHERE name = ? AND value = ?", line).fetchone()
        self._header_ids[line] = (
            row[0]
            if row
            else self._db.execute("INSERT INTO headers VALUES (NULL, ?, ?)", line).lastrowid or 0
        )
        return self._header_ids[line]


class ExchangeReader:
    """What exchanges share is read once, so read several only within one snapshot."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._bodies = BodyReader(db)
        query = "SELECT name, value FROM headers WHERE id = ?"
        self._header = lru_cache(_REMEMBERED_HEADERS)(lambda line: db.execute(query, (line,)).fetchone())

    def forget(self) -> None:
        self._bodies.forget()
        self._header.cache_clear()

    def get(self, seq: int) -> Exchange | None:
        """None where it was pruned."""
        row = self._db.execute(_SELECT, (seq,)).fetchone()
        if row is None:
            return None
        fields: dict[str, Any] = dict(zip(("run", *_COLUMNS), row, strict=True))
        fields["ending"] = Ending(fields["ending"])
        fields["notes"] = orjson.loads(fields["notes"] or "{}")
        for column in ("request_headers", "response_headers"):
            lines = orjson.loads(fields[column])
            fields[column] = [self._header(line) if isinstance(line, int) else tuple(line) for line in lines]
        for column in BODY_COLUMNS:
            if fields[column] is not None:
                fields[column] = self._bodies.get(fields[column])
        return Exchange(**fields)
