"""Summarising one arm of a stored run for the gate: a suite, a sweep, a study, a replay or a recording."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from turntap.analysis.gate.summary import (
    GateRow,
    GateSummary,
    SizeCounts,
    SummaryRow,
    SweepSummary,
    blocking_warning,
    combine_rows,
    measure_name,
)
from turntap.analysis.gate.turn_rows import NO_UNIT, summarise_turns
from turntap.analysis.report.group import name_stacks
from turntap.analysis.scoring import CaseScore, RunScores, find_gaps, score_run
from turntap.analysis.statistics import Rate
from turntap.analysis.sweep_curves import read_sweep
from turntap.analysis.task_success import task_rates
from turntap.analysis.warnings import GateVerdict, ReportWarning
from turntap.classify.catalogue import FindingCode
from turntap.classify.describe import SHORT_ID
from turntap.classify.plays import task_name
from turntap.classify.turn_table import NO_PLAY, Column, TurnTable, renumber
from turntap.errors import InputError
from turntap.store.runs import STUDY_KIND, Run, Selection
from turntap.store.store import Store
from turntap.suites.case import combined_hash, read_planned_cases
from turntap.suites.judge import Judge
from turntap.suites.provider import Provider
from turntap.text import counted, one_line

_MAX_ARMS_NAMED = 6
_MAX_PAIRED_EPISODES = 5000  # a reference file lists them by name
_REQUIRED_RATES = (GateRow.FIDELITY.value, GateRow.SERVING_FAILURES.value)

_Fields = dict[str, Any]  # some of `GateSummary`'s


def summarise_run(store: Store, selection: Selection, provider: Provider | None = None) -> GateSummary:
    """Summarise one arm of a run, or one curve of a sweep. A provider adds a suite's executable score."""
    with store.table([selection], ["source", "repeat"]) as table:
        [run] = store.selected_runs([selection])
        # An arm that was planned and never reached is an arm all the same.
        planned_arms = [case.arm for case in read_planned_cases(run.plan)]
        study_arms = (
            [arm["name"] for arm in (run.plan or {}).get("arms", ())] if run.kind == STUDY_KIND else []
        )
        arms = list(dict.fromkeys([*store.arms(run.name), *planned_arms, *study_arms]))
        is_curve = run.kind == "sweep" and len(selection.arms or arms) > 1
        if is_curve:
            arms, selected = _curve_names(arms), _curve_names(selection.arms or arms)
            _check_one_arm(run.name, selected, arms)
            fields = _summarise_sweep(store, selection, provider)
        else:
            _check_one_arm(run.name, selection.arms or arms, arms)
            if planned_arms and run.plan:
                fields = _summarise_suite(score_run(store, selection, provider), run.plan)
            elif provider:
                raise InputError(
                    f"{one_line(run.name)} has no expected calls to execute. Leave --provider out."
                )
            elif run.kind == STUDY_KIND:
                fields = _summarise_study(table, run.plan or {})
            else:
                fields = _summarise_recording(table)
        # In a sweep, tools that no longer fit are what sets the limit.
        doubts = [*(() if is_curve else _dropped_tools(table)), *_gaps(run, table), *fields.pop("doubts", ())]
    models = dict.fromkeys(kind.model for kind in table.kinds)
    channels = dict.fromkeys(kind.channel for kind in table.kinds)
    setting = ", ".join([*models, *name_stacks(kind.stack for kind in table.kinds), *channels])
    return GateSummary(
        turntap_reference=2, run=run.name, setting=setting, kind=run.kind, doubts=tuple(doubts), **fields
    )


def _check_one_arm(run: str, selected: Sequence[str], arms: Sequence[str]) -> None:
    if len(selected) > 1:
        names = [one_line(f"{run}:{_short_arm_name(arm, arms)}") for arm in selected[:_MAX_ARMS_NAMED]]
        problem = f"A gate takes one arm, and {len(selected):,} of {one_line(run)} match."
        ending = ", …" if len(selected) > len(names) else "."
        raise InputError(f"{problem} Name one as RUN:ARM: {', '.join(names)}{ending}")


def _short_arm_name(arm: str, arms: Sequence[str]) -> str:
    """Drop the parts of the name that all arms share, if the rest still selects this arm alone."""
    all_parts = [set(each.split("/")) for each in arms]
    own_parts = [part for part in arm.split("/") if not all(part in parts for parts in all_parts)]
    return "/".join(own_parts) if sum(parts.issuperset(own_parts) for parts in all_parts) == 1 else arm


