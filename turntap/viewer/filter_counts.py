"""Counts the turns that each value of each filter would find, given the other filters that are chosen."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn_table import TurnTable

FILTERS = ("outcome", "finding", "model", "tool", "arm")


def filter_values(turn: ClassifiedTurn) -> dict[str, list[str]]:
    """Return the values by which each filter finds this turn."""
    return {
        "outcome": [turn.outcome],
        "finding": list(dict.fromkeys(finding.code for finding in turn.findings)),
        "model": [turn.model],
        "tool": list(dict.fromkeys(call.name for call in turn.calls)),
        "arm": [turn.arm],
    }


class FilterCounts:
    """A run's turns, reduced to what the filters see. The table needs the column `tools`."""

    def __init__(self, table: TurnTable) -> None:
        by_tools = table.split_by_tools_called()
        self._values = [filter_values(by_tools.example(kind)) for kind in by_tools.kinds]
        self._seqs, self._kinds = by_tools["seq"], by_tools["kind"].astype(np.int32)

    def by_value(self, chosen: Mapping[str, str], seqs: Sequence[int] | None) -> dict[str, Counter[str]]:
        """Count for each filter, with every choice but its own. `seqs`, if given, are the only turns counted."""
        counts = {name: Counter[str]() for name in FILTERS}
        for values, size in self._count_kinds(seqs):
            failed = _failed_filters(values, chosen)
            for name in FILTERS:
                if failed <= {name}:
                    counts[name].update(dict.fromkeys(values[name], size))
        return counts

    def total(self, chosen: Mapping[str, str], seqs: Sequence[int] | None) -> int:
        return sum(size for values, size in self._count_kinds(seqs) if not _failed_filters(values, chosen))

    def _count_kinds(self, seqs: Sequence[int] | None) -> list[tuple[dict[str, list[str]], int]]:
        kinds = self._kinds if seqs is None else self._kinds[np.isin(self._seqs, seqs)]
        sizes = np.bincount(kinds, minlength=len(self._values)).tolist()
        return [(values, size) for values, size in zip(self._values, sizes, strict=True) if size]


def _failed_filters(values: Mapping[str, Sequence[str]], chosen: Mapping[str, str]) -> set[str]:
    return {name for name in FILTERS if chosen.get(name) and chosen[name] not in values[name]}
