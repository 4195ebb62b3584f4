"""The endpoint that finds a run's turns by their verdicts and their text. Each call does a bounded amount of work."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields

from turntap.store.browse import MAX_SEQ, TurnSearch
from turntap.store.database import DamagedRowError
from turntap.store.store import Store
from turntap.text import json_text, one_line
from turntap.viewer.query import QueryParams
from turntap.viewer.runs import require_run, turn_mark_json
from turntap.viewer.turn import parse_any_reply
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json, Message, Reply

MAX_FOUND = 50
MAX_TURNS = 2000
MAX_BYTES = 16 << 20
_EXCERPT_BEFORE, _EXCERPT_AFTER = 40, 120


def find_turns(store: Store, query: QueryParams) -> Json:
    """Return the matching turns, newest first. If a limit stopped the search, `next` says where to go on."""
    run = query.required("run")
    require_run(store, run)
    filters = TurnSearch(**{field.name: query.text(field.name) for field in fields(TurnSearch)})
    phrase = _PhraseFinder(query.text("q")) if query.text("q") else None
    found: list[Json] = []
    examined = 0
    for seq, turn in store.browse.search_turns(run, filters, query.number("before", MAX_SEQ)):
        if len(found) == MAX_FOUND or examined == MAX_TURNS or (phrase and phrase.bytes_read >= MAX_BYTES):
            return {"turns": found, "looked": examined, "next": seq + 1}
        examined += 1
        try:
            excerpt = phrase and phrase.find_excerpt(
                map(store.exchange, reversed(store.attempt_ids(turn.id)))
            )
        except DamagedRowError as error:  # it may have held the phrase
            excerpt = [str(error), "", ""]
        if excerpt or not phrase:
            row = turn_mark_json(turn) | {"model": one_line(turn.model), "started": turn.started}
            found.append(row | {"evidence": one_line(turn.evidence), "excerpt": excerpt})
    return {"turns": found, "looked": examined, "next": None}


class _PhraseFinder:
    def __init__(self, phrase: str) -> None:
        self.bytes_read = 0
        self._pattern = re.compile(re.escape(phrase), re.IGNORECASE)

    def find_excerpt(self, exchanges: Iterator[Exchange]) -> list[str] | None:
        """Return what comes before the first match, the match itself, and what follows."""
        for text in (text for exchange in exchanges for text in _searchable_texts(exchange)):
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
