"""HTTP by hand, for tests that compare bytes."""

import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

PATIENCE = 30  # seconds: only a failing test waits this long
CHAT = "/v1/chat/completions"
CHAT_REQUEST = b'{"model":"m","messages":[{"role":"user","content":"Hello"}]}'
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def wait_for(condition):
    """Returns its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def chunk(data):
    """With no data, the last chunk."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def _message(first_line, headers, body):
    length = [] if body is None else [f"Content-Length: {len(body)}"]
    return "\r\n".join([first_line, *headers, *length, "", ""]).encode("latin-1") + (body or b"")


def request(body=CHAT_REQUEST, path=CHAT, *, method="POST", headers=(), host="127.0.0.1", version="1.1"):
    """A body of None leaves out Content-Length."""
    return _message(f"{method} {path} HTTP/{version}", [f"Host: {host}", *headers], body)


def response(body, status="200 OK", headers=("Content-Type: application/json",)):
    return _message(f"HTTP/1.1 {status}", headers, body)


@dataclass
class Message:
    head: bytes  # as it came, with the blank line
    body: bytes = b""  # without chunk framing

    @property
    def first_line(self):
        return self.head.decode("latin-1").partition("\r\n")[0]

    @property
    def status(self):
        return int(self.first_line.split()[1])

    @property
    def path(self):
        return self.first_line.split()[1]

    @property
    def headers(self):
        return self.head.decode("latin-1").split("\r\n")[1:-2]

    def header(self, name):
        pairs = (line.partition(":") for line in self.headers)
        return next((value.strip() for key, _, value in pairs if key.lower() == name), None)


class Peer:
    """Either end of a connection. A read that meets the connection's end raises EOFError."""

    def __init__(self, connection, timeout=PATIENCE):
        self.socket = connection
        connection.settimeout(timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.released = threading.Event()  # set by `shut`
        self._file = connection.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def shut(self):
        """Safe from any thread."""
        self.released.set()
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    def close(self):
        """For a handler: hangs up, and does not return."""
        raise EOFError

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def wait_closed(self):
        """Returns what still came."""
        rest = b""
        with suppress(ConnectionResetError):
            while piece := self._file.read1():
                rest += piece
        return rest

    def read(self, size):
        if len(data := self._file.read(size)) < size:
            raise EOFError(data)
        return data

    def _line(self):
        if not (line := self._file.readline()).endswith(b"\n"):
            raise EOFError(line)
        return line

    def read_head(self):
        head = self._line()
        while not head.endswith(b"\r\n\r\n"):
            head += self._line()
        return Message(head)

    def read_chunk(self):
        return self.read(int(self._line(), 16) + 2)[:-2]

    def read_body(self, message):
        if message.header("transfer-encoding"):
            message.body = b"".join(iter(self.read_chunk, b""))
        elif length := message.header("content-length"):
            message.body = self.read(int(length))
        elif message.head.startswith(b"HTTP/") and message.status not in (100, 204, 304):
            message.body = self.wait_closed()
        return message

    def receive(self):
        return self.read_body(self.read_head())

    def ask(self, data):
        self.send(data)
        return self.receive()


def connect(port):
    return Peer(socket.create_connection(("127.0.0.1", port)))


def ask(port, data=None):
    """One exchange on a connection of its own. By default, a plain chat turn."""
    with connect(port) as peer:
        return peer.ask(data or request())
