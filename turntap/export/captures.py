"""Convert the traffic that another program captured into the exchanges that our recorder would have stored."""

import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from urllib.parse import quote, unquote_to_bytes, urlencode, urlsplit

from turntap.http.headers import PROXY_HEADERS, Headers, end_to_end_headers, header, without_headers
from turntap.store import credentials
from turntap.store.echoes import EchoFilter
from turntap.text import counted
from turntap.wire.apis import PATHS, detect_api, read_request
from turntap.wire.encoding import content_codings, decompress
from turntap.wire.exchange import VAGUE_STATUSES, Ending, Exchange, infer_ending
from turntap.wire.exchange_json import validate_exchange
from turntap.wire.json_values import UnreadableError, as_object, as_text, fix_surrogates, parse_json
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Api

_BODY_HEADERS = ("content-encoding", "content-length")
_GRANT_FIELDS = (
    *("grant_type", "access_token", "refresh_token", "id_token", "subject_token", "device_code", "user_code"),
    *("client_secret", "client_assertion", "code_verifier"),
)
_DROPPED_HEADERS = PROXY_HEADERS | {"referer"}  # any part of a page's address may be a key
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")  # as compressed bytes have, once they are saved as text
_VISIBLE_ASCII = "".join(map(chr, range(0x21, 0x7F)))


class CaptureConverter:
    """Converts the exchanges of one captured file, and counts those that were left out or incomplete."""

    def __init__(self, default_run: str) -> None:
        self._default_run = default_run
        self._occurrences: Counter[bytes] = Counter()
        self._incomplete = self._unrelated = self._unreadable = 0

    def convert(
        self, exchange: Exchange, url: str, error: str | None, reply_size: int = 0
    ) -> Exchange | None:
        """Complete an exchange that has only its messages and times. Return None unless it went to a model.

        `reply_size` is how many bytes the capture says that the reply's body had, if it says so.
        """
        parts = urlsplit(url)
        exchange.upstream = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        query = f"?{parts.query}" if parts.query else ""
        exchange.path = quote((parts.path or "/") + query, safe=_VISIBLE_ASCII)
        if parts.scheme not in ("http", "https") or not _is_model_request(exchange):
            self._unrelated += 1
            return None
        headers, echoes = exchange.request_headers, EchoFilter()
        echoes.add_credentials(headers, "")  # with those that are dropped below
        if parts.password:
            login = b64encode(unquote_to_bytes(f"{parts.username}:{parts.password}")).decode()
            echoes.add_credentials([("Authorization", f"Basic {login}")], "")
        exchange.run = _read_label(headers, "x-turntap-run") or self._default_run
        exchange.episode_label = _read_label(headers, "x-turntap-episode")
        exchange.request_headers = end_to_end_headers(_drop_pseudo_headers(headers), _DROPPED_HEADERS)
        exchange.response_headers = _drop_pseudo_headers(exchange.response_headers)
        if error:
            exchange.ending, exchange.fault = infer_ending(error), error
        elif exchange.status is None:
            exchange.ending, exchange.fault = Ending.NOT_CAPTURED, "It shows no reply, and no reason."
        self._mark_missing_bodies(exchange)
        self._mark_unreadable_reply(exchange, reply_size)
        _remove_sign_in(exchange, echoes)
        echoes.redact_exchange(exchange)
        exchange.id = self._make_id(exchange)
        validate_exchange(exchange)
        return exchange

    def warn_of_gaps(self, name: str, warn: Callable[[str], None]) -> None:
        if self._unrelated:
            warn(f"Left out {counted(self._unrelated, 'request')} in {name} that did not go to a model.")
        if self._incomplete:
            warn(
                f"{name} lacks a body for {counted(self._incomplete, 'model request')}. A turn without its reply "
                "counts as cancelled, and one without its request has unknown tools. Save the capture with content."
            )
        if self._unreadable:
            warn(
                f"{name} has a reply that is cut short or cannot be read for "
                f"{counted(self._unreadable, 'model request')}. The capture may be at fault, so such a turn counts "
                "as cancelled. Record it with `turntap serve` to see what the server sends."
            )

    def _mark_unreadable_reply(self, exchange: Exchange, reply_size: int) -> None:
        """Put an unreadable reply down to the capture, unless its length shows that it is as the server sent it."""
        body, headers = exchange.response_body, exchange.response_headers
        if not (_needs_reply_body(exchange) and body):
            return
        coding, length = header(headers, "content-encoding"), header(headers, "content-length") or ""
        has_known_coding = coding in (None, "identity") or bool(content_codings(headers))
        if has_known_coding and length == str(len(body)):
            return
        reply = parse_exchange(exchange).reply
        text, is_error = _plain_text(body, headers), exchange.status in VAGUE_STATUSES
        if reply.too_big or (reply.error is not None and not is_error):
            return
        stated_size = max(reply_size, int(length) if length.isdecimal() and len(length) < 16 else 0)
        if is_error:
            if text and not _CONTROL_CHARACTER.search(text):  # an error may be in any words
                return
            exchange.fault = "The saved error message is not text."
        elif stated_size > len(body) and not reply.complete:
            exchange.fault = f"Only {len(body):,} of the reply's {stated_size:,} bytes were saved."
        elif reply.read_error:
            exchange.fault = f"The saved reply cannot be read. {reply.read_error}"
        elif not reply.complete and not text.endswith("\n"):
            exchange.fault = "The saved stream ends within an event, and the capture notes no error."
        else:
            return
        exchange.ending = Ending.NOT_CAPTURED
        self._unreadable += 1

    def _mark_missing_bodies(self, exchange: Exchange) -> None:
        # Browsers and mitmproxy leave out bodies that they streamed, which is no fault of the server's.
        declared_empty = header(exchange.response_headers, "content-length") == "0"
        lacks_reply = _needs_reply_body(exchange) and not exchange.response_body and not declared_empty
        if lacks_reply:
            exchange.ending, exchange.fault = Ending.NOT_CAPTURED, "The reply's body was not saved."
        if lacks_reply or not exchange.request_body:
            self._incomplete += 1

    def _make_id(self, exchange: Exchange) -> str:
        """Hash the content and how often the file has held it, so that importing again adds nothing."""
        started = f"{exchange.started:.3f}"
        identity = (started, exchange.method, exchange.upstream, exchange.path, exchange.status)
        hasher = blake2b(f"{identity} {len(exchange.request_body)}".encode(), digest_size=10)
        hasher.update(exchange.request_body)
        hasher.update(exchange.response_body)
        content = hasher.digest()
        self._occurrences[content] += 1
        hasher.update(b"%d" % self._occurrences[content])
        return hasher.hexdigest()


