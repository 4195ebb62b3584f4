"""Parse an exchange: the request that the harness sent, the request that the stack got, and the reply."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from turntap.http.headers import Headers
from turntap.wire.apis import APIS, detect_api, read_reply, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Reply, Request

RequestReader = Callable[[Api, bytes, Headers], Request]


@dataclass
class ParsedExchange:
    """An exchange's requests and reply. Each is parsed when first used, since many callers need only one."""

    exchange: Exchange
    api: Api | None  # the one that the harness used. With None, the bodies are read as chat.
    read_request: RequestReader

    @property
    def is_turn(self) -> bool:
        """Whether it asks a model for a reply. With nothing to answer, Ollama only loads or unloads the model."""
        if self.api is None:
            return False
        return not APIS[self.api].ollama_native or bool(self.request.messages or self.request.read_error)

    @property
    def upstream_api(self) -> Api:
        """The API that the stack was asked in, and so that of the reply."""
        exchange = self.exchange
        rewritten = detect_api(exchange.method, exchange.sent_path) if exchange.sent_path else None
        return rewritten or self.api or Api.CHAT

    @cached_property
    def request(self) -> Request:
        """The request as the harness sent it."""
        exchange = self.exchange
        return self.read_request(self.api or Api.CHAT, exchange.request_body, exchange.request_headers)

    @cached_property
    def upstream_request(self) -> Request:
        """The request as the stack got it: the same object as `request`, unless it was rewritten."""
        sent_body = self.exchange.sent_body
        return self.request if sent_body is None else self.read_request(self.upstream_api, sent_body, [])

    @cached_property
    def reply(self) -> Reply:
        """The reply as the stack returned it, under the id that the harness saw. Blank if none began."""
        exchange, status = self.exchange, self.exchange.status
        reply = Reply()
        if status is not None:
            reply = read_reply(self.upstream_api, exchange.response_body, exchange.response_headers, status)
        reply.id = exchange.notes.get("response_id", reply.id)
        return reply


def parse_exchange(exchange: Exchange, read: RequestReader = read_request) -> ParsedExchange:
    """Return the exchange's parsed parts. Never raises: a part that cannot be read says why in `read_error`."""
    return ParsedExchange(exchange, detect_api(exchange.method, exchange.path), read)
