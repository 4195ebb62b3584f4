"""A request that turntap sends twice says so wherever it is shown, and counts against nobody."""

import json

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, user
from tests.support.servers import ScriptedUpstream, answer_chat, stored
from tests.support.sockets import ask, request, response
from turntap.http import client
from turntap.proxy.proxy import ProxySettings, proxy_in_thread
from turntap.stacks.upstream import parse_url

pytestmark = pytest.mark.server


@pytest.fixture(autouse=True)
def _patient_client(monkeypatch):
    monkeypatch.setattr(client, "_STALE_WINDOW", 30)  # a busy machine can miss half a second
    monkeypatch.setattr(client, "_MAX_IDLE", 30)


def scripted(*steps):
    """An upstream that takes one step for each request."""
    remaining = iter(steps)
    return ScriptedUpstream(lambda sent, peer: next(remaining)(sent, peer))


def reset(_, peer):
    peer.reset()


def fail(_, peer):
    peer.send(response(b'{"error": "oops"}', "500 Oops"))


def send(upstream, db, *texts):
    settings = ProxySettings(
        database=db, upstream=parse_url(upstream.url), run="r", identify=False, print_turns=False
    )
    with proxy_in_thread(settings, print) as url:
        bodies = [json.dumps(asking(user(text))).encode() for text in texts]
        return [ask(int(url.rpartition(":")[2]), request(body)).status for body in bodies]


def test_a_resend_is_shown_and_exported_and_blames_nobody(db, cli, turns, tmp_path):
    with scripted(answer_chat, reset, answer_chat) as upstream:
        assert send(upstream, db, "one", "two") == [200, 200]
    plain, resent = turns()
    assert (plain["attempts"], resent["attempts"]) == (1, 2)
    assert (resent["attempt_outcomes"], resent["blame"]) == (["resent", "no_call"], None)
    assert cli("turns").out.count("resent by turntap") == 1
    assert "turntap sent the request twice" in " ".join(cli("show", resent["id"]).out.split())
    assert "Retries hid" not in str(cli("diagnose"))
    cli("export", "--output", tmp_path / "out.jsonl")
    cli("import", tmp_path / "out.jsonl", "--db", tmp_path / "copy.db")
    assert [kept.notes.get("resent") for kept in stored(tmp_path / "copy.db")] == [None, True]


@pytest.mark.parametrize(
    ("texts", "outcome", "attempt_outcomes"),
    [
        (["two"], "server_error", ["resent", "server_error"]),
        (["two", "two"], "retry_exhaustion", ["resent", "server_error", "server_error"]),
    ],
)
def test_only_the_harness_can_exhaust_its_retries(db, turns, texts, outcome, attempt_outcomes):
    with scripted(answer_chat, reset, fail, fail) as upstream:
        send(upstream, db, "one", *texts)
    _, turn = turns()
    assert (turn["outcome"], turn["attempt_outcomes"]) == (outcome, attempt_outcomes)


@pytest.mark.parametrize(
    ("steps", "resent"),
    [([reset, reset], True), ([lambda _, peer: (peer.send(b"HTTP/1.1 2"), peer.reset())], None)],
    ids=["reset twice", "began to answer"],
)
def test_nothing_goes_out_a_third_time_or_after_an_answer_began(db, steps, resent):
    with scripted(answer_chat, *steps, answer_chat) as upstream, pytest.raises(EOFError):
        send(upstream, db, "one", "two")
    assert len(upstream.requests) == 1 + len(steps)
    assert stored(db)[1].notes.get("resent") is resent


def test_a_replay_records_its_resend(db, cli, turns):
    record(db, *(exchange(asking(user(text)), answering("Hi")) for text in ("one", "two")))
    with scripted(answer_chat, reset, answer_chat) as upstream:
        cli("replay", "source", "--to", upstream.url, "--no-identify", "--concurrency", 1, "--as", "again")
    assert [turn["attempt_outcomes"] for turn in turns("again")] == [["no_call"], ["resent", "no_call"]]
