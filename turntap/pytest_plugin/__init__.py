"""The pytest plugin: a fixture that records a test's requests to a file, and then plays them back.

pytest loads this module for every suite in the environment. So it only declares the options and the fixture, and
imports the rest when a test asks for it.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from turntap.api_types import FixtureRecording


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("turntap", "recordings of a model's replies")
    group.addoption(
        "--turntap-record",
        choices=("missing", "all", "none"),
        default="missing",
        help="Which tests to record: those whose file is missing (the default), all, or none, as in CI.",
    )
    upstream = "The server to record from: a URL, a stack's name, or a name from turntap.toml."
    group.addoption("--turntap-upstream", metavar="U", help=upstream)
    parser.addini("turntap_upstream", upstream)
    parser.addini("turntap_ignore", "The fields and routes that playback ignores, such as seed.", type="args")


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line(
        "markers", "turntap(upstream, ignore, **record): the settings of the fixture turntap_recording"
    )


@pytest.fixture
def turntap_recording(request: "pytest.FixtureRequest") -> Iterator["FixtureRecording"]:
    """Record the test's requests for a model, or play them back if it has a file. A miss fails the test.

    Points OPENAI_BASE_URL, ANTHROPIC_BASE_URL, OLLAMA_HOST and the other clients' variables at turntap.
    """
    from turntap.pytest_plugin.fixture import open_fixture

    with open_fixture(request) as recording:
        yield recording
