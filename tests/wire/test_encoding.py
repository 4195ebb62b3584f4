import gzip
import random
import tracemalloc
import zlib

import brotli
import pytest
import zstandard

from turntap.wire.encoding import MAX_BODY, decompress
from turntap.wire.json_values import TooBigError, UnreadableError

TEXT = random.Random(0).randbytes(300_000).hex().encode()
CODINGS = [
    ("gzip", lambda data: gzip.compress(data, 1, mtime=0)),
    ("deflate", lambda data: zlib.compress(data, 1)),
    ("deflate", lambda data: zlib.compress(data, 1, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstandard.compress),
]


def named(coding):
    return [("Content-Encoding", coding)]


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_whole_and_cut(coding, compress):
    assert decompress(compress(TEXT * 5), named(coding.upper())) == TEXT * 5
    packed = compress(TEXT)
    start = decompress(packed[: len(packed) * 3 // 4], named(coding))
    assert len(start) > len(TEXT) // 3
    assert TEXT.startswith(start)
    assert decompress(b"", named(coding)) == b""


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_bomb_is_refused_in_bounded_memory(coding, compress):
    bomb = compress(bytes(MAX_BODY * 2))
    tracemalloc.start()
    try:
        with pytest.raises(TooBigError, match="64 MB"):
            decompress(bomb, named(coding))
        assert tracemalloc.get_traced_memory()[1] < MAX_BODY * 1.25
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_corrupt_data(coding):
    with pytest.raises(UnreadableError, match=coding):
        decompress(b"\xff" * 40, named(coding))


def test_members_frames_and_layers():
    assert decompress(gzip.compress(b"a") + gzip.compress(b"b"), named("gzip")) == b"ab"
    assert decompress(zstandard.compress(b"a") + zstandard.compress(b"b"), named("zstd")) == b"ab"
    assert decompress(brotli.compress(gzip.compress(b"a")), named("gzip, identity, br")) == b"a"
