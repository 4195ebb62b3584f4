"""Writes spans as OTLP/JSON, one request to a line: what a collector reads from a file, or takes in a POST."""

from collections.abc import Iterable, Iterator

from turntap.otlp.span import Attributes, SpanAddress, TurnSpan, Value, batch_spans
from turntap.text import json_text
from turntap.version import __version__
from turntap.wire.types import Json

_CLIENT_KIND = 3
_ERROR_STATUS = 2
_MAX_LINE = 512 * 1024  # a collector's file receiver cuts a line at 1 MiB


def write_json_lines(spans: Iterable[TurnSpan], resource: Attributes) -> Iterator[str]:
    """Yield the lines. Ids are hexadecimal, and 64-bit numbers are strings, as OTLP/JSON asks."""
    scope, origin = {"name": "turntap", "version": __version__}, {"attributes": _encode_attributes(resource)}
    for batch in batch_spans(spans, _MAX_LINE):
        scoped = {"scope": scope, "spans": list(map(_encode_span, batch))}
        yield json_text({"resourceSpans": [{"resource": origin, "scopeSpans": [scoped]}]}) + "\n"


def _encode_span(span: TurnSpan) -> Json:
    events = [
        {"timeUnixNano": str(each.time), "name": each.name, "attributes": _encode_attributes(each.attributes)}
        for each in span.events
    ]
    optional = {
        "parentSpanId": span.parent and span.parent.span_id,
        "events": events,
        "links": list(map(_encode_address, span.links)),
        "status": span.error and {"code": _ERROR_STATUS, "message": span.error},
    }
    return {
        **_encode_address(span.address),
        "name": span.name,
        "kind": _CLIENT_KIND,
        "startTimeUnixNano": str(span.start),
        "endTimeUnixNano": str(span.end),
        "attributes": _encode_attributes(span.attributes),
        **{key: value for key, value in optional.items() if value},
    }


def _encode_address(address: SpanAddress) -> Json:
    return {"traceId": address.trace_id, "spanId": address.span_id}


def _encode_attributes(attributes: Attributes) -> list[Json]:
    return [{"key": key, "value": _encode_value(value)} for key, value in attributes.items()]


def _encode_value(value: Value) -> Json:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
    return {"arrayValue": {"values": list(map(_encode_value, value))}}
