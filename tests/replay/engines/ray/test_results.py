"""The Ray engine stores what the local engine does, and sends from the right nodes."""

import json
import threading
from collections import defaultdict
from pathlib import Path

import pytest

from tests.replay.engines.ray.fleet import (
    KEY,
    TEMPLATE,
    answer,
    episode_and_step,
    is_turn,
    load_exchanges,
    record_episodes,
)
from tests.replay.tasks.test_turn import refuses_tools
from tests.support.pupil import reciting, right_answers
from tests.support.recordings import record
from tests.support.replies import asking, exchange, user
from tests.support.sockets import response
from turntap.suites.files import read_suite

pytestmark = pytest.mark.ray

CONFIGS = Path(__file__).parents[4] / "configs"
VARYING_FIELDS = ("id", "run", "episode", "turn", "started", "latency", "first_byte", "parent")


def stable_fields(records):
    kept = ({name: value for name, value in each.items() if name not in VARYING_FIELDS} for each in records)
    return sorted(json.dumps(each, sort_keys=True) for each in kept)


def wire_bytes(db, turns):
    sent = load_exchanges(db, turns)
    return sorted(repr((e.arm, e.sent_path, e.request_body, e.sent_body, e.response_body)) for e in sent)


def episodes(turns):
    grouped = defaultdict(list)
    for turn in turns:
        grouped[turn["episode"]].append((turn["arm"], turn["source_turn"], turn["repeat"]))
    return sorted(grouped.values())


def test_a_node_repairs_a_turn_and_remembers_the_plan(db, fleet, turns):
    record(db, *(exchange(asking(user(f"Weather in town {n}?")), episode_label="one") for n in range(3)))
    for stack in fleet.stacks:
        stack.handler = refuses_tools
    fleet.run("replay", "source", "--to", fleet.url, "--no-identify", "--channel", "repair", "--as", "again")
    assert [(turn["attempt_outcomes"], turn["live_repairs"]) for turn in turns("again")] == [
        (["rejection", "text_call"], ["tools_in_prompt"]),
        *[(["text_call"], ["tools_in_prompt"])] * 2,
    ]


def test_a_replay_gives_what_the_local_engine_gives(db, fleet, cli, turns):
    record_episodes(db, 4, 3)
    thinking = {"model": "m", "messages": [user("Hi")], "thinking": {"type": "enabled", "budget_tokens": 5}}
    record(db, exchange(thinking, path="/v1/messages"))
    record(db, exchange({"model": "m", "input": "?", "previous_response_id": "gone"}, path="/v1/responses"))
    Path("matrix.toml").write_text('channel = ["native", "text", "raw"]\nrepeat = 2')
    command = "replay", "source", "--to", fleet.url, "--matrix", "matrix.toml"

    here = cli(*command, "--as", "run1").err
    there = fleet.run(*command, "--as", "run2")
    assert there == here.replace("run1", "run2").splitlines()
    assert there[-1].startswith("Skipped 6 requests") and there[-2].startswith("Lost in translation")
    local, spread = turns("run1"), turns("run2")
    assert len(spread) == 13 * 3 * 2
    assert {turn["stack_version"] for turn in spread} == {"b1-test"}
    assert stable_fields(spread) == stable_fields(local)
    assert episodes(spread) == episodes(local)
    assert wire_bytes(db, spread) == wire_bytes(db, local)


def test_an_executable_bench_gives_what_the_local_engine_gives(db, fleet, cli, turns):
    suite = CONFIGS / "home-suite.json"
    fleet.script(reciting(right_answers(read_suite(str(suite)).cases)))
    # By relative paths, which lead nowhere on a node.
    Path("tools.py").write_text((CONFIGS / "home.py").read_text())
    provider = "--provider", "tools.py:Home"
    command = "bench", suite, "--to", fleet.url, "--model", "m", "--no-identify", "--repeat", 2, *provider
    assert cli(*command, "--as", "here").status == 0
    fleet.run(*command, "--as", "there")

    local, spread = (cli("score", run, *provider, "--format", "jsonl").lines for run in ("here", "there"))
    assert stable_fields(spread) == stable_fields(local)
    assert any(row["turns"] > 2 and row["passed_executable"] for row in spread)
    assert wire_bytes(db, turns("there")) == wire_bytes(db, turns("here"))


def test_each_episode_goes_in_order_to_one_nodes_own_stack_at_the_concurrency_given(cli, db, fleet, turns):
    record_episodes(db, 12, 3)
    together, lock = threading.Barrier(4, timeout=40), threading.Lock()
    in_flight, peak = [0, 0], [0, 0]

    def counting(at):
        def handle(request, peer):
            with lock:
                in_flight[at] += 1
                peak[at] = max(peak[at], in_flight[at])
                opening = len(fleet.turns_received(at)) <= 2
            if opening:
                together.wait()
            with lock:
                in_flight[at] -= 1
            answer(request, peer)

        return handle

    for at, stack in enumerate(fleet.stacks):
        stack.handler = counting(at)
    fleet.run("replay", "source", "--to", fleet.url, "--no-identify", "--concurrency", 2, "--as", "again")

    assert (peak, fleet.own.requests) == ([2, 2], [])
    seen = defaultdict(list)
    for at in (0, 1):
        for episode, step in map(episode_and_step, fleet.turns_received(at)):
            seen[episode].append((at, step))
    assert len(seen) == 12
    assert all(steps == [(steps[0][0], step) for step in range(3)] for steps in seen.values())
    for sent in load_exchanges(db, turns("again")):
        at = seen[int(json.loads(sent.request_body)["messages"][0]["content"].split()[1].strip(","))][0][0]
        assert sent.notes["node"].endswith(f"/{fleet.nodes[at].id[:8]}")
        assert sent.arm == f"127.0.0.1:{fleet.own.port}/m/native"
    assert sent.notes["node"] in cli("show", sent.id).out


def test_the_key_is_the_nodes_and_the_template_file_is_the_drivers(db, fleet, turns):
    record_episodes(db, 1, 1)
    Path("mine.jinja").write_text("Mine. " + TEMPLATE)
    fleet.script(
        lambda request, peer: peer.send(response(request.header("authorization").encode(), "401 No"))
    )
    flags = "--channel", "raw", "--template", "mine.jinja", "--api-key-env", "NODE_KEY", "--as", "again"
    fleet.run("replay", "source", "--to", fleet.url, *flags)

    (request,) = filter(is_turn, fleet.stacks[0].requests + fleet.stacks[1].requests)
    assert request.header("authorization") == f"Bearer {KEY}"
    assert json.loads(request.body)["prompt"].startswith("Mine. ")
    (sent,) = load_exchanges(db, turns("again"))
    assert (sent.response_body, KEY in repr(sent)) == (b"Bearer [redacted]", False)
    logs = [path for path in Path(fleet.cluster.folder).rglob("*") if path.is_file()]
    assert logs and not [path for path in logs if KEY.encode() in path.read_bytes()]
