"""What a sweep's limit rests on: the right tool, the right arguments, or execution."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.replies import answering, encoded, tool_call
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response

pytestmark = pytest.mark.server

PROVIDER = """
SCHEMA = {"type": "object", "properties": {"room": {"type": "string"}}, "required": ["room"]}

class Lamps:
    tools = [{"name": "light", "parameters": SCHEMA}]
    state = None

    def simulate(self, call):
        self.state = {"hall": "hall", "lobby": "hall", "attic": "attic"}[call["arguments"]["room"]]

class Broken(Lamps):
    def simulate(self, call):
        raise OSError("no power")

class Other(Lamps):
    tools = [{"name": "heat", "parameters": SCHEMA}]
"""
TOOL = {"name": "light", "parameters": {"type": "object", "properties": {"room": {"type": "string"}}}}
EXPECT = [{"name": "light", "arguments": {"room": "hall"}}]
LAMPS = ("--provider", "lamps.py:Lamps")


def model(arguments, name=None, also_distractor=False):
    """Return a model that calls the first tool, which is the right one, with `arguments(number of tools)`."""

    def handle(request, peer):
        tools = [tool["function"]["name"] for tool in json.loads(request.body)["tools"]]
        calls = [tool_call(json.dumps(arguments(len(tools))), name or tools[0])]
        if also_distractor:
            calls.append(tool_call("{}", tools[1]) | {"id": "second"})
        peer.send(response(encoded(answering(None, *calls, tokens=(31 + 101 * len(tools), 21)))))

    return handle


@pytest.fixture
def upstream():
    with ScriptedUpstream(model(lambda size: {"room": "hall"} if size < 4 else {})) as scripted:
        yield scripted


@pytest.fixture
def sweep(cli, upstream):
    Path("lamps.py").write_text(PROVIDER)
    Path("q.json").write_text(
        json.dumps({"id": "a", "prompt": "Hall on.", "tools": [TOOL], "expect": EXPECT})
    )
    fixed = ("--suite", "q.json", "--sizes", "2,4", "--repeat", 1, "--position", "first", "--as", "s")
    return lambda *flags: cli("sweep", "--to", upstream.url, "--model", "m", "--no-identify", *fixed, *flags)


def rates(curve, name):
    return [step[name] and step[name]["pooled"] for step in curve["steps"]]


def test_a_model_that_always_sends_no_arguments_holds_at_no_size(sweep, upstream, cli):
    upstream.handler = model(lambda _: {})
    shown = sweep().out
    assert "No size holds" in shown
    assert "Judged by the right tool, it holds up to 4 tools (--judge tool)." in shown
    [curve] = cli("sweep", "s", "--format", "json").json["curves"]
    assert (rates(curve, "right_tool"), rates(curve, "right_arguments")) == ([1, 1], [0, 0])
    rows = csv.DictReader(cli("sweep", "s", "--format", "csv").out.splitlines())
    assert {(r["right_arguments"], r["executed"], r["judge"], r["limit_size"]) for r in rows} == {
        ("0.0", "", "arguments", "0")
    }


def test_a_resumed_sweep_keeps_its_judge_and_goal_and_printing_may_choose_others(sweep, cli):
    sweep("--judge", "tool", "--hold", 90)
    resumed = sweep("--format", "json").json
    assert (resumed["judge"], resumed["hold"], resumed["curves"][0]["limit"]["size"]) == ("tool", 0.9, 4)
    [curve] = cli("sweep", "s", "--judge", "arguments", "--format", "json").json["curves"]
    assert (curve["limit"]["size"], curve["limit"]["gave_out"]) == (2, "model")


def test_a_sweep_stored_without_a_judge_keeps_its_limit_and_shows_the_other(sweep, cli, db):
    sweep()
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE runs SET plan = json_remove(CAST(plan AS TEXT), '$.judge')")
    shown = cli("sweep", "s").out
    assert "Holds up to 4 tools" in shown
    assert "Judged by the right arguments, it holds up to 2 tools" in shown


@pytest.mark.parametrize("name_length", [0, 40])
def test_execution_accepts_another_way_to_the_same_effect(sweep, upstream, cli, name_length):
    upstream.handler = model(lambda size: {"room": "lobby" if size < 4 else "attic"})
    [curve] = sweep(*LAMPS, "--name-length", name_length, "--format", "json").json["curves"]
    assert (rates(curve, "right_arguments"), rates(curve, "executed")) == ([0, 0], [1, 0])
    limits = {judge: limit["size"] for judge, limit in curve["limits"].items()}
    assert (curve["limit"]["size"], limits) == (2, {"tool": 4, "arguments": 0, "execution": 2})
    assert "| executed |" in cli("sweep", "s", *LAMPS, "--format", "markdown").out
    without = " ".join(cli("sweep", "s").out.split())
    assert ("No size holds" in without, "needs --provider" in without) == (True, True)


@pytest.mark.parametrize("mistake", [{"name": "light"}, {"also_distractor": True}])
def test_a_name_that_was_not_offered_or_a_call_to_a_distractor_fails_execution(sweep, upstream, mistake):
    upstream.handler = model(lambda _: {"room": "hall"}, **mistake)
    [curve] = sweep(*LAMPS, "--name-length", 40, "--format", "json").json["curves"]
    assert rates(curve, "executed") == [0, 0]


def test_a_broken_provider_is_not_the_models_fault(sweep):
    result = sweep("--provider", "lamps.py:Broken", "--format", "json")
    [curve] = result.json["curves"]
    assert (curve["limit"]["gave_out"], rates(curve, "executed")) == ("provider", [None, None])
    assert "no power" in result.json["failed_references"]["a"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--judge", "execution"], "Name them with --provider"),
        (["--judge", "args"], "--judge is wrong: give tool, arguments or execution."),
        (["--provider", "lamps.py:Other"], "none of these cases' tools"),
    ],
)
def test_a_judge_that_cannot_work_is_refused_before_sending(sweep, upstream, flags, message):
    result = sweep(*flags)
    assert (result.status, message in result.err, upstream.requests) == (2, True, [])
