"""The endpoints for runs: their list, and a run's episodes and turns in flight."""

import time
from collections import defaultdict
from pathlib import Path

from turntap.classify.catalogue import Rank
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import describe_purpose, describe_turn
from turntap.classify.plays import TaskResult
from turntap.errors import InputError
from turntap.store.browse import MAX_SEQ, EpisodeSlice
from turntap.store.database import DamagedRowError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.arm_labels import ArmLabels, shorten_names
from turntap.viewer.changed_turns import ChangedTurns, changed_turns
from turntap.viewer.query import QueryParams
from turntap.viewer.selection import find_selected_runs, read_scope, select_run
from turntap.viewer.task_text import find_task
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json

RUNS_PER_PAGE = 50
EPISODES_PER_PAGE = 30
MAX_IN_FLIGHT = 8  # the oldest are listed, since those are the ones that may hang
STRIP_LENGTH = 240  # the page draws an episode as a strip, with a mark for each turn


def list_runs(store: Store, query: QueryParams) -> Json:
    in_flight = defaultdict(list)
    for turn in store.browse.in_flight():
        in_flight[turn.run].append(turn.started)
    # A run that a request names is stored only when that request ends.
    known = {name: ("recording", starts[0]) for name, starts in in_flight.items()}
    known |= {run.name: (run.kind, run.created) for run in store.runs()}
    subset = None
    if scope := read_scope(query):
        selected, subset = find_selected_runs(store, scope)
        known = {name: known[name] for name in selected if name in known}
    names, start = sorted(known, key=lambda name: known[name][1])[::-1], query.number("start")
    end = start + RUNS_PER_PAGE
    listed = [
        {
            "name": name,
            "kind": known[name][0],
            "created": known[name][1],
            "live": name in in_flight or store.is_recording(name),
            "in_flight": len(in_flight.get(name, ())),
            "oldest_age": time.time() - in_flight[name][0] if name in in_flight else None,
        }
        for name in names[start:end]
    ]
    after = end if end < len(names) else None
    page = {"database": one_line(store.path.name), "runs": listed, "total": len(names), "next": after}
    return page | ({"selection": subset.describe()} if subset else {})


def describe_missing_database(path: Path) -> Json:
    """Return the list of runs of a database that nothing has made yet."""
    return {"database": one_line(path.name), "runs": [], "total": 0, "next": None, "missing": True}


def get_activity(store: Store, query: QueryParams) -> Json:
    """Return whether the run is being recorded, and its turns in flight. Ages are by this machine's clock."""
    run = query.required("run")
    require_run(store, run)
    turns = [turn for turn in store.browse.in_flight() if turn.run == run]
    models, now = shorten_names(turn.model for turn in turns), time.time()
    listed = [
        {
            "id": turn.id,
            "label": turn.episode_label and one_line(turn.episode_label),
            "model": models[turn.model],
            "last_message": turn.last_message,
            "started": turn.started,
            "age": now - turn.started,
        }
        for turn in turns[:MAX_IN_FLIGHT]
    ]
    return {"live": bool(turns) or store.is_recording(run), "in_flight": listed, "total": len(turns)}


def list_episodes(store: Store, query: QueryParams) -> Json:
    """Return a page of episodes, the last stored first. `before` and `oldest` bound it, and `next` goes on."""
    run = query.required("run")
    require_run(store, run)
    before, subset = query.number("before", MAX_SEQ), select_run(store, run, query).subset
    found = store.browse.episodes(run, before, EPISODES_PER_PAGE + 1, STRIP_LENGTH, subset)
    page = [each for each in found[:EPISODES_PER_PAGE] if each.first_seq >= query.number("oldest")]
    results = {each.play: each for each in store.task_results([Selection(run)], with_output=False)}
    labels, changed = ArmLabels(store.browse.arm_settings(run)), changed_turns(store, run)
    episodes = [
        _episode_json(store, each, labels, changed) | _result_json(results.get(each.turns[0].play or ""))
        for each in page
    ]
    after = found[len(page)].first_seq + 1 if len(found) > len(page) else None
    return {"episodes": episodes, "next": after}


def get_episode(store: Store, query: QueryParams) -> Json:
    """Return the part of its episode that lies around the turn `id`."""
    turn = store.turn(query.required("id"))
    labels, changed = ArmLabels(store.browse.arm_settings(turn.run)), changed_turns(store, turn.run)
    return _episode_json(store, store.browse.surrounding_turns(turn.id, STRIP_LENGTH), labels, changed)


def require_run(store: Store, run: str) -> str:
    """Check that the run exists, and return a version that changes whenever the run does."""
    version = store.browse.run_version(run)
    if version is None and any(turn.run == run for turn in store.browse.in_flight()):
        return "in flight"
    if version is None:
        raise InputError(f"There is no run named {one_line(run)}. Choose one from the list of runs.")
    return version


def turn_mark_json(turn: ClassifiedTurn) -> Json:
    """Return enough to draw a turn in a strip or a list."""
    flagged = turn.valid is False or any(each.code.entry.rank is not Rank.NOTE for each in turn.findings)
    return {
        "id": turn.id,
        "outcome": turn.outcome,
        "note": describe_turn(turn),
        "flagged": flagged,
        "minor": bool(turn.findings) and not flagged,
        "retried": turn.harness_attempts > 1,
    }


def _episode_json(store: Store, episode: EpisodeSlice, labels: ArmLabels, changed: ChangedTurns) -> Json:
    latest = episode.turns[-1]
    label = latest.episode_label
    first = store.turn(latest.episode)
    # An episode may open with a title request, and go on as the main one.
    is_side = first.purpose == latest.purpose or first.parent_episode not in (None, first.episode)
    try:
        task = find_task(parse_exchange(store.exchange(latest.episode)).request.messages)
    except DamagedRowError as error:
        task = str(error)
    return {
        "id": latest.episode,
        "label": one_line(label) if label else None,
        "task": one_line(task),
        "side_call": describe_purpose(first) if is_side else "",
        "model": one_line(latest.model),
        "channel": latest.channel,
        "arm": labels.for_row(latest.arm, latest.model, latest.channel),
        "started": first.started,
        "earlier": episode.earlier,
        "total": episode.total,
        "turns": [turn_mark_json(turn) | {"change": changed.of(turn.id)} for turn in episode.turns],
    }


def _result_json(result: TaskResult | None) -> Json:
    return {"result": result and {"succeeded": result.succeeded, "ending": result.ending}}
