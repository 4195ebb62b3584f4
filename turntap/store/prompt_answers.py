"""Stores a server's answer about a turn's prompt, as an exchange of the turn's own run that is no turn.

So it needs no table, and goes wherever the run goes: into an export, through a merge, and away with a prune.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

import orjson

from turntap.classify.prompt_answer import PromptAnswer
from turntap.store.database import IN_JSON_ARRAY, Connection, DamagedRowError
from turntap.store.exchanges import ExchangeReader
from turntap.store.lookups import ANSWER_PREFIX, mark_new_lookup
from turntap.text import json_text
from turntap.wire.exchange import Exchange

ANSWER_PATH = "/turntap/prompt"  # no server is asked there. The answer names the route that was.
_MAX_TIME = 2**37
_SELECT = f"""SELECT source_turn, seq FROM exchanges INDEXED BY exchanges_by_source
              WHERE source_turn {IN_JSON_ARRAY} AND source_turn IS NOT NULL AND path = '{ANSWER_PATH}'"""


def holds_answer(exchange: Exchange) -> bool:
    return exchange.path == ANSWER_PATH and exchange.source_turn is not None


def note_if_answer(db: Connection, exchange: Exchange) -> None:
    """Call it for each exchange that is stored. If it holds a prompt, that prompt's turn is classified again."""
    if holds_answer(exchange):
        mark_new_lookup(db, f"{ANSWER_PREFIX}{exchange.source_turn}")


def encode_answer(answer: PromptAnswer, attempt: Exchange, exchange_id: str) -> Exchange:
    """Return the exchange that holds an answer. With the attempt's time, it sorts next to it and ages with it."""
    return Exchange(
        id=exchange_id,
        run=attempt.run,
        upstream=attempt.upstream,
        connection=attempt.connection,
        path=ANSWER_PATH,
        source_turn=attempt.id,
        status=200,
        response_headers=[("Content-Type", "application/json")],
        response_body=orjson.dumps(answer),
        started=attempt.ended,
        ended=attempt.ended,
    )


def decode_answer(exchange: Exchange) -> PromptAnswer | None:
    """Return None if it cannot be read, as after someone has edited an export."""
    try:
        answer = _validator()(exchange.response_body)
    except ValueError:
        return None
    return answer if 0 <= answer.asked < _MAX_TIME else None


@cache
def _validator() -> Callable[[bytes], PromptAnswer]:
    from pydantic import TypeAdapter  # slow to load, and most databases hold no answer

    return TypeAdapter(PromptAnswer).validate_json


def read_answers(db: Connection, attempt_ids: Iterable[str]) -> dict[str, PromptAnswer]:
    """Return one answer for each attempt that has any: of those that say most about it, the latest."""
    best: dict[str, PromptAnswer] = {}
    reader = ExchangeReader(db)
    for attempt_id, seq in db.execute(_SELECT, (json_text(list(attempt_ids)),)).fetchall():
        with suppress(DamagedRowError):  # the indexer reports it, as it does any damaged exchange
            exchange = reader.get(seq)
            if answer := exchange and decode_answer(exchange):
                best[attempt_id] = max(answer, best.get(attempt_id, answer), key=_weight)
    return best


def _weight(answer: PromptAnswer) -> tuple[bool, bool, float]:
    return answer.mismatch is None, answer.doubt is None, answer.asked
