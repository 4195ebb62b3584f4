"""The endpoint for a run's summary: its diagnoses, rates and totals, and the counts beside its filters."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from turntap.analysis.compare.with_source import TurnChange
from turntap.analysis.diagnosis.build import COLUMNS, Diagnosis, diagnose_table
from turntap.analysis.diagnosis.failed_task_words import word_failed_tasks
from turntap.analysis.report.build import build_report
from turntap.analysis.report.group import RATES, ReportGroup
from turntap.analysis.statistics import Rate, format_interval, percent
from turntap.classify.packed_metrics import QUANTITIES
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.viewer.arm_labels import ArmLabels
from turntap.viewer.changed_turns import changed_turns
from turntap.viewer.filter_counts import FILTERS, FilterCounts
from turntap.viewer.query import QueryParams
from turntap.viewer.run_cache import RunCache
from turntap.viewer.runs import require_run
from turntap.viewer.selection import select_run
from turntap.wire.types import Json

_MAX_MENU_ITEMS = 200
_summaries: RunCache[tuple[Json, FilterCounts]] = RunCache()
_subset_summaries: RunCache[tuple[Json, FilterCounts]] = RunCache()  # so that none displaces a whole run's


def get_summary(store: Store, query: QueryParams) -> Json:
    run = query.required("run")
    require_run(store, run)
    selection = select_run(store, run, query)
    subset, compute = selection.subset, partial(_summarise, store, selection)
    if subset:
        summary, filter_counts = _subset_summaries.get(
            store, run, compute, variant=(subset.scope, subset.turns)
        )
    else:
        summary, filter_counts = _summaries.get(store, run, compute)
    return summary | _count_filtered(store, query, filter_counts)


def _summarise(store: Store, selection: Selection) -> tuple[Json, FilterCounts]:
    run, subset, selections = selection.run, selection.subset, [selection]
    with store.table(selections, (*QUANTITIES, *COLUMNS, "tools"), keep_unfinished=True) as table:
        found = diagnose_table(store, table, selections)
        report = None if table.unfinished else build_report(table)
        filter_counts = FilterCounts(table)
        diagnoses = _diagnoses_json(store, run, found.diagnoses)
    if report is None:  # the rates leave unfinished plays out, and the rest of the page does not
        with store.table(selections, QUANTITIES) as finished:
            report = build_report(finished)
    failed_tasks = word_failed_tasks(found)
    labels = _label_groups(report.groups)
    return {
        "turns": len(table),
        "episodes": int(table["episode"].max(initial=-1)) + 1,
        "diagnoses": diagnoses,
        "server_changes": [
            each.record() | {"fields": each.fields, "steps": [step._asdict() for step in each.steps]}
            for each in found.server_changes
        ],
        "failed_tasks": failed_tasks
        and {**failed_tasks._asdict(), "arms": [arm._asdict() for arm in failed_tasks.arms]},
        # The subset's description already heads the page.
        "notes": [note for note in found.notes if not (subset and note == subset.describe())],
        "selected": subset is not None,
        "missing": found.missing,
        "groups": [_group_json(group, label) for group, label in zip(report.groups, labels, strict=True)],
        "cautions": [
            {"headline": each.headline, "subject": each.subject, "particulars": each.subject_and_detail}
            for each in report.warnings
        ],
    }, filter_counts


def _diagnoses_json(store: Store, run: str, diagnoses: Sequence[Diagnosis]) -> list[Json]:
    """Those that would read alike, as a sweep's do, also name the arm of their first example."""
    labels = ArmLabels(store.browse.arm_settings(run))
    uses = Counter((each.headline, each.fix_context.model) for each in diagnoses)
    records = []
    for each in diagnoses:
        arm = None
        if each.examples and uses[each.headline, each.fix_context.model] > 1:
            turn = store.turn(each.examples[0])
            arm = labels.for_row(turn.arm, turn.model, turn.channel)
        records.append(each.record() | {"steps": [step._asdict() for step in each.steps], "example_arm": arm})
    return records


def _count_filtered(store: Store, query: QueryParams, turns: FilterCounts) -> Json:
    """Count what the query's filters would find with each value for any one of them."""
    run = query.required("run")
    chosen = {name: query.text(name) for name in FILTERS}
    changed = changed_turns(store, run, query.text("change"))
    counts = turns.by_value(chosen, changed.seqs)
    _, colon, rate = query.text("change").partition(":")  # the other change is offered by the same rate
    totals = {each: turns.total(chosen, changed.all_seqs(each)) for each in TurnChange}
    counts["change"] = Counter({f"{each}{colon}{rate}": total for each, total in totals.items() if total})
    return {"counts": {name: each.most_common(_MAX_MENU_ITEMS) for name, each in counts.items()}}


def _label_groups(groups: Sequence[ReportGroup]) -> list[str]:
    """Label each row of the rates. Rows that would read alike get their full names, as `turntap report` has."""
    settings = [(group.arm or "", group.model or "", group.channel or "") for group in groups]
    arms = ArmLabels(settings)
    labels = [" · ".join(filter(None, [*each[1:], *arms.variant(*each)])) for each in settings]
    uses = Counter(labels)
    return [label if label and uses[label] == 1 else g.name for g, label in zip(groups, labels, strict=True)]


def _group_json(group: ReportGroup, label: str) -> Json:
    return {
        "name": group.name,
        "label": label,
        "arm": group.arm,
        "model": group.model,
        "channel": group.channel,
        "stacks": group.stacks,
        "episodes": group.episodes,
        "turns": group.turns,
        "outcomes": list(group.outcomes.items()),
        **{name: _rate_json(getattr(group, name)) for name in (*RATES, "task_success")},
        "endings": [[ending, count] for ending, count in (group.endings or {}).items() if count],
    }


def _rate_json(rate: Rate | None) -> Json | None:
    if rate is None:
        return None
    shown = {"mean": percent(rate.episode_mean), "interval": format_interval(rate)}
    return shown | {"low": rate.ci_low, "high": rate.ci_high}
