import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support import corpus
from tests.support.collector import answering_with
from tests.support.recordings import record
from tests.support.replies import answering, exchange
from turntap.otlp.exporter import MAX_POST
from turntap.otlp.settings import find_collector

PARTLY = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("http://otel:4318", "http://otel:4318/v1/traces"),
        (" http://otel:4318/ ", "http://otel:4318/v1/traces"),
        ("HTTP://otel:4318/v1/traces/", "http://otel:4318/v1/traces"),
        ("otel:6006/v1", "http://otel:6006/v1/traces"),
        ("otel", "http://otel:4318/v1/traces"),
        ("otel:80", "http://otel/v1/traces"),
        ("[::1]", "http://[::1]:4318/v1/traces"),
        ("https://me:pw@otel/api/otlp?key=k", "https://otel/api/otlp/v1/traces"),
    ],
)
def test_a_url_is_read_as_users_type_it(typed, url):
    assert find_collector(typed).url == url


@pytest.mark.parametrize("command", ["serve", "export"])
@pytest.mark.parametrize("url", ["", "grpc://me:hunter2@otel:4317", "otel:port"])
def test_a_wrong_url_is_refused_at_once(command, url, cli, db):
    result = cli(command, "--otlp", url)
    assert (result.status, db.exists()) == (2, False)
    assert "--otlp is not an HTTP URL" in result.err and "hunter2" not in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("serve --otlp-content", "Name a collector with --otlp URL"),
        ("export --otlp-content", "--format otlp"),
        ("export --otlp 127.0.0.1:1 --format har", "--format otlp"),
        ("export --otlp 127.0.0.1:1 --output spans.json", "Leave one out"),
    ],
)
def test_flags_that_do_not_fit_are_refused(arguments, words, cli):
    result = cli(*arguments.split())
    assert (result.status, words in result.err) == (2, True), result.err


def test_only_sending_needs_the_extra(cli, db, spans, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("opentelemetry.exporter")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter", None)
    for command in ("serve", "export"):
        result = cli(command, "--otlp", "127.0.0.1:1")
        assert (result.status, db.exists()) == (2, False)
        assert 'pip install ".[otlp]"' in result.err
    record(db, exchange(reply=answering("Hi")))
    assert len(spans()) == 1


@pytest.mark.server
def test_posted_spans_equal_the_file_s(db, cli, spans, collector):
    record(db, *map(corpus.exchange_of, corpus.CASES))
    result = cli("export", "--otlp", collector.url, "--otlp-content")
    assert result.status == 0, result.err
    assert collector.spans == spans("--otlp-content")
    assert f"Sent {len(collector.spans):,} spans to {collector.url}/v1/traces." in result.err
    assert len(collector.requests) > 1
    assert all(len(each.body) <= MAX_POST for each in collector.requests)


@pytest.mark.server
def test_the_standard_variables_and_the_url_s_login_are_used(db, cli, spans, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=k%201,hunter2")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "agents")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=lost, team=a%2Cb")
    record(db, exchange(reply=answering("Hi")))
    result = cli("export", "--otlp", f"me:hunter2@127.0.0.1:{collector.port}/otlp?key=hunter2")
    (request,), (span,) = collector.requests, collector.spans
    assert request.path == "/otlp/v1/traces?key=hunter2"
    assert (request.header("x-api-key"), request.header("authorization")) == ("k 1", "Basic bWU6aHVudGVyMg==")
    assert (span["resource"]["service.name"], span["resource"]["team"]) == ("agents", "a,b")
    assert span == spans()[0]
    assert "hunter2" not in result.err


@pytest.mark.server
@pytest.mark.parametrize(
    ("handler", "words"),
    [
        (answering_with("401 Unauthorized"), "OTEL_EXPORTER_OTLP_HEADERS"),
        (answering_with("404 Not Found"), "usually 4318"),
        (answering_with("302 Found", headers=["Location: /login"]), "answers 302"),
        (answering_with("200 OK", b"<html>", ["Content-Type: text/html"]), "not as a collector does"),
        (answering_with("200 OK", PARTLY), "rejected spans"),
        (answering_with("503 Busy"), "answers 503"),
        (lambda request, peer: peer.close(), "No collector answers"),
        (lambda request, peer: peer.wait_closed(), "does not answer in time"),
    ],
)
def test_a_post_that_fails_is_never_called_sent(handler, words, db, cli, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.7")
    record(db, exchange(reply=answering("Hi")))
    collector.handler = handler
    result = cli("export", "--otlp", f"{collector.url}?key=hunter2")
    assert (result.status, words in result.err) == (3, True), result.err
    assert "It took 0 spans" in result.err and "hunter2" not in result.err
