"""`turntap prune`."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.episodes import episode, turn
from tests.support.servers import stored
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder
from turntap.store.store import prepare_database

pytestmark = pytest.mark.server


@pytest.fixture
def recorder(db):
    prepare_database(db)
    with Recorder(db, print) as recording:
        yield recording


def write(recorder, exchanges):
    exchanges = list(exchanges)
    for exchange in exchanges:
        recorder.write_exchange(exchange)
    return exchanges


def test_prune_frees_a_runs_space_and_keeps_what_others_share(recorder, db, cli, turns):
    write(recorder, episode("old", 120))
    write(recorder, [turn("old", request_headers=[("X-Only-Old", "1")])])
    kept = write(recorder, episode("kept", 5))
    listed, before = turns("kept"), db.stat().st_size

    result = cli("prune", "old")
    assert (result.status, result.err[:26]) == (0, "Deleted 1 run: old. Freed ")
    assert (stored(db), turns()) == (kept, listed)
    assert db.stat().st_size < before / 2
    assert b"X-Only-Old" not in db.read_bytes()


def test_a_running_recorder_stores_pruned_bodies_again(recorder, db, cli):
    with open_store(db, print) as store:
        write(recorder, episode("r", 5))
        store.catch_up()
        assert cli("prune", "r").status == 0
        again = write(recorder, episode("r", 5))
        store.catch_up()
    assert stored(db) == again


def test_older_than_uses_a_runs_last_traffic(recorder, cli):
    write(recorder, [replace(turn(run), started=1.0, ended=1.0) for run in ("idle", "busy")] + [turn("busy")])
    assert cli("prune", "--older-than", 30, "--dry-run").err == "Would delete 1 run: idle.\n"
    assert cli("prune", "--older-than", 30).err.startswith("Deleted 1 run: idle.")
    assert cli("prune", "--older-than", 30).err == "No run is that old.\n"
    assert [run["run"] for run in cli("runs", "--format", "jsonl").lines] == ["busy"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "nothing to delete"),
        (["first", "frist"], "Did you mean first?"),
        (["first:native"], "Only whole runs"),
    ],
)
def test_a_mistake_deletes_nothing(recorder, db, cli, arguments, complaint):
    kept = write(recorder, [turn("first")])
    result = cli("prune", *arguments)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert complaint in result.err
    assert stored(db) == kept


def test_shrink_gives_back_free_space_and_deletes_nothing(recorder, db, cli):
    kept = write(recorder, episode("r", 3))
    with closing(sqlite3.connect(db)) as other:
        other.executescript("CREATE TABLE gone AS SELECT zeroblob(2000000); DROP TABLE gone")
    assert cli("prune", "--shrink").err == "Deleted 0 runs. Freed 2.0 MB.\n"
    assert (stored(db), db.stat().st_size < 100_000) == (kept, True)
