"""The endpoint for a turn's Replays tab."""

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.store import Store
from turntap.viewer.changed_turns import changed_turns
from turntap.viewer.lineage import original_id
from turntap.viewer.paging import page_start
from turntap.viewer.query import QueryParams
from turntap.viewer.turn import verdict_json
from turntap.wire.types import Json

REPLAYS_PER_PAGE = 11


def get_replays(store: Store, query: QueryParams) -> Json:
    """Return the recorded turn, which is None if it was pruned, and a page of its replays and theirs."""
    source_id = original_id(store, store.turn(query.required("id")))
    seqs = store.replays.descendants(source_id)
    start = page_start(query, len(seqs), REPLAYS_PER_PAGE)
    end = start + REPLAYS_PER_PAGE
    source = store.turn(source_id) if store.browse.has_exchange(source_id) else None
    return {
        "original": source_id,
        "source": source and verdict_json(source, store.deciding_exchange(source.id)),
        "replays": [_replay_json(store, replay) for replay in store.replays.read(seqs[start:end])],
        "next": end if end < len(seqs) else None,
    }


def _replay_json(store: Store, replay: ClassifiedTurn) -> Json:
    change = changed_turns(store, replay.run).of(replay.id)
    return verdict_json(replay, store.deciding_exchange(replay.id)) | {"change": change}
