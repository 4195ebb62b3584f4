"""Where spans go, and the service that they are said to come from."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from turntap.errors import InputError
from turntap.extras import advise_install
from turntap.stacks.upstream import parse_url
from turntap.version import __version__
from turntap.wire.json_values import fix_surrogates

_PATH = "/v1/traces"
_HTTP_PORT = 4318


@dataclass(frozen=True)
class Collector:
    """A receiver of OTLP over HTTP."""

    url: str  # ends in /v1/traces, and holds no login or query, so that it may be shown
    query: str = field(default="", repr=False)
    authorization: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class OtlpSettings:
    """What `--otlp` and `--otlp-content` ask for."""

    collector: Collector
    content: bool = False

    def describe(self) -> str:
        return f"Sending spans {'with' if self.content else 'without'} prompts and replies to {self.collector.url}"


def build_otlp_settings(url: str | None, content: bool) -> OtlpSettings | None:
    """Return the settings of a recorder, or None if it sends no spans."""
    if url is None and content:
        raise InputError(
            "--otlp-content adds prompts and replies to spans. Name a collector with --otlp URL."
        )
    return None if url is None else OtlpSettings(find_collector(url), content)


def find_collector(url: str) -> Collector:
    """Return the collector at a URL as a user typed it. Raise InputError if spans cannot be sent there."""
    try:
        address = parse_url(url)
    except ValueError:  # the URL is not quoted, since it may hold a password
        example = f"http://127.0.0.1:{_HTTP_PORT}"
        raise InputError(f"--otlp is not an HTTP URL. Give the collector's, such as {example}.") from None
    _require_exporter()
    origin = address.url.removesuffix(address.prefix)
    if "://" not in url and urlsplit(f"//{url.strip()}").port is None:
        origin += f":{_HTTP_PORT}"
    return Collector(origin + address.prefix.removesuffix(_PATH) + _PATH, address.query, address.basic_auth)


def _require_exporter() -> None:
    try:  # without importing it, since a recorder leaves that to another process
        is_installed = find_spec("opentelemetry.exporter.otlp.proto.http") is not None
    except ModuleNotFoundError:
        is_installed = False
    if not is_installed:
        advice = advise_install("otlp")
        raise InputError(f"--otlp needs OpenTelemetry's exporter, the extra turntap[otlp]. {advice}")


def resource_attributes() -> dict[str, str]:
    """Return the attributes of the spans' resource, by OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES."""
    attributes = {"service.name": "turntap", "service.version": __version__}
    for pair in fix_surrogates(os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")).split(","):
        key, _, value = map(str.strip, pair.partition("="))
        if key and value:
            attributes[key] = unquote(value)
    if name := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        attributes["service.name"] = fix_surrogates(name)
    return attributes
