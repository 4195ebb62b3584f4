"""Fixtures: a recorder and an open store on the test's database, and the warnings that they give."""

import pytest

from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder
from turntap.store.store import prepare_database


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def recorder(db, warnings):
    """Makes a recorder, to use in a `with`."""
    prepare_database(db)
    return lambda: Recorder(db, warnings.append)


@pytest.fixture
def store(db, warnings):
    with open_store(db, warnings.append, create=True) as opened:
        yield opened
