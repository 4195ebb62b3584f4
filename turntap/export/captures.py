"""Convert the traffic that another program captured into the exchanges that our recorder would have stored."""

from collections import Counter
from collections.abc import Callable
from hashlib import blake2b
from urllib.parse import quote, urlsplit

from turntap.http.headers import PROXY_HEADERS, Headers, end_to_end_headers, header
from turntap.store import credentials
from turntap.text import counted
from turntap.wire.apis import PATHS, detect_api, read_request
from turntap.wire.exchange import Ending, Exchange, infer_ending
from turntap.wire.exchange_json import validate_exchange
from turntap.wire.types import Api

_DROPPED_HEADERS = PROXY_HEADERS | {"referer"}  # any part of a page's address may be a key
_VISIBLE_ASCII = "".join(map(chr, range(0x21, 0x7F)))


class CaptureConverter:
    """Converts the exchanges of one captured file, and counts those that were left out or incomplete."""

    def __init__(self, default_run: str) -> None:
        self._default_run = default_run
        self._occurrences: Counter[bytes] = Counter()
        self._incomplete = self._unrelated = 0

    def convert(self, exchange: Exchange, url: str, error: str | None) -> Exchange | None:
        """Complete an exchange that has only its messages and times. Return None unless it went to a model."""
        parts = urlsplit(url)
        exchange.upstream = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        query = f"?{parts.query}" if parts.query else ""
        exchange.path = quote((parts.path or "/") + query, safe=_VISIBLE_ASCII)
        if parts.scheme not in ("http", "https") or not _is_model_request(exchange):
            self._unrelated += 1
            return None
        headers = exchange.request_headers
        exchange.run = _read_label(headers, "x-turntap-run") or self._default_run
        exchange.episode_label = _read_label(headers, "x-turntap-episode")
        exchange.request_headers = end_to_end_headers(_drop_pseudo_headers(headers), _DROPPED_HEADERS)
        exchange.response_headers = _drop_pseudo_headers(exchange.response_headers)
        if error:
            exchange.ending, exchange.fault = infer_ending(error), error
        elif exchange.status is None:
            exchange.ending, exchange.fault = Ending.NOT_CAPTURED, "It shows no reply, and no reason."
        self._mark_missing_bodies(exchange)
        remove_credentials(exchange)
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

    def _mark_missing_bodies(self, exchange: Exchange) -> None:
        # Browsers and mitmproxy leave out bodies that they streamed, which is no fault of the server's.
        succeeded = exchange.ending is Ending.COMPLETE and 200 <= (exchange.status or 0) < 300
        declared_empty = header(exchange.response_headers, "content-length") == "0"
        lacks_reply = succeeded and not exchange.response_body and not declared_empty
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


def remove_credentials(exchange: Exchange) -> None:
    """Redact the credentials in an exchange's headers and paths, and any that its reply echoes."""
    headers, body = credentials.redact_headers(exchange.response_headers), exchange.response_body
    secrets = credentials.find_secrets(exchange.request_headers, exchange.path)
    if secrets:
        headers, body = credentials.unpack_if_echoed(headers, body, secrets)
        headers, body = credentials.redact_echoes(headers, body, secrets)
    exchange.response_headers, exchange.response_body = headers, body
    exchange.request_headers = credentials.redact_headers(exchange.request_headers)
    exchange.path = credentials.redact_path(exchange.path)
    exchange.sent_path = exchange.sent_path and credentials.redact_path(exchange.sent_path)


def _is_model_request(exchange: Exchange) -> bool:
    # Other traffic may hold a key anywhere. The path alone cannot tell, as many sites have a `/messages`.
    api, body = detect_api(exchange.method, exchange.path), exchange.request_body
    if api is None:
        return False
    if api is Api.CHAT:  # no other site has a `/chat/completions`
        return True
    if any(message.text for message in read_request(api, body, exchange.request_headers).messages):
        return True
    return PATHS[api] in exchange.path and (not body or b'"model"' in body)


def _drop_pseudo_headers(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if not name.startswith(":")]


def _read_label(headers: Headers, name: str) -> str | None:
    return (header(headers, name) or "").encode("latin-1").decode(errors="replace").strip() or None
