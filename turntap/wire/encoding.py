"""Decompress a body by its Content-Encoding, a piece at a time so that its size can be limited."""

import zlib
from collections.abc import Iterator

import brotli
import zstandard

from turntap.http.headers import Headers, header
from turntap.wire.json_values import TooBigError, UnreadableError

MAX_BODY = 64 * 2**20
_MAX_CODINGS = 4
_GZIP_WINDOW = zlib.MAX_WBITS | 16
_OUTPUT_STEP = 2**20
_INPUT_STEP = 2**12  # deflate grows at most about a thousandfold, so one step gives 4 MB at most


def _inflate(body: bytes, window: int = _GZIP_WINDOW) -> Iterator[bytes]:
    inflater = zlib.decompressobj(window)
    for start in range(0, len(body), _INPUT_STEP):
        rest = body[start : start + _INPUT_STEP]
        while rest:
            if inflater.eof:  # gzip members may follow one another
                inflater = zlib.decompressobj(window)
            yield inflater.decompress(rest)
            rest = inflater.unused_data


def _deflate(body: bytes) -> Iterator[bytes]:
    # RFC 9110 notes that servers send this with or without zlib's header.
    has_header = body[0] & 0x0F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0
    return _inflate(body, zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)


def _brotli(body: bytes) -> Iterator[bytes]:
    decompressor = brotli.Decompressor()
    yield decompressor.process(body, output_buffer_limit=_OUTPUT_STEP)
    while not decompressor.is_finished():
        piece = decompressor.process(b"", output_buffer_limit=_OUTPUT_STEP)
        if not piece:  # the body was cut
            return
        yield piece


def _zstd(body: bytes) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
    return iter(lambda: reader.read(_OUTPUT_STEP), b"")


_DECODERS = {"gzip": _inflate, "x-gzip": _inflate, "deflate": _deflate, "br": _brotli, "zstd": _zstd}


def decompress(body: bytes, headers: Headers | tuple[()]) -> bytes:
    """Return the body as its sender wrote it; of a cut one, as much as it holds.

    Raises TooBigError past MAX_BODY, and UnreadableError where the compressed data is corrupt.
    """
    declared = header(headers, "content-encoding") if headers else None
    if declared:
        codings = [coding for coding in map(str.strip, declared.lower().split(",")) if coding in _DECODERS]
        if len(codings) > _MAX_CODINGS:
            raise TooBigError(f"is compressed more often than the limit of {_MAX_CODINGS} times")
        for coding in reversed(codings):
            body = body and _decode(coding, body)
    _check_size(len(body))
    return body


def _decode(coding: str, body: bytes) -> bytes:
    pieces, size = [], 0
    try:
        for piece in _DECODERS[coding](body):
            size += len(piece)
            _check_size(size)
            pieces.append(piece)
    except (zlib.error, brotli.error, zstandard.ZstdError):
        raise UnreadableError(f"is not valid {coding}") from None
    return b"".join(pieces)


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise TooBigError(f"is larger than the limit of {MAX_BODY // 2**20} MB")
