"""The soak's upstream and collector, both of which can go away and come back on the same port."""

import gzip
import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.soak.load import APIS, MODEL_WITHOUT_TOOLS, NUMBER_HEADER, SentRequest, write_text_call
from tests.support.replies import encoded
from tests.support.server_replies import Output, server_reply
from tests.support.sockets import Message, Peer, chunk, response

_PIECES = 3  # of a stream
_PIECE_GAP = 0.03


class RestartableServer:
    """Answers each connection in a thread, between `start` and `stop`."""

    def __init__(self) -> None:
        self._holder = self._bind(0)  # so that nothing else takes the port while we are away
        self.port = self._holder.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.starts = 0
        self._peers: set[Peer] = set()
        self._listener: socket.socket | None = None

    def answer(self, sent: Message, peer: Peer) -> None:
        raise NotImplementedError

    def set_up(self, is_up: bool) -> None:
        if is_up and not self._listener:
            self._listener, self.starts = self._bind(self.port), self.starts + 1
            self._listener.listen(128)
            threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()
        elif self._listener and not is_up:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._listener = None
            for peer in self._peers.copy():
                peer.shut()

    def _bind(self, port: int) -> socket.socket:
        made = socket.socket()
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind(("127.0.0.1", port))
        return made

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0],), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError, EOFError), Peer(connection, timeout=None) as peer:
            self._peers.add(peer)
            try:
                while True:
                    self.answer(peer.receive(), peer)
            finally:
                self._peers.discard(peer)


class Upstream(RestartableServer):
    """Passes for llama.cpp, and answers each request as the ledger says."""

    def __init__(self, ledger: Mapping[int, SentRequest]) -> None:
        super().__init__()
        self._ledger = ledger

    def answer(self, sent: Message, peer: Peer) -> None:
        if not (number := sent.header(NUMBER_HEADER)):
            props = {"build_info": f"b{self.starts}", "default_generation_settings": {"n_ctx": 1 << 20}}
            is_props = sent.path == "/props"
            return peer.send(response(encoded(props)) if is_props else response(b"{}", "404 Not Found"))
        entry, body = self._ledger[int(number)], json.loads(sent.body)
        if body["model"] == MODEL_WITHOUT_TOOLS and body.get("tools"):
            entry.replies.append(
                encoded({"error": {"code": 500, "message": "tools param requires --jinja flag"}})
            )
            return peer.send(response(entry.replies[-1], "500 Internal Server Error"))
        reply = _write_reply(entry, has_tools=bool(body.get("tools")), streamed=bool(body.get("stream")))
        entry.replies.append(reply)
        entry.arrived.set()
        if not body.get("stream"):
            time.sleep(_PIECE_GAP)
            if not entry.hangs_up:
                peer.send(response(reply))
            return None
        kind = "application/x-ndjson" if entry.api == "ollama" else "text/event-stream"
        peer.send(response(None, headers=(f"Content-Type: {kind}", "Transfer-Encoding: chunked")))
        size = len(reply) // _PIECES + 1
        for start in range(0, len(reply), size):
            peer.send(chunk(reply[start : start + size]))
            if entry.hangs_up:
                return None
            time.sleep(_PIECE_GAP)
        return peer.send(chunk(b""))


def _write_reply(entry: SentRequest, *, has_tools: bool, streamed: bool) -> bytes:
    call = entry.said.calls[0] if entry.said.calls else None
    if call and has_tools and not entry.call_in_text:
        output = Output(calls=((call.name, json.dumps(call.arguments)),), step=8)
    else:
        output = Output(text=write_text_call(call) if call else entry.said.text, step=8)
    reply: bytes = server_reply(APIS[entry.api], output, streamed)
    reply = reply.replace(b"own_0", call.id.encode()) if call else reply
    return reply.replace(b"own_id", b"reply_%08d" % entry.number)


class Collector(RestartableServer):
    """Takes OTLP over HTTP, and counts the spans of each turn."""

    def __init__(self) -> None:
        super().__init__()
        self.delay = 0.0
        self.spans: Counter[str] = Counter()

    def answer(self, sent: Message, peer: Peer) -> None:
        if peer.released.wait(self.delay):
            return
        body = gzip.decompress(sent.body) if sent.header("content-encoding") == "gzip" else sent.body
        posted = ExportTraceServiceRequest.FromString(body)
        spans = (span for each in posted.resource_spans for scope in each.scope_spans for span in scope.spans)
        attributes = (attribute for span in spans for attribute in span.attributes)
        self.spans.update([each.value.string_value for each in attributes if each.key == "turntap.turn"])
        peer.send(response(b"", headers=("Content-Type: application/x-protobuf",)))
