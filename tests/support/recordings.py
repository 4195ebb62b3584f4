"""Filling a real database with exchanges."""

import itertools

import pytest

from turntap.store.recorder import Recorder, new_id
from turntap.store.store import prepare_database

_seconds = itertools.count(1_800_000_000, 2)


def spool(db, exchanges, **kinds):
    """As they are. `kinds` gives the kind of each run that is not a recording, or that has no exchange."""
    prepare_database(db)
    with Recorder(db, pytest.fail) as recorder:
        for run, kind in kinds.items():
            recorder.start_run(run, kind)
        assert all(map(recorder.write_exchange, exchanges))


def record(db, *exchanges, run="source", upstream="http://recorded"):
    """As one run. They follow one another in time, unless they have times of their own. Returns their ids."""
    for exchange in exchanges:
        exchange.id, exchange.run, exchange.upstream = new_id(), run, exchange.upstream or upstream
        if not exchange.started:
            exchange.started = next(_seconds) - 100_000_000
            exchange.ended = exchange.started + 1
    spool(db, exchanges)
    return [exchange.id for exchange in exchanges]
