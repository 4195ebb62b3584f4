"""The endpoint that summarises a run: its diagnoses, rates and totals."""

import threading
from collections import Counter, defaultdict
from functools import partial

from turntap.analysis.diagnosis.build import COLUMNS, diagnose, follows_tool_result
from turntap.analysis.diagnosis.result import Diagnosis
from turntap.analysis.report.build import build_report
from turntap.analysis.report.group import ReportGroup
from turntap.analysis.statistics import MEASURES, Rate, percent
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.turn_table import TurnTable
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.viewer.query import QueryParams
from turntap.viewer.runs import require_run
from turntap.wire.types import Json

_MAX_MENU_ITEMS = 200


class SummaryCache:
    """Keeps each run's summary until the run changes, since making one takes a pass over every turn."""

    def __init__(self) -> None:
        self._summaries: dict[str, Json] = {}
        self._versions: dict[str, str] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def get(self, store: Store, query: QueryParams) -> Json:
        run = query.required("run")
        version = require_run(store, run)
        with self._locks[run]:  # whoever asks second waits for the first one's answer
            if self._versions.get(run) != version:
                self._summaries[run], self._versions[run] = _summarise(store, run), version
            return self._summaries[run]


def _summarise(store: Store, run: str) -> Json:
    selections = [Selection(run)]
    with store.table(selections, (*QUANTITIES, *COLUMNS, "tools")) as table:
        found = diagnose(table, store.runs_in(selections), partial(follows_tool_result, store))
        report = build_report(table)
        counts = _count_filter_values(table)
    return {
        "turns": len(table),
        "episodes": int(table["episode"].max(initial=-1)) + 1,
        "counts": {name: each.most_common(_MAX_MENU_ITEMS) for name, each in counts.items()},
        "diagnoses": [_diagnosis_json(each) for each in found.diagnoses],
        "notes": found.notes,
        "groups": [_group_json(group) for group in report.groups],
        "cautions": [
            {"headline": each.headline, "particulars": each.particulars} for each in report.warnings
        ],
    }


def _count_filter_values(table: TurnTable) -> dict[str, Counter[str]]:
    """Count the turns that each value of each filter would find."""
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("outcome", "finding", "model", "tool")}
    by_tools = table.with_tools_apart()
    for kind, count in by_tools.kinds_among():
        turn = by_tools.example(kind)
        counts["outcome"][turn.outcome] += count
        counts["model"][turn.model] += count
        counts["finding"].update(dict.fromkeys((finding.code for finding in turn.findings), count))
        counts["tool"].update(dict.fromkeys((call.name for call in turn.calls), count))
    return counts


def _diagnosis_json(diagnosis: Diagnosis) -> Json:
    return diagnosis.record() | {"steps": [step._asdict() for step in diagnosis.steps]}


def _group_json(group: ReportGroup) -> Json:
    return {
        "arm": group.arm,
        "model": group.model,
        "channel": group.channel,
        "stacks": group.stacks,
        "episodes": group.episodes,
        "turns": group.turns,
        "outcomes": list(group.outcomes.items()),
        **{name: _rate_json(getattr(group, name)) for name in MEASURES},
    }


def _rate_json(rate: Rate | None) -> Json | None:
    return {"mean": percent(rate.episode_mean), "low": rate.ci_low, "high": rate.ci_high} if rate else None
