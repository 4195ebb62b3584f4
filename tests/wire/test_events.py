"""Splitting a stream into events, whole and in pieces."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.corpus import CASES
from turntap.wire.events import EventDecoder, Signal, read_events

STREAMS = {
    case["name"]: case["response"]["body"].encode()
    for case in CASES
    if any(kind in (case["response"].get("content_type") or "") for kind in ("event-stream", "ndjson"))
}
A, B = {"a": 1}, {"b": "é"}


def in_pieces(body, size):
    decoder = EventDecoder()
    fed = [event for at in range(0, len(body), size) for event in decoder.feed(body[at : at + size])]
    return fed + decoder.close()


@pytest.mark.parametrize("name", STREAMS)
def test_real_streams_read_the_same_in_pieces(name):
    body = STREAMS[name]
    whole = read_events(body)
    assert whole
    assert in_pieces(body, 1 if len(body) < 100_000 else 300) == whole
    assert read_events(b": a comment leaves the fast path\n\n" + body) == whole


@pytest.mark.parametrize(
    ("body", "events"),
    [
        ('data: {"a":1}\r\n\r\ndata: {"b":"é"}\r\n\r\n', [A, B]),
        ('data: {"a":1}\r\rdata: {"b":"é"}\r\r', [A, B]),
        ('data:{"a":1}\ndata:{"b":"é"}\ndata:[DONE]', [A, B, Signal.DONE]),
        ('\ufeffdata: {"a":\r\ndata: 1}\r\n\r\n', [A]),
        ('id: 4\nretry: 9\ndata: {"a":1}\n\n: ping\n\ndata:\n\ndata: ping\n\ndata: 7\n\n', [A]),
        ('event: x\ndata: {"a":1}\n\ndata: {"b":"é"}\n\n', [{"type": "x", **A}, B]),
        ('data: {"a":1}\n\nevent: error\ndata: {"b":"é"}\n\n', [A, {"error": B}]),
        ("event: error\ndata: it broke\n\n", [{"error": "it broke"}]),
        ('data: {"a":1}\n\n{"error":"x"}', [A, {"error": "x"}]),
        ('data: {"a":1}\n\ndata: {"b', [A, Signal.GARBLED]),
        ('data: {"a":-Infinity}\n\n', [{"a": None}]),
        ('\n{"a":1}\n\n{"b":"é"}', [A, B]),
        ('{"a":' + "[" * 2000 + "]" * 2000 + "}", [Signal.TOO_DEEP]),
    ],
)
def test_each_way_of_framing_events_is_read(body, events):
    assert read_events(body.encode()) == events
    for size in (1, 2, 7):
        assert in_pieces(body.encode(), size) == events


def test_an_event_is_given_as_soon_as_it_is_whole():
    sse, ndjson = EventDecoder(), EventDecoder()
    assert [sse.feed(b'data: {"a":1}\n'), sse.feed(b"\ndata")] == [[], [A]]
    assert [ndjson.feed(b'{"a":1}'), ndjson.feed(b"\n{")] == [[], [A]]


PARTS = [b"data: ", b"event: x", b"error:", b"\n", b"\n\n", b"\r", b'{"a":1}', b"{", b"[DONE]", b"\xff", b":"]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PARTS), max_size=14), st.integers(1, 9))
def test_any_sse_reads_the_same_in_pieces(parts, size):
    body = b"data: {}\n\n" + b"".join(parts)
    assert in_pieces(body, size) == read_events(body)


@pytest.mark.parametrize("gap", [b"\n\n", b"\n\n\n", b"\r\n\r\n", b"\n\n: ping\n\n"])
def test_a_long_stream_loses_no_event_between_its_batches(gap):
    body = gap.join(b'data: {"at": %d, "text": "%b"}' % (at, b"x" * 5000) for at in range(200))
    assert [event["at"] for event in read_events(body)] == list(range(200))
