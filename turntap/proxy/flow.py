"""One request on its way to the upstream, and its reply on the way back."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from turntap.classify.causes import Cause
from turntap.http.client import Client, Transfer
from turntap.http.headers import FOR_THE_PROXY, Headers, end_to_end, header
from turntap.http.server_request import ServerRequest
from turntap.proxy.labels import read_labels
from turntap.proxy.tap import Tap
from turntap.stacks.lookups import Lookups
from turntap.store.recorder import Recorder, new_id
from turntap.wire.apis import detect_api
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.glance import peek_model

_SMALL_BODY = 64 << 10  # up to here, even a request that is no turn is sent in one piece


@dataclass(kw_only=True)
class Route:
    """What all flows of one proxy share."""

    client: Client
    recorder: Recorder
    lookups: Lookups | None
    run: str
    timeout: float | None
    max_body: int
    declared_tools: bytes | None
    warn: Callable[[str], None]
    upstream_down: bool = False


class Flow:
    """Only a turn's request is held until it is whole. Any other large one streams through."""

    def __init__(self, route: Route, visit: ServerRequest) -> None:
        self.route = route
        self.visit = visit
        labels = read_labels(visit.target, visit.headers)
        self.api = detect_api(visit.method, labels.path)
        self.exchange = Exchange(
            id=new_id(),
            run=labels.run or route.run,
            episode_label=labels.episode,
            upstream=route.client.upstream.name,
            connection=visit.connection_id,
            method=visit.method,
            path=labels.path,
            request_headers=end_to_end(visit.headers, FOR_THE_PROXY),
            declared_tools=route.declared_tools if self.api else None,
            started=time.time(),
        )
        length = header(visit.headers, "content-length")
        self._chunked = length is None and header(visit.headers, "transfer-encoding") is not None
        self._stated_size = int(length or 0)
        self._upload = bytearray()
        self._transfer: Transfer | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._tap = Tap(route.recorder, self.exchange, self.api, route.max_body)

        if self.api and self._stated_size > route.max_body:
            self._refuse_too_large()
            return
        visit.invite_body()
        if not self.api and (self._chunked or self._stated_size > _SMALL_BODY):
            self.send(
                self.exchange.request_headers + [("Transfer-Encoding", "chunked")] * self._chunked, None
            )

    # From the client

    def on_upload(self, data: bytes, *, last: bool) -> None:
        if self._transfer:
            return self._transfer.upload(data, last=last)
        if len(self._upload) + len(data) > self.route.max_body and self.api:
            return self._refuse_too_large()
        if self._upload or not last:
            self._upload += data
            if not last:
                return None
            data, self._upload = bytes(self._upload), bytearray()
        if self.api:
            self.exchange.request_body = data
        return self.forward(data)

    def on_download_blocked(self, blocked: bool) -> None:
        if self._transfer:
            self._transfer.hold(blocked)

    def on_leave(self, *, stopped: bool) -> None:
        if self._tap.begun:  # otherwise the request never came whole, and nothing was asked
            self.close(Ending.STOPPED if stopped else Ending.CLIENT_LEFT)

    # To the upstream

    def forward(self, body: bytes) -> None:
        self.send(self.exchange.request_headers + [("Content-Length", str(len(body)))] * self._chunked, body)

    def send(self, headers: Headers, body: bytes | None) -> None:
        route, exchange = self.route, self.exchange
        if route.lookups:
            route.lookups.check_era()
        if self.api and route.lookups:
            exchange.lookup = route.lookups.id_for(peek_model(self.api, body or b""), headers)
        if self.api and route.timeout:
            self._timer = asyncio.get_running_loop().call_later(route.timeout, self._on_deadline)
        self._tap.begin()  # first, so that no crash can hide a request that the server got
        self._transfer = route.client.send(
            exchange.method, exchange.sent_path or exchange.path, headers, body, self
        )

    # From the upstream

    def on_upload_blocked(self, blocked: bool) -> None:
        if not self.visit.received:
            self.visit.hold_upload(blocked)

    def on_head(self, status: int, reason: str, headers: Headers) -> None:
        self.route.upstream_down = False
        self._tap.on_head(status, headers)
        self.pass_head(status, reason, end_to_end(headers))

    def on_body(self, data: bytes) -> None:
        self._tap.on_body(data)
        # An error's head waits for its message, which a client that hangs up on the status would cost us.
        if data or (self.exchange.status or 0) < 400:
            self.pass_body(data)

    def on_end(self, data: bytes, ending: Ending, fault: str | None) -> None:
        self.close(ending, fault, data)
        if ending is Ending.UNREACHABLE:
            if not self.route.upstream_down:
                self.route.upstream_down = True
                self.route.warn(fault or "")
            self.visit.refuse(502, "unreachable", fault or "")
        else:
            self.pass_end(data, whole=ending is Ending.COMPLETE)

    # To the client

    def pass_head(self, status: int, reason: str, headers: Headers) -> None:
        self.visit.start(status, reason, headers)

    def pass_body(self, data: bytes) -> None:
        self.visit.write(data)

    def pass_end(self, data: bytes, *, whole: bool) -> None:
        if whole:
            self.visit.finish(data)
        else:
            self.visit.write(data)
            self.visit.cut()

    def refuse(self, status: int, cause: Cause, message: str) -> None:
        self.exchange.notes["cause"] = cause
        self.close(Ending.REFUSED, message)
        self.visit.refuse(status, cause, message)

    def _refuse_too_large(self) -> None:
        limit = f"{self.route.max_body / (1 << 20):g} MB"
        self.refuse(
            413, Cause.BODY_TOO_LARGE, f"The request is over the limit of {limit}. Raise it with --max-body."
        )

    def _on_deadline(self) -> None:
        fault = f"The reply was not whole within --timeout {self.route.timeout:g} s."
        self.close(Ending.DEADLINE, fault)
        if self.visit.replying:
            self.visit.cut()
        else:
            self.visit.refuse(504, "timeout", fault)

    def close(self, ending: Ending, fault: str | None = None, last_piece: bytes = b"") -> None:
        if self._timer:
            self._timer.cancel()
        if self._transfer:
            self._transfer.cancel()
            self._transfer = None
        self._tap.close(ending, fault, last_piece)
