"""Stores request and reply bodies as lists of shared, compressed chunks.

An agent resends its history in every request. Cutting where the content says, not at fixed offsets, makes the
same messages fall into the same chunks each time, so only what is new is stored. The cuts affect size alone:
any list of chunks reads back byte for byte.

A flipped bit is noticed wherever it falls. Chunks and manifests carry zstd's checksum, and a chunk's id has an even
number of set bits, so a manifest that is a bare id cannot come to name another chunk. Rows of an earlier release
have neither, but their shared chunks are checked by digest.
"""

from contextlib import suppress
from functools import cached_property
from itertools import accumulate, pairwise

import orjson
import zstandard
from xxhash import xxh3_128_digest

from turntap.store.database import IN_JSON_ARRAY, Connection, DamagedRowError, read_value

_MIN_CHUNK = 512
_MAX_USUAL_CHUNK = 4096
_MAX_CHUNK = 65536
_MAX_CACHED_IDS = 50_000
_MAX_CACHED_BYTES = 16 << 20
_DECODING_ERRORS = (zstandard.ZstdError, MemoryError, OverflowError, TypeError)  # a damaged size can be huge
_DATA = "CAST(data AS BLOB)"  # one bit turns a blob into text

# The APIs' usual phrases, so that even a small chunk compresses well. These bytes are part of the database's format:
# with any change to them, stored chunks could not be read.
DICTIONARY = (
    # Responses
    b'event: response.output_text.delta\ndata: {"type":"response.output_text.delta","sequence_number":'
    b'"item_id":"msg_","output_index":0,"content_index":0,"response.output_item.added","response.completed",'
    b'{"id":"resp_","object":"response","created_at":"status":"completed","output":[{"type":"message",'
    b'"annotations":[]},{"type":"function_call","call_id":"call_"},{"type":"function_call_output","input_text",'
    # Messages
    b'event: message_start\ndata: {"type":"message_start","message":{"id":"msg_","type":"message",'
    b'event: content_block_start\ndata: {"type":"content_block_start","index":0,"content_block":'
    b'event: content_block_delta\ndata: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta",'
    b'{"type":"input_json_delta","partial_json":"event: content_block_stop\nevent: message_stop\n'
    b'"stop_reason":"end_turn","stop_sequence":null,"usage":{"input_tokens":,"output_tokens":'
    b'"content":[{"type":"text","text":""},{"type":"tool_use","id":"toolu_","name":"","input":{}}]},'
    b'{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_'
    # Ollama
    b'{"model":"","created_at":"2026-01-01T00:00:00.000Z","message":{"role":"assistant","content":""},'
    b'"done":false}\n"done":true,"done_reason":"stop","total_duration":,"load_duration":,"prompt_eval_count":'
    b',"prompt_eval_duration":,"eval_count":,"eval_duration":"system_fingerprint":"fp_ollama",'
    # llama.cpp, vLLM and SGLang
    b'"timings":{"cache_n":0,"prompt_n":,"prompt_ms":,"prompt_per_token_ms":,"prompt_per_second":'
    b',"predicted_n":,"predicted_ms":,"predicted_per_token_ms":,"predicted_per_second":'
    b'"refusal":null,"annotations":null,"audio":null,"function_call":null,"reasoning_content":null},'
    b'"logprobs":null,"matched_stop":null,"stop_reason":null,"token_ids":null}],"service_tier":null,'
    b'"prompt_tokens_details":{"cached_tokens":0},"prompt_logprobs":null,"kv_transfer_params":null}'
    # Chat completions, as Python's json module spaces them
    b'{"id": "chatcmpl-", "object": "chat.completion", "created": 17, "model": "", "choices": [{"index": 0, '
    b'"message": {"role": "assistant", "content": null, "tool_calls": [{"id": "call_", "type": "function", '
    b'"function": {"name": "", "arguments": "{\\"path\\": \\"\\"}"}}]}, "finish_reason": "tool_calls"}], '
    b'"usage": {"prompt_tokens": , "completion_tokens": , "total_tokens": }}]}, '
    b'{"role": "tool", "tool_call_id": "call_", "content": ""}, {"role": "user", "content": "'
    # Chat completions
    b'"tools":[{"type":"function","function":{"name":"","description":"","parameters":{"type":"object",'
    b'"properties":{"":{"type":"string","description":""}},"required":[""]}}}],"stream":true,"temperature":'
    b'data: {"id":"chatcmpl-","object":"chat.completion.chunk","created":17,"model":"","choices":[{"index":0,'
    b'"delta":{"content":""},"finish_reason":null}]}\n\ndata: [DONE]\n\n"finish_reason":"stop"}],'
    b'{"id":"chatcmpl-","object":"chat.completion","created":17,"model":"","choices":[{"index":0,'
    b'"message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_","type":"function",'
    b'"function":{"name":"","arguments":"{\\"path\\":\\"\\"}"}}]},"finish_reason":"tool_calls"}],'
    b'"usage":{"prompt_tokens":,"completion_tokens":,"total_tokens":}}]},'
    b'{"role":"tool","tool_call_id":"call_","content":""},{"role":"assistant","content":""},'
    b'{"messages":[{"role":"system","content":"You are a "},{"role":"user","content":"'
)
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


