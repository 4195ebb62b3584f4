"""Classifying the backlog, with real worker processes."""

import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from benchmarks.fleet import RECORDING, REPLAY, Fleet
from tests.support import episodes
from tests.support.sockets import wait_for
from tests.support.travel import contents
from turntap.index import backlog, indexer, worker_pool
from turntap.index.live_store import LiveStore
from turntap.index.open_store import open_store
from turntap.log import configure_log
from turntap.store import database
from turntap.store.recorder import Recorder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    db, fleet = tmp_path_factory.mktemp("fleet") / "turntap.db", Fleet()
    with open_store(db, print, create=True), Recorder(db, print) as recorder:
        fleet.introduce(recorder)
        assert all(map(recorder.write_exchange, fleet.night(150)))
    return db, contents(db)


@pytest.fixture
def expected(original, db, monkeypatch, interruptible):
    """The database is as an older classifier left it, and is large enough for workers."""
    shutil.copy(original[0], db)
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript("UPDATE state SET value = 0 WHERE name = 'classifier'; DROP TABLE link_keys")
    for name, value in (("BATCH_SIZE", 40), ("MIN_FOR_WORKERS", 50), ("usable_cores", lambda: 2)):
        monkeypatch.setattr(backlog, name, value)
    return original[1]


@pytest.fixture
def pools(monkeypatch):
    made = []
    monkeypatch.setattr(
        backlog, "WorkerPool", lambda *given: made.append(worker_pool.WorkerPool(*given)) or made[-1]
    )
    return made


def classify(db, after_first_batch=lambda: None):
    """Classify the backlog. Return the total that was announced, and the steps."""
    reported = []

    def advance(steps):
        if steps:
            reported.append(steps)
            if len(reported) == 2:
                after_first_batch()

    @contextmanager
    def progress(total, _label):
        reported.append(total)
        yield advance

    with open_store(db, print, progress=progress):
        return reported[0], reported[1:]


def test_the_workers_classify_everything_and_find_what_one_process_did(db, expected, monkeypatch):
    monkeypatch.setattr(
        worker_pool, "classify_batch", lambda *_: pytest.fail("This process classified a batch.")
    )
    total, steps = classify(db)
    assert total == sum(steps) == len(expected["exchanges"])
    assert contents(db) == expected


def test_an_interruption_keeps_what_was_done(db, expected, pools):
    with pytest.raises(KeyboardInterrupt):
        classify(db, lambda: signal.raise_signal(signal.SIGINT))
    assert [process.poll() for process in pools[0].processes] == [-signal.SIGKILL] * 2
    assert classify(db)[0] == len(expected["exchanges"]) - backlog.BATCH_SIZE
    assert contents(db) == expected


@pytest.mark.parametrize("killed", [1, 2])
def test_the_work_goes_on_when_a_worker_dies(db, expected, pools, killed):
    classify(db, lambda: [os.kill(process.pid, signal.SIGKILL) for process in pools[0].processes[:killed]])
    assert contents(db) == expected


def test_another_process_may_take_over_midway(db, expected):
    classify(db, lambda: contents(db))
    assert contents(db) == expected


def test_the_work_is_taken_back_from_another_indexer_that_stalls(db, expected, monkeypatch):
    def another_does_a_batch():
        with pytest.raises(KeyboardInterrupt):
            classify(db, lambda: signal.raise_signal(signal.SIGINT))

    monkeypatch.setattr(backlog, "_STALL_TIMEOUT", 0.3)
    total, steps = classify(db, another_does_a_batch)
    assert sum(steps) == total - backlog.BATCH_SIZE
    assert contents(db) == expected


def test_large_bodies_make_small_batches(db, expected, monkeypatch):
    monkeypatch.setattr(backlog, "usable_cores", lambda: 1)
    for module in (worker_pool, backlog):
        monkeypatch.setattr(module, "MAX_BATCH_BYTES", 50_000)
    total, steps = classify(db)
    assert (sum(steps), max(steps) < backlog.BATCH_SIZE / 2) == (total, True)
    assert contents(db) == expected


