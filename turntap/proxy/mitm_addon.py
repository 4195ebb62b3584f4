"""The mitmproxy addon. It records requests to a model's API, and lets all else stream by unrecorded."""

import time

from mitmproxy.connection import ConnectionState
from mitmproxy.http import HTTPFlow, Message
from mitmproxy.net.http.url import hostport

from turntap.proxy.labels import LABEL_HEADERS, read_labels
from turntap.store.recorder import Recorder, new_id
from turntap.wire.apis import LAST_EVENT, api_of
from turntap.wire.encoding import MAX_BODY
from turntap.wire.endings import ending_of
from turntap.wire.exchange import Ending, Exchange, Headers, header
from turntap.wire.http import end_to_end
from turntap.wire.neutral import Api

_NOT_STORED = LABEL_HEADERS | {"host", "expect"}
_UNSAVED_LIMIT = 32 << 10
_OVERLAP = 32  # longer than any mark of a last event, which two reads may share


class Addon:
    """mitmproxy finds these methods by their names."""

    def __init__(self, recorder: Recorder, run: str, declared_tools: bytes | None) -> None:
        self._recorder = recorder
        self._run = run
        self._declared_tools = declared_tools
        self._in_flight: dict[str, _Tap] = {}

    def requestheaders(self, flow: HTTPFlow) -> None:
        flow.request.stream = api_of(flow.request.method, flow.request.path) is None

    def request(self, flow: HTTPFlow) -> None:
        request = flow.request
        if (api := api_of(request.method, request.path)) is None:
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
            request_headers=end_to_end(headers, _NOT_STORED),
            request_body=request.raw_content or b"",
            declared_tools=self._declared_tools,
            started=request.timestamp_start,
        )
        self._recorder.begin(exchange)
        self._in_flight[flow.id] = _Tap(self._recorder, exchange, api)

    def responseheaders(self, flow: HTTPFlow) -> None:
        if tap := self._in_flight.get(flow.id):
            tap.exchange.status, tap.exchange.response_headers = (
                flow.response.status_code,
                _lines(flow.response),
            )
        flow.response.stream = tap.pass_on if tap else True

    def response(self, flow: HTTPFlow) -> None:
        if tap := self._in_flight.pop(flow.id, None):
            tap.close(Ending.COMPLETE)

    def error(self, flow: HTTPFlow) -> None:
        if tap := self._in_flight.pop(flow.id, None):
            # Over HTTP/2, mitmproxy has the same words for either side's hang-up.
            gone = not flow.client_conn.state & ConnectionState.CAN_READ
            ending = Ending.CLIENT_LEFT if gone else ending_of(flow.error.msg)
            tap.close(ending, None if ending is Ending.CLIENT_LEFT else flow.error.msg)

    def done(self) -> None:
        while self._in_flight:
            self._in_flight.popitem()[1].close(Ending.STOPPED)


class _Tap:
    """A reply on its way to the client."""

    def __init__(self, recorder: Recorder, exchange: Exchange, api: Api) -> None:
        self.exchange = exchange
        self._recorder = recorder
        self._marks = LAST_EVENT[api]
        self._unsaved = bytearray()
        self._size = 0
        self._may_be_whole = False
        self._closed = False

    def pass_on(self, data: bytes) -> bytes:
        exchange = self.exchange
        if self._closed:
            return data
        exchange.note_arrival(data, time.time())
        start = max(len(self._unsaved) - _OVERLAP, 0)
        self._unsaved += data[: max(MAX_BODY - self._size, 0)]
        self._size += len(data)
        if self._size > MAX_BODY:
            exchange.notes["reply_truncated"] = True
        self._may_be_whole |= any(self._unsaved.find(mark, start) >= 0 for mark in self._marks)
        # The disk must have a reply before the client can take it for whole.
        if header(exchange.response_headers, "content-length") == str(self._size):
            self.close(Ending.COMPLETE)
        elif self._may_be_whole or len(self._unsaved) > _UNSAVED_LIMIT:
            size = len(self._unsaved) - (0 if self._may_be_whole else _OVERLAP)
            self._recorder.progress(exchange, bytes(self._unsaved[:size]))
            del self._unsaved[:size]
        return data

    def close(self, ending: Ending, fault: str | None = None) -> None:
        if not self._closed:
            self._closed, exchange = True, self.exchange
            exchange.ended, exchange.ending, exchange.fault = time.time(), ending, fault
            self._recorder.end(exchange, bytes(self._unsaved))


def _lines(message: Message) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.fields]
