"""Recordings survive crashes, locks, full disks and other processes."""

import os
import resource
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support import replies
from tests.support.servers import CHAT_REPLY, TURNTAP, ScriptedUpstream, answer_chat, serving, stored
from tests.support.sockets import CHAT, STREAM_HEAD, ask, chunk, connect, free_port, request, wait_for
from turntap.index.open_store import open_store

pytestmark = pytest.mark.server

EVENT = replies.sse(replies.chunk(content="Hello"), done=False)
WHOLE_STREAM = EVENT + replies.sse(replies.chunk("stop"))


def chat_request(text, run=None):
    body = replies.encoded(replies.asking(replies.user(text), tools=()))
    return request(body, f"/r/{run}{CHAT}" if run else CHAT)


def echo_stream_and_hang(sent, peer):
    """The connection stays open, as it may for a moment after the last event."""
    if b"whole" in sent.body:
        return answer_chat(sent, peer)
    if b"waiting" not in sent.body:
        peer.send(STREAM_HEAD + chunk(WHOLE_STREAM if b"shown" in sent.body else EVENT))
    return peer.wait_closed()


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_killing_or_stopping_the_recorder_loses_nothing(db, turns, end):
    with (
        ScriptedUpstream(echo_stream_and_hang) as upstream,
        serving(upstream.url, db) as proxy,
        ExitStack() as stack,
    ):
        for name in ("waiting", "flowing", "shown"):
            client = stack.enter_context(connect(proxy.port))
            client.send(chat_request(name, run=name))
            if name != "waiting":
                client.read_head()
                client.read_chunk()
        wait_for(lambda: len(upstream.requests) == 3)
        for number in range(10):
            ask(proxy.port, chat_request(f"whole {number}", run="whole"))
        getattr(proxy, end)()

    expected = [("flowing", "cancelled"), ("shown", "no_call"), ("waiting", "cancelled")]
    assert (
        sorted((turn["run"], turn["outcome"]) for turn in turns()) == expected + [("whole", "no_call")] * 10
    )
    bodies = {kept.run: kept.response_body for kept in stored(db)}
    assert (bodies["shown"], bodies["whole"]) == (WHOLE_STREAM, CHAT_REPLY)
    assert [path.name for path in db.parent.iterdir()] == [db.name]


def child_pids(process):
    """Return the children of any of the process's threads. Linux only."""
    tasks = Path(f"/proc/{process.pid}/task")
    return {int(pid) for listed in tasks.glob("*/children") for pid in listed.read_text().split()}


def test_a_dead_indexer_is_restarted_each_time_and_repeats_no_turn(db, turns):
    with ScriptedUpstream() as upstream, serving(upstream.url, db) as proxy:
        killed = set()

        def kill_indexer():
            (indexer,) = wait_for(lambda: child_pids(proxy) - killed)
            killed.add(indexer)
            os.kill(indexer, signal.SIGKILL)

        ask(proxy.port, chat_request("before"))
        proxy.wait_for_output("no_call")
        kill_indexer()
        ask(proxy.port, chat_request("between"))
        proxy.wait_for_output("(?s)restarted.*no_call")
        kill_indexer()
        assert ask(proxy.port, chat_request("after")).body == CHAT_REPLY
        proxy.wait_for_output("(?s)(no_call.*){3}")
    assert [proxy.output.count(words) for words in ("restarted", "stopped early", "no_call")] == [1, 0, 3]
    assert len(turns()) == 3


def test_a_last_event_split_over_two_reads_is_on_disk_when_the_client_has_it(rig):
    with rig.connect() as client:
        server = rig.take_over(client)
        server.send(STREAM_HEAD)
        client.read_head()
        for piece in (WHOLE_STREAM[:-5], WHOLE_STREAM[-5:]):
            server.send(chunk(piece))
            client.read_chunk()
        assert any(WHOLE_STREAM in path.read_bytes() for path in rig.db.parent.glob("*-spool/*"))


def test_two_recorders_a_reader_and_prune_share_a_database(rig):
    def converse(port, run):
        history = []
        for number in range(60):
            history.append(replies.user(f"{number} " + "shared words {} " * 50))
            ask(port, request(replies.encoded(replies.asking(*history)), f"/r/{run}{CHAT}"))
            history.append({"role": "assistant", "content": "Hi"})

    with serving(rig.upstream.url, rig.db) as second, ThreadPoolExecutor() as pool:
        converse(rig.proxy.port, "old")
        jobs = [pool.submit(converse, rig.proxy.port, "a"), pool.submit(converse, second.port, "b")]
        while True:
            with open_store(rig.db, print) as store:
                list(store.turns())
                store.prune(["old"])
            if all(job.done() for job in jobs):
                break
        for job in jobs:
            job.result()
    sent = [each.body for each in rig.upstream.requests[:60]]
    kept = rig.exchanges(120)
    assert [[each.request_body for each in kept if each.run == run] for run in "ab"] == [sent, sent]
    assert len({turn.episode for turn in rig.turns()}) == 2


def test_a_locked_database_does_not_stall_forwarding(rig, cli, monkeypatch):
    monkeypatch.setattr("turntap.store.database.LOCK_WAIT", 0.05)
    with closing(sqlite3.connect(rig.db, isolation_level=None, timeout=30)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert {rig.ask(chat_request(str(number))).body for number in range(20)} == {CHAT_REPLY}
        listed = cli("runs", "--db", rig.db)
        assert listed.status == 0
        assert "holds a write lock" in listed.err
    assert len(rig.exchanges(20)) == len(rig.turns()) == 20


def test_what_a_full_disk_refuses_is_counted_and_still_forwarded(db, cli):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    with (
        ScriptedUpstream() as upstream,
        serving(upstream.url, db, "--run", "r", preexec_fn=limit_files) as proxy,
    ):
        for text in ("before", "x" * 300_000, "between", "y" * 300_000, "after"):
            assert ask(proxy.port, chat_request(text)).body == CHAT_REPLY
    assert "NOT RECORDED: 1 exchange could not" in proxy.output
    assert "NOT RECORDED: 2 exchanges could not" in proxy.output
    assert [kept.request_body for kept in stored(db)] == [sent.body for sent in upstream.requests[::2]]
    assert "+2 LOST" in cli("runs").out
    assert "NOT RECORDED" in cli("report").out


def test_a_stderr_that_cannot_be_written_does_not_break_the_reply():
    command = [*TURNTAP, "serve", "--port", "0", "--no-identify", "--upstream", f"127.0.0.1:{free_port()}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            port = int(proxy.stderr.readline().split()[2].rpartition(":")[2])
            proxy.stderr.readline()
            proxy.stderr.close()
            assert ask(port).status == 502
        finally:
            proxy.terminate()
