"""Connects a proxy's settled turns to a collector, and the counts of spans to its metrics."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from turntap.otlp.settings import OtlpSettings
from turntap.proxy.proxy import ProxySettings, warn_without_blocking
from turntap.store.database import load_sqlite_utils

if TYPE_CHECKING:  # a recorder without spans or metrics starts sooner
    from turntap.metrics.exposition import MetricSpec
    from turntap.otlp.live import SpanQueue

_MIN_AGE = (
    180.0  # seconds for which --keep leaves a turn, whose span is read from the database when it is sent
)


@contextmanager
def sending_spans(
    otlp: OtlpSettings | None, proxy: ProxySettings, warn: Callable[[str], None]
) -> Iterator[None]:
    """Send the spans of a proxy that is opened and closed within the block. With no `otlp`, do nothing."""
    if otlp is None:
        yield
        return
    from turntap.index.subscriptions import Subscription
    from turntap.otlp.live import SpanQueue, TurnIdReporter

    if not proxy.database.exists():
        load_sqlite_utils()  # once the queue's thread runs, this would also load numpy and pandas
    with closing(SpanQueue(otlp, proxy.database, proxy.run, partial(warn_without_blocking, warn))) as queue:
        reporter = f"{TurnIdReporter.__module__}:{TurnIdReporter.__name__}"
        proxy.subscriptions.append(Subscription(reporter, on_report=queue.add, on_cut_short=queue.note_cut))
        if proxy.metrics:
            proxy.metrics.extra.append(partial(_read_metrics, queue))
        if proxy.keep:
            proxy.keep = proxy.keep._replace(min_age=_MIN_AGE)
        yield


def _read_metrics(queue: "SpanQueue") -> list[tuple["MetricSpec", float]]:
    from turntap.metrics.exposition import MetricSpec

    return [
        (MetricSpec("turntap_spans_sent_total", "counter", "Spans that the collector took."), queue.sent),
        (MetricSpec("turntap_spans_dropped_total", "counter", "Spans that were given up."), queue.dropped),
        (MetricSpec("turntap_waiting_spans", "gauge", "Spans that wait for the collector."), queue.waiting),
    ]
