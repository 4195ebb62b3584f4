"""The endpoint that finds a run's turns by their verdicts and their text. Each call does a bounded amount of work."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from functools import lru_cache

from turntap.store.browse import MAX_SEQ, TurnSearch
from turntap.store.database import DamagedRowError
from turntap.store.store import Store
from turntap.text import json_text, one_line
from turntap.viewer.arm_labels import ArmLabels
from turntap.viewer.changed_turns import changed_turns
from turntap.viewer.filter_counts import filter_values
from turntap.viewer.messages import parse_any_reply
from turntap.viewer.query import QueryParams
from turntap.viewer.runs import require_run, turn_mark_json
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json, Message, Reply

MAX_FOUND = 50
MAX_TURNS = 2000
MAX_BYTES = 16 << 20
_MAX_REMEMBERED = 200_000  # exchanges, for each phrase
_EXCERPT_BEFORE, _EXCERPT_AFTER = 40, 120


def find_turns(store: Store, query: QueryParams) -> Json:
    """Return the matching turns, the last stored first. If `until` or a limit stopped it, `next` goes on."""
    run, until = query.required("run"), query.number("until")
    require_run(store, run)
    filters = TurnSearch(**{field.name: query.text(field.name) for field in fields(TurnSearch)})
    phrase = _PhraseFinder(store, query.text("q")) if query.text("q") else None
    changed = changed_turns(store, run, query.text("change"))
    labels = ArmLabels(store.browse.arm_settings(run))
    found: list[Json] = []
    examined = 0
    for seq, turn in store.browse.search_turns(run, filters, query.number("before", MAX_SEQ), changed.seqs):
        has_read_enough = examined == MAX_TURNS or (phrase and phrase.bytes_read >= MAX_BYTES)
        if len(found) == MAX_FOUND or has_read_enough or seq < until:
            return {"turns": found, "looked": examined, "next": seq + 1}
        examined += 1
        excerpt = phrase and phrase.find_in_turn(turn.id)
        if excerpt or not phrase:
            change = changed.of(turn.id)
            row = {
                "change": change,
                "model": one_line(turn.model),
                "arm": labels.for_row(turn.arm, turn.model, turn.channel),
                "started": turn.started,
                "evidence": one_line(turn.evidence),
                "excerpt": excerpt,
                "values": filter_values(turn) | {"change": [change] if change else []},
            }
            found.append(turn_mark_json(turn) | row)
    return {"turns": found, "looked": examined, "next": None}


@lru_cache(maxsize=4)
def _known_excerpts(*_: object) -> dict[str, list[str] | None]:
    """Return what one search has found so far, by exchange id. A live page repeats it with each new turn."""
    return {}


class _PhraseFinder:
    def __init__(self, store: Store, phrase: str) -> None:
        self.bytes_read = 0
        self._store = store
        self._pattern = re.compile(re.escape(phrase), re.IGNORECASE)
        # An exchange never changes, but after a prune a redacted copy may be imported under its id.
        self._known = _known_excerpts(store.path, store.browse.count_prunes(), phrase)

    def find_in_turn(self, turn_id: str) -> list[str] | None:
        """Return what comes before the latest attempt's match, the match itself, and what follows."""
        try:
            return next(filter(None, map(self._recall, reversed(self._store.attempt_ids(turn_id)))), None)
        except DamagedRowError as error:  # it may have held the phrase
            return [str(error), "", ""]

    def _recall(self, exchange_id: str) -> list[str] | None:
        if exchange_id in self._known:
            return self._known[exchange_id]
        excerpt = self._find_excerpt(self._store.exchange(exchange_id))
        if len(self._known) < _MAX_REMEMBERED:
            self._known[exchange_id] = excerpt
        return excerpt

    def _find_excerpt(self, exchange: Exchange) -> list[str] | None:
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