def _needs_reply_body(exchange: Exchange) -> bool:
    """Return whether the verdict depends on the reply's body."""
    status = exchange.status or 0
    return exchange.ending is Ending.COMPLETE and (200 <= status < 300 or status in VAGUE_STATUSES)


def _remove_sign_in(exchange: Exchange, echoes: EchoFilter) -> None:
    """Redact a sign-in's form and its tokens, which a gateway may take or give at a model's own path."""
    request = _plain_text(exchange.request_body, exchange.request_headers)
    redacted = _redact_sign_in(request)
    if redacted != request:
        echoes.add_credentials([], "?" + (urlencode(_read_grants(request)) or request.strip()))
        exchange.request_headers = without_headers(exchange.request_headers, *_BODY_HEADERS)
        exchange.request_body = redacted.encode()
    reply = _plain_text(exchange.response_body, exchange.response_headers)
    redacted = _redact_sign_in(reply)
    if redacted != reply:
        exchange.response_headers = without_headers(exchange.response_headers, *_BODY_HEADERS)
        exchange.response_body = redacted.encode()


def _redact_sign_in(text: str) -> str:
    grants = _read_grants(text)
    if not grants:
        return credentials.redact_form(text)
    return json.dumps(parse_json(text) | dict.fromkeys(grants, credentials.REDACTED))


def _read_grants(text: str) -> dict[str, str]:
    """Return OAuth's secret fields at the top of a JSON body."""
    fields = {}
    if any(name in text for name in _GRANT_FIELDS):
        with suppress(UnreadableError):
            fields = as_object(parse_json(text))
    names = (*_GRANT_FIELDS, "code", "assertion", "password") if "grant_type" in fields else _GRANT_FIELDS
    return {
        name: fix_surrogates(fields[name])
        for name in names
        if name != "grant_type" and as_text(fields.get(name))
    }


def _plain_text(body: bytes, headers: Headers) -> str:
    try:
        return decompress(body, headers).decode(errors="replace")
    except UnreadableError:
        return ""


def _is_model_request(exchange: Exchange) -> bool:
    # Other traffic may hold a key anywhere. The path alone cannot tell, as many sites have a `/messages`.
    api, body = detect_api(exchange.method, exchange.path), exchange.request_body
    if api is None:
        return False
    if api is Api.CHAT:  # no other site has a `/chat/completions`
        return True
    if any(message.text for message in read_request(api, body, exchange.request_headers).messages):
        return True
    return PATHS[api] in exchange.path and (
        not body or '"model"' in _plain_text(body, exchange.request_headers)
    )


def _drop_pseudo_headers(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if not name.startswith(":")]


def _read_label(headers: Headers, name: str) -> str | None:
    return (header(headers, name) or "").encode("latin-1").decode(errors="replace").strip() or None
