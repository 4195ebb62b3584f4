"""Fixtures that diagnose a written conversation."""

import pytest

from tests.support.histories import PATHS, episode
from tests.support.labelled import diagnose_episode


@pytest.fixture(params=PATHS)
def api(request):
    return request.param


@pytest.fixture
def diagnose(tmp_path):
    """Takes the arguments of `histories.episode`, and returns the diagnoses."""
    return lambda *args, **fields: diagnose_episode(tmp_path / "turntap.db", episode(*args, **fields))


@pytest.fixture
def reasons(diagnose):
    return lambda *args, **fields: [(each["reason"], each["blame"]) for each in diagnose(*args, **fields)]
