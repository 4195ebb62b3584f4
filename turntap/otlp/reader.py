"""Reads from the store what the spans of some turns need, and makes them."""

from collections.abc import Callable, Iterable, Iterator

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.otlp.mapping import Disclosure, SpanSource, make_span
from turntap.otlp.span import TurnSpan
from turntap.store.database import DamagedRowError
from turntap.store.store import Store
from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import parse_exchange


def read_spans(
    store: Store,
    turns: Iterable[ClassifiedTurn],
    disclosure: Disclosure,
    on_damage: Callable[[str], None],
    redact: Callable[[Exchange], Exchange] | None = None,
) -> Iterator[TurnSpan]:
    """Yield a span for each turn. Use it within one snapshot.

    A turn whose exchange is damaged is described to `on_damage`, and its span has the verdict alone.
    """
    exchanges = store.episodes.exchange_reader()
    for turn in turns:
        attempts = store.attempt_outlines(turn.id)
        try:
            exchange = exchanges.get(next(each.seq for each in attempts if each.is_deciding))
        except DamagedRowError as error:
            on_damage(str(error))
            exchange = None
        parsed = parse_exchange(redact(exchange) if redact else exchange) if exchange else None
        yield make_span(SpanSource(turn, attempts, parsed), disclosure)
