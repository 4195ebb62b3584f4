"""HAR, as we, browsers and mitmproxy write it."""

from base64 import b64decode
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from turntap.errors import InputError
from turntap.export.captures import Captures
from turntap.export.entries import check_format, read_lookup, read_run, reading
from turntap.http.headers import Headers, header, without
from turntap.store.records import Record
from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import from_record
from turntap.wire.neutral import Json
from turntap.wire.values import CutError, UnreadableError, as_object, as_text, parse, writable


class _Header(BaseModel):
    name: str
    value: str = ""


class _Content(BaseModel):
    text: str | None = None
    encoding: str | None = None

    def body(self, charset: str = "utf-8") -> bytes:
        text = self.text or ""
        return b64decode(text) if self.encoding == "base64" else text.encode(charset, "replace")


class _Request(BaseModel):
    method: str
    url: str
    headers: list[_Header] = []
    content: _Content | None = Field(None, alias="postData")


class _Response(BaseModel):
    status: int | None = None
    headers: list[_Header] = []
    content: _Content | None = None
    error: str | None = Field(None, alias="_error")  # Chrome and mitmproxy


class _Timings(BaseModel):
    receive: float | None = None


class _Entry(BaseModel):
    started: datetime = Field(alias="startedDateTime")
    time: float | None = None
    request: _Request
    response: _Response = Field(default_factory=lambda: _Response.model_validate({}))
    timings: _Timings = _Timings()
    connection: str | int | None = None
    ours: Json | None = Field(None, alias="_turntap")


class _Ours(BaseModel):
    runs: list[Any] = []
    lookups: list[Any] = []


def read_har(name: str, data: bytes, captures: Captures) -> Iterator[Record]:
    with reading(name):
        log = _log_in(name, data)
        if type(log.get("entries")) is not list:
            raise ValueError("it is JSON, but neither HAR nor what `turntap export` writes")
        if "_turntap" in log:
            check_format(name, as_object(log["_turntap"]).get("format"))
            ours = _Ours.model_validate(writable(log["_turntap"]))
            yield from map(read_run, ours.runs)
            yield from map(read_lookup, ours.lookups)
    by_mitmproxy = "mitmproxy" in as_text(as_object(log.get("creator")).get("name"))
    for number, fields in enumerate(log["entries"], 1):
        with reading(f"{name}, entry {number}"):
            entry = _Entry.model_validate(writable(fields))
            if entry.ours is not None:
                yield _restored(entry, entry.ours)
            elif found := captures.adopt(_seen(entry, by_mitmproxy), entry.request.url, entry.response.error):
                yield found


def _log_in(name: str, data: bytes) -> Json:
    try:
        return as_object(as_object(parse(data)).get("log"))
    except CutError:
        raise InputError(
            f"{name} breaks off after {len(data):,} bytes. Nothing was imported. Copy or save it again."
        ) from None
    except UnreadableError as error:
        raise ValueError(f"it {error}") from None


def _restored(entry: _Entry, ours: Json) -> Exchange:
    shown: Json = {}
    for side, message in (("request", entry.request), ("response", entry.response)):
        shown[f"{side}_headers"] = [(line.name, line.value) for line in message.headers]
        shown[f"{side}_body"] = (message.content and message.content.text) or ""
    return from_record(shown | ours)


def _seen(entry: _Entry, by_mitmproxy: bool) -> Exchange:
    request, response = entry.request, entry.response
    started = entry.started.replace(tzinfo=entry.started.tzinfo or UTC).timestamp()
    ended = started + max(entry.time or 0, 0) / 1000
    exchange = Exchange(
        method=request.method,
        path="",
        status=response.status if (response.status or 0) > 0 else None,
        connection=f"har.{entry.connection}" if entry.connection else None,
        started=started,
        ended=ended,
    )
    exchange.request_headers, exchange.request_body = _decoded(request, by_mitmproxy)
    exchange.response_headers, exchange.response_body = _decoded(response, by_mitmproxy)
    if exchange.response_body:
        exchange.first_byte = max(ended - max(entry.timings.receive or 0, 0) / 1000, started)
    return exchange


def _decoded(message: _Request | _Response, by_mitmproxy: bool) -> tuple[Headers, bytes]:
    """HAR has the body with its Content-Encoding undone, and the headers as they were."""
    headers = [(_as_sent(line.name), _as_sent(line.value)) for line in message.headers]
    if header(headers, "content-encoding"):
        headers = without(headers, "content-encoding", "content-length")
    kind = (header(headers, "content-type") or "").lower()
    # mitmproxy 12 reads an event stream that names no charset as Latin-1.
    as_latin_1 = by_mitmproxy and "json" not in kind and "charset" not in kind
    return headers, message.content.body("latin-1" if as_latin_1 else "utf-8") if message.content else b""


def _as_sent(text: str) -> str:
    """Firefox joins repeated headers with line feeds."""
    return ", ".join(text.splitlines()).encode().decode("latin-1")
