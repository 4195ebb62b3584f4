"""Counts what the recorder writes. It needs no indexer, and so shows when that has stopped."""

import time
from collections.abc import Callable
from pathlib import Path

from turntap.metrics.tally import Key
from turntap.store.recorder import Recorder
from turntap.wire.apis import detect_api
from turntap.wire.exchange import Ending, Exchange

_STATUS_CLASSES = {2: "2xx", 3: "3xx", 4: "4xx", 5: "5xx"}
_RESULTS = [*_STATUS_CLASSES.values(), *(set(Ending) - {Ending.COMPLETE, Ending.NOT_CAPTURED})]


class CountingRecorder(Recorder):
    """A recorder that knows its own health. Only `note_caught_up` may be called from another thread."""

    def __init__(self, database: Path, warn: Callable[[str], None]) -> None:
        super().__init__(database, warn)
        self._begun = self._ended = 0
        self._attempts: dict[str, int] = dict.fromkeys(sorted(_RESULTS), 0)
        self._indexed = self._ended_at_last_report = 0
        self._caught_up_at = time.time()

    def begin(self, exchange: Exchange) -> None:
        self._begun += 1
        super().begin(exchange)

    def end(self, exchange: Exchange, more: bytes) -> None:
        super().end(exchange, more)
        self._ended += 1
        if detect_api(exchange.method, exchange.path):
            result = _describe_result(exchange)
            self._attempts[result] = self._attempts.get(result, 0) + 1

    def note_caught_up(self) -> None:
        """Learn that the indexer has caught up, and so has all that had ended when it last said so."""
        self._indexed, self._ended_at_last_report = self._ended_at_last_report, self._ended
        self._caught_up_at = time.time()

    def read_health(self) -> dict[Key, float]:
        indexed = self._indexed
        return {
            ("in_flight",): self._begun - self._ended,
            ("backlog",): self._ended - indexed,
            ("lost",): self.lost.total(),
            ("caught_up",): self._caught_up_at,
        } | {("attempts", result): count for result, count in self._attempts.items()}


def _describe_result(exchange: Exchange) -> str:
    if exchange.ending is not Ending.COMPLETE:
        return exchange.ending
    return _STATUS_CLASSES.get((exchange.status or 0) // 100, Ending.INVALID_HTTP)
