"""The `rig` fixture: one real proxy before a scripted upstream, shared by the tests of forwarding."""

import time
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

import pytest

from tests.support.servers import Process, ScriptedUpstream, answer_chat, serving, stored
from tests.support.sockets import PATIENCE, ask, connect, request, wait_for
from turntap.index.open_store import open_store


@dataclass
class Rig:
    """A proxy before a scripted upstream. It sees only what the present test sent."""

    upstream: ScriptedUpstream
    proxy: Process
    db: Path
    since: float = 0.0

    def script(self, handler):
        self.upstream.handler = handler

    def reply_with(self, data):
        self.script(lambda _, peer: peer.send(data))

    def ask(self, data=None):
        return ask(self.proxy.port, data)

    def connect(self):
        return connect(self.proxy.port)

    def take_over(self, client, data=None):
        """Send a request, and give the upstream's end of the connection to the test."""
        taken = SimpleQueue()

        def hand_over(_, peer):
            peer.socket.settimeout(PATIENCE)
            taken.put(peer)
            peer.released.wait()
            peer.close()

        self.script(hand_over)
        client.send(data or request())
        return taken.get(timeout=PATIENCE)

    def exchanges(self, count=1):
        def new():
            found = [exchange for exchange in stored(self.db) if exchange.started >= self.since]
            return len(found) >= count and found

        found = wait_for(new)
        assert len(found) == count
        return found

    def turns(self):
        with open_store(self.db, print) as store:
            return [turn for turn in store.turns() if turn.started >= self.since]


@pytest.fixture(scope="session")
def _shared_rig(tmp_path_factory):
    db = tmp_path_factory.mktemp("rig") / "turntap.db"
    with (
        ScriptedUpstream() as upstream,
        serving(upstream.url, db, "--allow-host", "host.docker.internal", cwd=db.parent) as proxy,
    ):
        yield Rig(upstream, proxy, db)


@pytest.fixture
def rig(_shared_rig):
    rig = _shared_rig
    rig.upstream.hang_up()
    rig.upstream.handler, rig.upstream.read_bodies = answer_chat, True
    rig.upstream.requests.clear()
    rig.upstream.peers.clear()
    rig.since = time.time()
    yield rig
    with open_store(rig.db, print) as store:  # or the next test's turns would pass for retries
        store.prune([run.name for run in store.runs()])
