"""The limit on dense JSON."""

import gzip

import orjson
import pytest

from turntap.wire import json_values
from turntap.wire.apis import read_reply, read_request
from turntap.wire.json_values import MAX_DENSE_VALUES, TooBigError, parse_json
from turntap.wire.types import Api

DENSE = b'{"model":"m","messages":[' + b"{}," * MAX_DENSE_VALUES + b"{}]}"


def test_a_dense_request_is_past_a_stated_limit():
    request = read_request(Api.CHAT, gzip.compress(DENSE, 1), [("content-encoding", "gzip")])
    assert request.too_big
    assert request.read_error == "The request holds more small JSON values than the limit of 2,000,000."


@pytest.mark.parametrize("framing", [b"%b", b"data: %b\n\n", b"{}\n%b\n"])
def test_a_dense_reply_is_too_big_streamed_or_not(framing):
    assert read_reply(Api.CHAT, framing % DENSE).too_big


@pytest.mark.parametrize("step", [7, 2**18])
@pytest.mark.parametrize("text", ["1,2,3\n", '"a","b",', "\\", '[{\\",'])
def test_only_values_outside_strings_count(monkeypatch, text, step):
    monkeypatch.setattr(json_values, "MAX_DENSE_VALUES", 100)
    monkeypatch.setattr(json_values, "_COUNTING_STEP", step)
    assert parse_json(orjson.dumps([text * 200, "," * 200])) == [text * 200, "," * 200]
    with pytest.raises(TooBigError):
        parse_json(orjson.dumps([text, *[0] * 200]).decode())


def test_a_large_file_of_ordinary_values_is_not_dense(monkeypatch):
    monkeypatch.setattr(json_values, "MAX_DENSE_VALUES", 100)
    assert len(parse_json(orjson.dumps([{"name": "content-type", "value": "text/plain"}] * 500))) == 500
