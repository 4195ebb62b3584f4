"""Decompressing bodies: whole, cut, corrupt and too large."""

import gzip
import random
import tracemalloc
import zlib

import brotli
import pytest
import zstandard

from turntap.wire.encoding import MAX_BODY, Decompressor, decompress
from turntap.wire.json_values import TooBigError, UnreadableError

TEXT = random.Random(0).randbytes(300_000).hex().encode()
CODINGS = [
    ("gzip", lambda data: gzip.compress(data, 1, mtime=0)),
    ("deflate", lambda data: zlib.compress(data, 1)),
    ("deflate", lambda data: zlib.compress(data, 1, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstandard.compress),
]


def encoding_header(coding):
    return [("Content-Encoding", coding)]


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_whole_body_decompresses_and_a_cut_one_gives_its_start(coding, compress):
    assert decompress(compress(TEXT * 5), encoding_header(coding.upper())) == TEXT * 5
    packed = compress(TEXT)
    start = decompress(packed[: len(packed) * 3 // 4], encoding_header(coding))
    assert len(start) > len(TEXT) // 3
    assert TEXT.startswith(start)
    assert decompress(b"", encoding_header(coding)) == b""


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_bomb_is_refused_in_bounded_memory(coding, compress):
    bomb = compress(bytes(MAX_BODY * 2))
    tracemalloc.start()
    try:
        with pytest.raises(TooBigError, match="64 MB"):
            decompress(bomb, encoding_header(coding))
        assert tracemalloc.get_traced_memory()[1] < MAX_BODY * 1.25
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_corrupt_data_is_unreadable(coding):
    with pytest.raises(UnreadableError, match=coding):
        decompress(b"\xff" * 40, encoding_header(coding))


def test_concatenated_and_layered_codings_decompress():
    assert decompress(gzip.compress(b"a") + gzip.compress(b"b"), encoding_header("gzip")) == b"ab"
    assert decompress(zstandard.compress(b"a") + zstandard.compress(b"b"), encoding_header("zstd")) == b"ab"
    assert decompress(brotli.compress(gzip.compress(b"a")), encoding_header("gzip, identity, br")) == b"a"


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
@pytest.mark.parametrize("size", [1, 777])
def test_a_body_that_arrives_in_pieces_gives_the_same_bytes(coding, compress, size):
    packed, decompressor = gzip.compress(compress(TEXT[:5000])), Decompressor(["gzip", coding])
    pieces = [decompressor.feed(packed[start : start + size]) for start in range(0, len(packed), size)]
    assert (b"".join(pieces), decompressor.corrupt) == (TEXT[:5000], None)


def test_a_plain_body_that_is_declared_as_gzip_is_unreadable():
    with pytest.raises(UnreadableError, match="gzip"):
        decompress(b'{"a": 1}', encoding_header("gzip"))
