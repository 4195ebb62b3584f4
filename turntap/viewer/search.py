"""Finding a run's turns by their verdicts and their text, a bounded stretch at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields

from turntap.store.browse import MAX_SEQ, TurnSearch
from turntap.store.store import Store
from turntap.text import json_text, one_line
from turntap.viewer.query import Query
from turntap.viewer.reading import reply_of, request_of
from turntap.viewer.runs import mark_of, named_run
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.types import Json, Message, Reply

MOST_FOUND = 50
MOST_TURNS = 2000
MOST_BYTES = 16 << 20
_BEFORE, _AFTER = 40, 120


def find_turns(store: Store, query: Query) -> Json:
    """`next` is where to go on, if one of the limits came before the run's first turn did."""
    run, _ = named_run(store, query)
    wanted = TurnSearch(**{field.name: query.text(field.name) for field in fields(TurnSearch)})
    phrase = _Phrase(query.text("q")) if query.text("q") else None
    found: list[Json] = []
    looked = 0
    for place, turn in store.browse.candidates(run, wanted, query.number("before", MAX_SEQ)):
        if len(found) == MOST_FOUND or looked == MOST_TURNS or (phrase and phrase.read >= MOST_BYTES):
            return {"turns": found, "looked": looked, "next": place + 1}
        looked += 1
        if not wanted.accepts(turn):
            continue
        excerpt = phrase and phrase.find_in(map(store.exchange, reversed(store.attempt_ids(turn.id))))
        if excerpt or not phrase:
            facts = {
                "model": one_line(turn.model),
                "started": turn.started,
                "evidence": one_line(turn.evidence),
            }
            found.append(mark_of(turn) | facts | {"excerpt": excerpt})
    return {"turns": found, "looked": looked, "next": None}


class _Phrase:
    def __init__(self, text: str) -> None:
        self.read = 0  # bytes
        self._pattern = re.compile(re.escape(text), re.IGNORECASE)

    def find_in(self, exchanges: Iterator[Exchange]) -> list[str] | None:
        """What comes before the phrase, the phrase as it is written there, and what follows."""
        for exchange in exchanges:
            for text in _texts(exchange):
                self.read += len(text)
                if found := self._pattern.search(text):
                    start, end = found.span()
                    lead = "…" * (start > _BEFORE) + text[max(start - _BEFORE, 0) : start]
                    # The dots keep the spaces next to the phrase from being trimmed.
                    return [
                        one_line(f"{lead}.")[:-1],
                        one_line(found[0]),
                        one_line(f".{text[end:][:_AFTER]}")[1:],
                    ]
        return None


def _texts(exchange: Exchange) -> Iterator[str]:
    """The newest first. The bytes alone would miss what is escaped in them, or split between events."""
    reply = reply_of(exchange)
    yield from _said(reply)
    yield reply.error or exchange.fault or ""
    for message in reversed(request_of(exchange).messages):
        yield from _said(message)
    for body, headers in (
        (exchange.response_body, exchange.response_headers),
        (exchange.request_body, exchange.request_headers),
        (exchange.sent_body or b"", []),
    ):
        with suppress(UnreadableError):
            yield decompress(body, headers).decode(errors="replace")


def _said(said: Message | Reply) -> Iterator[str]:
    yield said.text
    yield said.reasoning
    for call in said.calls:
        yield f"{call.name}({call.raw if call.arguments is None else json_text(call.arguments)})"
