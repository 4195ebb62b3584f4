"""The endpoint for what only some kinds of run have: a study's tables, and a replay's change from its source."""

from turntap.analysis.compare.change import RateChange
from turntap.analysis.compare.comparison import Comparison
from turntap.analysis.compare.words import (
    COMPARED_LABELS,
    as_points,
    describe_sampling_read,
    describe_scope,
    list_differences,
    list_rates,
    note_rates,
)
from turntap.analysis.statistics import percent
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.changed_turns import read_source_comparison
from turntap.viewer.query import QueryParams
from turntap.viewer.runs import require_run
from turntap.viewer.study import study_json
from turntap.wire.types import Json


def get_panels(store: Store, query: QueryParams) -> Json:
    run = query.required("run")
    require_run(store, run)
    kind = store.run_kind(run)
    return {
        "study": study_json(store, run) if kind == "study" else None,
        "replay": _replay_json(store, run) if kind == "replay" and store.totals(run).turns else None,
    }


def _replay_json(store: Store, run: str) -> Json:
    source = store.replays.source_run(run)
    if source is None:
        return {"source": None}
    found = read_source_comparison(store, run, source)
    return {
        "source": source,
        "joins_episodes": found.joins_episodes,
        "arms": [_comparison_json(arm, comparison) for arm, comparison in found.arms.items()],
        "warnings": [one_line(each.message, 600) for each in found.warnings],
    }


def _comparison_json(arm: str, comparison: Comparison) -> Json:
    has_repeats = comparison.b.turns > comparison.paired_turns > 0
    repeats = "Fixed and broken count a source turn once, and their lists show each repeat that changed."
    notes = [*note_rates(comparison), repeats if has_repeats else "", describe_sampling_read(comparison)]
    return {
        "arm": arm,
        "scope": describe_scope(comparison),
        "rates": [_rate_json(comparison, name) for name in list_rates([comparison])],
        "transitions": [[a, b, count] for (a, b), count in comparison.transitions.items()],
        "differences": [list(map(one_line, each)) for each in list_differences(comparison)],
        "notes": list(filter(None, notes)),
        "warnings": [one_line(each.message, 600) for each in comparison.warnings],
    }


def _rate_json(comparison: Comparison, name: str) -> Json:
    change = comparison.changes[name]
    rates = (change.a, change.b) if change else (comparison.a.rates[name], comparison.b.rates[name])
    a, b = ("-" if rate is None else percent(rate) for rate in rates)
    return {
        "name": name,
        "label": COMPARED_LABELS[name],
        "a": a,
        "b": b,
        "change": change and _change_json(change),
    }


def _change_json(change: RateChange) -> Json:
    return {
        "points": as_points(change.change),
        "interval": f"{as_points(change.ci_low)} to {as_points(change.ci_high)}",
        "verdict": change.verdict,
        "fixed": change.fixed,
        "broken": change.broken,
    }
