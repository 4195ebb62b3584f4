"""`turntap playback` serves a recording, with its failures and its pace."""

import json
import time

import openai
import pytest

from tests.support.recordings import record
from tests.support.replies import answering, asking, chunk, encoded, exchange, sse, user
from tests.support.servers import listening
from tests.support.sockets import ask, connect, request
from turntap.wire.exchange import Ending

pytestmark = pytest.mark.server

STREAM = sse(chunk(content="Sun"), chunk(content="ny"), chunk("stop"))
BOOM = {"error": {"message": "boom"}}
JSON = [("Content-Type", "application/json")]


def about(topic, **fields):
    return asking(user(topic), **fields)


@pytest.fixture(scope="module")
def playback(tmp_path_factory):
    db = tmp_path_factory.mktemp("playback") / "turntap.db"
    record(
        db,
        exchange(about("flaky"), BOOM, status=500, response_headers=JSON),
        exchange(about("flaky"), BOOM, status=503, response_headers=JSON),
        exchange(about("flaky"), answering("At last."), response_headers=JSON),
        exchange(about("streamed", stream=True), STREAM, response_headers=[("X-Kept", "yes")]),
        exchange(about("cut"), STREAM[:40], ending=Ending.UPSTREAM_CUT),
        exchange(about("hung"), status=None, ending=Ending.CLIENT_LEFT),
        exchange(about("dead"), status=None, ending=Ending.UNREACHABLE, fault="Nothing is listening."),
        exchange(about("original"), answering("Hi"), channel="text", sent_body=encoded(about("rewritten"))),
        exchange(about("slow"), STREAM, started=10, first_byte=10.2, last_byte=10.5, ended=10.5, reads=4),
    )
    with listening("playback", "source", "--port", 0, "--db", db) as server:
        server.db = db
        yield server


def sdk(playback, **options):
    return openai.OpenAI(base_url=f"{playback.url}/v1", api_key="x", **options)


def test_retries_play_in_order_and_then_from_the_start(playback):
    assert [ask(playback.port, request(encoded(about("flaky")))).status for _ in range(4)] == [
        500,
        503,
        200,
        500,
    ]


def test_a_reply_is_the_recorded_bytes_however_the_request_is_spaced(playback):
    body = json.dumps(about("streamed", stream=True), indent=3, sort_keys=True).encode()
    reply = ask(playback.port, request(body))
    assert (reply.body, reply.header("x-kept")) == (STREAM, "yes")


def test_it_stands_in_for_the_stack_so_it_matches_what_the_stack_got(playback):
    assert [
        ask(playback.port, request(encoded(about(each)))).status for each in ("rewritten", "original")
    ] == [200, 404]


def test_failures_are_reproduced(playback):
    with connect(playback.port) as peer:
        peer.send(request(encoded(about("cut"))))
        peer.read_head()
        assert peer.read_chunk() == STREAM[:40]
        with pytest.raises(EOFError):
            peer.read_chunk()
    with sdk(playback, timeout=0.2, max_retries=0) as client, pytest.raises(openai.APITimeoutError):
        client.chat.completions.create(**about("hung"))
    assert ask(playback.port, request(encoded(about("dead")))).status == 502


@pytest.mark.parametrize(
    ("body", "difference"),
    [
        (about("flaky", temperature=0.5), "at temperature: it has nothing, and this has 0.5"),
        (about("flakier"), 'at messages[0].content: it has "flaky", and this has "flakier"'),
    ],
)
def test_a_miss_names_the_nearest_request_and_the_first_difference(playback, body, difference, turns):
    with sdk(playback) as client, pytest.raises(openai.NotFoundError) as miss:
        client.chat.completions.create(**body)
    message = miss.value.body["message"]
    assert difference in message
    assert next(turn for turn in turns("--db", playback.db) if turn["attempts"] == 3)["id"][:10] in message


def test_it_lists_the_recorded_models(playback):
    with sdk(playback) as client:
        assert [model.id for model in client.models.list()] == ["m"]


def test_pace_spreads_the_events_over_the_recorded_time(playback):
    with (
        listening("playback", "source", "--pace", "--port", 0, "--db", playback.db) as paced,
        connect(paced.port) as peer,
    ):
        sent = time.monotonic()
        peer.send(request(encoded(about("slow"))))
        peer.read_head()
        pieces = list(iter(peer.read_chunk, b""))
    assert (b"".join(pieces), len(pieces)) == (STREAM, 4)
    assert time.monotonic() - sent >= 0.49  # a floor, which a slow machine cannot break


def test_an_export_is_played_without_a_database_and_without_the_ignored_fields(playback, cli, db):
    assert cli("export", "--db", playback.db, "--output", "saved.jsonl").status == 0
    with listening("playback", "saved.jsonl", "--ignore", "seed", "--port", 0) as server:
        assert ask(server.port, request(encoded(about("streamed", stream=True, seed=7)))).body == STREAM
        miss = ask(server.port, request(encoded(about("flaky", seed=7, top_p=1))))
    assert (miss.status, b"differs at top_p" in miss.body) == (404, True)
    assert not db.exists()
    assert "no run named sauce" in cli("playback", "saved.jsonl", "sauce").err
    assert "Cannot read lost.jsonl" in cli("playback", "lost.jsonl").err


def test_a_run_wins_over_a_file_of_its_name(playback, tmp_path):
    (tmp_path / "source").write_text("not an export")
    with listening("playback", "source", "--port", 0, "--db", playback.db) as server:
        assert ask(server.port, request(encoded(about("flaky")))).status == 500
