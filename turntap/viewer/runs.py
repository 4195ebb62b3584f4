"""The endpoints for runs: their list, a run's episodes, and its summary of diagnoses, rates and totals."""

import threading
from collections import Counter, defaultdict

from turntap.analysis.diagnosis.build import COLUMNS, diagnose_table
from turntap.analysis.diagnosis.failed_task_words import word_failed_tasks
from turntap.analysis.report.build import build_report
from turntap.analysis.report.group import RATES, ReportGroup
from turntap.analysis.statistics import Rate, percent
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import describe_purpose, describe_turn
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.plays import TaskResult
from turntap.classify.turn_table import TurnTable
from turntap.errors import InputError
from turntap.store.browse import MAX_SEQ, EpisodeSlice
from turntap.store.database import DamagedRowError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.query import QueryParams
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json

RUNS_PER_PAGE = 50
EPISODES_PER_PAGE = 30
STRIP_LENGTH = 240  # the page draws an episode as a strip, with a mark for each turn
_MAX_MENU_ITEMS = 200


def list_runs(store: Store, query: QueryParams) -> Json:
    runs, start = store.runs()[::-1], query.number("start")
    end = start + RUNS_PER_PAGE
    listed = [
        {"name": run.name, "kind": run.kind, "created": run.created, "live": store.is_recording(run.name)}
        for run in runs[start:end]
    ]
    return {"database": one_line(store.path.name), "runs": listed, "next": end if end < len(runs) else None}


def list_episodes(store: Store, query: QueryParams) -> Json:
    run = query.required("run")
    require_run(store, run)
    found = store.browse.episodes(run, query.number("before", MAX_SEQ), EPISODES_PER_PAGE + 1, STRIP_LENGTH)
    page = found[:EPISODES_PER_PAGE]
    results = {each.play: each for each in store.task_results([Selection(run)], with_output=False)}
    return {
        "live": store.is_recording(run),
        "episodes": [
            _episode_json(store, each) | _result_json(results.get(each.turns[0].play or "")) for each in page
        ],
        "next": page[-1].first_seq if len(found) > len(page) else None,
    }


def get_episode(store: Store, query: QueryParams) -> Json:
    """Return the part of its episode that lies around the turn `id`."""
    turn = store.turn(query.required("id"))
    return _episode_json(store, store.browse.surrounding_turns(turn.id, STRIP_LENGTH))


def require_run(store: Store, run: str) -> str:
    """Check that the run exists, and return a version that changes whenever the run does."""
    version = store.browse.run_version(run)
    if version is None:
        raise InputError(f"There is no run named {one_line(run)}. Choose one from the list of runs.")
    return version


def turn_mark_json(turn: ClassifiedTurn) -> Json:
    """Return enough to draw a turn in a strip or a list."""
    return {
        "id": turn.id,
        "outcome": turn.outcome,
        "note": describe_turn(turn),
        "flagged": bool(turn.findings) or turn.valid is False,
        "retried": turn.harness_attempts > 1,
    }


def _episode_json(store: Store, episode: EpisodeSlice) -> Json:
    latest = episode.turns[-1]
    label = latest.episode_label
    first = store.turn(latest.episode)
    # An episode may open with a title request, and go on as the main one.
    is_side = first.purpose == latest.purpose or first.parent_episode not in (None, first.episode)
    try:
        opening = parse_exchange(store.exchange(latest.episode)).request.messages
        task = next((message.text for message in reversed(opening) if message.role == "user"), "")
    except DamagedRowError as error:
        task = str(error)
    return {
        "id": latest.episode,
        "label": one_line(label) if label else None,
        "task": one_line(task),
        "side_call": describe_purpose(first) if is_side else "",
        "model": one_line(latest.model),
        "channel": latest.channel,
        "started": first.started,
        "earlier": episode.earlier,
        "total": episode.total,
        "turns": [turn_mark_json(turn) for turn in episode.turns],
    }


def _result_json(result: TaskResult | None) -> Json:
    return {"result": result and {"succeeded": result.succeeded, "ending": result.ending}}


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
    with store.table(selections, (*QUANTITIES, *COLUMNS, "tools"), keep_unfinished=True) as table:
        found = diagnose_table(store, table, selections)
        report = None if table.unfinished else build_report(table)
        counts = _count_filter_values(table)
    if report is None:  # the rates leave unfinished plays out, and the rest of the page does not
        with store.table(selections, QUANTITIES) as finished:
            report = build_report(finished)
    failed_tasks = word_failed_tasks(found)
    return {
        "turns": len(table),
        "episodes": int(table["episode"].max(initial=-1)) + 1,
        "counts": {name: each.most_common(_MAX_MENU_ITEMS) for name, each in counts.items()},
        "diagnoses": [d.record() | {"steps": [step._asdict() for step in d.steps]} for d in found.diagnoses],
        "failed_tasks": failed_tasks
        and {**failed_tasks._asdict(), "arms": [arm._asdict() for arm in failed_tasks.arms]},
        "notes": found.notes,
        "missing": found.missing,
        "groups": [_group_json(group) for group in report.groups],
        "cautions": [{"headline": w.headline, "particulars": w.subject_and_detail} for w in report.warnings],
    }


def _count_filter_values(table: TurnTable) -> dict[str, Counter[str]]:
    """Count the turns that each value of each filter would find."""
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("outcome", "finding", "model", "tool")}
    by_tools = table.split_by_tools_called()
    for kind, count in by_tools.count_kinds():
        turn = by_tools.example(kind)
        counts["outcome"][turn.outcome] += count
        counts["model"][turn.model] += count
        counts["finding"].update(dict.fromkeys((finding.code for finding in turn.findings), count))
        counts["tool"].update(dict.fromkeys((call.name for call in turn.calls), count))
    return counts


def _group_json(group: ReportGroup) -> Json:
    return {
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
    return {"mean": percent(rate.episode_mean), "low": rate.ci_low, "high": rate.ci_high} if rate else None
