"""A flipped bit in a stored body is reported, is never shown as the body, and costs no other turn."""

import random
import sqlite3
from contextlib import closing, suppress
from copy import deepcopy
from pathlib import Path

import pytest
import zstandard

from tests.support import recordings, replies
from tests.support.episodes import episode, turn
from tests.support.servers import ScriptedUpstream, listening, stored
from tests.support.sockets import ask, request
from turntap.index.spool_reader import SpoolReader
from turntap.store import spool
from turntap.store.bodies import DICTIONARY, BodyReader, BodyWriter
from turntap.store.database import DamagedRowError, connect
from turntap.store.exchanges import BODY_COLUMNS, ExchangeReader
from turntap.viewer.query import QueryParams
from turntap.viewer.search import find_turns


def flip(value, bit):
    if isinstance(value, int):
        return value ^ 1 << bit
    return value[: bit // 8] + bytes([value[bit // 8] ^ 1 << bit % 8]) + value[bit // 8 + 1 :]


def test_no_flipped_bit_in_a_chunk_or_a_manifest_changes_a_body(db):
    exchanges = list(episode("r", 4))
    exchanges[1].sent_body, exchanges[1].declared_tools = b'{"sent": 1}', b"[]"
    recordings.spool(db, deepcopy(exchanges))
    stored(db)
    draw, tried, reported = random.Random(1), 0, 0
    with closing(connect(db, create=False)) as connection:
        for table, column in [("chunks", "data"), *(("exchanges", each) for each in BODY_COLUMNS)]:
            for row, value in connection.execute(
                f"SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL"
            ).fetchall():
                size = 8 if isinstance(value, int) else len(value) * 8
                for bit in {*range(min(size, 96)), *draw.choices(range(size), k=100)}:
                    connection.execute("BEGIN")
                    connection.execute(
                        f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (flip(value, bit), row)
                    )
                    reader, intact = ExchangeReader(connection), 0
                    for seq, exchange in enumerate(exchanges, 1):
                        with suppress(DamagedRowError):
                            assert reader.get(seq) == exchange
                            intact += 1
                    connection.execute("ROLLBACK")
                    assert intact >= 3 or table == "chunks"
                    tried, reported = tried + 1, reported + (intact < 4)
    assert reported > 0.9 * tried > 1000  # zstd ignores a few bits


def test_a_released_chunk_has_no_checksum_and_is_checked_by_its_digest_if_it_has_one(db):
    dictionary = zstandard.ZstdCompressionDict(DICTIONARY, zstandard.DICT_TYPE_RAWCONTENT)
    compress = zstandard.ZstdCompressor(dict_data=dictionary).compress
    with closing(connect(db, create=True)) as connection:
        writer = BodyWriter(connection)
        shared, whole = writer.put_shared(b"request"), writer.put_whole(b"reply")
        connection.execute("UPDATE chunks SET data = ?", (compress(b"reply"),))
        assert BodyReader(connection).get(whole) == b"reply"
        with pytest.raises(DamagedRowError):
            BodyReader(connection).get(shared)


def test_a_new_request_repairs_the_damaged_chunk_that_it_shares(db):
    with closing(connect(db, create=True)) as connection:
        first = BodyWriter(connection).put_shared(b"request")
        connection.execute("UPDATE chunks SET data = x'00'")
        assert BodyWriter(connection).put_shared(b"request") == first
        assert BodyReader(connection).get(first) == b"request"


def test_any_flipped_bit_in_a_spool_is_reported_and_gives_no_wrong_exchange(recorder, db):
    first, streamed, last = (turn(request=b"asked", reply=b"one two three") for _ in range(3))
    streamed.sent_body, last.declared_tools = b"sent", b"[]"
    with recorder() as writing:
        writing.start_run("r")
        writing.write_exchange(first)
        writing.begin(streamed)
        writing.progress(streamed, b"one ")
        writing.progress(streamed, b"two ")
        writing.end(streamed, b"three")
        writing.write_exchange(last)
    [segment] = spool.spool_folder(db).glob("*.0")
    data, draw = segment.read_bytes(), random.Random(1)
    heads = [at - 17 for at in range(len(data)) if data.startswith((b'{"id"', b'{"name"'), at)]
    bits = [head * 8 + bit for head in heads for bit in range(72)] + draw.sample(range(len(data) * 8), 600)
    for bit in bits:
        segment.write_bytes(flip(data, bit))
        batch = SpoolReader(segment.parent, writing.name).read()
        assert batch.damaged, bit
        assert len(batch.exchanges) >= 2 and all(
            each in (first, streamed, last) for each in batch.exchanges
        ), bit


def test_a_request_damaged_while_in_flight_stops_nothing(recorder, store, db, warnings):
    slow, later = turn(request=b"asked"), turn()
    with recorder() as writing:
        writing.begin(slow)
        store.catch_up()
        [segment] = spool.spool_folder(db).glob("*.0")
        segment.write_bytes(segment.read_bytes().replace(b"asked", b"askec"))
        writing.end(slow, b"")
        writing.write_exchange(later)
    store.catch_up()
    assert stored(db) == [later]
    assert ["damaged" in each for each in warnings] == [True]


@pytest.fixture
def damaged(db):
    """The id of the middle one of three turns, in whose reply a bit is flipped."""
    exchanges = [turn(request=replies.asking(replies.user(text))) for text in ("a", "b", "c")]
    ids = recordings.record(db, *exchanges, run="r")
    stored(db)
    with closing(sqlite3.connect(db)) as connection, connection:
        query = "SELECT c.id, data FROM exchanges e JOIN chunks c ON c.id = response_body WHERE e.id = ?"
        chunk, data = connection.execute(query, (ids[1],)).fetchone()
        connection.execute("UPDATE chunks SET data = ? WHERE id = ?", (flip(data, len(data) * 4), chunk))
    return ids[1]


def is_reported(result, damaged):
    return f"reply of exchange {damaged} is damaged" in " ".join(result.err.split())


def test_show_refuses_only_the_damaged_turn(cli, turns, damaged):
    for each in turns():
        result = cli("show", each["id"], "--response")
        expected = (2, True, False) if each["id"] == damaged else (0, False, True)
        assert (result.status, is_reported(result, damaged), "Hi" in result.out) == expected


def test_merge_names_the_damaged_turn(cli, db, damaged):
    result = cli("merge", db, "--db", "all.db")
    assert result.status == 2 and is_reported(result, damaged) and "turntap export" in result.err


@pytest.mark.server
def test_replay_skips_only_the_damaged_turn(cli, damaged):
    with ScriptedUpstream() as upstream:
        result = cli("replay", "r", "--to", upstream.url, "--no-identify")
        assert sum(each.path.endswith("completions") for each in upstream.requests) == 2
    assert is_reported(result, damaged)


def test_export_writes_the_others_and_fails(cli, damaged):
    result = cli("export", "-o", "r.jsonl")
    assert result.status == 3 and is_reported(result, damaged)
    assert cli("import", "r.jsonl", "--db", "new.db").status == 0
    assert len(stored(Path("new.db"))) == 2


def test_classifying_again_sets_the_damaged_turn_aside(cli, turns, damaged, monkeypatch):
    monkeypatch.setattr("turntap.classify.VERSION", 10_000)
    assert cli("report", "--format", "json").json["unclassified"] == 1
    assert len(turns()) == 2
    assert "damaged" in cli("show", damaged).err


def test_prune_survives_a_damaged_manifest(cli, db):
    recordings.spool(db, [*episode("r", 2), turn("old")])
    stored(db)
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE exchanges SET request_body = x'00' WHERE seq = 1")
    assert cli("prune", "old").status == 0


@pytest.mark.server
def test_playback_serves_the_others(damaged):
    with listening("playback", "r", "--port", 0) as playback:
        bodies = [replies.encoded(replies.asking(replies.user(text))) for text in "abc"]
        answers = [ask(playback.port, request(body)) for body in bodies]
    assert [each.status for each in answers] == [200, 404, 200]
    assert b"damaged" in answers[1].body and damaged in playback.output


def test_the_viewer_s_search_names_the_damaged_turn_and_finds_the_others(store, damaged):
    found = find_turns(store, QueryParams("run=r&q=Hi"))["turns"]
    assert ["damaged" in each["excerpt"][0] for each in found] == [False, True, False]
