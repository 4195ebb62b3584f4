"""A run's diagnoses, rates and totals. They take a pass over every turn, so they are kept until it changes."""

import threading
from collections import Counter, defaultdict
from functools import partial

from turntap.analysis.cautions import HEADLINES
from turntap.analysis.diagnosis import Diagnosis, gather
from turntap.analysis.diagnosis.history import follows_result
from turntap.analysis.group import ReportGroup
from turntap.analysis.rates import MEASURES, Rate, percent
from turntap.analysis.report import build_report
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.turn_table import TurnTable
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.viewer.query import Query
from turntap.viewer.runs import named_run
from turntap.wire.types import Json

_MOST_CHOICES = 200


class Summaries:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[str, Json]] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def of_run(self, store: Store, query: Query) -> Json:
        run, version = named_run(store, query)
        with self._locks[run]:  # whoever asks second waits for the first one's answer
            if run not in self._kept or self._kept[run][0] != version:
                self._kept[run] = version, _summarise(store, run)
            return self._kept[run][1]


def _summarise(store: Store, run: str) -> Json:
    chosen = [Selection(run)]
    with store.table(chosen, (*QUANTITIES, *gather.COLUMNS, "tools")) as table:
        found = gather.diagnose(table, store.runs_in(chosen), partial(follows_result, store))
        report = build_report(table)
        counts = _census(table)
    return {
        "turns": len(table),
        "episodes": int(table["episode"].max(initial=-1)) + 1,
        "counts": {name: each.most_common(_MOST_CHOICES) for name, each in counts.items()},
        "diagnoses": [_diagnosis(each) for each in found.diagnoses],
        "notes": found.notes,
        "groups": [_group(group) for group in report.groups],
        "cautions": [
            {"headline": HEADLINES[each.code], "particulars": each.particulars} for each in report.warnings
        ],
    }


def _census(table: TurnTable) -> dict[str, Counter[str]]:
    """How many turns each filter would find."""
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("outcome", "finding", "model", "tool")}
    for turn, count in table.with_tools_apart().kinds_among():
        counts["outcome"][turn.outcome] += count
        counts["model"][turn.model] += count
        counts["finding"].update(dict.fromkeys((finding.code for finding in turn.findings), count))
        counts["tool"].update(dict.fromkeys((call.name for call in turn.calls), count))
    return counts


def _diagnosis(diagnosis: Diagnosis) -> Json:
    return diagnosis.record() | {"steps": [step._asdict() for step in diagnosis.steps]}


def _group(group: ReportGroup) -> Json:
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
