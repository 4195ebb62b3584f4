"""Records through mitmproxy, for a harness whose base URL cannot be changed."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path

from mitmproxy import ctx
from mitmproxy.connection import ConnectionState
from mitmproxy.http import HTTPFlow, Message
from mitmproxy.net.http.url import hostport
from mitmproxy.tools import cmdline, main
from mitmproxy.tools.dump import DumpMaster

from turntap.errors import InputError
from turntap.http.address import base_url
from turntap.http.headers import LABEL_HEADERS, PROXY_HEADERS, Headers, end_to_end_headers, header
from turntap.index.indexer_process import open_recorder
from turntap.proxy.exchange_recorder import ExchangeRecorder, read_labels
from turntap.store.recorder import Recorder, new_id
from turntap.wire.apis import detect_api
from turntap.wire.encoding import MAX_BODY
from turntap.wire.exchange import Ending, Exchange, infer_ending

_DEFAULT_OPTIONS = (
    *("--listen-host", "127.0.0.1"),
    *("--flow-detail", "0"),
    *("--set", "termlog_verbosity=warn"),
    *("--set", "connection_strategy=lazy"),  # or a dead server fails the tunnel, and no request is seen
    *("--set", "tcp_timeout=10000000"),  # a model may be silent for long
)


def run_mitmproxy(
    database: Path,
    run: str,
    *,
    port: int,
    options: Sequence[str],
    declared_tools: bytes | None,
    print_turns: bool,
    tell: Callable[[str], None],
) -> None:
    """Run mitmproxy with our addon, until SIGINT or SIGTERM."""

    class RecordingMaster(DumpMaster):  # type: ignore[misc]
        async def running(self) -> None:
            # Only once the port is ours, so that a mistake there leaves no file behind.
            recorder = resources.enter_context(open_recorder(database, tell, print_turns=print_turns))
            self.addons.add(RecordingAddon(recorder, run, declared_tools))
            await super().running()
            for line in _format_instructions(database, run):
                tell(line)

        async def done(self) -> None:
            await super().done()
            # Python 3.12's asyncio would print a traceback for each connection that is still open.
            logging.getLogger("asyncio").setLevel(logging.CRITICAL)

    arguments = [*_DEFAULT_OPTIONS, "--listen-port", str(port), *options]
    with ExitStack() as resources, redirect_stdout(sys.stderr):
        try:
            main.run(RecordingMaster, cmdline.mitmdump, arguments)
        except SystemExit as ended:
            if ended.code:
                message = "mitmproxy did not start. Correct the --port or option that it names."
                raise InputError(message) from None


def _format_instructions(database: Path, run: str) -> list[str]:
    addresses = ctx.master.addons.get("proxyserver").listen_addrs()
    if not addresses:  # as in mitmproxy's local mode
        return [f"Recording run {run} in {database}."]
    host, port, *_ = addresses[0]
    url = base_url(host, port)
    authority = Path(ctx.options.confdir).expanduser().absolute() / "mitmproxy-ca-cert.pem"
    return [
        f"Listening at {url}. Recording run {run} in {database}.",
        f"Start your harness with HTTPS_PROXY={url} SSL_CERT_FILE={authority}",
    ]


class RecordingAddon:
    """Records requests to a model's API, and lets all else stream by. mitmproxy finds its methods by name."""

    def __init__(self, recorder: Recorder, run: str, declared_tools: bytes | None) -> None:
        self._recorder = recorder
        self._run = run
        self._declared_tools = declared_tools
        self._in_flight: dict[str, ExchangeRecorder] = {}  # by mitmproxy's flow id

    def requestheaders(self, flow: HTTPFlow) -> None:
        flow.request.stream = detect_api(flow.request.method, flow.request.path) is None

    def request(self, flow: HTTPFlow) -> None:
        request = flow.request
        api = detect_api(request.method, request.path)
        if api is None:
            return
        headers = _read_headers(request)
        labels = read_labels("/", headers)  # the path is the real server's, so it holds none
        for name in LABEL_HEADERS:
            request.headers.pop(name, None)
        exchange = Exchange(
            id=new_id(),
            run=labels.run or self._run,
            episode_label=labels.episode,
            upstream=f"{request.scheme}://{hostport(request.scheme, request.host, request.port)}",
            connection=f"{self._recorder.name}.{flow.client_conn.id}",
            method=request.method,
            path=request.data.path.decode("latin-1"),
            request_headers=end_to_end_headers(headers, PROXY_HEADERS),
            request_body=request.raw_content or b"",
            declared_tools=self._declared_tools,
            started=request.timestamp_start,
        )
        self._in_flight[flow.id] = ExchangeRecorder(self._recorder, exchange, api, MAX_BODY)
        self._in_flight[flow.id].begin()

    def responseheaders(self, flow: HTTPFlow) -> None:
        flow.response.stream = True
        if recorder := self._in_flight.get(flow.id):
            headers = _read_headers(flow.response)
            recorder.on_head(flow.response.status_code, headers)
            flow.response.stream = partial(self._record_piece, flow.id, header(headers, "content-length"))

    def _record_piece(self, flow_id: str, length: str | None, data: bytes) -> bytes:
        if recorder := self._in_flight.get(flow_id):
            # With this piece the client has the reply whole, and `response` comes only afterwards.
            if length == str(recorder.reply_size + len(data)):
                self._in_flight.pop(flow_id).close(Ending.COMPLETE, last_piece=data)
            else:
                recorder.on_body(data)
        return data

    def response(self, flow: HTTPFlow) -> None:
        if flow.id in self._in_flight:
            self._in_flight.pop(flow.id).close(Ending.COMPLETE)

    def error(self, flow: HTTPFlow) -> None:
        if flow.id in self._in_flight:
            # Over HTTP/2, mitmproxy has the same words for either side's hang-up.
            client_gone = not flow.client_conn.state & ConnectionState.CAN_READ
            ending = Ending.CLIENT_LEFT if client_gone else infer_ending(flow.error.msg)
            fault = None if ending is Ending.CLIENT_LEFT else flow.error.msg
            self._in_flight.pop(flow.id).close(ending, fault)

    def done(self) -> None:
        while self._in_flight:
            _, recorder = self._in_flight.popitem()
            recorder.close(Ending.STOPPED)


def _read_headers(message: Message) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.fields]
