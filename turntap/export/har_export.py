"""Export records as HAR 1.2. Whatever HAR has no field for goes under `_turntap`."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from http.client import responses
from urllib.parse import parse_qsl, quote

from turntap.export.validation import FORMAT_VERSION
from turntap.http.headers import Headers, header
from turntap.store.lookups import LookupRecord
from turntap.store.records import Record, RunRecord
from turntap.text import json_text
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import exchange_to_json
from turntap.wire.json_values import UnreadableError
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
            yield separator + json_text(_entry(record))
            separator = ",\n"
    yield f'\n],"_turntap":{json_text({"format": FORMAT_VERSION, "runs": runs, "lookups": lookups})}}}}}\n'


def _entry(exchange: Exchange) -> Json:
    request_content = _content(exchange.request_headers, exchange.request_body)
    response_content = _content(exchange.response_headers, exchange.response_body)
    # The extension repeats nothing that HAR's own fields hold, so that what a user edits out of those is gone.
    extension = exchange_to_json(exchange)
    del extension["request_headers"], extension["response_headers"]
    for name, content in (("request_body", request_content), ("response_body", response_content)):
        if extension[name] == content["text"] and "encoding" not in content:
            del extension[name]

    origin = exchange.upstream
    if "://" not in origin:  # it is known only by its name in the config
        origin = f"http://{quote(origin, safe='')}"
    query = parse_qsl(exchange.path.partition("?")[2], keep_blank_values=True)
    request = _message(exchange.request_headers, exchange.request_body)
    request |= {"method": exchange.method, "url": origin + exchange.path, "queryString": _pairs(query)}
    if exchange.request_body:
        request["postData"] = {key: value for key, value in request_content.items() if key != "size"}
    response = _message(exchange.response_headers, exchange.response_body) | {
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


def _message(headers: Headers, body: bytes) -> Json:
    sizes = {"headersSize": -1, "bodySize": len(body)}
    return {"httpVersion": "HTTP/1.1", "cookies": [], "headers": _pairs(headers), **sizes}


def _pairs(pairs: Headers) -> list[Json]:
    return [{"name": name, "value": value} for name, value in pairs]


def _content(headers: Headers, body: bytes) -> Json:
    with suppress(UnreadableError):
        body = decompress(body, headers)
    content = {"size": len(body), "mimeType": header(headers, "content-type") or ""}
    try:
        return content | {"text": body.decode()}
    except UnicodeDecodeError:
        return content | {"text": b64encode(body).decode(), "encoding": "base64"}
