"""The transcript of a replayed episode."""

from dataclasses import replace

from tests.support.recordings import record, spool
from tests.viewer.long_episode import long_episode
from turntap.index.open_store import open_store
from turntap.viewer.query import QueryParams
from turntap.viewer.transcript import get_transcript


def test_turns_that_ended_out_of_order_are_read_in_their_sources_order(db):
    sources = list(long_episode(4))
    ids = record(db, *sources)
    replays = [
        replace(source, id=f"{number:020x}", run="again", source_turn=source_id)
        for number, (source, source_id) in enumerate(zip(sources, ids, strict=True), 1)
    ]
    for delay, at in enumerate((1, 0, 3, 2)):
        spool(db, [replace(replays[at], ended=sources[-1].ended + delay)], again="replay")
        with open_store(db, print):  # stores it before the next one ends
            pass
    with open_store(db, print) as store:
        turns = get_transcript(store, QueryParams(f"id={replays[0].id}"))["turns"]
    assert [turn["id"] for turn in turns] == [each.id for each in replays]
    assert [turn["dropped"] for turn in turns] == [0] * 4
