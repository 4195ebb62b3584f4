"""Serves the scripted stack over HTTP, on loopback."""

import json
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.agents.faults import LLAMA_CPP, OLLAMA, Fault
from tests.agents.model import Output
from tests.agents.prompt import APIS, MESSAGES, read_prompt
from tests.agents.replies import WRITERS, event
from tests.agents.stack import ScriptedStack, StackError

SLOW_CALL_SECONDS = 12


class ScriptedServer(ThreadingHTTPServer):
    def __init__(self, scenario):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.stack = ScriptedStack(scenario)
        self.received = []  # the body of each request to one of the APIs


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def version_string(self):
        return LLAMA_CPP if self.server.stack.name == LLAMA_CPP else ""

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, body = self.path.partition("?")[0], json.loads(raw or "{}")
        if path in APIS and self.command == "POST":
            self.server.received.append(raw)
            self._complete(path, body)
        elif found := self.server.stack.look_up(path, body):
            self._send(200, found)
        else:
            self._send(404, self._error(path, StackError(None, 404, "File Not Found")))

    do_GET = do_HEAD = do_POST

    def _complete(self, api, body):
        stack = self.server.stack
        slow_before = stack.played[Fault.SLOW_CALL]
        try:
            whole, events = WRITERS[api](body, *stack.generate(read_prompt(api, body)))
        except StackError as error:
            stack.played[error.fault] += 1
            fields = self._error(api, error)
            if not (error.while_generating and body.get("stream")):
                return self._send(error.status, fields)
            opening = WRITERS[api](body, Output(), 1, 0)[1][0]
            events = [opening, event(({"type": "error"} if api == MESSAGES else {}) | fields)]
        else:
            if not body.get("stream"):
                return self._send(200, whole)
        is_slow = stack.played[Fault.SLOW_CALL] > slow_before
        return self._stream(events, SLOW_CALL_SECONDS / len(events) if is_slow else 0)

    def _error(self, api, error):
        kind = {400: "invalid_request_error", 404: "not_found_error", 500: "server_error"}[error.status]
        if self.server.stack.name != OLLAMA:
            return {"error": {"code": error.status, "message": str(error), "type": kind}}
        return ({"type": "error"} if api == MESSAGES else {}) | {
            "error": {"message": str(error), "type": kind}
        }

    def _send(self, status, fields):
        data = json.dumps(fields).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": len(data)})
        if self.command != "HEAD":
            self.wfile.write(data)

    def _stream(self, events, pause):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for data in map(str.encode, [*events, ""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            time.sleep(pause)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
