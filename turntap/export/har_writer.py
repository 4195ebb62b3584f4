"""HAR 1.2, with whatever it has no field for under `_turntap`."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from http.client import responses
from urllib.parse import parse_qsl, quote

from turntap.export.entries import FORMAT
from turntap.http.headers import Headers, header
from turntap.store.records import LookupRecord, Record, RunRecord
from turntap.text import json_text
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import as_record
from turntap.wire.neutral import Json
from turntap.wire.values import UnreadableError


def write_har(records: Iterable[Record], version: str) -> Iterator[str]:
    """An entry a line. `version` is turntap's."""
    runs, lookups, gap = [], [], "\n"
    creator = json_text({"name": "turntap", "version": version})
    yield f'{{"log":{{"version":"1.2","creator":{creator},"entries":['
    for record in records:
        if isinstance(record, RunRecord):
            runs.append(record)
        elif isinstance(record, LookupRecord):
            lookups.append(record)
        else:
            yield gap + json_text(_entry(record))
            gap = ",\n"
    yield f'\n],"_turntap":{json_text({"format": FORMAT, "runs": runs, "lookups": lookups})}}}}}\n'


def _entry(exchange: Exchange) -> Json:
    """Nothing is said twice that need not be, so that what a user edits out of the file is gone."""
    ours = as_record(exchange)
    del ours["request_headers"], ours["response_headers"]
    request = _message(exchange.request_headers, exchange.request_body)
    response = _message(exchange.response_headers, exchange.response_body)
    asked = _content(exchange.request_headers, exchange.request_body)
    answered = _content(exchange.response_headers, exchange.response_body)
    for name, content in (("request_body", asked), ("response_body", answered)):
        if ours[name] == content["text"] and "encoding" not in content:
            del ours[name]
    # An upstream may be known only by its name in the config.
    origin = (
        exchange.upstream if "://" in exchange.upstream else f"http://{quote(exchange.upstream, safe='')}"
    )
    query = parse_qsl(exchange.path.partition("?")[2], keep_blank_values=True)
    request |= {"method": exchange.method, "url": origin + exchange.path, "queryString": _pairs(query)}
    if exchange.request_body:
        request["postData"] = {key: value for key, value in asked.items() if key != "size"}
    response |= {
        "status": exchange.status or 0,
        "statusText": responses.get(exchange.status or 0, ""),
        "content": answered,
        "redirectURL": header(exchange.response_headers, "location") or "",
    }
    first_byte = exchange.first_byte or exchange.ended
    wait, receive = (
        max(span, 0) * 1000 for span in (first_byte - exchange.started, exchange.ended - first_byte)
    )
    return {
        "startedDateTime": datetime.fromtimestamp(exchange.started, UTC).isoformat(timespec="milliseconds"),
        "time": wait + receive,
        "request": request,
        "response": response,
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
        "_turntap": ours,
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
