"""Redacts the credentials that a reply quotes, as a server does above all when it refuses one.

A quote may be escaped, compressed, or split over reads. No piece that is given out to be stored holds one.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from html import escape
from typing import NamedTuple

from turntap.http.headers import Headers, without_headers
from turntap.store import credentials
from turntap.store.credentials import REDACTED
from turntap.wire.encoding import Decompressor, content_codings
from turntap.wire.exchange import Exchange

_REFUSALS = (401, 403, 407)
_PLAIN_RUN = re.compile(rb"[A-Za-z0-9]+")
_ALPHANUMERIC_CODE = rb"(?:3[0-9]|[46][1-9a-fA-F]|[57][0-9aA])"
_JSON_ESCAPED_LETTER = re.compile(rb"\\u00" + _ALPHANUMERIC_CODE)
_URL_ESCAPED_LETTER = re.compile(rb"%" + _ALPHANUMERIC_CODE)
_ESCAPE_BYTES = b"0123456789abcdefABCDEF\\%+u&#;xmpltgqos"  # of JSON's, URLs' and HTML's escapes
_LONGEST_ESCAPE = 9  # bytes for each byte of a secret


class RedactedPiece(NamedTuple):
    """What may be stored of a reply, once another piece of it has come."""

    headers: Headers
    body: bytes
    fault: str | None
    replaces_earlier: bool = False  # `body` is the whole body, and the earlier pieces are to be dropped


@lru_cache(maxsize=256)
def _longest_plain_run(secret: str) -> bytes:
    return max(_PLAIN_RUN.findall(secret.encode("latin-1")), key=len, default=b"")


@lru_cache(maxsize=256)
def _spellings(secret: str) -> re.Pattern[bytes]:
    """Compile a pattern for the secret with any of its characters escaped for JSON, a URL or HTML."""
    pattern = []
    for character in secret.encode("latin-1").decode(errors="surrogateescape"):
        raw = character.encode(errors="surrogateescape")
        code = ord(character) if len(raw) > 1 else raw[0]
        units = chr(code).encode("utf-16-be").hex(" ", 2).encode().split()
        escapes = [
            b"".join(rb"\\{1,4}u" + unit for unit in units),
            b"".join(b"%%(?:25)?%02x" % byte for byte in raw),
        ]
        if not raw.isalnum():
            escapes += [b"&#(?:x0?%x|0?%d);" % (code, code), re.escape(escape(chr(code)).encode())]
        if character in "/\"\\'":
            escapes.append(rb"\\{1,7}" + re.escape(raw))
        if character == " ":
            escapes.append(rb"\+")
        pattern.append(b"(?:(?i:%b)|%b)" % (b"|".join(escapes), re.escape(raw)))
    return re.compile(b"".join(pattern))


def redact_echoes(data: bytes, secrets: Iterable[str]) -> bytes:
    """Redact each of the secrets in plain bytes."""
    # Writers escape punctuation and leave letters, so a search for the letters rules out nearly every reply.
    has_escaped_letter = (b"\\" in data and _JSON_ESCAPED_LETTER.search(data)) or (
        b"%" in data and _URL_ESCAPED_LETTER.search(data)
    )
    for secret in secrets:
        if has_escaped_letter or _longest_plain_run(secret) in data:
            data = _spellings(secret).sub(REDACTED.encode(), data)
    return data


class _ReplyRedactor:
    """Redacts the pieces of one reply's body.

    A compressed reply is given out decompressed. If it turns out to quote nothing, the bytes as sent replace that.
    """

    def __init__(self, secrets: list[str], headers: Headers) -> None:
        self._secrets = sorted(set(secrets), key=len, reverse=True)  # one may hold another
        self._headers = self._redact_headers(headers)
        self._codings = content_codings(headers)
        self._decompressor = Decompressor(self._codings) if self._codings else None
        self._compressed = bytearray()
        self._held = b""  # the end of the last piece, which may be the start of a quote
        self._quoted = self._gave_piece = False

    def redact(self, exchange: Exchange, more: bytes, *, ended: bool) -> RedactedPiece:
        fault = exchange.fault and redact_echoes(exchange.fault.encode(), self._secrets).decode(
            errors="replace"
        )
        decompressor = self._decompressor
        if decompressor is None:
            return RedactedPiece(self._headers, self._redact_plain(more, ended), fault)
        self._compressed += more
        plain = self._redact_plain(decompressor.feed(more), ended)
        if ended and decompressor.too_big:  # the rest was not searched, so it cannot be kept
            exchange.notes["reply_truncated"] = True
        elif ended and not self._quoted:
            salvaged = self._salvage() if decompressor.corrupt else None
            if salvaged is None:  # the search here is for a plain body that was declared compressed
                body = redact_echoes(bytes(self._compressed), self._secrets)
                return RedactedPiece(self._headers, body, fault, replaces_earlier=self._gave_piece)
            return RedactedPiece(self._plain_headers(), salvaged, fault, replaces_earlier=self._gave_piece)
        self._gave_piece = True
        return RedactedPiece(self._plain_headers(), plain, fault)

    def _plain_headers(self) -> Headers:
        return without_headers(self._headers, "content-encoding", "content-length")

    def _redact_headers(self, headers: Headers) -> Headers:
        values = "\n".join([value for _, value in headers]).encode(errors="replace")
        if redact_echoes(values, self._secrets) == values and values.isascii():
            return headers
        return [
            (name, redact_echoes(value.encode("latin-1", "replace"), self._secrets).decode("latin-1"))
            for name, value in headers
        ]

    def _redact_plain(self, more: bytes, ended: bool) -> bytes:
        data, self._held = self._held + more, b""
        longest_quote = _LONGEST_ESCAPE * len(self._secrets[0])
        if not ended:  # no quote goes past a byte that none can hold
            safe_size = len(data.rstrip(_ESCAPE_BYTES + "".join(self._secrets).encode("latin-1")))
            data, self._held = data[:safe_size], data[safe_size:]
            if len(self._held) > longest_quote:
                redacted = self._search(data + self._held)
                self._held = redacted[-longest_quote:]
                return redacted[:-longest_quote]
        return self._search(data)

    def _search(self, data: bytes) -> bytes:
        redacted = data and redact_echoes(data, self._secrets)
        self._quoted = self._quoted or redacted != data
        return redacted

    def _salvage(self) -> bytes | None:
        """Read a corrupt body up to its very fault. Return that redacted, or None if it quotes nothing."""
        decompressor, body = Decompressor(self._codings), bytes(self._compressed)
        # The fault is most often in the checksum, or in bytes after it, and takes the whole last step with it.
        start = max(len(body) - 1024, 0)
        pieces = [body[:start], *(body[offset : offset + 1] for offset in range(start, len(body)))]
        plain = b"".join(map(decompressor.feed, pieces))
        redacted = redact_echoes(plain, self._secrets)
        return None if redacted == plain else redacted


class EchoFilter:
    """Redacts replies, each with the credentials of its own request and those that were added here."""

    def __init__(self) -> None:
        self._secrets: list[str] = []
        self._passwords: list[str] = []
        self._in_flight: dict[str, _ReplyRedactor | Headers] = {}  # with no secrets, only the headers

    def add_credentials(self, headers: Headers, path: str) -> None:
        """Add credentials that turntap itself puts into requests, so that no exchange shows them."""
        self._secrets += credentials.find_secrets(headers, path)
        self._passwords += credentials.find_passwords(headers)

    def redact(self, exchange: Exchange, more: bytes, *, ended: bool) -> RedactedPiece:
        """Return what to store for `more`, the next piece of the exchange's reply. Give each piece once."""
        redactor = self._in_flight.pop(exchange.id, None)
        if redactor is None:
            headers = credentials.redact_headers(exchange.response_headers)
            secrets = self._find_secrets(exchange)
            redactor = _ReplyRedactor(secrets, headers) if secrets else headers
        if not ended and exchange.status is not None:
            self._in_flight[exchange.id] = redactor
        if isinstance(redactor, list):
            return RedactedPiece(redactor, more, exchange.fault)
        return redactor.redact(exchange, more, ended=ended)

    def forget(self, exchange_id: str) -> None:
        """Drop what is held of a reply whose last piece will not be given."""
        self._in_flight.pop(exchange_id, None)

    def redact_exchange(self, exchange: Exchange) -> None:
        """Redact, in place, the credentials in a finished exchange's headers, paths and reply."""
        piece = self.redact(exchange, exchange.response_body, ended=True)
        exchange.response_headers, exchange.response_body = piece.headers, piece.body
        exchange.fault = piece.fault and credentials.redact_urls(piece.fault)
        exchange.request_headers = credentials.redact_headers(exchange.request_headers)
        exchange.path = credentials.redact_path(exchange.path)
        exchange.sent_path = exchange.sent_path and credentials.redact_path(exchange.sent_path)

    def _find_secrets(self, exchange: Exchange) -> list[str]:
        status = exchange.status or 0
        secrets = self._secrets + credentials.find_secrets(exchange.request_headers, exchange.path)
        if status >= 300:  # a redirect's page repeats its Location
            secrets += credentials.find_secrets(exchange.response_headers, "")
        for password in self._passwords + credentials.find_passwords(exchange.request_headers):
            # A password that is a word is redacted only in a refusal: in a model's answer it is just that word.
            if status in _REFUSALS or not credentials.could_be_word(password):
                secrets.append(password)
        return secrets
