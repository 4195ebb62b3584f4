"""Write an exchange as a JSON object and read it back, with nothing lost."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass, field, fields
from typing import Any

from pydantic import TypeAdapter

from turntap.wire.exchange import Exchange
from turntap.wire.types import Json

_FIELDS = [each.name for each in fields(Exchange)]
_BODIES = ("request_body", "sent_body", "declared_tools", "response_body")
_NUMBERS = ("status", "started", "first_byte", "last_byte", "ended", "reads", "repeat")
_MAX_NUMBER = 2**37  # as a time, in the year 6325
_ID = re.compile("[0-9a-f]{1,64}")
_BEYOND_LATIN_1 = re.compile("[^\x00-\xff]")


@dataclass(kw_only=True)
class _ExchangeWithAnyNotes(Exchange):
    """What pydantic validates. Given `Notes`, it would drop the keys that another version of turntap wrote."""

    notes: dict[str, Any] = field(default_factory=dict)  # type: ignore[assignment]


_VALIDATOR = TypeAdapter(_ExchangeWithAnyNotes)


def exchange_to_json(exchange: Exchange) -> Json:
    """Return every field. A body is a string where it is UTF-8, and otherwise `{"base64": ...}`."""
    record = {name: getattr(exchange, name) for name in _FIELDS}
    return record | {name: _encode_body(record[name]) for name in _BODIES if record[name] is not None}


def exchange_from_json(record: Json) -> Exchange:
    """Read what `exchange_to_json` wrote. Raises ValueError if it is not a valid exchange."""
    bodies = {name: _decode_body(name, record[name]) for name in _BODIES if record.get(name) is not None}
    validated = _VALIDATOR.validate_python(record | bodies)
    exchange = Exchange(**{name: getattr(validated, name) for name in _FIELDS})
    validate_exchange(exchange)
    return exchange


def validate_exchange(exchange: Exchange) -> None:
    """Raise ValueError for a value that no recorder writes, and that the rest of turntap does not expect."""
    if not _ID.fullmatch(exchange.id):
        raise ValueError("id: should be hexadecimal")
    if not exchange.run:
        raise ValueError("run: should be a name")
    for name in _NUMBERS:
        if not 0 <= (getattr(exchange, name) or 0) < _MAX_NUMBER:
            raise ValueError(f"{name}: is out of range")
    headers = map("".join, exchange.request_headers + exchange.response_headers)
    if _BEYOND_LATIN_1.search("".join([exchange.path, *headers])):
        raise ValueError("the path and the headers should be Latin-1")


def _encode_body(body: bytes) -> str | Json:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(body).decode()}


def _decode_body(name: str, encoded: Any) -> bytes:
    try:
        return encoded.encode() if isinstance(encoded, str) else b64decode(encoded["base64"], validate=True)
    except (ValueError, TypeError, KeyError):
        raise ValueError(f"{name}: should be text, or an object with valid base64") from None
