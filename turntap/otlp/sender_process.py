"""The process that `live.SpanQueue` starts: it reads turns' ids on stdin, posts their spans, and answers on stdout."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.errors import InputError, TurntapError
from turntap.log import configure_log
from turntap.otlp.exporter import MAX_POST, PostError, SpanPoster
from turntap.otlp.live import SendResult
from turntap.otlp.mapping import Disclosure
from turntap.otlp.reader import read_spans
from turntap.otlp.settings import Collector
from turntap.otlp.span import TurnSpan, batch_spans
from turntap.store.store import Store, read_store

_log = logging.getLogger(__spec__.name)  # in the process itself, __name__ is "__main__"


def send_turns(poster: SpanPoster, database: Path, turn_ids: list[str], content: bool) -> SendResult:
    """Post the spans of the first turns, as many as fit in one request."""
    try:
        spans = _read_batch(database, turn_ids, content)
    except (TurntapError, OSError) as error:
        return SendResult(problem=f"Spans cannot be read from the database. {error}")
    answered = turn_ids.index(str(spans[-1].attributes["turntap.turn"])) + 1 if spans else len(turn_ids)
    deleted = answered - len(spans)
    try:
        if spans:
            poster.post(spans)
    except PostError as error:
        if not error.rejected:
            return SendResult(problem=str(error))
        return SendResult(len(spans) - error.rejected, error.rejected + deleted, str(error))
    problem = "Some turns were deleted before their spans were sent." if deleted else None
    return SendResult(len(spans), deleted, problem)


def _read_batch(database: Path, turn_ids: list[str], content: bool) -> list[TurnSpan]:
    # The database is closed while we post, so that a slow collector holds up no checkpoint or pruning.
    with read_store(database, _log.info) as store, store.snapshot():
        turns = _find_turns(store, turn_ids)
        spans = read_spans(store, turns, Disclosure(content=content, evidence=content), _log.info)
        return next(batch_spans(spans, MAX_POST), [])


def _find_turns(store: Store, turn_ids: list[str]) -> Iterator[ClassifiedTurn]:
    for turn_id in turn_ids:
        with suppress(InputError):  # it was deleted
            if (turn := store.turn(turn_id)).id == turn_id:
                yield turn


def _main() -> None:
    configure_log()
    _log.debug("Span sender started.")
    os.nice(5)  # forwarding comes first
    poster = None
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):  # the recorder was killed while writing
            return
        request = json.loads(line)
        poster = poster or SpanPoster(Collector(**request["collector"]))
        result = SendResult()
        if request["turn_ids"]:
            result = send_turns(poster, Path(request["database"]), request["turn_ids"], request["content"])
            _log.debug("Sent %d spans, and dropped %d.", result.sent, result.dropped)
        os.write(1, f"{json.dumps(asdict(result))}\n".encode())


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _main()
