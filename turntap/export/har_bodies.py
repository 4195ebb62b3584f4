"""Decode a body in a HAR file, in the forms that browsers, mitmproxy and Polly.js write.

HAR asks for the body decompressed, as text or base64. Polly.js keeps a compressed body compressed, as a JSON list of
its pieces: base64 since version 6, and hex before. It wrote a body that is not UTF-8 as hex too.
"""

import re
from base64 import b64decode
from contextlib import suppress

from turntap.http.headers import Headers, header
from turntap.wire.encoding import decompress
from turntap.wire.json_values import parse_json

_PIECES = re.compile(r'\s*+\[(?:\s*+"[\w+/=\\-]*+"\s*+,?)*+\s*+\]\s*+', re.ASCII)
_HEX = re.compile(r"(?:[0-9a-f]{2})++")
_GZIP_START = b"\x1f\x8b"


def decode_body(text: str, encoding: str | None, headers: Headers, charset: str) -> bytes:
    """Return the body decompressed. What cannot be decoded is returned as it stands, for the caller to judge."""
    is_compressed = header(headers, "content-encoding") is not None
    body = text.encode(charset, "replace")
    with suppress(ValueError):
        if (is_compressed or encoding) and _PIECES.fullmatch(text):
            body = b"".join(_decode_piece(piece, encoding) for piece in parse_json(text))
        elif encoding in ("base64", "hex") or _HEX.fullmatch(text):
            body = _decode_piece(text, encoding)
        else:
            return body
    with suppress(ValueError):  # it is decompressed already, as HAR asks
        if is_compressed and not _is_plain(body):
            return decompress(body, headers) or body
        if body.startswith(_GZIP_START):
            return decompress(body, [("content-encoding", "gzip")]) or body
    return body


def _decode_piece(piece: str, encoding: str | None) -> bytes:
    if encoding != "base64" and _HEX.fullmatch(piece):
        return bytes.fromhex(piece)
    return b64decode("".join(piece.split()) + "==", altchars=b"-_")


def _is_plain(body: bytes) -> bool:
    """Whether the body begins as JSON or an event stream. Brotli and raw deflate have no mark of their own."""
    return body.lstrip().startswith((b'{"', b"{\n", b"{ ", b"data:", b"event:"))
