"""Export HAR 1.2, with what it has no field for under `_turntap`. Import ours, a browser's or mitmproxy's."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from http.client import responses
from typing import IO, Any
from urllib.parse import parse_qsl, quote

from pydantic import BaseModel, Field, field_validator

from turntap.errors import InputError
from turntap.export import validation
from turntap.export.captures import CaptureConverter
from turntap.export.har_bodies import decode_body
from turntap.export.json_stream import JsonStream
from turntap.http.headers import Headers, escape_target, header, without_headers
from turntap.store.lookups import LookupRecord
from turntap.store.records import Record, RunRecord
from turntap.text import json_text
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import exchange_from_json, exchange_to_json
from turntap.wire.json_values import (
    CutError,
    UnreadableError,
    as_count,
    as_object,
    as_text,
    make_writable,
)
from turntap.wire.types import Json


def write_har(records: Iterable[Record], version: str) -> Iterator[str]:
    """Yield the file's text in pieces, with one entry on each line. `version` is turntap's."""
    runs, lookups, separator = [], [], "\n"
    creator = json_text({"name": "turntap", "version": version})
    yield f'{{"log":{{"version":"1.2","creator":{creator},"entries":['
    for record in records:
        if isinstance(record, RunRecord):
            runs.append(record)
        elif isinstance(record, LookupRecord):
            lookups.append(record)
        else:
            yield separator + json_text(_write_entry(record))
            separator = ",\n"
    extension = json_text({"format": validation.FORMAT_VERSION, "runs": runs, "lookups": lookups})
    yield f'\n],"_turntap":{extension}}}}}\n'


def _write_entry(exchange: Exchange) -> Json:
    request_content = _write_content(exchange.request_headers, exchange.request_body)
    response_content = _write_content(exchange.response_headers, exchange.response_body)
    # The extension repeats nothing that HAR's own fields hold, so that what a user edits out of those is gone.
    extension = exchange_to_json(exchange)
    del extension["request_headers"], extension["response_headers"]
    for name, content in (("request_body", request_content), ("response_body", response_content)):
        if extension[name] == content["text"] and "encoding" not in content:
            del extension[name]

    origin = exchange.upstream
    if "://" not in origin:  # it is known only by its name in the config
        origin = f"http://{quote(origin, safe='')}"
    target = escape_target(exchange.path)
    query = parse_qsl(target.partition("?")[2], keep_blank_values=True)
    request = _write_message(exchange.request_headers, exchange.request_body)
    request |= {"method": exchange.method, "url": origin + target, "queryString": _write_pairs(query)}
    if exchange.request_body:
        request["postData"] = {key: value for key, value in request_content.items() if key != "size"}
    response = _write_message(exchange.response_headers, exchange.response_body) | {
        "status": exchange.status or 0,
        "statusText": responses.get(exchange.status or 0, ""),
        "content": response_content,
        "redirectURL": header(exchange.response_headers, "location") or "",
    }
    first_byte = exchange.first_byte or exchange.ended
    wait_ms = max(first_byte - exchange.started, 0) * 1000
    receive_ms = max(exchange.ended - first_byte, 0) * 1000
    return {
        "startedDateTime": datetime.fromtimestamp(exchange.started, UTC).isoformat(timespec="milliseconds"),
        "time": wait_ms + receive_ms,
        "request": request,
        "response": response,
        "cache": {},
        "timings": {"send": 0, "wait": wait_ms, "receive": receive_ms},
        "_turntap": extension,
    }


def _write_message(headers: Headers, body: bytes) -> Json:
    sizes = {"headersSize": -1, "bodySize": len(body)}
    return {"httpVersion": "HTTP/1.1", "cookies": [], "headers": _write_pairs(headers), **sizes}


def _write_pairs(pairs: Headers) -> list[Json]:
    return [{"name": name, "value": value} for name, value in pairs]


def _write_content(headers: Headers, body: bytes) -> Json:
    with suppress(UnreadableError):
        body = decompress(body, headers)
    content = {"size": len(body), "mimeType": header(headers, "content-type") or ""}
    try:
        return content | {"text": body.decode()}
    except UnicodeDecodeError:
        return content | {"text": b64encode(body).decode(), "encoding": "base64"}


class _HarHeader(BaseModel):
    name: str
    value: str = ""

    @field_validator("value", mode="before")
    @classmethod
    def _join_values(cls, value: Any) -> Any:
        """Polly.js writes a value as its caller gave it: as a list, a number or null."""
        values = value if isinstance(value, list) else [value]
        return ", ".join(str(each) for each in values if each is not None)


class _HarContent(BaseModel):
    text: str | None = None
    encoding: str | None = None
    size: Any = None
    is_hex: bool = Field(False, alias="_isBinary")  # Polly.js, before version 6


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


def read_har(name: str, file: IO[bytes], converter: CaptureConverter) -> Iterator[Record]:
    """Yield every record of a HAR file that we wrote, or the exchanges with a model in anyone else's.

    The file is read twice, since its runs and its creator may follow the entries.
    """
    with validation.locate_errors(name):
        log = _read_log(name, file)
        if type(log.get("entries")) is not list:
            raise ValueError(
                "it is JSON, but neither HAR nor what `turntap export` writes: it lacks HAR's `log.entries`, "
                'and an export\'s first line, {"turntap": 1}'
            )
        if "_turntap" in log:
            validation.check_format_version(name, as_object(log["_turntap"]).get("format"))
            extension = _HarLogExtension.model_validate(make_writable(log["_turntap"]))
            yield from map(validation.validate_run, extension.runs)
            yield from map(validation.validate_lookup, extension.lookups)
    by_mitmproxy = "mitmproxy" in as_text(as_object(log.get("creator")).get("name"))
    file.seek(0)
    stream = JsonStream(file)
    for number, _ in enumerate(_walk_entries(stream, {}), 1):
        with validation.locate_errors(f"{name}, entry {number}"):
            entry = _HarEntry.model_validate(make_writable(stream.value()))
            if entry.extension is not None:
                yield _exported_exchange(entry, entry.extension)
                continue
            captured = _captured_exchange(entry, by_mitmproxy)
            size = as_count(entry.response.content and entry.response.content.size) or 0
            if exchange := converter.convert(captured, entry.request.url, entry.response.error, size):
                yield exchange


def _read_log(name: str, file: IO[bytes]) -> Json:
    """Check that the whole file is one JSON object. Return its `log`, with an empty list for the entries."""
    top: Json = {}
    stream = JsonStream(file)
    try:
        for _ in _walk_entries(stream, top):
            stream.skip()
        is_one_line = stream.line == 1
        if stream.peek() == "{":
            _refuse_several_objects(name, top, is_one_line)
        stream.check_end()
    except CutError:
        advice = "Nothing was imported. Copy or save it again."
        raise InputError(f"{name} breaks off after {file.tell():,} bytes. {advice}") from None
    except UnreadableError as error:
        raise ValueError(f"it {error}") from None
    return as_object(top.get("log"))


def _walk_entries(stream: JsonStream, top: Json) -> Iterator[None]:
    """Stop before each entry, for the caller to read. Put the rest of the file's object in `top`."""
    stream.peek()
    for key in stream.each_key():
        if key != "log" or stream.peek() != "{":
            top[key] = stream.value()
            continue
        log = top[key] = {}
        for field in stream.each_key():
            if field == "entries" and stream.peek() == "[":
                log[field] = []
                yield from stream.each_item()
            else:
                log[field] = stream.value()


