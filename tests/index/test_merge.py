"""`turntap merge`: joining databases and their spools, and refusing damaged ones."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import episodes
from tests.support.recordings import spool
from tests.support.replies import answering, asking, user
from tests.support.travel import contents
from turntap.classify.stack_info import StackInfo
from turntap.store.recorder import Recorder
from turntap.store.store import prepare_database

A, B = Path("a.db"), Path("b.db")


def files():
    return {path: path.read_bytes() for path in Path().glob("[ab].db*/*") if path.is_file()} | {
        path: path.read_bytes() for path in Path().glob("[ab].db*") if path.is_file()
    }


def lose(db, count):
    contents(db)
    with closing(sqlite3.connect(db)) as raw, raw:
        raw.execute("UPDATE runs SET lost = lost + ?", (count,))


@pytest.mark.parametrize("commands", [[[A, B]], [[B], [A]], [[A], [B, A]]])
def test_an_episode_and_a_retry_over_two_hosts_are_joined(cli, db, commands):
    traffic = list(episodes.episode("r", 5))
    traffic.insert(2, replace(traffic[2], id="ab", status=500, response_body=b"{}"))
    for at, each in enumerate(traffic):
        each.started, each.ended = 100 + at, 100.5 + at
    spool(Path("one.db"), traffic)
    spool(A, traffic[::2])
    spool(B, traffic[1::2])
    contents(A)  # B's are still in its spool
    before = files()
    for inputs in commands:
        assert cli("merge", *inputs).status == 0
    assert "Nothing was added" in cli("merge", A, B, db).err
    assert files() == before
    merged, alone = contents(db), contents(Path("one.db"))
    assert (merged["turns"], merged["attempts"]) == (alone["turns"], alone["attempts"])
    assert len(merged["turns"]) == 5 and len({turn.episode for turn in merged["turns"].values()}) == 1


def test_losses_add_up_once_by_any_route(cli, db):
    for host, count in ((A, 3), (B, 2)):
        spool(host, [episodes.turn()])
        lose(host, count)
    cli("merge", A, B)
    lose(db, 10)
    with Recorder(A, print) as recorder:  # a loss that only the spool knows of
        recorder._count_loss("r")
    for arguments in ([A, B], [A], [db, "--db", A], [A, B]):
        assert cli("merge", *arguments).status == 0
    assert contents(db)["runs"][0].lost == contents(A)["runs"][0].lost == 16


def test_what_was_in_flight_in_a_copy_is_completed_later(cli, turns):
    turn = episodes.turn(request=asking(user("Hi")), reply=answering("Hello"), lookup="a1")
    prepare_database(A)
    with Recorder(A, pytest.fail) as recorder:
        recorder.begin(turn)
        assert "no exchanges" in cli("merge", A).err
        shutil.copy(A, B)
        shutil.copytree("a.db-spool", "b.db-spool")
        cli("merge", B)
        assert [each["outcome"] for each in turns()] == ["cancelled"]
        recorder.end(turn, turn.response_body)
        cli("merge", A, B)
        assert [(each["outcome"], each["stack"]) for each in turns()] == [("no_call", "unknown")]
        recorder.write_lookup("a1", "", "m", 1.0, StackInfo(name="vllm"))
        cli("merge", A)
    assert [each["stack"] for each in turns()] == ["vllm"]


def flipped(data, db):
    with closing(sqlite3.connect(db)) as raw:
        (chunk,) = raw.execute(
            "SELECT data FROM chunks WHERE digest NOT NULL AND length(data) > 400"
        ).fetchone()
    at = data.index(chunk[200:220])
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "half": lambda data, _: data[: len(data) // 2048 * 1024],
    "nearly all": lambda data, _: data[:-10],
    "zero-filled": lambda data, _: data[: len(data) // 2].ljust(len(data), b"\0"),
    "empty": lambda *_: b"",
    "text": lambda *_: b"not a database\n" * 200,
    "newer": lambda data, _: data[:63] + b"\x63" + data[64:],
    "one bit": flipped,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_nothing_is_merged(cli, db, damage):
    spool(db, [episodes.turn()])
    spool(A, episodes.episode("good", 2))
    spool(B, episodes.episode("bad", 30))
    contents(B)
    B.write_bytes(DAMAGE[damage](B.read_bytes(), B))
    before = contents(db), files()
    result = cli("merge", A, B)
    assert (result.status, result.err.count("\n")) == (2, 1) and result.err.startswith("b.db ")
    assert (contents(db), files()) == before


def test_a_damaged_spool_or_a_missing_file_is_refused(cli, db):
    spool(A, episodes.episode("r", 3))
    (segment,) = Path("a.db-spool").glob("*.0")
    segment.write_bytes(segment.read_bytes().replace(b"Hi", b"Ho"))
    assert "a.db-spool is damaged" in cli("merge", A).err
    assert "no database at b.db" in cli("merge", B).err
    assert not db.exists()


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_copy_made_while_recording_gets_a_warning(cli, checkpointed):
    prepare_database(A)
    with Recorder(A, pytest.fail) as recorder:
        recorder.write_exchange(episodes.turn())
        if checkpointed:
            contents(A)
        shutil.copy(A, B)
        assert "may lack" not in cli("merge", A).err
    assert cli("merge", B).err.startswith("b.db is empty, or was copied while recording went on")
    contents(A)
    shutil.copy(A, B)
    assert "may lack" not in cli("merge", B).err
