"""Names and describes each metric, and writes them in Prometheus's text format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from turntap.metrics.pacing import paced
from turntap.metrics.tally import BUCKETS, Key

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class MetricSpec(NamedTuple):
    name: str
    type: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()


_DEPLOYMENT = ("model", "stack")
_VERDICT = (*_DEPLOYMENT, "outcome", "cause", "blame")
METRICS = {
    "turns": MetricSpec("turntap_turns_total", "counter", "Turns, by their final verdict.", _VERDICT),
    "unsettled_turns": MetricSpec(
        "turntap_unsettled_turns",
        "gauge",
        "Turns whose verdict may still change, by the verdict so far.",
        _VERDICT,
    ),
    "blamed_turns": MetricSpec(
        "turntap_blamed_turns_total", "counter", "Turns, by who is at fault in the final verdict.", ("blame",)
    ),
    "findings": MetricSpec("turntap_findings_total", "counter", "Turns with each finding.", ("finding",)),
    "repairs": MetricSpec("turntap_repairs_total", "counter", "Turns with each repair.", ("repair",)),
    "prompt_tokens": MetricSpec(
        "turntap_prompt_tokens_total", "counter", "Prompt tokens, with the cached ones.", _DEPLOYMENT
    ),
    "cached_tokens": MetricSpec(
        "turntap_cached_tokens_total",
        "counter",
        "Prompt tokens that came from the server's cache.",
        _DEPLOYMENT,
    ),
    "output_tokens": MetricSpec("turntap_output_tokens_total", "counter", "Output tokens.", _DEPLOYMENT),
    "latency": MetricSpec(
        "turntap_latency_seconds", "histogram", "Time until the end of a turn's reply.", _DEPLOYMENT
    ),
    "first_token": MetricSpec(
        "turntap_first_token_seconds",
        "histogram",
        "Time until the first byte of a streamed reply.",
        _DEPLOYMENT,
    ),
    "attempts": MetricSpec(
        "turntap_attempts_total",
        "counter",
        "Attempts, by their HTTP status or how they broke off.",
        ("result",),
    ),
    "in_flight": MetricSpec("turntap_in_flight_exchanges", "gauge", "Exchanges whose reply has not ended."),
    "backlog": MetricSpec(
        "turntap_backlog_exchanges", "gauge", "Exchanges that have ended and wait for the indexer."
    ),
    "lost": MetricSpec(
        "turntap_lost_exchanges_total", "counter", "Exchanges that could not be written to disk."
    ),
    "unclassified": MetricSpec(
        "turntap_unclassified_exchanges_total", "counter", "Exchanges that are stored, but got no verdict."
    ),
    "caught_up": MetricSpec(
        "turntap_indexer_caught_up_timestamp_seconds",
        "gauge",
        "When the indexer last caught up, in Unix time.",
    ),
    "version": MetricSpec("turntap_build_info", "gauge", "Always 1.", ("version",)),
}

_Rows = list[tuple[Key, float]]  # each value, after its labels


class _PacedSamples(list[Sample]):
    def __iter__(self) -> Iterator[Sample]:
        return paced(super().__iter__())


class _Families(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def write_metrics(values: Mapping[Key, float], extra: Iterable[tuple[MetricSpec, float]] = ()) -> bytes:
    """Return a scrape's body. Each key of `values` is a key of `METRICS`, and then that metric's labels."""
    rows: defaultdict[str, _Rows] = defaultdict(list)
    for key, value in paced(values.items()):
        rows[key[0]].append((key[1:], value))
    families = [_build_family(spec, rows[name]) for name, spec in METRICS.items()]
    families += [_build_family(spec, [((), value)]) for spec, value in extra]
    registry = CollectorRegistry()
    registry.register(_Families(families))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def _build_family(spec: MetricSpec, rows: _Rows) -> Metric:
    if spec.type == "histogram":
        family: Metric = _build_histogram(spec, rows)
    else:
        family = Metric(spec.name.removesuffix("_total"), spec.help, spec.type)
        for labels, value in paced(rows):
            family.add_sample(spec.name, dict(zip(spec.labels, map(str, labels), strict=True)), value)
    family.samples = _PacedSamples(family.samples)
    return family


def _build_histogram(spec: MetricSpec, rows: _Rows) -> Metric:
    series: defaultdict[Key, dict[Any, float]] = defaultdict(dict)
    for key, value in paced(rows):
        series[key[:-1]][key[-1]] = value
    family = HistogramMetricFamily(spec.name, spec.help, labels=spec.labels)
    for labels, values in paced(series.items(), 1):
        buckets, count = [], 0.0
        for index, bound in enumerate((*BUCKETS, float("inf"))):
            count += values.get(index, 0)
            buckets.append((floatToGoString(bound), count))  # type: ignore[no-untyped-call]
        family.add_metric(labels, buckets, values["sum"])
    return family
