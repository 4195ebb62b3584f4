"""Posts spans to a collector with OpenTelemetry's own exporter, and says why a post failed."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import requests
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from turntap.errors import UnfinishedError
from turntap.otlp.settings import Collector, resource_attributes
from turntap.otlp.span import SpanAddress, TurnSpan
from turntap.version import __version__

MAX_POST = 1024 * 1024  # bytes. It is what nginx takes by default.

_BAD_BATCH_STATUSES = (400, 413, 422)
_CHECK_URL = "Give the collector's port for OTLP over HTTP, usually 4318. Port 4317 is for gRPC."


class PostError(UnfinishedError):
    """A collector did not take some spans."""

    def __init__(self, message: str, rejected: int = 0) -> None:
        super().__init__(message)
        self.rejected = rejected  # how many it will never take. With 0, the same post may yet succeed.


class _WatchedSession(requests.Session):
    """Keeps the last response or error. The exporter tells only whether it failed, and trusts any 2xx or 3xx."""

    last: requests.Response | Exception | None = None

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            response = super().send(request, **options | {"allow_redirects": False})
        except Exception as error:
            self.last = error
            raise
        self.last = response
        return response


class SpanPoster:
    """Sends batches of spans. The exporter reads its headers, timeout and certificates from OTEL_ variables."""

    def __init__(self, collector: Collector) -> None:
        # Its log would quote the URL's query, and a header that it cannot parse.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self._url = collector.url
        self._session = _WatchedSession()
        if collector.authorization:  # given any headers, older exporters ignore those of the environment
            self._session.auth = partial(_authorise, collector.authorization)
        self._resource = Resource(resource_attributes())
        self._scope = InstrumentationScope("turntap", __version__)
        self._exporter = OTLPSpanExporter(
            f"{collector.url}?{collector.query}" if collector.query else collector.url,
            session=self._session,
        )

    def close(self) -> None:
        self._session.close()

    def post(self, spans: Sequence[TurnSpan]) -> None:
        """Send the spans in one request, which the exporter repeats until its timeout. Raise PostError."""
        self._session.last = None
        result = self._exporter.export([self._convert(span) for span in spans])
        last: requests.Response | Exception | None = self._session.last
        if not isinstance(last, requests.Response):
            raise PostError(self._explain_error(last))
        is_page = "html" in last.headers.get("content-type", "")
        if result is not SpanExportResult.SUCCESS or last.status_code >= 300 or is_page:
            is_bad_batch = last.status_code in _BAD_BATCH_STATUSES
            raise PostError(self._explain_status(last.status_code), len(spans) if is_bad_batch else 0)
        if rejected := min(_count_rejected(last.content), len(spans)):
            raise PostError(f"The collector at {self._url} rejected spans. Its log may say why.", rejected)

    def _convert(self, span: TurnSpan) -> ReadableSpan:
        return ReadableSpan(
            span.name,
            _make_context(span.address),
            _make_context(span.parent) if span.parent else None,
            self._resource,
            span.attributes,
            [Event(event.name, event.attributes, event.time) for event in span.events],
            [Link(_make_context(link)) for link in span.links],
            SpanKind.CLIENT,
            status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
            start_time=span.start,
            end_time=span.end,
            instrumentation_scope=self._scope,
        )

    def _explain_error(self, error: Exception | None) -> str:
        if isinstance(error, requests.exceptions.SSLError):
            advice = "If it speaks plain HTTP, use http://. Or name its authority in OTEL_EXPORTER_OTLP_CERTIFICATE."
            return f"No TLS connection could be made to the collector at {self._url}. {advice}"
        if isinstance(error, requests.Timeout):
            return f"The collector at {self._url} does not answer in time. Check its load."
        if isinstance(error, requests.ConnectionError):
            return f"No collector answers at {self._url}. Is it running? {_CHECK_URL}"
        return f"No request could be made to {self._url}. Check the variables OTEL_EXPORTER_OTLP_*."

    def _explain_status(self, status: int) -> str:
        if status in (401, 403):
            advice = "Give its key in OTEL_EXPORTER_OTLP_HEADERS, as NAME=VALUE."
        elif status in (*_BAD_BATCH_STATUSES, 429) or status >= 500:
            advice = "Its log may say why."
        else:
            return f"{self._url} answers {status}, and not as a collector does. {_CHECK_URL}"
        return f"The collector at {self._url} answers {status}. {advice}"


def _authorise(authorization: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    request.headers["Authorization"] = authorization
    return request


def _make_context(address: SpanAddress) -> SpanContext:
    trace_id, span_id = int(address.trace_id, 16), int(address.span_id, 16)
    return SpanContext(trace_id, span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _count_rejected(body: bytes) -> int:
    with suppress(DecodeError):
        return max(ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans, 0)
    return 0
