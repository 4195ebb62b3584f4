"""Joining a Ray cluster, and the errors when that fails."""

import subprocess
from pathlib import Path

import pytest

from tests.replay.engines.ray.fleet import record_episodes
from tests.replay.engines.ray.nodes import LOOPBACK
from tests.support.servers import Process
from tests.support.sockets import free_port
from turntap import __version__

pytestmark = pytest.mark.ray


@pytest.fixture
def command(db, fleet):
    record_episodes(db, 1, 1)
    return "replay", "source", "--to", fleet.url, "--no-identify"


def env_with_startup_code(code):
    """Return the environment of a Python that runs this first."""
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(Path("site").absolute())}


def test_the_cluster_listens_on_loopback_alone(fleet):
    ours = [f"pid={pid}," for node in fleet.cluster.nodes for pid in node.processes()]
    lines = subprocess.run(["ss", "-Hltunp"], capture_output=True, text=True, check=True).stdout.splitlines()
    hosts = {line.split()[4].rpartition(":")[0] for line in lines if any(pid in line for pid in ours)}
    assert hosts and hosts <= {"127.0.0.1", "[::ffff:127.0.0.1]", "[::1]"}


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [("127.0.0.1:{port}", 3, "No Ray cluster answers at"), ("auto", 2, "$RAY_ADDRESS is not HOST:PORT")],
)
def test_the_driver_joins_a_running_cluster_and_never_starts_one(command, address, status, message):
    env = LOOPBACK | {"RAY_ADDRESS": "local"}
    process = Process(*command, "--ray", address.format(port=free_port()), env=env)
    assert process.wait() == status
    assert [line.startswith(message) for line in process.output.splitlines()[1:]] == [True]


def test_a_wrong_token_is_explained(fleet, command):
    (message,) = fleet.run(*command, status=2, env={"RAY_AUTH_TOKEN": "another"})[1:]
    assert message.startswith("The Ray cluster's token is missing or wrong.")


def test_another_version_of_ray_is_named(fleet, command):
    env = env_with_startup_code(
        "import sys\nif 'replay' in sys.orig_argv:\n import ray; ray.__version__ = '2.0.0'"
    )
    (message,) = fleet.run(*command, status=2, env=env)[1:]
    assert message.startswith("The cluster runs Ray 2.") and "and this is Ray 2.0.0 on Python 3." in message


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("import sys; sys.modules['turntap'] = None", "cannot import turntap"),
        ("import turntap; turntap.__version__ = '0.0.1'", "has turntap 0.0.1"),
    ],
    ids=["missing", "older"],
)
def test_a_node_without_our_turntap_is_named_before_anything_is_sent(fleet, command, code, fault):
    node = fleet.cluster.add(**env_with_startup_code(code)).wait_until_up()
    try:
        (message,) = fleet.run(*command, status=2)[1:]
    finally:
        node.kill()
    assert f"/{node.id[:8]} {fault}" in message and f"Install turntap {__version__}" in message
    assert not fleet.turns_received(0) + fleet.turns_received(1)
