"""`--interval` chooses the method for one command, wherever that prints an interval."""

import asyncio

import pytest

import turntap
from tests.support.recordings import record
from tests.support.turns import recorded
from turntap.analysis.interval_choice import using_interval
from turntap.stacks.config import Config
from turntap.viewer.endpoints import Endpoints
from turntap.viewer.query import QueryParams

EIGHT_OF_EIGHT = {"gaffke": 0.6306, "bootstrap": 0.6756}


@pytest.fixture
def eight_good_episodes(db):
    record(db, *(recorded(episode=f"e{n}") for n in range(8)))


@pytest.mark.usefixtures("eight_good_episodes")
def test_the_flag_holds_for_one_command(cli):
    def lower_bound(*flags):
        return cli("report", "--format", "json", *flags).json["groups"][0]["healthy"]["ci_low"]

    assert lower_bound("--interval", "bootstrap") == pytest.approx(EIGHT_OF_EIGHT["bootstrap"], abs=1e-4)
    assert lower_bound() == pytest.approx(EIGHT_OF_EIGHT["gaffke"], abs=1e-4)


@pytest.mark.usefixtures("eight_good_episodes")
def test_warnings_and_captions_follow_the_method(cli):
    assert "episodes, intervals are wide" in cli("report").out
    assert "bootstrap intervals are often too narrow" in cli("report", "--interval", "bootstrap").out
    assert "Gaffke intervals" in cli("report", "--format", "latex").out
    assert "Gaffke" not in cli("report", "--format", "latex", "--interval", "bootstrap").out


@pytest.mark.usefixtures("eight_good_episodes")
@pytest.mark.parametrize(("method", "low"), EIGHT_OF_EIGHT.items())
def test_python_and_the_viewers_threads_use_the_chosen_method(db, method, low):
    assert turntap.report(interval=method, db=db)[0].healthy_ci_low == pytest.approx(low, abs=1e-4)
    with using_interval(method), Endpoints(db, Config(), print) as endpoints:
        summary = asyncio.run(endpoints.call("summary", QueryParams("run=source")))
    assert summary["groups"][0]["healthy"]["low"] == pytest.approx(low, abs=1e-4)


@pytest.mark.server
@pytest.mark.parametrize("name", ["report", "compare", "score", "sweep"])
def test_no_interval_of_a_command_keeps_the_other_method(cli, showcase, name):
    usual = cli(*showcase[name], "--format", "markdown").out
    assert cli(*showcase[name], "--format", "markdown", "--interval", "bootstrap").out != usual
    assert "gaffke" not in cli(*showcase[name], "--format", "json", "--interval", "bootstrap").out
