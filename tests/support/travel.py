"""What must be the same in two databases that hold the same recording."""

from turntap.index.open_store import open_store
from turntap.wire.exchange import Exchange


def contents(db):
    with open_store(db, print) as store:
        runs = store.runs()
        turns = [turn for run in runs for turn in store.turns([store.select(run.name)])]
        return {
            "runs": runs,
            "exchanges": {each.id: each for each in store.records() if isinstance(each, Exchange)},
            "turns": {turn.id: turn for turn in turns},
            "attempts": {turn.id: store.attempt_ids(turn.id) for turn in turns},
        }
