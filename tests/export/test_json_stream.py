"""Reading JSON a value at a time gives what reading it whole does, wherever the reads end."""

import io
import json
import os
import tracemalloc
from pathlib import Path

import pytest

from turntap.export import json_stream
from turntap.export.file_import import read_file
from turntap.export.json_stream import JsonStream
from turntap.wire.json_values import CutError, UnreadableError, parse_json

TEXT = (
    b'\xef\xbb\xbf {"a": [1.5e3, 123456789012345678901234567890123456789012345, NaN, true, [], {}],\r\n'
    b' "half": "\\ud83d \\ude00 \\ud83d\\ude00",\n'
    b' "bytes": "caf\xc3\xa9 \xff \xf0\x9f\x98\x80", "b": {"c": [null, "\\\\"]}}'
)


def walk(stream):
    if stream.peek() == "{":
        return {key: walk(stream) for key in stream.each_key()}
    return [walk(stream) for _ in stream.each_item()] if stream.peek() == "[" else stream.value()


def read(data, how):
    stream = JsonStream(io.BytesIO(data))
    value = how(stream)
    stream.check_end()
    return value


@pytest.fixture(params=[1, 7, 1 << 20], autouse=True)
def read_size(request, monkeypatch):
    monkeypatch.setattr(json_stream, "READ_SIZE", request.param)


@pytest.mark.parametrize("how", [walk, JsonStream.value])
def test_it_reads_what_parse_json_does_and_knows_every_cut(how):
    assert read(TEXT, how) == parse_json(TEXT)
    for end in range(5, len(TEXT)):
        with pytest.raises(CutError):
            read(TEXT[:end], how)


@pytest.mark.parametrize("how", [walk, JsonStream.value])
@pytest.mark.parametrize(
    ("good", "bad"),
    [(b'"b":', b'"b"'), (b'"b"', b"b"), (b"true,", b"true"), (b"null", b"nil"), (b"]}}", b"]}} ]")],
)
def test_an_error_is_placed_in_the_whole_file(how, good, bad):
    errors = []
    for parse in (parse_json, lambda data: read(data, how)):
        with pytest.raises(UnreadableError) as caught:
            parse(TEXT.replace(good, bad))
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def har(count, size):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "x" * size}]})
    request = {"method": "POST", "url": "http://host/v1/chat/completions", "postData": {"text": body}}
    entries = [
        {"startedDateTime": f"2026-01-01T00:00:00.{at:03}Z", "request": request, "response": {"status": 500}}
        for at in range(count)
    ]
    return json.dumps({"log": {"entries": entries}}).encode()


def test_a_har_file_is_never_held_whole():
    path = Path("big.har")
    size = path.write_bytes(har(300, 100_000))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_file(path, None, print)) == 300
        assert tracemalloc.get_traced_memory()[1] < size / 3
    finally:
        tracemalloc.stop()


def test_a_har_file_may_come_through_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, har(3, 10))
    os.close(writing)
    try:
        assert len(list(read_file(Path(f"/dev/fd/{reading}"), "r", print))) == 3
    finally:
        os.close(reading)
