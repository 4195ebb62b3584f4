"""The endpoint for a turn's Replays tab."""

from turntap.analysis.compare.with_source import TurnChange
from turntap.analysis.health import is_healthy
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.store import Store
from turntap.viewer.lineage import original_id
from turntap.viewer.paging import page_start
from turntap.viewer.query import QueryParams
from turntap.viewer.turn import verdict_json
from turntap.wire.types import Json

REPLAYS_PER_PAGE = 11
_CHANGES: dict[tuple[bool | None, bool | None], TurnChange] = {
    (False, True): TurnChange.FIXED,
    (True, False): TurnChange.BROKEN,
}


def get_replays(store: Store, query: QueryParams) -> Json:
    """Return the recorded turn, which is None if it was pruned, and a page of its replays and theirs."""
    source_id = original_id(store, store.turn(query.required("id")))
    seqs = store.replays.descendants(source_id)
    start = page_start(query, len(seqs), REPLAYS_PER_PAGE)
    end, source = start + REPLAYS_PER_PAGE, _find_turn(store, source_id)
    return {
        "original": source_id,
        "source": source and verdict_json(source, store.deciding_exchange(source.id)),
        "replays": [_replay_json(store, replay) for replay in store.replays.read(seqs[start:end])],
        "next": end if end < len(seqs) else None,
    }


def _replay_json(store: Store, replay: ClassifiedTurn) -> Json:
    # `shrink` and `--verify` send altered requests, so their turns are not called fixed or broken.
    source = _find_turn(store, replay.source_turn or "") if store.run_kind(replay.run) == "replay" else None
    change = source and _CHANGES.get((is_healthy(source), is_healthy(replay)))
    return verdict_json(replay, store.deciding_exchange(replay.id)) | {"change": change}


def _find_turn(store: Store, turn_id: str) -> ClassifiedTurn | None:
    return store.turn(turn_id) if store.browse.has_exchange(turn_id) else None
