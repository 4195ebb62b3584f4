"""Finds a phrase in a turn's requests and replies, for the viewer's search and for `turntap turns --search`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from turntap.analysis.stored_exchange import parse_any_reply
from turntap.classify.classified_turn import ClassifiedTurn, TurnFilter
from turntap.store.database import DamagedRowError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import json_text, one_line
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Message, Reply

Excerpt = list[str]
"""What comes before a match, the match itself, and what follows."""

_MAX_REMEMBERED = 200_000  # exchanges
_EXCERPT_BEFORE, _EXCERPT_AFTER = 40, 120


def search_turns(
    store: Store, selections: Sequence[Selection], wanted: TurnFilter, phrase: str | None
) -> Iterator[ClassifiedTurn]:
    """Yield the selected turns that pass the filter and have the phrase. A damaged one comes with a warning."""
    finder = PhraseFinder(store, phrase) if phrase else None
    for turn in filter(wanted.accepts, store.turns(selections)):
        try:
            if finder and not finder.find_in_turn(turn.id):
                continue
        except DamagedRowError as error:
            store.warn(f"{error} Its turn is listed, since it may have held the phrase.")
        yield turn


class PhraseFinder:
    """Looks for one phrase, in any case. `known`, if given, keeps each exchange's result for a later finder."""

    def __init__(self, store: Store, phrase: str, known: dict[str, Excerpt | None] | None = None) -> None:
        self.bytes_read = 0
        self._store = store
        self._pattern = re.compile(re.escape(phrase), re.IGNORECASE)
        self._known = known

    def find_in_turn(self, turn_id: str) -> Excerpt | None:
        """Return the match in the latest attempt that has one. Raise DamagedRowError if one cannot be read."""
        return next(filter(None, map(self._recall, reversed(self._store.attempt_ids(turn_id)))), None)

    def _recall(self, exchange_id: str) -> Excerpt | None:
        if self._known and exchange_id in self._known:
            return self._known[exchange_id]
        excerpt = self._find_excerpt(self._store.exchange(exchange_id))
        if self._known is not None and len(self._known) < _MAX_REMEMBERED:
            self._known[exchange_id] = excerpt
        return excerpt

    def _find_excerpt(self, exchange: Exchange) -> Excerpt | None:
        for text in _searchable_texts(exchange):
            self.bytes_read += len(text)
            if match := self._pattern.search(text):
                start, end = match.span()
                skipped = start - _EXCERPT_BEFORE
                before = f"…{text[skipped:start]}" if skipped > 0 else text[:start]
                after = text[end : end + _EXCERPT_AFTER]
                # The dots keep the spaces next to the phrase from being trimmed.
                return [one_line(f"{before}.")[:-1], one_line(match[0]), one_line(f".{after}")[1:]]
        return None


def _searchable_texts(exchange: Exchange) -> Iterator[str]:
    """Yield the parsed texts, newest first, then the bodies. Those alone would miss what is escaped or streamed."""
    reply = parse_any_reply(exchange)
    yield from _message_texts(reply)
    yield reply.error or exchange.fault or ""
    for message in reversed(parse_exchange(exchange).request.messages):
        yield from _message_texts(message)
    for body, headers in (
        (exchange.response_body, exchange.response_headers),
        (exchange.request_body, exchange.request_headers),
        (exchange.sent_body or b"", []),
    ):
        with suppress(UnreadableError):
            yield decompress(body, headers).decode(errors="replace")


def _message_texts(message: Message | Reply) -> Iterator[str]:
    yield from (message.text, message.reasoning)
    for call in message.calls:
        yield f"{call.name}({call.raw if call.arguments is None else json_text(call.arguments)})"
