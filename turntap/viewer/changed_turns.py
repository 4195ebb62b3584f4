"""Says which of a replay's turns were fixed or broken, for the marks and the filter of its page."""

from dataclasses import dataclass
from functools import partial

from turntap.analysis.compare.rates import TURN_RATES
from turntap.analysis.compare.with_source import (
    SourceComparison,
    TurnChange,
    compare_with_source,
    turn_change,
)
from turntap.errors import InputError
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.run_cache import RunCache

_comparisons: RunCache[SourceComparison] = RunCache()


@dataclass(frozen=True)
class ChangedTurns:
    """A run's fixed and broken turns, by one rate. Only listing them takes a pass over the run."""

    store: Store
    run: str
    source: str | None  # None unless the run is a replay whose source is there
    rate: str
    wanted: str  # the change that the filter keeps, if any

    @property
    def seqs(self) -> list[int] | None:
        """The turns that the filter keeps, or None with no filter."""
        return self.all_seqs(self.wanted) if self.wanted else None

    def all_seqs(self, change: str) -> list[int]:
        if self.source is None:
            return []
        found = read_source_comparison(self.store, self.run, self.source).seqs
        return found.get((self.rate, TurnChange(change)), [])

    def of(self, turn_id: str) -> TurnChange | None:
        pair = self.source and self.store.replays.with_source(turn_id)
        return turn_change(*pair, self.rate) if pair else None


def read_source_comparison(store: Store, run: str, source: str) -> SourceComparison:
    return _comparisons.get(store, run, partial(compare_with_source, store, run, source), source)


def changed_turns(store: Store, run: str, wanted: str = "") -> ChangedTurns:
    """`wanted` is the filter: blank, `fixed` or `broken`. It may name a rate, as in `fixed:naive`."""
    change, _, rate = wanted.partition(":")
    if change not in ("", *TurnChange) or rate not in ("", *TURN_RATES):
        raise InputError(f"`change` is {one_line(wanted, 40)} in this address. Give fixed or broken.")
    return ChangedTurns(store, run, store.replays.source_run(run), rate or "healthy", change)
