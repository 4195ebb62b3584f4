"""A real `serve --metrics-port`: its counters equal the database, whatever happens to the indexer."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import turntap
from tests.support.replies import TAGGED_CALL, answering, asking, chunk, encoded, sse, tool_call, user
from tests.support.scraping import metrics_url, scrape
from tests.support.servers import ScriptedUpstream, serving, stored
from tests.support.sockets import ask, connect, request, response, wait_for
from turntap.index.open_store import open_store

pytestmark = pytest.mark.server

USAGE = {"prompt_tokens": 700, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 600}}
REPLIES = {
    "call": response(encoded(answering(None, tool_call()) | {"usage": USAGE})),
    "text call": response(encoded(answering(TAGGED_CALL))),
    "stream": response(sse(chunk(content="Hi"), chunk("stop")), headers=["Content-Type: text/event-stream"]),
    "crash": response(b'{"error": "CUDA out of memory"}', "500 Internal Server Error"),
}


def answer(asked, peer):
    if asked.path == "/metrics":
        return peer.send(response(b"vllm:num_requests_running 0\n"))
    return peer.send(REPLIES[asked.header("x-reply")])


@pytest.fixture
def upstream():
    with ScriptedUpstream(answer) as server:
        yield server


def send(port, reply, task, **fields):
    return ask(port, request(encoded(asking(user(task), **fields)), headers=[f"X-Reply: {reply}"]))


def scrape_when(url, condition):
    return wait_for(lambda: condition(found := scrape(url)) and found)


def caught_up(url):
    return scrape_when(url, lambda found: found.total("backlog_exchanges") == 0)


def indexer_of(process):
    def children():
        return [
            pid
            for each in Path(f"/proc/{process.pid}/task").glob("*/children")
            for pid in each.read_text().split()
        ]

    [pid] = wait_for(children)
    return int(pid)


def test_the_counters_equal_the_database(upstream, db):
    with turntap.record(upstream.url, identify=False, repair=True, metrics_port=0) as recording:
        port = urlsplit(recording.url).port
        send(port, "call", "A", model="big")
        send(port, "text call", "B", model="small")
        send(port, "stream", "C", model="small", stream=True)
        for reply in ("crash", "call"):
            send(port, reply, "Retried", model="big")
        for _ in range(3):
            send(port, "crash", "Given up", model="big")
        found = caught_up(recording.metrics_url)
    turns, labels = list(turntap.turns()), ("model", "stack", "outcome", "cause", "blame")
    recorded = Counter(tuple(getattr(each, label) or "none" for label in labels) for each in turns)
    assert (
        Counter(found.by("turns_total", *labels)) + Counter(found.by("unsettled_turns", *labels)) == recorded
    )
    assert found.by("unsettled_turns", "outcome", "cause") == {("retry_exhaustion", "out_of_memory"): 1}
    assert found.total("turns_total") == found.total("blamed_turns_total") == 4
    assert found.by("repairs_total", "repair") == {"call_from_text": 1}
    assert found.by("attempts_total", "result") == {"2xx": 4, "5xx": 4}
    tokens = [found.by(f"{name}_tokens_total", "model") for name in ("prompt", "cached", "output")]
    assert tokens == [{"big": 1400}, {"big": 1200}, {"big": 40}]
    answered = [each.latency for each in turns if each.outcome != "retry_exhaustion"]
    assert found.total("latency_seconds_sum") == pytest.approx(sum(answered))
    assert found.by("first_token_seconds_count", "model") == {"small": 1}


def test_no_turn_is_lost_or_counted_twice_when_the_indexer_is_stuck_and_then_killed(upstream, db):
    with serving(upstream.url, db, "--metrics-port", 0, "--quiet") as proxy:
        url = metrics_url(proxy)
        send(proxy.port, "call", "Counted before")
        send(proxy.port, "crash", "Held")
        assert caught_up(url).by("unsettled_turns", "outcome") == {"server_error": 1}
        os.kill(indexer := indexer_of(proxy), signal.SIGSTOP)
        try:
            for number in (1, 2):
                send(proxy.port, "call", f"Waiting {number}")
                stuck = scrape(url)
                assert (stuck.total("backlog_exchanges"), stuck.total("turns_total")) == (number, 1)
        finally:
            os.kill(indexer, signal.SIGKILL)
        send(proxy.port, "call", "Held")
        with open_store(db, print) as store:  # another process is first to index them
            assert len(list(store.turns())) == 4
        found = caught_up(url)
        assert (found.by("turns_total", "outcome"), found.total("unsettled_turns")) == ({"native_call": 4}, 0)
        with open_store(db, print) as store:
            store.prune([run.name for run in store.runs()])
        send(proxy.port, "call", "After deleting")
        assert caught_up(url).total("turns_total") == 5


def test_the_turns_that_keep_deletes_stay_counted(upstream, db):
    with serving(upstream.url, db, "--metrics-port", 0, "--keep", "1s") as proxy:
        for task in "ABC":
            send(proxy.port, "stream", task)
        wait_for(lambda: not stored(db))
        send(proxy.port, "stream", "D")
        assert caught_up(metrics_url(proxy)).total("turns_total") == 4


def test_exchanges_in_flight_and_lost_are_shown(upstream, db):
    with serving(upstream.url, db, "--metrics-port", 0, "--quiet") as proxy:
        url, upstream.handler = metrics_url(proxy), lambda *_: None
        with connect(proxy.port) as client:
            client.send(request())
            scrape_when(url, lambda found: found.total("in_flight_exchanges") == 1)
        found = scrape_when(url, lambda found: found.total("in_flight_exchanges") == 0)
        assert found.by("attempts_total", "result") == {"client_left": 1}
        assert found.total("lost_exchanges_total") == 0
        upstream.handler = answer
        resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (5000, 5000))  # as a full disk would
        assert send(proxy.port, "call", "Long. " * 2000).status == 200
        assert caught_up(url).total("lost_exchanges_total") == 1


def test_each_port_has_its_own_metrics_and_the_same_access_rules(upstream):
    options = {"token": "sesame", "allow_host": "prometheus.test"}
    with turntap.record(upstream.url, identify=False, metrics_port=0, **options) as recording:
        proxy, metrics = (urlsplit(url).port for url in (recording.url, recording.metrics_url))

        def get(port, path="/metrics", token="sesame", **more):
            headers = [f"Authorization: Bearer {token}"]
            return ask(port, request(None, path, **{"method": "GET"} | more, headers=headers))

        assert get(proxy).body == b"vllm:num_requests_running 0\n"
        assert b"turntap_backlog_exchanges" in get(metrics, "/metrics?a=b", host="prometheus.test:9464").body
        assert get(metrics, token="guess").status == 401
        assert get(metrics, host="other.test").status == 403
        wrong = get(metrics, "/v1/chat/completions", method="POST")
        assert (wrong.status, "--port" in json.loads(wrong.body)["error"]) == (404, True)
        assert len(upstream.requests) == 1
    with pytest.raises(ConnectionRefusedError):
        connect(metrics)


def test_a_port_that_cannot_be_used_is_named_and_leaves_no_file(cli, upstream):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken, theirs = listener.getsockname()[1], urlsplit(upstream.url).port
        problems = {
            (
                0,
                taken,
            ): f"Port {taken} is in use. Stop what is using it, or choose another with --metrics-port.",
            (taken, 0): f"Port {taken} is in use. Stop what is using it, or choose another with --port.",
            (taken, taken): f"The proxy itself listens on port {taken}. Choose another --metrics-port.",
            (0, theirs): f"Port {theirs} is the upstream's. Choose another --metrics-port.",
        }
        for (port, metrics_port), message in problems.items():
            result = cli("serve", "--upstream", upstream.url, "--port", port, "--metrics-port", metrics_port)
            assert (result.status, message in " ".join(result.err.split())) == (2, True), result.err
    assert list(Path().iterdir()) == []


def test_nothing_of_metrics_is_loaded_without_the_flag(upstream):
    program = f"""
import sys, turntap
with turntap.record({upstream.url!r}, identify=False) as recording:
    unwanted = ("prometheus_client", "turntap.metrics", "turntap.index.turn_feed")
    print(recording.metrics_url, [name for name in unwanted if name in sys.modules])
"""
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "None []\n"
    )
