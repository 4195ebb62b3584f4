"""Recording goes on, and says so once, when its database or spool is deleted, moved or replaced."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import recordings
from tests.support.episodes import turn
from tests.support.servers import Process, ScriptedUpstream, answer_chat, stored
from tests.support.sockets import wait_for
from turntap.classify.stack_info import StackInfo
from turntap.index.indexer_process import open_recorder
from turntap.index.live_store import LiveStore
from turntap.index.open_store import open_store
from turntap.store import spool
from turntap.store.database import DatabaseMovedError, connect, transaction
from turntap.store.recorder import Recorder
from turntap.store.store import prepare_database

DB, OTHER = Path("here/a.db"), Path("other.db")


def other_database():
    recordings.spool(OTHER, [turn("other")])
    stored(OTHER)
    return OTHER


def swap_spool_for_its_copy():
    folder = spool.spool_folder(DB)
    shutil.copytree(folder.rename("moved"), folder)


ACTS = {  # what is done, what is said, and where the earlier turns are afterwards
    "rm": (DB.unlink, "was deleted", None),
    "mv": (lambda: DB.rename("old.db"), "old.db while recording", Path("old.db")),
    "mv over": (lambda: other_database().rename(DB), "was replaced", None),
    "rm wal": (Path("here/a.db-wal").unlink, "-wal or -shm", DB),
    "rm shm": (Path("here/a.db-shm").unlink, "-wal or -shm", DB),
    "rm folder": (lambda: shutil.rmtree("here"), "was deleted", None),
    "mv folder": (lambda: Path("here").rename("there"), "there/a.db", Path("there/a.db")),
    "rm spool": (lambda: shutil.rmtree(spool.spool_folder(DB)), "made again", DB),
    "rm segment": (lambda: next(spool.spool_folder(DB).glob("*.0")).unlink(), "made again", DB),
    "swap spool": (swap_spool_for_its_copy, "made again", DB),
    "cp over": (lambda: shutil.copy(other_database(), DB), "overwritten", None),
}


@pytest.fixture
def recording(warnings, monkeypatch):
    """A recorder, and its indexer in this process, so that a test decides when it runs."""
    monkeypatch.setattr("turntap.index.live_store._SETTLING_TIME", 0)
    DB.parent.mkdir()
    prepare_database(DB)
    with (
        Recorder(DB, warnings.append) as recorder,
        closing(LiveStore(DB.resolve(), recorder.name, 0, warnings.append)) as live,
    ):
        yield recorder, live


def ids(path):
    return {each.id for each in stored(path) if each.run == "r"}


@pytest.mark.parametrize("act", ACTS)
def test_no_later_turn_is_lost(recording, warnings, act):
    (recorder, live), (do, said, earlier_place) = recording, ACTS[act]
    before, in_flight, unindexed, after = (turn(lookup="l") for _ in range(4))
    recorder.start_run("r", "replay", {"a": 1})
    recorder.write_lookup("l", "", "m", 1.0, StackInfo(name="vllm"))
    recorder.write_exchange(before)
    recorder.begin(in_flight)
    live.catch_up(recording=True)
    if act == "cp over":
        live.catch_up(recording=True)  # a pause in the traffic, in which the log is emptied
    recorder.write_exchange(unindexed)
    do()
    recorder.end(in_flight, in_flight.response_body)
    with recorder.files.watching():
        wait_for(lambda: live.catch_up(recording=True) and warnings)
    recorder.write_exchange(after)
    live.catch_up(recording=True)
    live.close()

    assert len(warnings) == 1 and said in warnings[0] and str(DB) in warnings[0]
    later = {in_flight.id, unindexed.id, after.id}
    assert ids(DB) == later | ({before.id} if earlier_place == DB else set())
    assert earlier_place is None or before.id in ids(earlier_place)
    with open_store(DB, pytest.fail) as store:
        assert store.exchange(in_flight.id) == in_flight
        assert {each.stack.name for each in store.turns([store.select("r")])} == {"vllm"}
        runs = {run.name: (run.kind, run.plan) for run in store.runs()}
    assert runs.pop("r") == ("replay", {"a": 1})
    assert list(runs) == (["other"] if "over" in act else [])


def test_other_commands_and_a_touch_are_no_cause_for_a_warning(recording, warnings, cli):
    recorder, live = recording
    recordings.spool(DB, [turn("old")])
    for act in (
        DB.touch,
        lambda: shutil.copy(DB, "backup.db"),
        lambda: cli("prune", "old", "--db", DB),
    ):
        recorder.write_exchange(turn())
        with recorder.files.watching():
            live.catch_up(recording=True)
            live.catch_up(recording=True)
            act()
            live.catch_up(recording=True)
    live.close()
    assert ([each.run for each in stored(DB)], warnings) == (["r"] * 3, [])


def test_a_file_that_is_not_ours_is_left_alone_while_turns_wait(recording, warnings):
    recorder, live = recording
    live.catch_up(recording=True)
    OTHER.write_text("notes\n" * 100)
    OTHER.rename(DB)
    waiting = turn()
    recorder.write_exchange(waiting)
    assert [live.catch_up(recording=True) for _ in range(3)] == [None] * 3
    assert len(warnings) == 1 and "New turns wait" in warnings[0]
    assert DB.read_text() == "notes\n" * 100
    DB.unlink()
    live.catch_up(recording=True)
    live.close()
    assert ids(DB) == {waiting.id}


def test_segments_that_wait_are_put_back_when_the_recorder_stops(recorder, db, warnings, monkeypatch):
    monkeypatch.setattr("turntap.store.recorder._SEGMENT_SIZE", 1)
    exchanges = [turn() for _ in range(6)]
    with recorder() as writing:
        assert all(map(writing.write_exchange, exchanges[:3]))
        shutil.rmtree(spool.spool_folder(db))
        assert all(map(writing.write_exchange, exchanges[3:]))
    assert (stored(db), len(warnings)) == (exchanges, 1)


def test_a_spool_that_cannot_be_put_back_is_reported(recorder, db, warnings):
    with recorder():
        spool.spool_folder(db).rename("moved")
        spool.spool_folder(db).touch()
    assert ["NOT RECORDED" in each for each in warnings] == [True]


def test_a_write_into_a_deleted_database_does_not_pass_for_done(db):
    with (
        closing(connect(db, create=True)) as connection,
        pytest.raises(DatabaseMovedError),
        transaction(connection),
    ):
        db.unlink()


def test_the_indexer_s_process_tells_the_recorder(db, warnings):
    def is_indexed():
        with closing(sqlite3.connect(db)) as connection:
            return connection.execute("SELECT 1 FROM turns").fetchone()

    after = turn()
    with open_recorder(db, warnings.append, print_turns=False) as recorder:
        recorder.write_exchange(turn())
        wait_for(is_indexed)
        db.rename("old.db")
        recorder.write_exchange(after)
    assert after.id in ids(db) and len(ids(db) | ids(Path("old.db"))) == 2
    assert ["was moved to" in each for each in warnings] == [True]


@pytest.mark.server
def test_a_replay_goes_on_and_reports_from_the_new_database(db):
    recordings.record(db, *(turn() for _ in range(3)))

    def move_and_answer(request, peer):
        if request.path.endswith("completions") and not Path("old.db").exists():
            db.rename("old.db")
        return answer_chat(request, peer)

    with ScriptedUpstream(move_and_answer) as upstream:
        replay = Process(
            "replay", "source", "--to", upstream.url, "--as", "r", "--concurrency", 1, "--no-identify"
        )
        assert replay.wait() == 0, replay.output
    assert replay.output.count("while recording") == 1
    assert (len(ids(db)), len(stored(Path("old.db")))) == (3, 3)
