"""Classifying again, with real processes working ahead."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest

from benchmarks.fleet import RECORDING, Fleet
from tests.support.travel import contents
from turntap.store import backlog, crew
from turntap.store.recorder import Recorder
from turntap.store.store import open_store


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    db, fleet = tmp_path_factory.mktemp("fleet") / "turntap.db", Fleet()
    with open_store(db, print, create=True), Recorder(db, print) as recorder:
        fleet.introduce(recorder)
        assert all(map(recorder.whole, fleet.night(150)))
    return db, contents(db)


@pytest.fixture
def expected(original, db, monkeypatch):
    """The database is as an older classifier left it, and is large enough for a crew."""
    shutil.copy(original[0], db)
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript("UPDATE state SET value = 0 WHERE name = 'classifier'; DROP TABLE link_keys")
    for name, value in (("BATCH", 40), ("WORTH_A_CREW", 50), ("usable_cores", lambda: 2)):
        monkeypatch.setattr(backlog, name, value)
    return original[1]


@pytest.fixture
def crews(monkeypatch):
    made = []
    monkeypatch.setattr(backlog, "Crew", lambda *given: made.append(crew.Crew(*given)) or made[-1])
    return made


def classify(db, after_first_batch=lambda: None):
    """Returns the total that was announced, and the steps."""
    told = []

    def advance(steps):
        told.append(steps)
        if len(told) == 2:
            after_first_batch()

    @contextmanager
    def progress(total):
        told.append(total)
        yield advance

    with open_store(db, print, progress=progress):
        return told[0], told[1:]


def test_the_crew_does_all_the_judging_and_finds_what_one_process_did(db, expected, monkeypatch):
    judged_here = []
    monkeypatch.setattr(backlog, "assess_all", lambda _, seqs: judged_here.extend(seqs) or {})
    total, steps = classify(db)
    assert (total, sum(steps), judged_here) == (len(expected["exchanges"]), total, [])
    assert contents(db) == expected


def test_an_interruption_keeps_what_was_done(db, expected, crews):
    with pytest.raises(KeyboardInterrupt):
        classify(db, lambda: signal.raise_signal(signal.SIGINT))
    assert [process.poll() for process in crews[0]._all] == [-signal.SIGKILL] * 2
    assert classify(db)[0] == len(expected["exchanges"]) - backlog.BATCH
    assert contents(db) == expected


@pytest.mark.parametrize("killed", [1, 2])
def test_a_process_that_dies_is_done_without(db, expected, crews, killed):
    classify(db, lambda: [os.kill(process.pid, signal.SIGKILL) for process in crews[0]._all[:killed]])
    assert contents(db) == expected


def test_another_process_may_take_over_midway(db, expected):
    classify(db, lambda: contents(db))
    assert contents(db) == expected


def test_what_was_judged_ahead_is_dropped_when_more_is_learned(db, expected):
    def learn():
        with closing(sqlite3.connect(db)) as connection, connection:
            connection.execute("UPDATE lookups SET asked = asked + 1, stack = replace(stack, '0.10.2', '9')")

    classify(db, learn)
    turns = [turn for turn in contents(db)["turns"].values() if turn.run == RECORDING]
    assert 0 < sum(turn.stack.version != "9" for turn in turns) <= backlog.BATCH


def test_the_command_line_tells_of_it_and_of_an_interruption(cli, expected, monkeypatch):
    with monkeypatch.context() as interrupted:
        interrupted.setattr(backlog.Deriver, "add", lambda *_: signal.raise_signal(signal.SIGINT))
        stopped = cli("runs")
    assert (stopped.status, stopped.out) == (3, "")
    assert stopped.err.endswith("Interrupted. Nothing is lost: the next command goes on from here.\n")
    assert cli("runs").err == f"{len(expected['exchanges'])} exchanges are waiting to be classified.\n"
