"""Decompress a body while it is still arriving. `encoding` does that for a whole one."""

import zlib
from collections.abc import Callable
from typing import Any

import brotli
import zstandard

from turntap.http.headers import Headers, header
from turntap.wire.encoding import MAX_BODY

_STEP = 256  # zstd grows at most 32,768-fold, so one step gives 8 MB at most
_MAX_CODINGS = 4


class _Inflater:
    """Decodes gzip, whose members may follow one another, and deflate with or without zlib's header."""

    def __init__(self) -> None:
        self._start = b""
        self._inflater: Any = None

    def __call__(self, data: bytes) -> bytes:
        plain = b""
        while data:
            if self._inflater is None:
                start = self._start + data
                if len(start) < 2:
                    self._start = start
                    break
                is_zlib = start[0] & 0x0F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
                has_header = is_zlib or start.startswith(b"\x1f\x8b")
                self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS)
                self._start, data = b"", start
            plain += self._inflater.decompress(data)
            data = self._inflater.unused_data
            if self._inflater.eof:
                self._inflater = None
        return plain


def _brotli() -> Callable[[bytes], bytes]:
    decompressor = brotli.Decompressor()

    def decode(data: bytes) -> bytes:
        plain = bytearray(decompressor.process(data, output_buffer_limit=2**20))
        while len(plain) <= MAX_BODY and not decompressor.is_finished():
            piece = decompressor.process(b"", output_buffer_limit=2**20)
            if not piece:
                break
            plain += piece
        return bytes(plain)

    return decode


def _zstd() -> Callable[[bytes], bytes]:
    return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress


_DECODERS: dict[str, Callable[[], Callable[[bytes], bytes]]] = {
    **dict.fromkeys(("gzip", "x-gzip", "deflate"), _Inflater),
    "br": _brotli,
    "zstd": _zstd,
}


def content_codings(headers: Headers) -> list[str]:
    """Return the declared codings that we can undo, outermost first."""
    declared = header(headers, "content-encoding")
    if not declared:
        return []
    return [coding for coding in map(str.strip, declared.lower().split(",")[::-1]) if coding in _DECODERS]


class Decompressor:
    """Decompresses the pieces of one body. It gives nothing more once the body is corrupt or too big."""

    def __init__(self, codings: list[str]) -> None:
        self.corrupt = False
        self.too_big = len(codings) > _MAX_CODINGS
        self._decoders = [_DECODERS[coding]() for coding in codings[:_MAX_CODINGS]]
        self._sizes = [0 for _ in self._decoders]

    def feed(self, data: bytes) -> bytes:
        """Return the plain bytes that `data` completes."""
        if self.corrupt or self.too_big:
            return b""
        for layer in range(len(self._decoders)):
            data = self._decode(layer, data)
        return data

    def _decode(self, layer: int, data: bytes) -> bytes:
        pieces = []
        try:
            for start in range(0, len(data), _STEP):
                pieces.append(self._decoders[layer](data[start : start + _STEP]))
                self._sizes[layer] += len(pieces[-1])
                if self._sizes[layer] > MAX_BODY:
                    self.too_big = True
                    break
        except (zlib.error, brotli.error, zstandard.ZstdError):
            self.corrupt = True
        return b"".join(pieces)
