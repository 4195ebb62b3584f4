"""An exchange as a JSON object, with nothing lost."""

from base64 import b64decode, b64encode
from dataclasses import fields
from typing import Any

from turntap.wire.exchange import Ending, Exchange
from turntap.wire.neutral import Json

_BODIES = ("request_body", "sent_body", "declared_tools", "response_body")


def as_record(exchange: Exchange) -> Json:
    """A body is a string where it is UTF-8, and otherwise `{"base64": ...}`."""
    record = {field.name: getattr(exchange, field.name) for field in fields(Exchange)}
    return record | {name: _spell(record[name]) for name in _BODIES if record[name] is not None}


def from_record(record: Json) -> Exchange:
    values: Json = record | {name: _read(record[name]) for name in _BODIES if record.get(name) is not None}
    for side in ("request_headers", "response_headers"):
        values[side] = [(name, value) for name, value in record[side]]
    values["ending"] = Ending(record["ending"])
    return Exchange(**values)


def _spell(body: bytes) -> str | Json:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(body).decode()}


def _read(spelt: Any) -> bytes:
    return spelt.encode() if isinstance(spelt, str) else b64decode(spelt["base64"], validate=True)
