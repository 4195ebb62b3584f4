"""Export turns as OpenTelemetry spans, redacted if the user asks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from turntap.errors import UnfinishedError
from turntap.export.redaction.redactor import Redactor
from turntap.otlp.mapping import Disclosure
from turntap.otlp.reader import read_spans
from turntap.otlp.settings import Collector
from turntap.otlp.span import TurnSpan, batch_spans
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import counted


def select_spans(
    store: Store,
    selections: Sequence[Selection],
    content: bool,
    redactor: Redactor | None,
    on_damage: Callable[[str], None],
    advance: Callable[[], None],
) -> Iterator[TurnSpan]:
    """Yield the span of each selected turn, in order of their starts. Use it within one snapshot."""
    disclosure, redact = Disclosure(content=content, evidence=content), None
    if redactor:
        # Evidence is left out: it shortens what it quotes, so a pattern may miss what remains of a secret.
        disclosure = Disclosure(content=content, hide=redactor.hide_matches)
        redact = redactor.redact_exchange if content else None
    for span in read_spans(store, store.turns(selections), disclosure, on_damage, redact):
        advance()
        yield span


def post_spans(spans: Iterable[TurnSpan], collector: Collector) -> None:
    """Send the spans. Stop at the first that the collector does not take."""
    from turntap.otlp.exporter import MAX_POST, PostError, SpanPoster

    sent = 0
    with closing(SpanPoster(collector)) as poster:
        for batch in batch_spans(spans, MAX_POST):
            try:
                poster.post(batch)
            except PostError as error:
                sent += len(batch) - error.rejected if error.rejected else 0
                raise UnfinishedError(f"{error} It took {counted(sent, 'span')} before that.") from None
            sent += len(batch)
