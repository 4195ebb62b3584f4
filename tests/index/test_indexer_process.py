"""The thread that starts another indexer when one dies."""

import os
import signal

import pytest

from tests.support.sockets import wait_for
from turntap.index import indexer_process

pytestmark = pytest.mark.server


def test_it_never_gives_up_and_waits_longer_each_time(db, monkeypatch):
    monkeypatch.setattr(indexer_process, "_RESTART_DELAY", 0.001)
    monkeypatch.setattr(indexer_process, "_MAX_RESTART_DELAY", 0.02)
    monkeypatch.setattr(indexer_process, "_STABLE_TIME", 1e9)
    start, restart_after = indexer_process.Popen, indexer_process._IndexerProcess._restart_after
    started, delays, warnings = [], [], []

    def start_and_kill(*arguments, **options):
        started.append(start(*arguments, **options) if len(started) != 3 else None)
        if started[-1] is None:
            raise OSError("no memory")
        if len(started) < 10:
            os.kill(started[-1].pid, signal.SIGKILL)
        return started[-1]

    def note_delay(self, delay):
        delays.append(delay)
        return restart_after(self, delay)

    monkeypatch.setattr(indexer_process, "Popen", start_and_kill)
    monkeypatch.setattr(indexer_process._IndexerProcess, "_restart_after", note_delay)
    with indexer_process.open_recorder(db, warnings.append, print_turns=False):
        wait_for(lambda: len(started) == 10)
    assert delays == [0.001, 0.002, 0.004, 0.008, 0.016, 0.02, 0.02, 0.02]
    assert (started[-1].returncode, len(warnings)) == (0, 1)
