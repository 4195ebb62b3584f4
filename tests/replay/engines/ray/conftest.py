from contextlib import ExitStack

import pytest

from tests.replay.engines.ray.fleet import Fleet
from tests.replay.engines.ray.nodes import ray_cluster


@pytest.fixture(scope="session")
def _started():
    with ExitStack() as closing:
        yield Fleet(closing.enter_context(ray_cluster()), closing)


@pytest.fixture
def fleet(_started):
    _started.mend()
    yield _started
    _started.end_commands()
