"""An exchange's way from a recorder, through the spool's files, into the database."""

import errno
import os
import sqlite3
from contextlib import closing
from copy import deepcopy

import pytest

from tests.support.episodes import episode, turn
from tests.support.servers import stored
from turntap.index.spool_reader import SpoolReader
from turntap.store import spool
from turntap.store.recorder import Recorder
from turntap.wire.exchange import Ending


class Disk:
    """Takes `room` more bytes for the spool, and is then full."""

    def __init__(self):
        self.room = 1 << 30

    def writev(self, file, parts):
        if not self.room:
            raise OSError(errno.ENOSPC, "No space left on device")
        written = os.write(file, b"".join(parts)[: self.room])
        self.room -= written
        return written


@pytest.fixture
def disk(monkeypatch):
    disk = Disk()
    monkeypatch.setattr(os, "writev", disk.writev)
    return disk


def segments(db):
    return sorted(spool.spool_folder(db).glob("*.[0-9]*"))


def record(recorder, exchange):
    recorder.begin(exchange)
    recorder.end(exchange, exchange.response_body)


def test_every_field_comes_back(recorder, db):
    exchange = turn(
        episode_label="é",
        upstream="u",
        connection="c.1",
        request_headers=[("A", "1"), ("a", "\xff"), ("A", "1")],
        response_headers=[("B", "")],
        channel="text",
        sent_path="/v1/completions",
        sent_body=b"",
        first_byte=1.5,
        last_byte=2.5,
        reads=3,
        ending=Ending.DEADLINE,
        fault="late",
        lookup="l",
        declared_tools=b"[]",
        arm="arm",
        source_turn="s",
        repeat=0,
        notes={"a": [1]},
    )
    with recorder() as writing:
        assert writing.write_exchange(deepcopy(exchange))
    assert stored(db) == [exchange]


def test_a_request_in_flight_waits_and_keeps_only_its_own_segment(recorder, store, db, monkeypatch):
    monkeypatch.setattr("turntap.store.recorder._SEGMENT_SIZE", 1)
    slow, others = turn("slow"), list(episode("quick", 5))
    with recorder() as writing:
        writing.begin(slow)
        for exchange in others:
            writing.write_exchange(exchange)
        assert stored(db) == others
        assert [path.suffix for path in segments(db)] == [".0", ".5"]
        writing.progress(slow, slow.response_body[:9])
        store.catch_up()
        writing.end(slow, slow.response_body[9:])
    assert stored(db) == [slow, *others]
    assert not spool.spool_folder(db).exists()


def test_a_spool_cut_anywhere_gives_what_came_before(tmp_path):
    database, exchange = tmp_path / "a.db", turn(request=b"asked", reply=b"answered")
    with Recorder(database, print) as writing:
        record(writing, exchange)
    [segment] = segments(database)
    endings = []
    for size in range(segment.stat().st_size, -1, -1):
        os.truncate(segment, size)
        batch = SpoolReader(segment.parent, writing.name).read()
        assert not batch.damaged
        assert all(each.request_body == exchange.request_body for each in batch.exchanges)
        endings.append(tuple(each.ending for each in batch.exchanges))
    assert list(dict.fromkeys(endings)) == [("complete",), ("stopped",), ()]
    assert endings.count(("complete",)) == 1


def test_a_damaged_segment_is_reported_and_the_rest_is_stored(recorder, store, db, warnings, monkeypatch):
    monkeypatch.setattr("turntap.store.recorder._SEGMENT_SIZE", 1)
    exchanges = list(episode("r", 3))
    with recorder() as writing:
        for exchange in exchanges:
            writing.write_exchange(exchange)
    segments(db)[1].write_bytes(bytes(500))
    store.catch_up()
    assert stored(db) == exchanges[::2]
    assert ["damaged" in warning for warning in warnings] == [True]


def test_a_crash_between_storing_and_deleting_segments_stores_nothing_twice(recorder, db, monkeypatch):
    exchanges = list(episode("r", 3))
    with recorder() as writing:
        for exchange in exchanges:
            writing.write_exchange(exchange)
    with monkeypatch.context() as crashing:
        crashing.setattr(SpoolReader, "delete_consumed", lambda _: None)
        stored(db)
    assert stored(db) == exchanges
    assert not spool.spool_folder(db).exists()


@pytest.mark.parametrize("recovers", [True, False])
@pytest.mark.parametrize("room", [0, 20])
def test_each_exchange_is_stored_or_counted_as_lost(recorder, store, db, disk, warnings, room, recovers):
    first, caught, last = episode("r", 3)
    with recorder() as writing:
        record(writing, first)
        writing.begin(caught)
        disk.room = room
        writing.end(caught, caught.response_body)
        for _ in range(50):
            record(writing, turn())
        assert len(segments(db)) == 2
        store.catch_up()
        disk.room = recovers << 30
        record(writing, last)
    assert stored(db) == [first, last][: 1 + recovers]
    assert [run.lost for run in store.runs()] == [52 - recovers]
    assert [warning[:24] for warning in warnings] == ["NOT RECORDED: 1 exchange"]


def test_losses_in_any_number_of_runs_add_up(recorder, store, disk):
    with recorder() as writing:
        disk.room = 0
        for run in ["x" * 9000, *(f"run number {number}" for number in range(500))]:
            record(writing, turn(run))
    store.catch_up()
    assert sum(run.lost for run in store.runs()) == 501


def test_losses_are_reported_while_the_database_is_locked(recorder, db, disk, cli, monkeypatch):
    monkeypatch.setattr("turntap.store.database.LOCK_WAIT", 0.01)
    with recorder() as writing, closing(sqlite3.connect(db, isolation_level=None)) as other:
        record(writing, turn("known"))
        stored(db)
        other.execute("BEGIN EXCLUSIVE")
        disk.room = 0
        for run in ("known", "new", "new"):
            record(writing, turn(run))
        assert [(run["run"], run["lost"]) for run in cli("runs", "--format", "jsonl").lines] == [
            ("known", 1),
            ("new", 2),
        ]
        assert "NOT RECORDED" in cli("report").out


@pytest.mark.parametrize("ended", [True, False])
def test_large_requests_that_end_together_are_not_all_held_at_once(recorder, db, monkeypatch, ended):
    monkeypatch.setattr("turntap.index.spool_reader._BATCH_SIZE", 25_000)
    exchanges = [turn(request=bytes(10_000)) for _ in range(20)]
    with recorder() as writing:
        for exchange in exchanges:
            writing.begin(exchange)
        for exchange in exchanges * ended:
            writing.end(exchange, b"")
    reader = SpoolReader(spool.spool_folder(db), writing.name)
    batches = [reader.read()]
    while not batches[-1].reached_end:
        batches.append(reader.read())
    assert [each.id for batch in batches for each in batch.exchanges] == [each.id for each in exchanges]
    assert max(len(batch.exchanges) for batch in batches) <= 5
