"""Says which of a replay's turns were fixed or broken, for the marks and the filter of its page."""

from dataclasses import dataclass
from functools import partial

from turntap.analysis.compare.rates import TURN_RATES
from turntap.analysis.compare.with_source import SourceComparison, TurnChange, TurnKeys, compare_with_source
from turntap.classify.packed_metrics import hash_value
from turntap.errors import InputError
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.run_cache import RunCache

_comparisons: RunCache[SourceComparison] = RunCache()


@dataclass(frozen=True)
class ChangedTurns:
    """A run's fixed and broken turns, by one rate."""

    found: dict[str, TurnKeys]  # by change. It is empty unless the run is a replay whose source is there.
    wanted: str  # the change that the filter keeps, if any

    @property
    def seqs(self) -> list[int] | None:
        """The turns that the filter keeps, or None with no filter."""
        return self.all_seqs(self.wanted) if self.wanted else None

    def all_seqs(self, change: str) -> list[int]:
        return self.found[change].seqs.tolist() if change in self.found else []

    def of(self, turn_id: str) -> str | None:
        for change, (ids, _) in self.found.items():
            at = ids.searchsorted(hashed := hash_value(turn_id))
            if at < len(ids) and ids[at] == hashed:
                return change
        return None


def read_source_comparison(store: Store, run: str, source: str) -> SourceComparison:
    return _comparisons.get(store, run, partial(compare_with_source, store, run, source), source)


def changed_turns(store: Store, run: str, wanted: str = "") -> ChangedTurns:
    """`wanted` is the filter: blank, `fixed` or `broken`. It may name a rate, as in `fixed:naive`."""
    change, _, rate = wanted.partition(":")
    if change not in ("", *TurnChange) or rate not in ("", *TURN_RATES):
        raise InputError(f"`change` is {one_line(wanted, 40)} in this address. Give fixed or broken.")
    source = store.replays.source_run(run)
    turns = read_source_comparison(store, run, source).turns if source else {}
    found = {str(each): keys for (name, each), keys in turns.items() if name == (rate or "healthy")}
    return ChangedTurns(found, change)
