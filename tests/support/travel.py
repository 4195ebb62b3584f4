"""What must be the same in two databases that hold the same recording."""

from turntap.store.store import open_store


def contents(db):
    with open_store(db, print) as store:
        runs = store.runs()
        turns = [turn for run in runs for turn in store.turns([store.select(run.name)])]
        return {
            "runs": runs,
            "exchanges": {each.id: each for run in runs for each in store.exchanges(run.name)},
            "turns": {turn.id: turn for turn in turns},
            "attempts": {turn.id: store.attempt_ids(turn.id) for turn in turns},
        }
