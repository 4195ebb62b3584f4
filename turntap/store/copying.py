"""Checks another database's exchanges, and copies them with their chunks still compressed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson
import zstandard

from turntap.store.bodies import ChunkCodec, next_chunk_id
from turntap.store.database import IN_JSON_ARRAY, Connection, DamagedRowError, read_value
from turntap.store.exchanges import BODY_COLUMNS, COLUMNS, INSERT, ExchangeReader, ExchangeWriter
from turntap.text import json_text
from turntap.wire.exchange import Ending

_SELECT_ROWS = f"SELECT seq, run, {', '.join(COLUMNS)} FROM exchanges"
_SELECT_CHUNKS = "SELECT id, CAST(digest AS BLOB), CAST(data AS BLOB) FROM chunks"
_BODIES = len(BODY_COLUMNS)  # a row ends with its notes, its two lists of headers, and these
_ENDING = 2 + COLUMNS.index("ending")
_ENDINGS = frozenset(Ending)
_CHECKED_AT_ONCE = 1000
_MAX_CACHED = 200_000
_DIGESTS_AT_ONCE = 500


def find_damaged(db: Connection, advance: Callable[[int], None]) -> Iterator[str]:
    """Describe each exchange that `ExchangeReader` would refuse. Each chunk is unpacked once, and no body is joined."""
    sound = np.fromiter(_sound_chunk_ids(db, advance), np.int64)
    headers = {header for (header,) in db.execute("SELECT id FROM headers")}
    reader, rows = ExchangeReader(db), db.execute(_SELECT_ROWS)
    while batch := rows.fetchmany(_CHECKED_AT_ONCE):
        if not _are_sound(batch, sound, headers):
            for seq, *_ in batch:
                try:
                    reader.get(seq)
                except DamagedRowError as error:
                    yield str(error)
        advance(len(batch))


def _sound_chunk_ids(db: Connection, advance: Callable[[int], None]) -> Iterator[int]:
    codec = ChunkCodec()
    for count, (chunk_id, digest, data) in enumerate(db.execute(f"{_SELECT_CHUNKS} ORDER BY id")):
        with suppress(DamagedRowError):
            codec.unpack(digest, data)
            yield chunk_id
        if not count % _CHECKED_AT_ONCE:
            advance(0)


def _are_sound(rows: Sequence[Any], sound_chunks: np.ndarray, headers: set[int]) -> bool:
    chunks: set[int] = set()
    header_lists: set[str] = set()
    chunk_ids = ChunkCodec().chunk_ids
    try:
        for row in rows:
            notes, request_headers, response_headers, request, sent, tools, response = row[-_BODIES - 3 :]
            if row[_ENDING] not in _ENDINGS:
                return False
            orjson.loads(notes or "{}")
            header_lists.update((request_headers, response_headers))
            chunks.update(chunk_ids(request), chunk_ids(response))
            chunks.update(*(chunk_ids(each) for each in (sent, tools) if each is not None))
        lines = (line for each in header_lists for line in orjson.loads(each))
        if not all(type(line) is list or line in headers for line in lines):
            return False
        ids = np.fromiter(chunks, np.int64)
        return bool((sound_chunks[np.searchsorted(sound_chunks, ids)] == ids).all())
    except (DamagedRowError, ValueError, TypeError, IndexError, OverflowError):
        return False


class StoredRow(NamedTuple):
    """An exchange as its source stores it."""

    values: Sequence[Any]  # of the columns before the headers
    headers: Sequence[str]
    bodies: list[list[int] | None]  # the ids of each one's chunks


class ExchangeCopier:
    """Copies exchanges from one database to another. `read` needs no lock on the target, so call it beforehand."""

    def __init__(
        self, source: Connection, target: Connection, writer: ExchangeWriter, share: int = 1
    ) -> None:
        """`share` is the number of copiers that are in use at once, and so share the memory."""
        self._source, self._target = source, target
        self._codec = ChunkCodec()
        self._max_cached = _MAX_CACHED // share
        self._ids: dict[int, int] = {}  # of chunks: the target's, by the source's
        self._unwritten: dict[int, tuple[bytes | None, bytes]] = {}
        self.unwritten_bytes = 0
        read_headers = ExchangeReader(source).read_headers
        self._headers = lru_cache(256)(lambda stored: writer.put_headers(read_headers(stored)))

    def clear_cache(self) -> None:
        """Forget the target's ids. Call it when rows may have gone there."""
        self._ids.clear()
        self._headers.cache_clear()

    def read(self, seqs: Sequence[int]) -> dict[int, StoredRow]:
        """Read exchanges, and those of their chunks that the target may lack."""
        rows, unpack = {}, self._codec.chunk_ids
        for row in self._source.execute(f"{_SELECT_ROWS} WHERE seq {IN_JSON_ARRAY}", (json_text(seqs),)):
            bodies = [None if each is None else unpack(each) for each in row[-_BODIES:]]
            rows[row[0]] = StoredRow(row[2 : -_BODIES - 2], row[-_BODIES - 2 : -_BODIES], bodies)
        self._read_chunks(rows.values())
        return rows

    def write_chunks(self, rows: Iterable[StoredRow]) -> None:
        """Store the chunks of all that was read. Call it in the transaction that writes these rows."""
        if len(self._ids) > self._max_cached:
            self._ids.clear()
        if not self._ids:  # `read` may have counted on what has been forgotten since
            self._read_chunks(rows)
        chunks, self._unwritten, self.unwritten_bytes = self._unwritten, {}, 0
        shared = self._find_shared([digest for digest, _ in chunks.values() if digest is not None])
        last, new = read_value(self._target, "SELECT max(id) FROM chunks") or 0, []
        for their_id, (digest, data) in chunks.items():
            if digest in shared:
                our_id, ours = shared[digest]
                if ours != data:  # ours may be damaged, and theirs was checked
                    self._target.execute("UPDATE chunks SET data = ? WHERE id = ?", (data, our_id))
            else:
                our_id = last = next_chunk_id(last)
                new.append((our_id, digest, data))
            self._ids[their_id] = our_id
        self._target.executemany("INSERT INTO chunks VALUES (?, ?, ?)", new)

    def write(self, row: StoredRow, run_id: int) -> int:
        """Store an exchange whose chunks are stored, and return its `seq`."""
        ours, pack = self._ids.__getitem__, self._codec.make_manifest
        bodies = [None if ids is None else pack(list(map(ours, ids))) for ids in row.bodies]
        values = (run_id, *row.values, *map(self._headers, row.headers), *bodies)
        return self._target.execute(INSERT, values).lastrowid or 0

    def _read_chunks(self, rows: Iterable[StoredRow]) -> None:
        wanted = set().union(*(ids for row in rows for ids in row.bodies if ids))
        new = sorted(each for each in wanted if each not in self._ids and each not in self._unwritten)
        codec, query = self._codec, f"{_SELECT_CHUNKS} WHERE id {IN_JSON_ARRAY}"
        for chunk_id, digest, data in self._source.execute(query, (json_text(new),)):
            has_checksum = zstandard.get_frame_parameters(data).has_checksum  # the first release wrote none
            self._unwritten[chunk_id] = (
                digest,
                data if has_checksum else codec.pack(codec.unpack(digest, data)),
            )
            self.unwritten_bytes += len(data)

    def _find_shared(self, digests: list[bytes]) -> dict[bytes | None, tuple[int, bytes]]:
        found = {}
        for start in range(0, len(digests), _DIGESTS_AT_ONCE):
            some = digests[start : start + _DIGESTS_AT_ONCE]
            rows = self._target.execute(
                f"{_SELECT_CHUNKS} WHERE digest IN ({', '.join('?' * len(some))})", some
            )
            found.update({digest: (chunk_id, data) for chunk_id, digest, data in rows})
        return found