def test_a_damaged_body_costs_one_exchange(db, expected, cli):
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(
            "UPDATE chunks SET data = x'00' WHERE id = (SELECT max(response_body) FROM exchanges)"
        )
    result = cli("report", "--format", "json")
    assert (result.status, result.json["unclassified"], "Traceback" in result.err) == (0, 1, False)


def test_a_backlog_behind_a_lock_is_reported(db, expected, cli, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        classify(db, lambda: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(database, "LOCK_WAIT", 0.05)
    monkeypatch.setattr(backlog, "usable_cores", lambda: 1)
    with closing(sqlite3.connect(db)) as other:
        other.execute("BEGIN IMMEDIATE")
        warnings = cli("report", "--format", "json").json["warnings"]
        waiting = sum(int(each["detail"].split()[0]) for each in warnings if each["code"] == "waiting")
        assert waiting == len(expected["exchanges"]) - backlog.BATCH_SIZE
        for command in ("report", "diagnose"):
            result = cli(command, REPLAY)
            assert ("INCOMPLETE" in result.out + result.err, "empty" in result.out + result.err) == (
                True,
                False,
            )


def test_batches_classified_ahead_are_dropped_when_a_look_up_changes(db, expected):
    def learn():
        with closing(sqlite3.connect(db)) as connection, connection:
            connection.execute("UPDATE lookups SET asked = asked + 1, stack = replace(stack, '0.10.2', '9')")

    classify(db, learn)
    turns = [turn for turn in contents(db)["turns"].values() if turn.run == RECORDING]
    assert 0 < sum(turn.stack.version != "9" for turn in turns) <= backlog.BATCH_SIZE


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_line_reports_a_backlog_and_an_interruption(cli, expected, monkeypatch, stop):
    with monkeypatch.context() as interrupted:
        interrupted.setattr(backlog.VerdictWriter, "add", lambda *_: signal.raise_signal(stop))
        stopped = cli("runs")
    assert (stopped.status, stopped.out) == (3, "")
    assert stopped.err.endswith("Interrupted. Nothing is lost: the next command goes on from here.\n")
    assert cli("runs").err == f"{len(expected['exchanges'])} exchanges are waiting to be classified.\n"


def test_a_workers_log_reaches_stderr(db, expected, pools, capfd):
    configure_log(verbose=True)
    try:
        classify(db)
    finally:
        configure_log()
    log = capfd.readouterr().err
    assert all(
        f"[{each.pid}] turntap.index.worker_pool: Worker started" in log for each in pools[0].processes
    )
    assert "Classifying a backlog of" in log


@pytest.mark.parametrize("ending", ["mid-request", "before the reply", "Ctrl-C"])
def test_a_worker_whose_parent_goes_prints_nothing(original, ending):
    command = [sys.executable, "-m", worker_pool.__name__, original[0]]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as worker:
        request = pickle.dumps([1, 2])
        if ending == "before the reply":
            worker.stdout.close()
        worker.stdin.write(request[:-3] if ending == "mid-request" else request)
        if ending == "Ctrl-C":
            worker.stdout.read(1)
            worker.send_signal(signal.SIGINT)
        worker.stdin.close()
        assert worker.stderr.read() == b""


@pytest.mark.parametrize("run", ["new", RECORDING])
def test_beside_a_recorder_a_new_turn_waits_only_for_its_own_run(db, expected, monkeypatch, run):
    monkeypatch.setattr(indexer, "_LIVE_SHARE", 0)
    with Recorder(db, print) as recorder, closing(LiveStore(db, recorder.name, 0, print)) as live:
        live.catch_up(recording=True)
        recorder.write_exchange(turn := episodes.turn(run))
        store = live.catch_up(recording=True)
        assert store.exchange(turn.id).run == run
        assert bool(store.attempt_ids(turn.id)) == (run == "new")
        assert sum(each.waiting for each in store.runs()) > backlog.BATCH_SIZE
        wait_for(lambda: not any(each.waiting for each in live.catch_up(recording=True).runs()))
    turns = contents(db)["turns"]
    assert turns.pop(turn.id) and turns == expected["turns"]
