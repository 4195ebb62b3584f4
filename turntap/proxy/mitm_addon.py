"""The mitmproxy addon. It records requests to a model's API, and lets all else stream by unrecorded."""

from functools import partial

from mitmproxy.connection import ConnectionState
from mitmproxy.http import HTTPFlow, Message
from mitmproxy.net.http.url import hostport

from turntap.http.headers import FOR_THE_PROXY, LABEL_HEADERS, Headers, end_to_end, header
from turntap.proxy.labels import read_labels
from turntap.proxy.tap import Tap
from turntap.store.recorder import Recorder, new_id
from turntap.wire.apis import detect_api
from turntap.wire.encoding import MAX_BODY
from turntap.wire.exchange import Ending, Exchange, infer_ending


class Addon:
    """mitmproxy finds the public methods by their names."""

    def __init__(self, recorder: Recorder, run: str, declared_tools: bytes | None) -> None:
        self._recorder = recorder
        self._run = run
        self._declared_tools = declared_tools
        self._in_flight: dict[str, Tap] = {}

    def requestheaders(self, flow: HTTPFlow) -> None:
        flow.request.stream = detect_api(flow.request.method, flow.request.path) is None

    def request(self, flow: HTTPFlow) -> None:
        request = flow.request
        if (api := detect_api(request.method, request.path)) is None:
            return
        headers = _lines(request)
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
            request_headers=end_to_end(headers, FOR_THE_PROXY),
            request_body=request.raw_content or b"",
            declared_tools=self._declared_tools,
            started=request.timestamp_start,
        )
        tap = self._in_flight[flow.id] = Tap(self._recorder, exchange, api, MAX_BODY)
        tap.begin()

    def responseheaders(self, flow: HTTPFlow) -> None:
        flow.response.stream = True
        if tap := self._in_flight.get(flow.id):
            headers = _lines(flow.response)
            tap.on_head(flow.response.status_code, headers)
            flow.response.stream = partial(self._pass_on, flow.id, header(headers, "content-length"))

    def _pass_on(self, flow_id: str, length: str | None, data: bytes) -> bytes:
        if tap := self._in_flight.get(flow_id):
            # With this piece the client has the reply whole, and `response` comes only afterwards.
            if length and length == str(tap.size + len(data)):
                self._in_flight.pop(flow_id).close(Ending.COMPLETE, last_piece=data)
            else:
                tap.on_body(data)
        return data

    def response(self, flow: HTTPFlow) -> None:
        if tap := self._in_flight.pop(flow.id, None):
            tap.close(Ending.COMPLETE)

    def error(self, flow: HTTPFlow) -> None:
        if tap := self._in_flight.pop(flow.id, None):
            # Over HTTP/2, mitmproxy has the same words for either side's hang-up.
            gone = not flow.client_conn.state & ConnectionState.CAN_READ
            ending = Ending.CLIENT_LEFT if gone else infer_ending(flow.error.msg)
            tap.close(ending, None if ending is Ending.CLIENT_LEFT else flow.error.msg)

    def done(self) -> None:
        while self._in_flight:
            self._in_flight.popitem()[1].close(Ending.STOPPED)


def _lines(message: Message) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.fields]
