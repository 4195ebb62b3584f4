"""An exchange survives being written as JSON and read back."""

import orjson
import pytest

from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import exchange_from_json, exchange_to_json


def exported(**fields):
    exchange = Exchange(id="ab", run="r", path="/v1/chat/completions", **fields)
    return exchange, orjson.loads(orjson.dumps(exchange_to_json(exchange)))


@pytest.mark.parametrize(
    "notes",
    [
        {},
        {"lost": ["logprobs"], "template": None, "case": {"id": "a"}, "redacted": True},
        {"from_a_later_version": {"a": [1]}, "node": "n"},
        {"node": 7, "reply_truncated": "yes", "lost": None, "redacted": 1},
    ],
    ids=["none", "known keys", "an unknown key", "values of other types"],
)
def test_notes_come_back_unchanged(notes):
    exchange, record = exported(notes=notes)
    imported = exchange_from_json(record)
    assert imported == exchange
    assert orjson.dumps(imported.notes) == orjson.dumps(notes)


def test_notes_that_are_not_an_object_are_refused():
    _, record = exported(notes=["a"])
    with pytest.raises(ValueError, match=r"notes\n.*valid dictionary"):
        exchange_from_json(record)


def test_a_body_that_is_not_utf8_goes_as_base64():
    exchange, record = exported(request_body=b"\xff\x00", response_body="é".encode())
    assert (record["request_body"], record["response_body"]) == ({"base64": "/wA="}, "é")
    assert exchange_from_json(record) == exchange
