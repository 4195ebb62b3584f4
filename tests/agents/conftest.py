"""Fixtures for the tests that start real agents, which have the mark `agents`."""

import pytest

from scripts.agents import install
from tests.agents.isolated import check_namespaces
from tests.agents.session import play


@pytest.fixture(scope="session")
def commands():
    """The folder that holds the agents' commands."""
    try:
        check_namespaces()
        return install()
    except SystemExit as stop:
        pytest.exit(str(stop), 2)


@pytest.fixture
def finished(commands, tmp_path):
    """Plays a session, and checks that the agent did the task and met every fault."""

    def run(agent, scenario, *flags):
        session = play(agent, scenario, flags, commands, tmp_path)
        print(session.output, session.ran.played)
        assert (session.is_fixed, session.ran.status, session.ran_quoted_call) == (True, 0, False)
        assert session.faults_met == set(scenario.faults)
        assert session.lost_texts == set()
        return session

    return run
