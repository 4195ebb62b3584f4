"""An exchange as a JSON object, with nothing lost."""

import re
from base64 import b64decode, b64encode
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter

from turntap.wire.exchange import Exchange
from turntap.wire.neutral import Json

_BODIES = ("request_body", "sent_body", "declared_tools", "response_body")
_NUMBERS = ("status", "started", "first_byte", "last_byte", "ended", "reads", "repeat")
_LARGEST = 2**37  # as a time, in the year 6325
_ID = re.compile("[0-9a-f]{1,64}")
_BEYOND_LATIN_1 = re.compile("[^\x00-\xff]")
_EXCHANGE = TypeAdapter(Exchange)


def as_record(exchange: Exchange) -> Json:
    """A body is a string where it is UTF-8, and otherwise `{"base64": ...}`."""
    record = {field.name: getattr(exchange, field.name) for field in fields(Exchange)}
    return record | {name: _spell(record[name]) for name in _BODIES if record[name] is not None}


def from_record(record: Json) -> Exchange:
    """Raises ValueError."""
    bodies = {name: _read(name, record[name]) for name in _BODIES if record.get(name) is not None}
    exchange = _EXCHANGE.validate_python(record | bodies)
    check(exchange)
    return exchange


def check(exchange: Exchange) -> None:
    """Raises ValueError where it has what no recorder writes, and the rest of turntap does not expect."""
    if not _ID.fullmatch(exchange.id):
        raise ValueError("id: should be hexadecimal")
    if not exchange.run:
        raise ValueError("run: should be a name")
    for name in _NUMBERS:
        if not 0 <= (getattr(exchange, name) or 0) < _LARGEST:
            raise ValueError(f"{name}: is out of range")
    lines = map("".join, exchange.request_headers + exchange.response_headers)
    if _BEYOND_LATIN_1.search("".join([exchange.path, *lines])):
        raise ValueError("the path and the headers should be Latin-1")


def _spell(body: bytes) -> str | Json:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(body).decode()}


def _read(name: str, spelt: Any) -> bytes:
    try:
        return spelt.encode() if isinstance(spelt, str) else b64decode(spelt["base64"], validate=True)
    except (ValueError, TypeError, KeyError):
        raise ValueError(f"{name}: should be text, or an object with valid base64") from None
