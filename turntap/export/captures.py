"""Making what another program captured into what our recorder would have stored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from urllib.parse import quote, urlsplit

from turntap.http.headers import FOR_THE_PROXY, Headers, end_to_end, header
from turntap.store import credentials
from turntap.text import counted
from turntap.wire.apis import PATHS, detect_api, read_request
from turntap.wire.endings import ending_of
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.exchange_json import check
from turntap.wire.neutral import Api

_NOT_STORED = FOR_THE_PROXY | {"referer"}  # any part of a page's address may be a key
_IN_URLS = "".join(map(chr, range(0x21, 0x7F)))


@dataclass
class Captures:
    """Those of one file."""

    run: str
    _seen: Counter[bytes] = field(default_factory=Counter)
    _incomplete: int = 0
    _unrelated: int = 0

    def adopt(self, exchange: Exchange, url: str, error: str | None) -> Exchange | None:
        """`exchange` has its messages and times. None unless it asks a model. Raises ValueError."""
        parts = urlsplit(url)
        exchange.upstream = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        exchange.path = quote((parts.path or "/") + (parts.query and f"?{parts.query}"), safe=_IN_URLS)
        if parts.scheme not in ("http", "https") or not _asks_a_model(exchange):
            self._unrelated += 1
            return None
        exchange.run = _label(exchange.request_headers, "x-turntap-run") or self.run
        exchange.episode_label = _label(exchange.request_headers, "x-turntap-episode")
        exchange.request_headers = end_to_end(_without_pseudo(exchange.request_headers), _NOT_STORED)
        exchange.response_headers = _without_pseudo(exchange.response_headers)
        if error:
            exchange.ending, exchange.fault = ending_of(error), error
        elif exchange.status is None:
            exchange.ending, exchange.fault = Ending.NOT_CAPTURED, "It shows no reply, and no reason."
        self._note_gaps(exchange)
        exchange.id = self._id_of(without_credentials(exchange))
        check(exchange)
        return exchange

    def cautions(self, name: str) -> Iterator[str]:
        if self._unrelated:
            yield f"Left out {counted(self._unrelated, 'request')} in {name} that did not go to a model."
        if self._incomplete:
            yield (
                f"{name} lacks a body for {counted(self._incomplete, 'model request')}. A turn without its reply "
                "counts as cancelled, and one without its request has unknown tools. Save the capture with content."
            )

    def _note_gaps(self, exchange: Exchange) -> None:
        """Browsers and mitmproxy leave out bodies that they streamed, which is no fault of the server's."""
        answered = exchange.ending is Ending.COMPLETE and 200 <= (exchange.status or 0) < 300
        stated_empty = header(exchange.response_headers, "content-length") == "0"
        if lacks_reply := answered and not exchange.response_body and not stated_empty:
            exchange.ending, exchange.fault = Ending.NOT_CAPTURED, "The reply's body was not saved."
        self._incomplete += lacks_reply or not exchange.request_body

    def _id_of(self, exchange: Exchange) -> str:
        """From the content, and from how often the file has held the same before."""
        facts = (
            f"{exchange.started:.3f}",
            exchange.method,
            exchange.upstream,
            exchange.path,
            exchange.status,
        )
        content = blake2b(f"{facts} {len(exchange.request_body)}".encode(), digest_size=10)
        content.update(exchange.request_body)
        content.update(exchange.response_body)
        digest = content.digest()
        self._seen[digest] += 1
        content.update(b"%d" % self._seen[digest])
        return content.hexdigest()


def _asks_a_model(exchange: Exchange) -> bool:
    """Other traffic may hold a key anywhere. The path alone cannot tell, as many sites have a `/messages`."""
    api, body = detect_api(exchange.method, exchange.path), exchange.request_body
    if api is None:
        return False
    if api is Api.CHAT or any(
        each.text for each in read_request(api, body, exchange.request_headers).messages
    ):
        return True
    return PATHS[api] in exchange.path and (not body or b'"model"' in body)


def without_credentials(exchange: Exchange) -> Exchange:
    """Changes it in place."""
    headers, body = credentials.redact_headers(exchange.response_headers), exchange.response_body
    if known := credentials.secrets_in(exchange.request_headers, exchange.path):
        headers, body = credentials.redact_echoes(*credentials.unpack_if_echoed(headers, body, known), known)
    exchange.response_headers, exchange.response_body = headers, body
    exchange.request_headers = credentials.redact_headers(exchange.request_headers)
    exchange.path = credentials.redact_path(exchange.path)
    exchange.sent_path = exchange.sent_path and credentials.redact_path(exchange.sent_path)
    return exchange


def _without_pseudo(headers: Headers) -> Headers:
    return [line for line in headers if not line[0].startswith(":")]


def _label(headers: Headers, name: str) -> str | None:
    return (header(headers, name) or "").encode("latin-1").decode(errors="replace").strip() or None
