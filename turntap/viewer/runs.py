"""The endpoints that list runs and episodes. The page draws an episode as a *strip*, with a mark for each turn."""

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import describe_turn
from turntap.errors import InputError
from turntap.store.browse import MAX_SEQ, EpisodeSlice
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.query import QueryParams
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json

RUNS_PER_PAGE = 50
EPISODES_PER_PAGE = 30
STRIP_LENGTH = 240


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
    return {
        "live": store.is_recording(run),
        "episodes": [_episode_json(store, episode) for episode in page],
        "next": page[-1].place if len(found) > len(page) else None,
    }


def get_episode(store: Store, query: QueryParams) -> Json:
    """Return the part of its episode that lies around the turn `id`."""
    turn = store.turn(query.required("id"))
    return _episode_json(store, store.browse.episode_around(turn.id, STRIP_LENGTH))


def require_run(store: Store, run: str) -> str:
    """Check that the run exists, and return a version that changes whenever the run does."""
    version = store.browse.version_of(run)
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
        "retried": len(turn.attempt_outcomes) > 1,
    }


def _episode_json(store: Store, episode: EpisodeSlice) -> Json:
    latest = episode.turns[-1]
    label = None if latest.source_turn else episode.label  # a replay's label is only an id
    opening = parse_exchange(store.exchange(latest.episode)).request.messages
    return {
        "id": latest.episode,
        "label": one_line(label) if label else None,
        "task": one_line(next((message.text for message in reversed(opening) if message.role == "user"), "")),
        "model": one_line(latest.model),
        "channel": latest.channel,
        "started": store.turn(latest.episode).started,
        "earlier": episode.earlier,
        "total": episode.total,
        "turns": [turn_mark_json(turn) for turn in episode.turns],
    }
