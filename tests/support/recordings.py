"""Filling a real database with exchanges."""

import itertools

from turntap.store.recorder import Recorder, new_id
from turntap.store.store import prepare

_seconds = itertools.count(1_800_000_000, 2)


def record(db, *exchanges, run="source", upstream="http://recorded"):
    """They follow one another in time, unless they have times of their own. Returns their ids."""
    prepare(db)
    with Recorder(db, print) as recorder:
        for exchange in exchanges:
            exchange.id, exchange.run, exchange.upstream = new_id(), run, exchange.upstream or upstream
            if not exchange.started:
                exchange.started = next(_seconds) - 100_000_000
                exchange.ended = exchange.started + 1
            assert recorder.whole(exchange)
    return [exchange.id for exchange in exchanges]
