"""Answers /metrics on a port of its own. It shares the proxy's event loop, and writes each answer in a thread."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import orjson

from turntap.http.access import AccessPolicy
from turntap.http.address import base_url
from turntap.http.server import Server, ServerRequest
from turntap.index.subscriptions import Subscription
from turntap.metrics.exposition import CONTENT_TYPE, MetricSpec, write_metrics
from turntap.metrics.health import CountingRecorder
from turntap.metrics.tally import Key
from turntap.metrics.totals import Totals
from turntap.store.recorder import Recorder
from turntap.version import __version__
from turntap.wire.types import Json

_PATH = "/metrics"


class MetricsServer:
    """One recorder's metrics. Give `open_recorder` its `subscription` and its `new_recorder`."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.url: str | None = None  # once it listens
        self.subscription = Subscription("turntap.metrics.tally:TurnTally", on_report=self._take_report)
        self.extra: list[Callable[[], Iterable[tuple[MetricSpec, float]]]] = []  # called in a thread
        self._totals = Totals()
        self._recorder: CountingRecorder | None = None
        self._writing: asyncio.Future[bytes] | None = None

    def new_recorder(self, database: Path, warn: Callable[[str], None]) -> Recorder:
        self._recorder = CountingRecorder(database, warn)
        return self._recorder

    @asynccontextmanager
    async def listening(self, policy: AccessPolicy) -> AsyncIterator[None]:
        server = Server(
            self._accept, policy, lambda _, message: orjson.dumps({"error": f"turntap: {message}"})
        )
        port = await server.listen(policy.host, self.port, "--metrics-port")
        self.url = base_url(policy.host, port) + _PATH
        async with aclosing(server):
            yield

    def _take_report(self, report: Json) -> None:
        self._totals.add(report)
        if self._recorder and report["is_drained"]:
            self._recorder.note_caught_up()

    def _accept(self, request: ServerRequest) -> "_Scrape | None":
        if request.method not in ("GET", "HEAD") or request.target.partition("?")[0].rstrip("/") != _PATH:
            request.refuse(404, "not_found", f"This port serves only GET {_PATH}. Point a harness at --port.")
            return None
        if self._writing is None or self._writing.done():  # scrapes that overlap share one answer
            # Read before the totals, so that a backlog of 0 never comes with counts from before it.
            health = self._recorder.read_health() if self._recorder else {}
            self._writing = asyncio.get_running_loop().run_in_executor(None, self._write, health)
        return _Scrape(request, self._writing)

    def _write(self, health: dict[Key, float]) -> bytes:
        values = self._totals.read() | health | {("version", __version__): 1.0}
        return write_metrics(values, [metric for read in self.extra for metric in read()])


class _Scrape:
    """The `RequestHandler` of one scrape."""

    def __init__(self, request: ServerRequest, body: asyncio.Future[bytes]) -> None:
        self._request, self._body = request, body
        self._is_wanted = True

    def on_upload(self, data: bytes, *, last: bool) -> None:
        if last:
            self._body.add_done_callback(self._answer)

    def on_download_blocked(self, blocked: bool) -> None:
        """Do nothing: the answer is one piece."""

    def on_disconnect(self, *, stopped: bool) -> None:
        self._is_wanted = False

    def _answer(self, body: asyncio.Future[bytes]) -> None:
        if not self._is_wanted:
            return
        self._is_wanted = False
        if error := body.exception():
            self._request.refuse(500, "metrics_failed", f"The metrics could not be written: {error!r}")
        else:
            self._request.answer(200, [("Content-Type", CONTENT_TYPE)], body.result())