def _curve_names(arms: Sequence[str]) -> list[str]:
    """Name the curves of a sweep's arms, by dropping each arm's size and draw."""
    return list(dict.fromkeys(re.sub(r"(.*)/\d+-tools(/.*)/draw-\d+", r"\1\2", arm) for arm in arms))


def _summarise_suite(scores: RunScores, plan: dict[str, Any]) -> _Fields:
    # The plan holds only the latest command's repeats, and merged runs may hold one repeat twice.
    repeats = {*range(1, plan["repeat"] + 1), *(score.repeat for score in scores.case_scores)}
    categories: defaultdict[str, dict[str, list[CaseScore]]] = defaultdict(dict)
    for score in scores.case_scores:
        categories[score.category].setdefault(score.case, []).append(score)
    rows, executed = {}, []
    for group in scores.groups:
        if group.category is None:
            continue
        answered = {  # the cases that were answered in every repeat
            case: results
            for case, results in categories[group.category].items()
            if {each.repeat for each in results} == repeats
            and all(each.passed is not None for each in results)
        }
        missed = _missed_cases(answered, lambda score: score.passed)
        native = _missed_cases(answered, lambda score: score.passed_native) if group.native_score else missed
        rows[group.category] = row = SummaryRow(
            rate=_mean(group.score),
            native_rate=_mean(group.native_score),
            size=group.cases,
            unanswered=group.cases - len(answered),
            missed=missed,
            missed_native=None if native == missed else native,
        )
        failed = _missed_cases(answered, lambda score: score.passed_executable)
        rate = _mean(group.executable_score)
        executed.append(SummaryRow(rate=rate, size=row.size, unanswered=row.unanswered, missed=failed))
    fields = {"suite": scores.suite, "rows": rows, "repeats": len(repeats), "provider": plan.get("provider")}
    if scores.drift is not None:
        fields["measures"] = {measure_name(GateRow.EXECUTABLE_SCORE, rows): combine_rows(executed)}
        # A suite need not offer every tool, so one that was never advertised is no fault.
        drift = (each for each in scores.drift if each.kind != "not_advertised")
        fields["drift"] = tuple(f"{each.tool}: {each.evidence}" for each in drift)
    return fields | {"doubts": list(_score_doubts(scores))}


def _mean(rate: Rate | None) -> float | None:
    return rate.episode_mean if rate else None


def _missed_cases(
    cases: dict[str, list[CaseScore]], passed: Callable[[CaseScore], bool | None]
) -> dict[str, float]:
    shares = {case: fmean(bool(passed(score)) for score in scores) for case, scores in cases.items()}
    return {case: share for case, share in shares.items() if share < 1}


def _score_doubts(scores: RunScores) -> Iterator[ReportWarning]:
    if scores.redacted:
        message = "It is from a redacted export, so its scores may be wrong. Use the original run."
        yield blocking_warning("redacted", message)
    for gap in find_gaps(scores.case_scores):
        if gap.code == "catalog_or_provider":
            yield _reference_failure(len(gap.cases), "score")


def _reference_failure(cases: int, command: str) -> ReportWarning:
    """Make the warning that right calls do not run. A reference run would lose as much, so no budget shows it."""
    problem = f"In {counted(cases, 'case')}, even the expected call does not run."
    message = f"{problem} `turntap {command} RUN --provider` says why."
    return ReportWarning("catalog_or_provider", message, verdict=GateVerdict.FAIL)


def _summarise_sweep(store: Store, selection: Selection, provider: Provider | None) -> _Fields:
    sweep, scores = read_sweep(store, selection, provider=provider), score_run(store, selection)
    if provider and sweep.judge is not Judge.EXECUTION:
        problem = f"The limit of {one_line(sweep.run)} rests on {sweep.judge.phrase}, not on execution."
        raise InputError(f"{problem} Leave --provider out, or make the sweep with it.")
    doubts = list(_score_doubts(scores))
    if sweep.unsent or not sweep.curves:
        message = f"The sweep lacks {counted(sweep.unsent, 'request')}. The same command goes on with it."
        doubts.append(blocking_warning("unfinished", message))
    if sweep.needs_provider:
        doubts.append(
            blocking_warning("not_executed", "The sweep's limit rests on execution. Give --provider.")
        )
    if sweep.failed_references:
        doubts.append(_reference_failure(len(sweep.failed_references), "sweep"))
    row = SummaryRow(rate=None, size=0)
    for curve in sweep.curves:
        sizes = []
        for step in curve.steps:
            right = step.rate(sweep.judge)
            served, successes = (right.turns, right.successes) if right else (0, 0)
            sizes.append(SizeCounts(size=step.size, requests=step.requests, served=served, right=successes))
        limit = SweepSummary(
            limit=curve.limit.size, hold=sweep.hold, judged_by=sweep.judge.phrase, sizes=tuple(sizes)
        )
        row = SummaryRow(rate=None, size=curve.cases, sweep=limit)
    return {"suite": scores.suite, "rows": {}, "measures": {GateRow.TOOL_LIMIT.value: row}, "doubts": doubts}


