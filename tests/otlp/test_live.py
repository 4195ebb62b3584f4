import json
import os
import re
import shlex
import signal

import pytest

import turntap
from tests.support.collector import answering_with
from tests.support.recordings import record
from tests.support.replies import answering, asking, encoded, exchange, user
from tests.support.scraping import metrics_url, scrape
from tests.support.servers import ScriptedUpstream, serving
from tests.support.sockets import PATIENCE, ask, request, response, wait_for
from turntap.index import indexer_process
from turntap.otlp import live
from turntap.otlp.settings import build_otlp_settings

pytestmark = pytest.mark.server


@pytest.fixture
def upstream():
    def answer(request, peer):
        if b"refuse" in request.body:
            peer.send(response(b'{"error": "No."}', "400 Bad Request"))
        else:
            peer.send(response(encoded(answering("Hi"))))

    with ScriptedUpstream(answer) as server:
        yield server


@pytest.fixture(autouse=True)
def _patient_stop(monkeypatch):
    """On a busy machine, the limits of a stop would end the indexer or the sender before its last turn."""
    monkeypatch.setattr(indexer_process, "_STOP_TIMEOUT", 2 * PATIENCE)
    monkeypatch.setattr(live, "_START_TIMEOUT", PATIENCE)
    monkeypatch.setattr(live, "_STOP_TIMEOUT", PATIENCE)


def say(port, text):
    return ask(port, request(encoded(asking(user(text))))).status


def port_of(recording):
    return int(recording.url.rpartition(":")[2])


def by_id(spans):
    return sorted(spans, key=lambda span: span["id"])


def test_live_spans_equal_the_exported_ones(upstream, collector, db, spans, caplog):
    with turntap.record(
        upstream.url, db=db, identify=False, otlp=f"127.0.0.1:{collector.port}/"
    ) as recording:
        say(port_of(recording), "SECRET")
        say(port_of(recording), "refuse")  # it waits for a retry, until the proxy stops
    assert [span["turntap.outcome"] for span in collector.spans] == ["no_call", "rejection"]
    assert collector.spans == spans()
    assert {each.path for each in collector.requests} == {"/v1/traces"}
    assert not any(b"SECRET" in each.body for each in collector.requests)
    assert not caplog.messages


def test_record_sends_content_on_request(upstream, collector):
    with turntap.record(upstream.url, identify=False, otlp=collector.url, otlp_content=True) as recording:
        say(port_of(recording), "Hello")
    (span,) = collector.spans
    assert json.loads(span["gen_ai.input.messages"])[0]["parts"][0]["content"] == "Hello"


def test_a_stop_that_cuts_indexing_short_is_told(upstream, collector, db, cli, monkeypatch, caplog):
    monkeypatch.setattr(indexer_process, "_STOP_TIMEOUT", 0)
    with turntap.record(upstream.url, db=db, identify=False, otlp=collector.url) as recording:
        say(port_of(recording), "refuse")
    assert not collector.spans
    command = re.search("may have no spans.*again: turntap (.*)", caplog.text)[1]
    assert cli(*shlex.split(command)).status == 0
    assert len(collector.spans) == 1


def test_an_outage_and_killed_processes_lose_no_span(upstream, collector, db, spans):
    collector.handler = answering_with("500 Down")
    with serving(upstream.url, db, "--otlp", collector.url, "--verbose", "--metrics-port", 0) as proxy:
        say(proxy.port, "first")
        proxy.wait_for_output("answers 500.*the spans wait")
        assert scrape(metrics_url(proxy)).total("waiting_spans") == 1
        for started in ("Indexer started", "Span sender started"):
            os.kill(int(proxy.wait_for_output(rf"\[(\d+)\].*{started}")[1]), signal.SIGKILL)
        say(proxy.port, "second")
        wait_for(lambda: proxy.output.count("Span sender started") == 2)
        collector.handler = collector.accept
        wait_for(lambda: len(collector.spans) == 2)
        proxy.wait_for_output("takes spans again")
        wait_for(lambda: scrape(metrics_url(proxy)).total("spans_sent_total") == 2)
    assert by_id(collector.spans) == by_id(spans())
    assert proxy.output.count("answers 500") == 1
    assert "did not reach" not in proxy.output


def test_a_collector_that_hangs_holds_up_nothing_and_the_printed_command_sends_the_rest(
    upstream, collector, db, cli
):
    collector.handler = lambda request, peer: peer.wait_closed()
    never = {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600"}
    with serving(upstream.url, db, "--otlp", collector.url, "--run", "my run", env=never) as proxy:
        say(proxy.port, "first")
        wait_for(lambda: collector.requests)
        assert say(proxy.port, "second") == 200
        wait_for(lambda: proxy.output.count("no_call") == 2)
    command = re.search("2 spans did not reach the collector.*again: turntap (.*)", proxy.output)[1]
    collector.handler = collector.accept
    assert cli(*shlex.split(command)).status == 0
    assert len(collector.spans) == 2


@pytest.fixture
def stored_ids(db, turns):
    ids = record(db, *(exchange(asking(user(f"Task {number}")), answering("Hi")) for number in range(3)))
    turns()
    return ids


def open_queue(collector, db, warnings):
    return live.SpanQueue(build_otlp_settings(collector.url, False), db, "source", warnings.append)


def test_a_full_queue_and_a_deleted_turn_are_told(stored_ids, collector, db, warnings, monkeypatch):
    monkeypatch.setattr(live, "MAX_WAITING", 3)
    queue = open_queue(collector, db, warnings)
    queue.add([stored_ids[0], "0" * 20, *stored_ids[1:]])
    wait_for(lambda: not queue.waiting)
    queue.close()
    assert [span["turntap.turn"] for span in collector.spans] == stored_ids[:2]
    assert (queue.sent, queue.dropped) == (2, 2)
    for words, warning in zip(["new ones are dropped", "deleted", "2 spans did not"], warnings, strict=True):
        assert words in warning


def test_a_batch_that_is_refused_does_not_block_the_next(stored_ids, collector, db, warnings):
    collector.handler = answering_with("413 Too Large")
    queue = open_queue(collector, db, warnings)
    queue.add(stored_ids[:1])
    wait_for(lambda: queue.dropped)
    collector.handler = collector.accept
    queue.add(stored_ids[1:])
    wait_for(lambda: queue.sent)
    queue.close()
    assert (queue.sent, queue.dropped, len(collector.spans)) == (2, 1, 2)
