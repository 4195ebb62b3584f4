"""A receiver of OTLP on a socket, and spans in one plain form, whether they were posted or exported."""

import base64
import gzip
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response

PROTOBUF = ("Content-Type: application/x-protobuf",)


class ScriptedCollector(ScriptedUpstream):
    """Keeps in `spans` what it accepts. Its `handler` may be replaced, and set back to `accept`."""

    def __init__(self):
        super().__init__(self.accept)
        self.spans = []

    def accept(self, request, peer):
        body = gzip.decompress(request.body) if request.header("content-encoding") else request.body
        self.spans += _flatten(ExportTraceServiceRequest.FromString(body))
        peer.send(response(b"", headers=PROTOBUF))


def answering_with(status, body=b"", headers=PROTOBUF):
    return lambda request, peer: peer.send(response(body, status, headers))


def exported_spans(data):
    """Read OTLP/JSON lines with protobuf's strict parser, which wants the ids in base64."""

    def recode(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.b64encode(bytes.fromhex(fields[key])).decode() for key in ids}

    lines = (json.loads(line, object_hook=recode) for line in data.splitlines())
    return [span for line in lines for span in _flatten(ParseDict(line, ExportTraceServiceRequest()))]


def _flatten(request):
    return [
        {
            "trace": span.trace_id.hex(),
            "id": span.span_id.hex(),
            "parent": span.parent_span_id.hex(),
            "name": span.name,
            "kind": span.kind,
            "seconds": (span.start_time_unix_nano / 1e9, span.end_time_unix_nano / 1e9),
            "status": (span.status.code, span.status.message),
            "events": [(each.name, each.time_unix_nano, _attributes(each)) for each in span.events],
            "links": [(each.trace_id.hex(), each.span_id.hex()) for each in span.links],
            "resource": _attributes(origin.resource),
            "scope": (scoped.scope.name, scoped.scope.version),
            **_attributes(span),
        }
        for origin in request.resource_spans
        for scoped in origin.scope_spans
        for span in scoped.spans
    ]


def _attributes(holder):
    return {each.key: _value(each.value) for each in holder.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return list(map(_value, value.array_value.values)) if kind == "array_value" else getattr(value, kind)
