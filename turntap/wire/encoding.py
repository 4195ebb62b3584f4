"""Decompress a body by its Content-Encoding, whole or while it arrives, within a limit of size."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import brotli
import zstandard

from turntap.http.headers import Headers, header
from turntap.wire.json_values import TooBigError, UnreadableError

MAX_BODY = 64 * 2**20
_MAX_CODINGS = 4
_INPUT_STEP = 256  # zstd grows at most 32,768-fold, so one step gives 8 MB at most
_BROTLI_OUTPUT_STEP = 2**20  # brotli has no such bound
_GZIP_OR_ZLIB_WINDOW = zlib.MAX_WBITS | 32

_Decoder = Callable[[bytes], Iterable[bytes]]
"""Given the next bytes of a body, it returns the plain pieces that they complete."""


class _Inflater:
    """Decodes gzip or zlib data, whose members may follow one another."""

    def __init__(self, *, may_be_raw: bool = False) -> None:
        self._may_be_raw = may_be_raw
        self._start = b""
        self._inflater: Any = None

    def __call__(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._inflater is None:
                data, self._start = self._start + data, b""
                if len(data) < 2:
                    self._start = data
                    return
                self._inflater = zlib.decompressobj(self._choose_window(data))
            yield self._inflater.decompress(data)
            data = self._inflater.unused_data
            if self._inflater.eof:
                self._inflater = None

    def _choose_window(self, start: bytes) -> int:
        is_zlib = start[0] & 0x0F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
        has_header = is_zlib or start.startswith(b"\x1f\x8b")
        return -zlib.MAX_WBITS if self._may_be_raw and not has_header else _GZIP_OR_ZLIB_WINDOW


def _brotli() -> _Decoder:
    decompressor = brotli.Decompressor()

    def decode(data: bytes) -> Iterator[bytes]:
        yield decompressor.process(data, output_buffer_limit=_BROTLI_OUTPUT_STEP)
        while not decompressor.is_finished():
            piece = decompressor.process(b"", output_buffer_limit=_BROTLI_OUTPUT_STEP)
            if not piece:  # it needs more input
                return
            yield piece

    return decode


def _zstd() -> _Decoder:
    decompressor = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
    return lambda data: [decompressor.decompress(data)]


_DECODERS: dict[str, Callable[[], _Decoder]] = {
    "gzip": _Inflater,
    "x-gzip": _Inflater,
    "deflate": partial(_Inflater, may_be_raw=True),  # RFC 9110 notes that some servers leave out the header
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
        self.corrupt: str | None = None  # the coding that the body does not follow
        self.too_big = len(codings) > _MAX_CODINGS
        self._codings = codings
        self._decoders = [_DECODERS[coding]() for coding in codings[:_MAX_CODINGS]]
        self._sizes = [0 for _ in self._decoders]

    def feed(self, data: bytes) -> bytes:
        """Return the plain bytes that `data` completes."""
        return b"".join(self.decode(data))

    def decode(self, data: bytes) -> list[bytes]:
        """As `feed`, in pieces."""
        pieces = [] if self.corrupt or self.too_big else [data]
        for layer in range(len(self._decoders)):
            pieces = list(self._decode_layer(layer, b"".join(pieces)))
        return pieces

    def _decode_layer(self, layer: int, data: bytes) -> Iterator[bytes]:
        try:
            for start in range(0, len(data), _INPUT_STEP):
                for piece in self._decoders[layer](data[start : start + _INPUT_STEP]):
                    yield piece
                    self._sizes[layer] += len(piece)
                    if self._sizes[layer] > MAX_BODY:
                        self.too_big = True
                        return
        except (zlib.error, brotli.error, zstandard.ZstdError):
            self.corrupt = self.corrupt or self._codings[layer]


def decompress(body: bytes, headers: Headers | tuple[()]) -> bytes:
    """Return the body as its sender wrote it; of a cut one, as much as it holds.

    Raises TooBigError past MAX_BODY, and UnreadableError where the compressed data is corrupt.
    """
    codings = content_codings(headers) if headers else []
    if len(codings) > _MAX_CODINGS:
        raise TooBigError(f"is compressed more often than the limit of {_MAX_CODINGS} times")
    if not codings:
        _check_size(len(body) > MAX_BODY)
        return body
    decompressor = Decompressor(codings)
    pieces = decompressor.decode(body)
    _check_size(decompressor.too_big)
    if decompressor.corrupt:
        raise UnreadableError(f"is not valid {decompressor.corrupt}")
    return b"".join(pieces)


def _check_size(too_big: bool) -> None:
    if too_big:
        raise TooBigError(f"is larger than the limit of {MAX_BODY // 2**20} MB")
