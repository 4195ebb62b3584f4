"""Carries one request to the upstream and its reply back, through the hooks, and records both."""

import asyncio
import logging
import time
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from turntap.classify.catalogue import Cause
from turntap.http.access import HttpRefusal
from turntap.http.client import Client, Transfer
from turntap.http.connection import TransferEnding
from turntap.http.headers import PROXY_HEADERS, Headers, end_to_end_headers, header
from turntap.http.server import ServerRequest
from turntap.proxy.exchange_recorder import ExchangeRecorder, read_labels
from turntap.proxy.hooks import Hook, HookResult, LiveTurn, ReplyFilter
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import Recorder, new_id
from turntap.wire.apis import detect_api, error_body
from turntap.wire.exchange import Ending, Exchange, Notes

_MAX_SMALL_BODY = 64 << 10  # up to here, even a request that is no turn is sent in one piece

_NOTES_OF_THE_TURN = ("command", "accept_quoted", "model")  # which hold for each of its exchanges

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
    label: Callable[[Exchange], None] | None = None  # sees each new exchange, and may change its labels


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
        if settings.label:
            settings.label(self._exchange)
        length = header(request.headers, "content-length")
        self._chunked = length is None and header(request.headers, "transfer-encoding") is not None
        self._upload = bytearray()
        self._transfer: Transfer | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = 0.0  # for all the turn's exchanges together
        self._turn: LiveTurn | None = None
        self._hook_task: asyncio.Task[None] | None = None
        self._client_blocked = self._filter_blocked = self._saves_late = False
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
        self._client_blocked = blocked
        self._pause_if_blocked()

    def on_disconnect(self, *, stopped: bool) -> None:
        if self._recorder.begun or self._turn:  # otherwise the request never came whole, and nothing was sent
            self._cancel(Ending.STOPPED if stopped else Ending.CLIENT_LEFT)

    # From the filters: see `FlowControl`

    def has_sent(self) -> bool:
        return self._transfer is not None and not self._transfer.is_connecting

    def pause_reply(self, paused: bool) -> None:
        self._filter_blocked = paused
        self._pause_if_blocked()

    def delay_saving(self) -> None:
        self._saves_late = True

    def save(self) -> None:
        self._close(Ending.STOPPED, "turntap had no more use for this reply.")

    def fail(self, error: Exception) -> None:
        fault = f"turntap failed on this turn ({error!r}). Please report that."
        _log.debug("%s: a hook failed", self._exchange.id, exc_info=error)
        self._context.warn(fault)
        self._cancel(Ending.STOPPED, fault)
        self._request.abort()

    def send_again(self, edit: Callable[[], None], why_unfinished: str) -> None:
        turn, last = self._turn, self._exchange
        assert turn, "Only a turn has filters."
        last.notes["sent_again"] = True
        self._close(Ending.STOPPED, why_unfinished)
        notes = {name: value for name, value in last.notes.items() if name in _NOTES_OF_THE_TURN}
        turn.exchange = Exchange(
            id=new_id(),
            run=last.run,
            episode_label=last.episode_label,
            upstream=last.upstream,
            connection=last.connection,
            path=last.path,
            request_headers=last.request_headers,
            request_body=turn.client_body,
            channel=last.channel,
            lookup=last.lookup,
            declared_tools=last.declared_tools,
            started=time.time(),
            notes=cast(Notes, notes | {"repair_of": last.id}),
        )
        if self._settings.label:
            self._settings.label(turn.exchange)
        turn.undo_rewrite()
        edit()  # first, so that nothing is recorded if it fails
        self._exchange, self._filter_blocked = turn.exchange, False
        self._recorder = ExchangeRecorder(
            self._context.recorder, self._exchange, self._api, self._settings.max_body
        )
        self._send(turn.headers, turn.body)

    def _pause_if_blocked(self) -> None:
        if self._transfer:
            self._transfer.pause_download(self._client_blocked or self._filter_blocked)

    # To the upstream

    def _forward(self, body: bytes) -> None:
        """Run the hooks on a whole request, and send it unless one refuses."""
        if self._api:
            self._exchange.request_body = body
        if self._api and self._context.hooks:
            control = weakref.proxy(self)  # a cycle would keep the bodies until a full garbage collection
            self._turn = LiveTurn(self._api, self._exchange, self._headers_for(body), body, control)
            self._run_hooks(self._turn, iter(self._context.hooks))
        else:
            self._send(self._headers_for(body), body)

    def _headers_for(self, body: bytes) -> Headers:
        framing = [("Content-Length", str(len(body)))] if self._chunked else []
        return self._exchange.request_headers + framing

    def _run_hooks(self, turn: LiveTurn, hooks: Iterator[Hook]) -> None:
        for hook in hooks:
            result = hook(turn)
            if not (result is None or isinstance(result, HttpRefusal | ReplyFilter)):
                self._hook_task = asyncio.create_task(self._await_hook(turn, result, hooks))
                return
            if not self._take_result(result):
                return
        for reply_filter in reversed(self._filters):
            reply_filter.downstream, self._downstream = self._downstream, reply_filter
        self._send(turn.headers, turn.body)
        if not self._filters:
            self._turn = None  # its body may be large

    async def _await_hook(self, turn: LiveTurn, result: Awaitable[HookResult], rest: Iterator[Hook]) -> None:
        try:
            if self._take_result(await result):
                self._run_hooks(turn, rest)
        except Exception as error:
            self.fail(error)

    def _take_result(self, result: HookResult) -> bool:
        """Return whether the turn goes on."""
        if isinstance(result, HttpRefusal):
            self._refuse(result)
            return False
        if result:
            self._filters.append(result)
        return True

    def _send(self, headers: Headers, body: bytes | None) -> None:
        exchange, timeout = self._exchange, self._settings.timeout
        if self._api and timeout:
            self._deadline = self._deadline or time.monotonic() + timeout
            left = self._deadline - time.monotonic()
            self._timer = asyncio.get_running_loop().call_later(left, self._on_deadline)
        self._recorder.begin()  # first, so that no crash can hide a request that the server got
        method, path = exchange.method, exchange.upstream_path
        self._transfer = self._context.client.send(method, path, headers, body, self)
        if self._client_blocked:
            self._pause_if_blocked()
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
        if ending in ("complete", "upstream_cut") or self._exchange.status or self._is_extra:
            self._finish(Ending(ending), fault, data)
            return
        self._cancel(Ending(ending), fault)
        if not self._context.upstream_down:
            self._context.upstream_down = True
            self._context.warn(fault or "")
        self._request.refuse(502, ending, fault or "")

    # Endings

    @property
    def _is_extra(self) -> bool:
        """Whether a filter sent this exchange. It then has an earlier reply to give, if this one never comes."""
        return "repair_of" in self._exchange.notes

    def _finish(self, ending: Ending, fault: str | None, last_piece: bytes = b"") -> None:
        if self._saves_late:
            self._stop_transfer()
            self._recorder.end_unsaved(ending, fault, last_piece)
        else:
            self._close(ending, fault, last_piece)
        self._downstream.finish(last_piece, whole=ending is Ending.COMPLETE)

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
        if self._hook_task:
            self._hook_task.cancel()
        if not self._exchange.ended:
            self._exchange.ending = ending  # for the filters, which may still add to the notes
        for reply_filter in self._filters:
            reply_filter.cancel()
        self._close(ending, fault)

    def _close(self, ending: Ending, fault: str | None, last_piece: bytes = b"") -> None:
        self._stop_transfer()
        self._recorder.close(ending, fault, last_piece)

    def _stop_transfer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._transfer:
            self._transfer.cancel()
            self._transfer = None
