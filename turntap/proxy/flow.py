"""Carries one request to the upstream and its reply back, through the hooks, and records both."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from turntap.classify.catalogue import Cause
from turntap.http.access import HttpRefusal
from turntap.http.client import Client, Transfer
from turntap.http.connection import TransferEnding
from turntap.http.headers import PROXY_HEADERS, Headers, end_to_end_headers, header
from turntap.http.server import ServerRequest
from turntap.proxy.exchange_recorder import ExchangeRecorder, read_labels
from turntap.proxy.hooks import Hook, LiveTurn, ReplyFilter
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import Recorder, new_id
from turntap.wire.apis import detect_api, error_body
from turntap.wire.exchange import Ending, Exchange

_MAX_SMALL_BODY = 64 << 10  # up to here, even a request that is no turn is sent in one piece

_log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class FlowSettings:
    """Where requests go, and how they are recorded."""

    upstream: Upstream
    run: str
    timeout: float | None = None
    max_body: int = 128 << 20
    declared_tools: bytes | None = None
    command_id: str | None = None  # set where the proxy lives for one command alone
    correct_path: Callable[[str], str] | None = None  # for clients that misread a base URL that we set


@dataclass
class ProxyContext:
    """What all the flows of one proxy share."""

    settings: FlowSettings
    client: Client
    recorder: Recorder
    hooks: Sequence[Hook]
    warn: Callable[[str], None]
    upstream_down: bool = False  # and the user has been warned of it


def format_error(request: ServerRequest, message: str) -> bytes:
    """Return the body of an error of our own, in the shape that this request's client expects."""
    return error_body(detect_api(request.method, request.target), f"turntap: {message}")