def chunk_ids(manifest: Manifest, decompressor: zstandard.ZstdDecompressor | None = None) -> list[int]:
    if isinstance(manifest, int):
        return [manifest]
    try:
        return list(
            accumulate(orjson.loads(_decompress(decompressor or zstandard.ZstdDecompressor(), manifest)))
        )
    except orjson.JSONDecodeError:
        raise DamagedRowError("A stored list of chunks is damaged.") from None


def _decompress(decompressor: zstandard.ZstdDecompressor, data: bytes) -> bytes:
    try:
        plain = decompressor.decompress(data, allow_extra_data=False)
    except _DECODING_ERRORS:
        plain = b""
    if not plain:  # we store nothing empty, and zstandard skips the checksum where the stated size is zero
        raise DamagedRowError("Stored bytes fail their checksum.")
    return plain


def next_chunk_id(last: int) -> int:
    """Return an id above `last` whose lowest bit makes the number of set bits even."""
    number = last // 2 + 1
    return number * 2 + number.bit_count() % 2


class ChunkCodec:
    """Packs and unpacks chunks and manifests. It keeps its compressors, since making one each time is slow."""

    def __init__(self) -> None:
        self._decompressor = zstandard.ZstdDecompressor(_ZSTD_DICTIONARY)
        self._manifest_decompressor = zstandard.ZstdDecompressor()

    @cached_property
    def _compressor(self) -> zstandard.ZstdCompressor:
        return zstandard.ZstdCompressor(3, _ZSTD_DICTIONARY, write_checksum=True)

    @cached_property
    def _manifest_compressor(self) -> zstandard.ZstdCompressor:
        return zstandard.ZstdCompressor(1, write_checksum=True)

    def pack(self, chunk: bytes) -> bytes:
        return self._compressor.compress(chunk)

    def unpack(self, digest: bytes | None, data: bytes) -> bytes:
        """Return a chunk. Raise DamagedRowError if it is not as it was stored."""
        chunk = _decompress(self._decompressor, data)
        if digest is not None and xxh3_128_digest(chunk) != digest:
            raise DamagedRowError("A stored chunk does not match its digest.")
        return chunk

    def make_manifest(self, ids: list[int]) -> Manifest:
        if len(ids) == 1:
            return ids[0]
        steps = [later - earlier for earlier, later in pairwise([0, *ids])]
        return self._manifest_compressor.compress(orjson.dumps(steps))

    def chunk_ids(self, manifest: Manifest) -> list[int]:
        return chunk_ids(manifest, self._manifest_decompressor)


class BodyWriter:
    """Stores bodies, and caches the ids of shared chunks."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._codec = ChunkCodec()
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
        return self._codec.make_manifest(ids)

    def put_whole(self, body: bytes) -> Manifest:
        """Store a reply as one chunk. Replies share little, and compress best in one piece."""
        return self._codec.make_manifest([self._insert(None, body)] if body else [])

    def _store_shared(self, chunk: bytes) -> int:
        digest = xxh3_128_digest(chunk)
        row = self._db.execute(f"SELECT id, {_DATA} FROM chunks WHERE digest = ?", (digest,)).fetchone()
        if row:
            self._repair(row[0], row[1], chunk)
        self._ids[digest] = row[0] if row else self._insert(digest, chunk)
        return self._ids[digest]

    def _repair(self, chunk_id: int, stored: bytes, chunk: bytes) -> None:
        """Rewrite a stored chunk if it is damaged, or each new request that shares it would be damaged too."""
        with suppress(DamagedRowError):
            if self._codec.unpack(None, stored) == chunk:
                return
        self._db.execute("UPDATE chunks SET data = ? WHERE id = ?", (self._codec.pack(chunk), chunk_id))

    def _insert(self, digest: bytes | None, chunk: bytes) -> int:
        chunk_id = next_chunk_id(read_value(self._db, "SELECT max(id) FROM chunks") or 0)
        self._db.execute("INSERT INTO chunks VALUES (?, ?, ?)", (chunk_id, digest, self._codec.pack(chunk)))
        return chunk_id


class BodyReader:
    """Reads bodies. It caches chunks, whose ids a prune can reuse, so use it within one snapshot."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._codec = ChunkCodec()
        self._chunks: dict[int, bytes] = {}
        self._cached_bytes = 0

    def get(self, manifest: Manifest) -> bytes:
        """Return a body. Raise DamagedRowError if it is not as it was stored."""
        if self._cached_bytes > _MAX_CACHED_BYTES:
            self._chunks, self._cached_bytes = {}, 0
        ids, chunks = self._codec.chunk_ids(manifest), self._chunks
        missing = [each for each in ids if each not in chunks]
        if missing:
            self._load(missing)
        try:
            return b"".join([chunks[each] for each in ids])
        except KeyError:
            raise DamagedRowError("A stored chunk is missing.") from None

    def _load(self, ids: list[int]) -> None:
        query = f"SELECT id, CAST(digest AS BLOB), {_DATA} FROM chunks WHERE id {IN_JSON_ARRAY}"
        for chunk_id, digest, data in self._db.execute(query, (orjson.dumps(ids).decode(),)).fetchall():
            chunk = self._chunks[chunk_id] = self._codec.unpack(digest, data)
            self._cached_bytes += len(chunk)
