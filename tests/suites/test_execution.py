"""The executable score, with the example provider in configs/."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.pupil import calling, reciting, right_answers
from tests.support.servers import ScriptedUpstream
from turntap.suites.files import read_suite

pytestmark = pytest.mark.server

CONFIGS = Path(__file__).parents[2] / "configs"
SUITE, HOME = CONFIGS / "home-suite.json", f"{CONFIGS / 'home.py'}:Home"
RIGHT = right_answers(read_suite(SUITE).cases)
LIGHT_ON, WARMER = next(iter(RIGHT)), next(prompt for prompt in RIGHT if "two degrees" in prompt)


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def bench(cli):
    def run(script, *flags):
        with ScriptedUpstream(reciting(RIGHT | script)) as upstream:
            result = cli(
                "bench", SUITE, "--to", upstream.url, "--model", "m", "--no-identify", "--as", "b", *flags
            )
        assert result.status == 0, result.err
        return [json.loads(request.body)["messages"][-1]["content"] for request in upstream.requests]

    return run


@pytest.fixture
def score(cli):
    def run(provider=HOME):
        scores = cli("score", "b", "--provider", provider, "--format", "json").json
        failures = {
            row["case"]: row["executable_failure"] for row in scores["cases"] if not row["passed_executable"]
        }
        return scores, failures, {gap["code"]: gap["cases"] for gap in scores["gaps"]}

    return run


def edited_home(*edits, name="edited.py"):
    text = (CONFIGS / "home.py").read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    Path(name).write_text(text)
    return name


def test_right_calls_pass_both_scores(bench, score):
    bench({}, "--provider", HOME)
    scores, failures, gaps = score()
    total = scores["groups"][-1]
    assert (total["score"]["pooled"], total["executable_score"]["pooled"]) == (1, 1)
    assert (failures, gaps, scores["catalog_drift"]) == ({}, {}, [])


def test_a_drifted_catalogue_fails_executable_scoring_while_ast_passes(bench, score, cli):
    bench({})
    drifted = edited_home(("lock_door", "secure_door"), ('celsius={"type"', 'degrees={"type"')) + ":Home"
    scores, failures, gaps = score(drifted)
    assert all(row["passed"] for row in scores["cases"])
    assert failures == dict.fromkeys(
        ["thermostat", "both_doors", "leaving", "two_degrees_warmer"], "reference_failed"
    )
    assert gaps == {"catalog_or_provider": list(failures)}
    assert {each["tool"]: each["kind"] for each in scores["catalog_drift"]} == {
        "set_thermostat": "parameters_differ",
        "lock_door": "not_implemented",
        "secure_door": "not_advertised",
    }
    assert (
        "celsius is only advertised; degrees is only implemented"
        in cli("score", "b", "--provider", drifted).out
    )


def test_the_executable_score_follows_effects_and_names_each_disagreement(bench, score):
    hall = ("get_temperature", {"room": "hall"})
    bench(
        {
            LIGHT_ON: [calling(("set_light", {"room": "Kitchen", "on": True}))],
            "How warm is the hall?": [calling(hall, hall)],
            "Lock both doors.": [calling(("lock_door", {"door": "back"}))],
            "Play some jazz.": [calling(hall)],
            WARMER: [calling(("set_thermostat", {"room": "bedroom", "celsius": 19}))],
        }
    )
    _, failures, gaps = score()
    assert failures == {
        "light_on": "call_failed",
        "both_doors": "wrong_state",
        "no_music": "unwanted_call",
        "two_degrees_warmer": "wrong_result",
    }
    assert gaps == {"lenient_match": ["light_on"], "strict_suite": ["temperature"]}


def test_what_the_provider_returns_or_raises_goes_back_to_the_model(bench):
    steps = [
        calling(("set_thermostat", {"room": "hall", "celsius": 99})),
        calling(("get_temperature", {"room": "hall"})),
    ]
    sent = bench({WARMER: steps}, "--provider", HOME, "--category", "multi_turn")
    assert sent[1:3] == ['{"error":"ValueError: the thermostat goes from 5 to 30"}', '{"celsius":18.5}']


def test_an_instance_in_a_module_is_copied_for_each_case_and_may_print(bench, score):
    bench({LIGHT_ON: []})
    edited_home(
        ('[door] = True\n        return "ok"\n', "[door] = True\n        print(door)\n\nhouse = Home()\n"),
        name="flat.py",
    )
    assert score("flat:house")[1] == {"light_on": "wrong_state"}


@pytest.mark.parametrize(
    ("spec", "edit", "message"),
    [
        ("edited.py", None, "names no object"),
        ("absent.py:Home", None, "FileNotFoundError"),
        ("absent:Home", None, "No module named"),
        ("edited.py:House", None, "no attribute 'House'"),
        ("edited.py:tool", None, "takes no arguments"),
        ("edited.py:Home", ("ROOM = ", "raise SystemExit(0)\nROOM = "), "SystemExit"),
        ("edited.py:Home", ("def simulate", "async def simulate"), "simulate(call)"),
        ("edited.py:Home", ("tools = (", "things = ("), "has no tools"),
    ],
)
def test_an_unusable_provider_gives_a_one_line_error(cli, spec, edit, message):
    edited_home(*filter(None, [edit]))
    result = cli("score", "b", "--provider", spec)
    assert (result.status, message in result.err, result.err.count("\n")) == (2, True, 1)
