"""Keeping what was sent, and counting it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.index.indexer_process import open_recorder
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import Recorder
from turntap.wire.exchange import Exchange


@dataclass
class SendTotals:
    sent: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    lost: Counter[str] = field(default_factory=Counter)  # requests, by what their translation left out
    dead: dict[str, str] = field(default_factory=dict)  # upstreams that were given up, with the reason


class ExchangeSink(Protocol):
    """Takes what a target learns: the ledger itself, or on a cluster's node what is carried back to it."""

    def keep(self, exchange: Exchange) -> None: ...

    def lookup(self, lookup_id: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None: ...


class RunWriter:
    def __init__(self, recorder: Recorder, advance: Callable[[], None]) -> None:
        self.recorder = recorder
        self.result = SendTotals()
        self._advance = advance

    def keep(self, exchange: Exchange) -> None:
        exchange.connection = self.recorder.name
        if not self.recorder.whole(exchange):
            raise UnfinishedError("A reply could not be recorded. Free some disk space.")
        self.result.sent += 1
        self.result.lost.update(exchange.notes.get("lost", ()))

    def lookup(self, lookup_id: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        self.recorder.lookup(lookup_id, upstream, model, asked, stack)

    def settle(self, skipped: str | None) -> None:
        """A job is over: sent, or skipped for this reason."""
        if skipped:
            self.result.skipped[skipped] += 1
        self._advance()


@contextmanager
def open_run_writer(
    database: Path,
    upstreams: Iterable[Upstream],
    warn: Callable[[str], None],
    advance: Callable[[], None] = lambda: None,
) -> Iterator[RunWriter]:
    with open_recorder(database, warn, print_turns=False) as recorder:
        for upstream in upstreams:
            recorder.hide(upstream.login(), upstream.target("/"))
        yield RunWriter(recorder, advance)


Result = SendTotals  # SHIM
