"""One cluster for the whole session, reset before each test."""

from contextlib import ExitStack

import pytest

from tests.replay.engines.ray.fleet import Fleet
from tests.replay.engines.ray.nodes import ray_cluster


@pytest.fixture(scope="session")
def _session_fleet():
    with ExitStack() as closing:
        yield Fleet(closing.enter_context(ray_cluster()), closing)


@pytest.fixture
def fleet(_session_fleet):
    _session_fleet.reset()
    yield _session_fleet
    _session_fleet.end_commands()
