"""A run's diagnoses, rates and totals. They take a pass over every turn, so they are kept until it changes."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from turntap.analysis.cautions import HEADLINES
from turntap.analysis.diagnosis import Diagnosis, diagnose
from turntap.analysis.diagnosis.history import follows_result
from turntap.analysis.group import Group
from turntap.analysis.rates import MEASURES, Rate, percent
from turntap.analysis.report import build_report
from turntap.classify.turn import Turn
from turntap.store.store import Store
from turntap.viewer.query import Query
from turntap.viewer.runs import named_run
from turntap.wire.neutral import Json

_MOST_CHOICES = 200


class Summaries:
    def __init__(self) -> None:
        self.stopping = False
        self._kept: dict[str, tuple[str, Json]] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def of_run(self, store: Store, query: Query) -> Json:
        run, version = named_run(store, query)
        with self._locks[run]:  # whoever asks second waits for the first one's answer
            if run not in self._kept or self._kept[run][0] != version:
                self._kept[run] = version, self._summarise(store, run)
            return self._kept[run][1]

    def _summarise(self, store: Store, run: str) -> Json:
        def turns() -> Iterator[Turn]:
            return takewhile(lambda _: not self.stopping, store.browse.every_turn(run))

        census = _Census()
        losses = [each for each in store.runs() if each.name == run]
        found = diagnose(map(census.count, turns()), losses, partial(follows_result, store))
        report = build_report(turns())
        return {
            "turns": found.turns,
            "episodes": len(census.episodes),
            "counts": {name: counts.most_common(_MOST_CHOICES) for name, counts in census.counts.items()},
            "diagnoses": [_diagnosis(each) for each in found.diagnoses],
            "notes": found.notes,
            "groups": [_group(group) for group in report.groups],
            "cautions": [
                {"headline": HEADLINES[each.code], "particulars": each.particulars}
                for each in report.warnings
            ],
        }


class _Census:
    """How many turns each filter would find."""

    def __init__(self) -> None:
        self.episodes: set[str] = set()
        self.counts: dict[str, Counter[str]] = {
            name: Counter() for name in ("outcome", "finding", "model", "tool")
        }

    def count(self, turn: Turn) -> Turn:
        self.episodes.add(turn.episode)
        self.counts["outcome"][turn.outcome] += 1
        self.counts["model"][turn.model] += 1
        for code in {finding.code for finding in turn.findings}:
            self.counts["finding"][code] += 1
        for name in {call.name for call in turn.calls}:
            self.counts["tool"][name] += 1
        return turn


def _diagnosis(diagnosis: Diagnosis) -> Json:
    return diagnosis.record() | {"steps": [step._asdict() for step in diagnosis.steps]}


def _group(group: Group) -> Json:
    return {
        "arm": group.arm,
        "model": group.model,
        "channel": group.channel,
        "stacks": group.stacks,
        "episodes": group.episodes,
        "turns": group.turns,
        "outcomes": list(group.outcomes.items()),
        **{name: _rate(getattr(group, name)) for name in MEASURES},
    }


def _rate(rate: Rate | None) -> Json | None:
    return {"mean": percent(rate.episode_mean), "low": rate.ci_low, "high": rate.ci_high} if rate else None
