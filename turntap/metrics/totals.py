"""Adds up the indexer's counts of turns, for as long as the recorder runs."""

import threading
import time
from collections import defaultdict

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.live_repairs import LiveRepair
from turntap.metrics.model_labels import OTHER_MODELS, ModelLabels
from turntap.metrics.pacing import paced
from turntap.metrics.tally import NONE, Counts, Key
from turntap.wire.types import Json

# When a name loses its label, up to this many turns move to `OTHER_MODELS`. More would show there as a false burst.
_MAX_MOVED_TURNS = 10

# Prometheus sees no increase in a series that begins at 1, so all that an alert may watch begin at 0.
_KNOWN_KEYS: list[Key] = [
    ("unclassified",),
    *(("blamed_turns", blame) for blame in (NONE, *Blame)),
    *(("findings", code) for code in FindingCode),
    *(("repairs", repair) for repair in LiveRepair),
]


class Totals:
    """One thread may `add` while another reads. The event loop does neither."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._labels = ModelLabels()
        self._overall = Counts(float, dict.fromkeys(_KNOWN_KEYS, 0.0))
        self._by_model: defaultdict[str, Counts] = defaultdict(lambda: Counts(float))
        self._unsettled: list[Key] = []

    def add(self, report: Json) -> None:
        """Add a report of `TurnTally`."""
        now = time.monotonic()
        with self._lock:
            for key, amount in report["overall"]:
                self._overall[tuple(key)] += amount
            for model, replies, pairs in paced(report["models"], 4):
                self._add_model(model, replies, {tuple(key): amount for key, amount in pairs}, now)
            self._unsettled = report.get("unsettled", self._unsettled)
            for model, *_ in report.get("unsettled", ()):
                self._labels.note_use(model, 0, 0, now)  # it takes a label that is free

    def read(self) -> dict[Key, float]:
        """Return every total. Where it is by model, the model follows what is counted."""
        with self._lock:
            totals = self._overall.copy()
            for model, counts in paced(self._by_model.items(), 1):
                for (name, *labels), amount in paced(counts.items()):
                    totals[name, model, *labels] = amount
            for model, *labels, count in paced(self._unsettled):
                label = self._labels.label(model)
                totals["unsettled_turns", label, *labels] += count
        return totals

    def _add_model(self, model: str, replies: int, counts: dict[Key, float], now: float) -> None:
        if replaced := self._labels.note_use(model, _count_turns(counts), replies, now):
            left = self._by_model.pop(replaced, Counts(float))
            if _count_turns(left) <= _MAX_MOVED_TURNS:
                self._add_counts(OTHER_MODELS, left)
        self._add_counts(self._labels.label(model), counts)

    def _add_counts(self, label: str, counts: dict[Key, float]) -> None:
        for key, amount in counts.items():
            self._by_model[label][key] += amount


def _count_turns(counts: dict[Key, float]) -> float:
    return sum(amount for key, amount in counts.items() if key[0] == "turns")
