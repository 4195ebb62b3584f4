"""Random schemas and replies, under a cap on memory: each gets a verdict, and every command still works."""

import json
import random
import subprocess
import sys
from urllib.request import urlopen

import pytest

from tests.support import replies
from tests.support.episodes import turn
from tests.support.random_schemas import NAMES, random_schema, random_value
from tests.support.servers import ScriptedUpstream, listening
from tests.support.sockets import response
from turntap.classify.turn.validation import check_calls
from turntap.wire.types import ToolCall

EXCHANGES = 150
CASES = 40

# One process runs every command, as starting one for each would take most of the time.
RUN_UNDER_CAP = """
import json, os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread reserves address space
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
from turntap.__main__ import main
for command in json.loads(sys.argv[1]):
    sys.argv = ["turntap", *command]
    try:
        main()
    except SystemExit as ended:
        assert not ended.code or (command[0], ended.code) == ("gate", 1), command  # 1 is a decision
"""


def random_arguments(noise):
    value = random_value(noise, 3)
    if noise.random() < 0.05:
        value = noise.choice(("a" * 100_000, list(range(3000)), "\ud83d", 10**30))
    for _ in range(noise.choice((1, 1, 2, 11, 40))):
        value = {noise.choice(NAMES): value}
    return value


def random_reply(noise):
    arguments = json.dumps(random_arguments(noise))
    if noise.random() < 0.1:
        arguments = arguments[: noise.randrange(len(arguments))]
    call = replies.tool_call(arguments, "f")
    return noise.choice(
        (
            replies.answering(None, call),
            replies.answering(None, call, call),
            replies.sse(replies.chunk(tool_calls=[call | {"index": 0}]), replies.chunk("tool_calls")),
            replies.answering(f'<tool_call>{{"name": "f", "arguments": {arguments}}}</tool_call>'),
            replies.answering() | {noise.choice(("choices", "usage")): random_value(noise, 3)},
        )
    )


def random_tool(noise):
    schema = random_schema(noise, well_formed=noise.random() < 0.5)
    # A tree of alternatives, on which a validator without a limit takes exponential time.
    if noise.random() < 0.5:
        member = {"anyOf": [{"$ref": "#"}, {"$ref": "#"}, {"$ref": "#/$defs/a"}]}
        schema |= {"type": "object", "properties": dict.fromkeys(NAMES, member)}
    return {"type": "function", "function": {"name": "f", "parameters": schema}}


def random_exchange(noise, number):
    tool = random_tool(noise)
    return turn(
        f"r{number % 2}", replies.asking(replies.user(f"Task {number}"), tools=[tool]), random_reply(noise)
    )


def random_case(noise, number):
    tool, call = random_tool(noise)["function"], ToolCall("f", {})
    check_calls([call], {"f": tool["parameters"]})  # a suite may only expect a call that fits its tool
    expect = "any" if call.errors else [{"name": "f", "arguments": {}}]
    return {"id": f"c{number}", "prompt": f"Task {number}", "tools": [tool], "expect": expect}


@pytest.fixture
def exchanges(recorder):
    noise = random.Random(1)
    made = [random_exchange(noise, number) for number in range(EXCHANGES)]
    with recorder() as writing:
        assert all(map(writing.write_exchange, made))
    return made


def run_under_cap(commands):
    ended = subprocess.run([sys.executable, "-c", RUN_UNDER_CAP, json.dumps(commands)], capture_output=True)
    assert (ended.returncode, b"NOT CLASSIFIED" in ended.stderr) == (0, False), ended.stderr[-2000:]


def test_every_command_works_under_a_memory_cap(exchanges, db, cli, turns):
    commands = [
        *(["runs"], ["turns"], ["report"], ["report", "--by", "tool"], ["diagnose"], ["compare", "r0", "r1"]),
        *(["show", each.id] for each in exchanges[::15]),
        *(["export", "--format", name, "--output", f"all.{name}"] for name in ("jsonl", "har")),
        ["export", "--strip-text", "--output", "stripped.jsonl"],
        ["import", "all.jsonl", "--db", "imported.db"],
        ["merge", str(db), "--db", "merged.db"],
        ["prune", "r0", "--db", "merged.db"],
    ]
    run_under_cap(commands)
    listed = turns()
    assert len(listed) == EXCHANGES
    assert {each["valid"] for each in listed if each["calls"]} >= {True, False}
    assert turns("--db", "imported.db") == listed
    # Pyarrow alone passes the cap.
    assert cli("export", "--format", "parquet", "--output", "tables").status == 0


@pytest.mark.server
def test_the_commands_that_send_and_score_work_under_a_memory_cap(exchanges, turns, tmp_path):
    noise = random.Random(2)
    cases = (random_case(noise, number) for number in range(CASES))
    (tmp_path / "suite.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (tmp_path / "gate.toml").write_text("[budgets]\nall = 100\n")

    def answer_at_random(request, peer):
        peer.send(response(replies.encoded(random_reply(noise))))

    with ScriptedUpstream(answer_at_random) as upstream:
        to = ["--to", upstream.url, "--model", "m", "--no-identify"]
        run_under_cap(
            [
                ["replay", "r0", *to, "--channel", "native", "--channel", "text", "--as", "again"],
                *(["bench", "suite.jsonl", *to, "--as", name] for name in ("before", "after")),
                ["score", "after"],
                ["gate", "after", "--reference", "before", "--manifest", "gate.toml"],
            ]
        )
    assert (len(turns("again")), len(turns("after"))) == (EXCHANGES, CASES)


@pytest.mark.server
def test_the_viewer_and_playback_work(exchanges, db):
    with listening("playback", "r0", "--db", db):
        pass
    with listening("ui", "--db", db) as viewer:
        for exchange in exchanges[::15]:
            with urlopen(f"{viewer.url}/api/turn?id={exchange.id}") as reply:
                assert exchange.id in reply.read().decode()
