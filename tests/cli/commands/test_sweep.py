"""`turntap sweep`."""

import csv
import json
from pathlib import Path

import pytest

from tests.support.oracle import oracle
from tests.support.servers import ScriptedUpstream
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES

pytestmark = pytest.mark.server

CONFIGS = Path(__file__).parents[3] / "configs"
OVERFLOW = ("400 Bad Request", "the request exceeds the available context size, try increasing it")


@pytest.fixture
def upstream():
    with ScriptedUpstream(oracle()) as scripted:
        yield scripted


@pytest.fixture
def sweep(cli, upstream):
    return lambda *flags: cli(
        "sweep", "--to", upstream.url, "--model", "m", "--no-identify", "--repeat", 1, *flags
    )


def offered(upstream):
    return [
        [tool["function"]["name"] for tool in json.loads(each.body)["tools"]] for each in upstream.requests
    ]


def test_a_run_keeps_its_goal_for_later_tables_and_charts(sweep, cli):
    sweep("--sizes", 5, "--sample", 2, "--hold", 90, "--as", "s")
    assert cli("sweep", "s", "--format", "json").json["hold"] == 0.9
    assert cli("sweep", "s", "--format", "json", "--hold", 60).json["hold"] == 0.6
    assert "goal of 90%" in cli("report", "s", "--format", "html").out


def test_a_models_limit_is_found_and_printed_again_in_every_format(sweep, upstream, cli):
    upstream.handler = oracle(lambda _, tools: "right" if len(tools) < 12 else "wrong")
    first = sweep("--sizes", "5:15:5", "--sample", 13, "--as", "s")
    assert "Holds up to 10 tools (interval 10–14).\nAt 15 tools the model was the limit" in first.out
    assert max(map(len, first.out.splitlines())) <= 80
    assert (cli("sweep", "s").out, len(upstream.requests)) == (first.out, 39)
    [curve] = cli("sweep", "s", "--format", "json").json["curves"]
    assert [
        (step["size"], step["calls"]["pooled"], step["right_tool"]["pooled"], step["prompt_tokens"]["median"])
        for step in curve["steps"]
    ] == [(5, 1, 1, 536), (10, 1, 1, 1041), (15, 1, 0, 1546)]
    rows = list(csv.DictReader(cli("sweep", "s", "--format", "csv").out.splitlines()))
    assert [(row["right_tool"], row["limit_size"]) for row in rows] == [
        ("1.0", "10"),
        ("1.0", "10"),
        ("0.0", "10"),
    ]
    assert "| 15 | 0% (0–25) | 100% (75–100) | 0% (0–25) |" in cli("sweep", "s", "--format", "markdown").out


def test_an_overflow_is_blamed_on_the_context_window_and_leaves_the_model_unmeasured(sweep, upstream):
    upstream.handler = oracle(lambda _, tools: "right" if len(tools) < 100 else OVERFLOW)
    [curve] = sweep("--sizes", "5,300", "--sample", 3, "--format", "json").json["curves"]
    assert (curve["limit"]["size"], curve["limit"]["gave_out"]) == (5, "context_window")
    assert (curve["steps"][1]["failures"], curve["steps"][1]["right_tool"]) == ({"context_overflow": 3}, None)


def test_each_combination_of_axes_is_a_curve(sweep, upstream):
    upstream.handler = oracle(
        lambda case, tools: "right" if tools[0].endswith(case.expected[0].name) else "prose"
    )
    flags = ["--position", "first,last", "--name-length", "0,50", "--sizes", 5, "--sample", 2, "--repeat", 2]
    curves = sweep(*flags, "--format", "json").json["curves"]
    assert [
        (c["name_length"], c["position"], c["draws"], c["steps"][0]["right_tool"]["pooled"]) for c in curves
    ] == [
        (0, "first", 2, 1),
        (0, "last", 2, 0),
        (50, "first", 2, 1),
        (50, "last", 2, 0),
    ]


def test_a_stopped_sweep_says_so_and_resumes_where_it_stopped(sweep, upstream):
    answers = iter(["right"] * 5)
    upstream.handler = oracle(lambda *_: next(answers, ("503 Service Unavailable", "Down")))
    stopped = sweep("--sizes", "5,10")
    assert (stopped.status, "25 requests unsent" in stopped.out) == (3, True)
    assert "Try larger --sizes" not in stopped.out
    upstream.handler = oracle()
    resumed = sweep("--sizes", "5,10", "--format", "json")
    assert (resumed.status, resumed.json["unsent"], len(upstream.requests)) == (0, 0, 40)


def test_paths_in_a_matrix_file_are_relative_to_its_folder(cli, upstream):
    Path("evals").mkdir()
    Path("evals/q.jsonl").write_text(BUILT_IN_CASES.read_text().splitlines()[0])
    Path("evals/t.json").write_text(json.dumps([{"name": name} for name in ("a", "b", "b", "get_forecast")]))
    Path("evals/s.toml").write_text(
        'model = "m"\nsuite = "q.jsonl"\ndistractors = "t.json"\nsizes = 3\nrepeat = 9'
    )
    assert (
        cli("sweep", "--matrix", "evals/s.toml", "--to", upstream.url, "--repeat", 1, "--no-identify").status
        == 0
    )
    assert [sorted(names) for names in offered(upstream)] == [["a", "b", "get_forecast"]]


def test_the_example_file_plans_a_sweep(cli, db):
    result = cli("sweep", "--matrix", CONFIGS / "sweep.toml", "--dry-run")
    assert (result.status, "Would send 960 requests for 20 cases at 6 sizes" in result.err) == (0, True)
    assert not db.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sizes", "0"], "--sizes is wrong"),
        (["--sizes", "45:5"], "FROM:TO:STEP"),
        (["--sizes", "5:45:0"], "FROM:TO:STEP"),
        (["--sizes", ""], "--sizes is wrong"),
        (["--sizes", "600"], "only 501 tools"),
        (["--sizes", "1:500", "--repeat", 1000], "limits are"),
        (["--name-length", "65"], "--name-length is wrong"),
        (["--position", "top"], "first, middle or last"),
        (["--hold", "0.8"], "percentage"),
        (["--distractors", "gone.json"], "Cannot read"),
        (["earlier"], "prints an existing sweep"),
    ],
)
def test_wrong_input_is_one_line_and_sends_nothing(sweep, upstream, db, flags, message):
    result = sweep(*flags)
    assert (result.status, result.err.count("\n"), upstream.requests, db.exists()) == (2, 1, [], False)
    assert message in result.err