def _summarise_study(table: TurnTable, plan: dict[str, Any]) -> _Fields:
    played: dict[str, set[int]] = {task_name(task): set() for task in plan.get("tasks", ())}
    for play in table.plays:
        played.setdefault(play.task_name, set()).add(play.repeat)
    repeats = {*range(1, plan.get("repeat", 1) + 1), *(play.repeat for play in table.plays)}
    shares = {task_name(task): share for task, share in task_rates(table.plays).items()}
    success = SummaryRow(
        rate=fmean(shares.values()) if shares else None,
        size=len(played),
        missed={name: share for name, share in sorted(shares.items()) if share < 1},
    )
    numbers = {name: number for number, name in enumerate(played)}
    tasks = np.array([numbers[play.task_name] for play in table.plays], int)
    plays = table.play_numbers
    units = np.append(tasks, NO_UNIT)[np.where(plays == NO_PLAY, len(tasks), plays)]
    rows = {GateRow.TASK_SUCCESS.value: success} | summarise_turns(table, units, list(played), plays)
    gaps = {"unanswered": sum(done != repeats for done in played.values())}  # which leave one in every rate
    measures = {name: row.model_copy(update=gaps) for name, row in rows.items()}
    return {"suite": combined_hash(played), "rows": {}, "measures": measures, "repeats": len(repeats)}


def _summarise_recording(table: TurnTable) -> _Fields:
    units, names = _source_episodes(table)
    measures = summarise_turns(table, units, names)
    rows = {name: measures.pop(name) for name in _REQUIRED_RATES}
    loops = _count_turns_with(FindingCode.LOOP, table)
    fields: _Fields = {"suite": None, "rows": rows, "measures": measures, "loops": loops}
    if units is not None:
        fields |= {"source": combined_hash(names), "repeats": len(np.unique(table["repeat"]))}
    return fields


def _source_episodes(table: TurnTable) -> tuple[Column | None, list[str]]:
    """Number each turn of a replay by the episode that it replays, and name those by one of their turns."""
    if not (len(table) and table["source"].all()):
        return None, []
    episodes, _ = renumber(table["episode"])
    order = np.lexsort((table["source"], episodes))
    chosen = order[np.flatnonzero(np.diff(episodes[order], prepend=-1))]  # the same turn in any replay
    units, firsts = renumber(table["source"][chosen])
    if len(firsts) > _MAX_PAIRED_EPISODES:
        return None, []
    return units[episodes], [(turn.source_turn or "")[:SHORT_ID] for turn in table.read_rows(chosen[firsts])]


def _count_turns_with(code: FindingCode, table: TurnTable) -> int:
    return table.count(lambda turn: any(each.code is code for each in turn.findings))


def _dropped_tools(table: TurnTable) -> Iterator[ReportWarning]:
    dropped = _count_turns_with(FindingCode.TOOLS_DROPPED, table)
    if dropped:
        turns = counted(dropped, "turn")
        message = f"The model never saw the tools in {turns}. `turntap diagnose` has the fix."
        yield ReportWarning(FindingCode.TOOLS_DROPPED.value, message, verdict=GateVerdict.FAIL)


def _gaps(run: Run, table: TurnTable) -> Iterator[ReportWarning]:
    provisional = table.count(lambda turn: turn.provisional)
    replay_plan = run.plan if run.kind == "replay" and run.plan else {}
    skipped = replay_plan.get("skipped")
    for code, number, noun, message in (
        ("lost", run.lost, "exchange", "{} could not be written. Run it again."),
        ("unclassified", run.unclassified, "exchange", "{} could not be read. Run it again."),
        ("waiting", run.waiting, "exchange", "{} still wait to be classified. Try again when they are."),
        ("provisional", provisional, "turn", "A retry may still change {}. Wait until the recording ends."),
        ("skipped", skipped, "request", "The replay skipped {}, which its channel could not carry."),
    ):
        if number:
            yield blocking_warning(code, message.format(counted(number, noun)))
    if replay_plan and not replay_plan.get("finished"):
        yield blocking_warning("unfinished", "The replay was not finished. The same command goes on with it.")
