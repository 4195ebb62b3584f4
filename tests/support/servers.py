"""A scripted upstream on a real socket, and real turntap processes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

from tests.support.sockets import Peer, response, wait_for
from turntap.index.open_store import open_store
from turntap.wire.exchange import Exchange

TURNTAP = [sys.executable, "-m", "turntap"]
CHAT_REPLY = json.dumps(
    {
        "model": "m",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}],
    }
).encode()


def answer_chat(request, peer):
    peer.send(response(CHAT_REPLY))


class ScriptedUpstream:
    """`with ScriptedUpstream(handler) as upstream`, then use `upstream.url`.

    `handler(request, peer)` runs in the connection's own thread for each request, and may be replaced at any
    time. It can `peer.send` any bytes, hang with `peer.wait_closed()`, or cut with `peer.close()` or
    `peer.reset()`. With `read_bodies` off, it is called after the head, and may `peer.read_body(request)`.
    """

    def __init__(self, handler=answer_chat, *, tls=None):
        self.handler = handler
        self.read_bodies = True
        self.requests = []
        self.peers = []
        self._tls = tls
        self._threads = []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        self._stopping = False
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        socket.create_connection(("127.0.0.1", self.port)).close()  # wakes `accept`
        self._acceptor.join()
        self._listener.close()
        self.hang_up()

    def hang_up(self):
        """Ends every open connection."""
        for peer in list(self.peers):
            peer.shut()
        while self._threads:
            self._threads.pop().join(5)

    def _accept(self):
        while True:
            connection, _ = self._listener.accept()
            if self._stopping:
                return connection.close()
            thread = threading.Thread(target=self._serve, args=(connection,), daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self, connection):
        with connection, suppress(OSError, EOFError):
            secured = self._tls.wrap_socket(connection, server_side=True) if self._tls else connection
            with Peer(secured, timeout=None) as peer:
                self.peers.append(peer)
                while True:
                    request = peer.read_head()
                    if self.read_bodies:
                        peer.read_body(request)
                    self.requests.append(request)
                    self.handler(request, peer)


class Process:
    """A turntap command, with its output gathered as it comes."""

    def __init__(self, *arguments, env=None, **popen):
        self.popen = subprocess.Popen(
            [*TURNTAP, *map(str, arguments)],
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **popen,
        )
        self.pid = self.popen.pid
        self.output = ""
        self._reader = threading.Thread(target=self._gather, daemon=True)
        self._reader.start()

    def _gather(self):
        with self.popen.stdout as lines:
            for line in lines:
                self.output += line.decode(errors="replace")

    def wait_for_output(self, pattern):
        wait_for(lambda: re.search(pattern, self.output) or not self._reader.is_alive())
        found = re.search(pattern, self.output)
        assert found, self.output
        return found

    def wait(self):
        """The exit status, once all the output is in."""
        status = self.popen.wait(60)
        self._reader.join(60)
        return status

    def stop(self):
        self.popen.terminate()
        return self.wait()

    def kill(self):
        """kill -9, for it and its children."""
        if self.popen.returncode is None or self._reader.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()


@contextmanager
def listening(*arguments, **options):
    """Any command that prints the loopback URL at which it listens. Gives a `Process` with `url` and `port`."""
    process = Process(*arguments, **options)
    try:
        found = process.wait_for_output(r"(?m)^(?!Nothing).*? at (http://127\.0\.0\.1:(\d+))")
        process.url, process.port = found[1], int(found[2])
        yield process
        process.stop()
        assert "Traceback" not in process.output, process.output
    finally:
        process.kill()


def stored(db):
    """Every exchange in a database, as the next command would find it."""
    with open_store(db, print) as store:
        found = [record for record in store.records() if isinstance(record, Exchange)]
    return sorted(found, key=lambda exchange: exchange.started)


def serving(upstream, db, *arguments, identify=False, **options):
    """`with serving(upstream.url, db) as proxy`: a real `turntap serve`, at `proxy.url`."""
    flags = ["--port", 0, "--upstream", upstream, "--db", db, "--identify" if identify else "--no-identify"]
    return listening("serve", *flags, *arguments, **options)