class Flow:
    """One request and its reply. A turn's request is held until it is whole; any other large one streams through."""

    def __init__(self, context: ProxyContext, request: ServerRequest) -> None:
        self._context = context
        self._settings = settings = context.settings
        self._request = request
        labels = read_labels(request.target, request.headers)
        if settings.correct_path:
            labels = labels._replace(path=settings.correct_path(labels.path))
        self._api = detect_api(request.method, labels.path)  # None: the request is no turn
        self._exchange = Exchange(
            id=new_id(),
            run=labels.run or settings.run,
            episode_label=labels.episode,
            upstream=settings.upstream.name,
            connection=request.connection.id,
            method=request.method,
            path=labels.path,
            request_headers=end_to_end_headers(request.headers, PROXY_HEADERS),
            declared_tools=settings.declared_tools if self._api else None,
            started=time.time(),
        )
        if settings.command_id:
            self._exchange.notes["command"] = settings.command_id
        length = header(request.headers, "content-length")
        self._chunked = length is None and header(request.headers, "transfer-encoding") is not None
        self._upload = bytearray()
        self._transfer: Transfer | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._recorder = ExchangeRecorder(context.recorder, self._exchange, self._api, settings.max_body)
        self._filters: list[ReplyFilter] = []
        self._downstream: ReplyFilter | ServerRequest = request  # with no filter, a reply takes no detour

        stated_size = int(length or 0)
        if self._api and stated_size > settings.max_body:
            self._refuse_too_large()
            return
        request.send_100_continue()
        if not self._api and self._chunked:
            self._send([*self._exchange.request_headers, ("Transfer-Encoding", "chunked")], None)
        elif not self._api and stated_size > _MAX_SMALL_BODY:
            self._send(self._exchange.request_headers, None)

    # From the client

    def on_upload(self, data: bytes, *, last: bool) -> None:
        if self._transfer:
            self._transfer.upload(data, last=last)
        elif self._api and len(self._upload) + len(data) > self._settings.max_body:
            self._refuse_too_large()
        elif last and not self._upload:  # the usual case, which needs no copy
            self._forward(data)
        else:
            self._upload += data
            if last:
                body, self._upload = bytes(self._upload), bytearray()
                self._forward(body)

    def on_download_blocked(self, blocked: bool) -> None:
        if self._transfer:
            self._transfer.pause_download(blocked)

    def on_disconnect(self, *, stopped: bool) -> None:
        if self._recorder.begun:  # otherwise the request never came whole, and nothing was sent
            self._cancel(Ending.STOPPED if stopped else Ending.CLIENT_LEFT)

    # To the upstream

    def _forward(self, body: bytes) -> None:
        """Run the hooks on a whole request, and send it unless one refuses."""
        headers = self._exchange.request_headers
        if self._chunked:
            headers = [*headers, ("Content-Length", str(len(body)))]
        if self._api:
            self._exchange.request_body = body
        if not (self._api and self._context.hooks):
            self._send(headers, body)
            return
        turn = LiveTurn(self._api, self._exchange, list(headers), body)
        for hook in self._context.hooks:
            result = hook(turn)
            if isinstance(result, HttpRefusal):
                self._refuse(result)
                return
            if result:
                self._filters.append(result)
        for reply_filter in reversed(self._filters):
            reply_filter.downstream, self._downstream = self._downstream, reply_filter
        self._send(turn.headers, turn.body)

    def _send(self, headers: Headers, body: bytes | None) -> None:
        exchange, timeout = self._exchange, self._settings.timeout
        if self._api and timeout:
            self._timer = asyncio.get_running_loop().call_later(timeout, self._on_deadline)
        self._recorder.begin()  # first, so that no crash can hide a request that the server got
        method, path = exchange.method, exchange.upstream_path
        self._transfer = self._context.client.send(method, path, headers, body, self)
        route = path.partition("?")[0]  # a query may hold a key
        _log.debug("%s: forwarding %s %s from connection %s", exchange.id, method, route, exchange.connection)

    # From the upstream

    def on_upload_blocked(self, blocked: bool) -> None:
        if not self._request.received:
            self._request.pause_upload(blocked)

    def on_resend(self) -> None:
        self._exchange.notes["resent"] = True

    def on_head(self, status: int, reason: str, headers: Headers) -> None:
        self._context.upstream_down = False
        self._recorder.on_head(status, headers)
        self._downstream.start(status, reason, end_to_end_headers(headers))

    def on_body(self, data: bytes) -> None:
        self._recorder.on_body(data)
        # An error's head waits for its message, which we would lose if the client hung up on the status.
        if data or (self._exchange.status or 0) < 400:
            self._downstream.write(data)

    def on_end(self, data: bytes, ending: TransferEnding, fault: str | None) -> None:
        if ending in ("complete", "upstream_cut") or self._exchange.status:
            self._close(Ending(ending), fault, data)
            self._downstream.finish(data, whole=ending == "complete")
            return
        self._cancel(Ending(ending), fault)
        if not self._context.upstream_down:
            self._context.upstream_down = True
            self._context.warn(fault or "")
        self._request.refuse(502, ending, fault or "")

    # Endings

    def _refuse(self, refusal: HttpRefusal) -> None:
        self._exchange.notes["cause"] = refusal.code
        self._cancel(Ending.REFUSED, refusal.message)
        self._request.refuse(*refusal)

    def _refuse_too_large(self) -> None:
        megabytes = self._settings.max_body / (1 << 20)
        message = f"The request is over the limit of {megabytes:g} MB. Raise it with --max-body."
        self._refuse(HttpRefusal(413, Cause.BODY_TOO_LARGE, message))

    def _on_deadline(self) -> None:
        fault = f"The reply was not whole within --timeout {self._settings.timeout:g} s."
        self._cancel(Ending.DEADLINE, fault)
        if self._request.replying:
            self._request.abort()
        else:
            self._request.refuse(504, "timeout", fault)

    def _cancel(self, ending: Ending, fault: str | None = None) -> None:
        self._close(ending, fault)
        for reply_filter in self._filters:
            reply_filter.cancel()

    def _close(self, ending: Ending, fault: str | None, last_piece: bytes = b"") -> None:
        if self._timer:
            self._timer.cancel()
        if self._transfer:
            self._transfer.cancel()
            self._transfer = None
        self._recorder.close(ending, fault, last_piece)