def _refuse_several_objects(name: str, first: Json, is_one_line: bool) -> None:
    """Raise InputError for HAR files in a row, and for JSON Lines, which without our first line is no export."""
    if "entries" in as_object(first.get("log")):
        raise InputError(f"{name} holds several HAR files, one after another. Import each by itself.")
    if is_one_line:
        first_line = f'{{"turntap": {validation.FORMAT_VERSION}}}'
        problem = f"{name} is JSON Lines, but lacks the first line of a turntap export, {first_line}"
        if len(first) == 1 and first.keys() <= {"run", "lookup", "exchange"}:
            raise InputError(f"{problem}. If it is part of an export, import the whole file.")
        raise InputError(f"{problem}. Give what `turntap export` wrote, a HAR file or a mitmproxy flow file.")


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
    content = message.content or _HarContent.model_validate({})
    content_type = (header(headers, "content-type") or "").lower()
    # mitmproxy 12 reads an event stream that names no charset as Latin-1.
    is_latin_1 = by_mitmproxy and "json" not in content_type and "charset" not in content_type
    encoding = "hex" if content.is_hex else content.encoding
    body = decode_body(content.text or "", encoding, headers, "latin-1" if is_latin_1 else "utf-8")
    if header(headers, "content-encoding") or content.encoding not in (None, "", "base64"):
        headers = without_headers(headers, "content-encoding", "content-length")  # they are of other bytes
    return headers, body


def _wire_text(text: str) -> str:
    """Return a header's name or value as it was sent. Firefox joins repeated headers with line feeds."""
    return ", ".join(text.splitlines()).encode().decode("latin-1")
