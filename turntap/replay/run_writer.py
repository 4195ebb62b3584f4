"""Stores what a run sends, and counts it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from turntap.errors import UnfinishedError
from turntap.index.indexer_process import open_recorder
from turntap.replay.target import FinishedLookup
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import Recorder
from turntap.text import one_line
from turntap.wire.exchange import Exchange


@dataclass
class SendTotals:
    """How much of a run was sent, and why the rest was not."""

    sent: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    lost: Counter[str] = field(default_factory=Counter)  # requests, by what their translation left out
    dead: dict[str, str] = field(default_factory=dict)  # upstreams that were given up, with the reason


@dataclass
class RunWriter:
    """The `ExchangeSink` that writes to the spool."""

    recorder: Recorder
    advance: Callable[[], None]  # moves the progress bar by one job
    totals: SendTotals = field(default_factory=SendTotals)

    def add_exchange(self, exchange: Exchange) -> None:
        exchange.connection = self.recorder.name
        if not self.recorder.write_exchange(exchange):
            raise UnfinishedError("A reply could not be recorded. Free some disk space.")
        self.totals.sent += 1
        self.totals.lost.update(exchange.notes.get("lost", ()))

    def add_lookup(self, lookup: FinishedLookup) -> None:
        self.recorder.write_lookup(lookup.id, lookup.upstream, lookup.model, lookup.asked_at, lookup.stack)

    def finish_job(self, skip_reason: str | None = None) -> None:
        """Count a job as over: sent, or skipped for this reason."""
        if skip_reason:
            self.totals.skipped[one_line(skip_reason)] += 1
        self.advance()


@contextmanager
def open_run_writer(
    db: Path, upstreams: Iterable[Upstream], warn: Callable[[str], None], advance: Callable[[], None]
) -> Iterator[RunWriter]:
    """Open a recorder that keeps these upstreams' credentials out of all that it stores."""
    with open_recorder(db, warn, print_turns=False) as recorder:
        for upstream in upstreams:
            recorder.hide_credentials(upstream.login_headers(), upstream.request_target("/"))
        yield RunWriter(recorder, advance)
