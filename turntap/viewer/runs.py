"""The list of runs, and a run's episodes."""

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import describe_turn
from turntap.errors import InputError
from turntap.store.browse import MAX_SEQ, EpisodeSlice
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.query import Query
from turntap.viewer.reading import request_of
from turntap.wire.types import Json

RUNS_PER_PAGE = 50
EPISODES_PER_PAGE = 30
STRIP_LENGTH = 240


def list_runs(store: Store, query: Query) -> Json:
    runs, start = store.runs()[::-1], query.number("start")
    end = start + RUNS_PER_PAGE
    listed = [
        {"name": run.name, "kind": run.kind, "created": run.created, "live": store.is_recording(run.name)}
        for run in runs[start:end]
    ]
    return {"database": one_line(store.path.name), "runs": listed, "next": end if end < len(runs) else None}


def named_run(store: Store, query: Query) -> tuple[str, str]:
    """Its name and its version."""
    run = query.required("run")
    version = store.browse.version_of(run)
    if version is None:
        raise InputError(f"There is no run named {one_line(run)}. Choose one from the list of runs.")
    return run, version


def list_episodes(store: Store, query: Query) -> Json:
    run, _ = named_run(store, query)
    strips = store.browse.episodes(run, query.number("before", MAX_SEQ), EPISODES_PER_PAGE + 1, STRIP_LENGTH)
    shown = strips[:EPISODES_PER_PAGE]
    return {
        "live": store.is_recording(run),
        "episodes": [_episode(store, strip) for strip in shown],
        "next": shown[-1].place if len(strips) > len(shown) else None,
    }


def episode_of_turn(store: Store, query: Query) -> Json:
    return _episode(store, store.browse.episode_around(store.turn(query.required("id")).id, STRIP_LENGTH))


def mark_of(turn: ClassifiedTurn) -> Json:
    """Enough to draw a turn in a strip or a list."""
    return {
        "id": turn.id,
        "outcome": turn.outcome,
        "note": describe_turn(turn),
        "flagged": bool(turn.findings) or turn.valid is False,
        "retried": len(turn.attempt_outcomes) > 1,
    }


def _episode(store: Store, strip: EpisodeSlice) -> Json:
    latest = strip.turns[-1]
    return {
        "id": latest.episode,
        "label": one_line(strip.label)
        if strip.label and not latest.source_turn
        else None,  # a replay's is an id
        "task": _task(store, latest.episode),
        "model": one_line(latest.model),
        "channel": latest.channel,
        "started": store.turn(latest.episode).started,
        "earlier": strip.earlier,
        "total": strip.total,
        "turns": [mark_of(turn) for turn in strip.turns],
    }


def _task(store: Store, first_turn: str) -> str:
    messages = request_of(store.exchange(first_turn)).messages
    return one_line(next((each.text for each in reversed(messages) if each.role == "user"), ""))
