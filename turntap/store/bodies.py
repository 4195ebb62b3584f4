"""Stores request and reply bodies as lists of shared, compressed chunks.

An agent resends its history in every request. Cutting where the content says, not at fixed offsets, makes the
same messages fall into the same chunks each time, so only what is new is stored. The cuts affect size alone:
any list of chunks reads back byte for byte.
"""

from itertools import accumulate, pairwise

import orjson
import zstandard
from xxhash import xxh3_128_digest

from turntap.store.database import IN_JSON_ARRAY, Connection, DamagedRowError
from turntap.store.zstd_dictionary import DICTIONARY

_MIN_CHUNK = 512
_MAX_USUAL_CHUNK = 4096
_MAX_CHUNK = 65536
_MAX_CACHED_IDS = 50_000
_MAX_CACHED_BYTES = 16 << 20
_ZSTD_DICTIONARY = zstandard.ZstdCompressionDict(DICTIONARY, zstandard.DICT_TYPE_RAWCONTENT)

Manifest = int | bytes
"""A body's chunks: the id of its only one, or a compressed JSON array of the differences between their ids."""


def split_into_chunks(body: bytes) -> list[bytes]:
    """Cut a body, mostly after a closing brace: a message ends there whether or not another follows."""
    find = body.find
    # The tools often follow the growing history, so their chunks must not depend on where that ends.
    tools_start = body.rfind(b'"tools"')
    chunks, start = [], 0
    for stop in (tools_start, len(body)):
        while start < stop:
            end = (
                find(b"}", start + _MIN_CHUNK, start + _MAX_USUAL_CHUNK) + 1
                or find(b"\\n", start + _MAX_USUAL_CHUNK, start + _MAX_CHUNK) + 1
                or find(b"}", start + _MAX_USUAL_CHUNK, start + _MAX_CHUNK) + 1
                or start + _MAX_CHUNK
            )
            if end > stop:
                end = stop
            chunks.append(body[start:end])
            start = end
    return chunks


def _make_manifest(ids: list[int]) -> Manifest:
    if len(ids) == 1:
        return ids[0]
    return zstandard.compress(orjson.dumps([later - earlier for earlier, later in pairwise([0, *ids])]), 1)


def chunk_ids(manifest: Manifest) -> list[int]:
    if isinstance(manifest, int):
        return [manifest]
    return list(accumulate(orjson.loads(zstandard.decompress(manifest))))


class BodyWriter:
    """Stores bodies, and caches the ids of shared chunks."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._compress = zstandard.ZstdCompressor(level=3, dict_data=_ZSTD_DICTIONARY).compress
        self._ids: dict[bytes, int] = {}

    def clear_cache(self) -> None:
        """Forget the ids. Call it when chunks may have gone: after a rollback or a prune."""
        self._ids.clear()

    def put_shared(self, body: bytes) -> Manifest:
        """Store the chunks of a request that are not stored yet."""
        if len(self._ids) > _MAX_CACHED_IDS:
            self.clear_cache()
        known = self._ids.get
        ids = [known(xxh3_128_digest(each)) or self._store_shared(each) for each in split_into_chunks(body)]
        return _make_manifest(ids)

    def put_whole(self, body: bytes) -> Manifest:
        """Store a reply as one chunk. Replies share little, and compress best in one piece."""
        return _make_manifest([self._insert(None, body)] if body else [])

    def _store_shared(self, chunk: bytes) -> int:
        digest = xxh3_128_digest(chunk)
        row = self._db.execute("SELECT id FROM chunks WHERE digest = ?", (digest,)).fetchone()
        chunk_id = self._ids[digest] = row[0] if row else self._insert(digest, chunk)
        return int(chunk_id)

    def _insert(self, digest: bytes | None, chunk: bytes) -> int:
        added = self._db.execute("INSERT INTO chunks VALUES (NULL, ?, ?)", (digest, self._compress(chunk)))
        return added.lastrowid or 0


class BodyReader:
    """Reads bodies. It caches chunks, whose ids a prune can reuse, so use it within one snapshot."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._decompress = zstandard.ZstdDecompressor(_ZSTD_DICTIONARY).decompress
        self._chunks: dict[int, bytes] = {}
        self._cached_bytes = 0

    def clear_cache(self) -> None:
        self._chunks, self._cached_bytes = {}, 0

    def get(self, manifest: Manifest) -> bytes:
        try:
            return self._join(chunk_ids(manifest))
        except (zstandard.ZstdError, KeyError):
            raise DamagedRowError from None

    def _join(self, ids: list[int]) -> bytes:
        if self._cached_bytes > _MAX_CACHED_BYTES:
            self.clear_cache()
        chunks = self._chunks
        missing = [each for each in ids if each not in chunks]
        if missing:
            query = f"SELECT id, data FROM chunks WHERE id {IN_JSON_ARRAY}"
            for chunk_id, data in self._db.execute(query, (orjson.dumps(missing).decode(),)):
                chunks[chunk_id] = self._decompress(data)
                self._cached_bytes += len(chunks[chunk_id])
        return b"".join([chunks[each] for each in ids])
