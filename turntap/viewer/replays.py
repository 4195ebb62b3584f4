"""The endpoint for a turn's Replays tab."""

from turntap.store.store import Store
from turntap.viewer.query import QueryParams
from turntap.viewer.turn import verdict_json
from turntap.wire.types import Json

REPLAYS_PER_PAGE = 11


def get_replays(store: Store, query: QueryParams) -> Json:
    """Return a page of the turn's replays, and their source, which is None if its run was pruned."""
    turn, start = store.turn(query.required("id")), query.number("start")
    source_id = turn.source_turn or turn.id
    replays, total = store.browse.replays(source_id, start, REPLAYS_PER_PAGE)
    source = store.turn(source_id) if store.browse.has_exchange(source_id) else None
    end = start + REPLAYS_PER_PAGE
    return {
        "source": source and verdict_json(source, store.deciding_exchange(source.id)),
        "replays": [verdict_json(replay, store.deciding_exchange(replay.id)) for replay in replays],
        "next": end if end < total else None,
    }
