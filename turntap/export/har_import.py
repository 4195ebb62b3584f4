"""Import HAR files, as turntap, browsers and mitmproxy write them."""

from base64 import b64decode
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from turntap.errors import InputError
from turntap.export.captures import CaptureConverter
from turntap.export.validation import check_format_version, locate_errors, validate_lookup, validate_run
from turntap.http.headers import Headers, header, without_headers
from turntap.store.records import Record
from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import exchange_from_json
from turntap.wire.json_values import CutError, UnreadableError, as_object, as_text, make_writable, parse_json
from turntap.wire.types import Json


class _HarHeader(BaseModel):
    name: str
    value: str = ""


class _HarContent(BaseModel):
    text: str | None = None
    encoding: str | None = None


class _HarRequest(BaseModel):
    method: str
    url: str
    headers: list[_HarHeader] = []
    content: _HarContent | None = Field(None, alias="postData")


class _HarResponse(BaseModel):
    status: int | None = None
    headers: list[_HarHeader] = []
    content: _HarContent | None = None
    error: str | None = Field(None, alias="_error")  # Chrome and mitmproxy


class _HarTimings(BaseModel):
    receive: float | None = None


class _HarEntry(BaseModel):
    started: datetime = Field(alias="startedDateTime")
    time: float | None = None
    request: _HarRequest
    response: _HarResponse = Field(default_factory=lambda: _HarResponse.model_validate({}))
    timings: _HarTimings = _HarTimings()
    connection: str | int | None = None
    extension: Json | None = Field(None, alias="_turntap")


class _HarLogExtension(BaseModel):
    runs: list[Any] = []
    lookups: list[Any] = []


def read_har(name: str, data: bytes, converter: CaptureConverter) -> Iterator[Record]:
    """Yield every record of a HAR file that we wrote, or the exchanges with a model in anyone else's."""
    with locate_errors(name):
        log = _parse_log(name, data)
        if type(log.get("entries")) is not list:
            raise ValueError("it is JSON, but neither HAR nor what `turntap export` writes")
        if "_turntap" in log:
            check_format_version(name, as_object(log["_turntap"]).get("format"))
            extension = _HarLogExtension.model_validate(make_writable(log["_turntap"]))
            yield from map(validate_run, extension.runs)
            yield from map(validate_lookup, extension.lookups)
    by_mitmproxy = "mitmproxy" in as_text(as_object(log.get("creator")).get("name"))
    for number, fields in enumerate(log["entries"], 1):
        with locate_errors(f"{name}, entry {number}"):
            entry = _HarEntry.model_validate(make_writable(fields))
            if entry.extension is not None:
                yield _exported_exchange(entry, entry.extension)
                continue
            captured = _captured_exchange(entry, by_mitmproxy)
            if exchange := converter.convert(captured, entry.request.url, entry.response.error):
                yield exchange


def _parse_log(name: str, data: bytes) -> Json:
    try:
        return as_object(as_object(parse_json(data)).get("log"))
    except CutError:
        advice = "Nothing was imported. Copy or save it again."
        raise InputError(f"{name} breaks off after {len(data):,} bytes. {advice}") from None
    except UnreadableError as error:
        raise ValueError(f"it {error}") from None


def _exported_exchange(entry: _HarEntry, extension: Json) -> Exchange:
    fields: Json = {}
    for side, message in (("request", entry.request), ("response", entry.response)):
        fields[f"{side}_headers"] = [(line.name, line.value) for line in message.headers]
        fields[f"{side}_body"] = (message.content and message.content.text) or ""
    return exchange_from_json(fields | extension)


def _captured_exchange(entry: _HarEntry, by_mitmproxy: bool) -> Exchange:
    request, response = entry.request, entry.response
    started = entry.started.replace(tzinfo=entry.started.tzinfo or UTC).timestamp()
    ended = started + max(entry.time or 0, 0) / 1000
    exchange = Exchange(method=request.method, path="", started=started, ended=ended)
    exchange.status = response.status if (response.status or 0) > 0 else None
    exchange.connection = f"har.{entry.connection}" if entry.connection else None
    exchange.request_headers, exchange.request_body = _read_message(request, by_mitmproxy)
    exchange.response_headers, exchange.response_body = _read_message(response, by_mitmproxy)
    if exchange.response_body:
        exchange.first_byte = max(ended - max(entry.timings.receive or 0, 0) / 1000, started)
    return exchange


def _read_message(message: _HarRequest | _HarResponse, by_mitmproxy: bool) -> tuple[Headers, bytes]:
    headers = [(_wire_text(line.name), _wire_text(line.value)) for line in message.headers]
    if header(headers, "content-encoding"):  # HAR has the body decompressed, and the headers as they were
        headers = without_headers(headers, "content-encoding", "content-length")
    content = message.content or _HarContent()
    if content.encoding == "base64":
        return headers, b64decode(content.text or "")
    content_type = (header(headers, "content-type") or "").lower()
    # mitmproxy 12 reads an event stream that names no charset as Latin-1.
    is_latin_1 = by_mitmproxy and "json" not in content_type and "charset" not in content_type
    return headers, (content.text or "").encode("latin-1" if is_latin_1 else "utf-8", "replace")


def _wire_text(text: str) -> str:
    """Return a header's name or value as it was sent. Firefox joins repeated headers with line feeds."""
    return ", ".join(text.splitlines()).encode().decode("latin-1")
