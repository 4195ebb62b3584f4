"""The Ray engine when workers, nodes and stacks die."""

import os
import signal
import threading
from collections import Counter

import pytest

from tests.replay.engines.ray.fleet import answer, episode_and_step, record_episodes
from tests.support.pupil import reciting, right_answers
from tests.support.sockets import response, wait_for
from turntap.suites.files import read_suite

pytestmark = pytest.mark.ray


def replay(fleet, to=None):
    return "replay", "source", "--to", to or fleet.url, "--no-identify", "--as", "again"


def sources(turns):
    return sorted(turn["source_turn"] for turn in turns("again"))


def hang_once(stack, when, hanging=None):
    """Make a stack hang on one request. Return the event that is set when it does."""
    hanging, usual = hanging or threading.Event(), stack.handler

    def handle(request, peer):
        if hanging.is_set() or not when(request):
            return usual(request, peer)
        hanging.set()
        return peer.wait_closed()

    stack.handler = handle
    return hanging


def kill_worker(node):
    workers = [pid for pid, title in node.processes().items() if "turntap_task" in title]
    assert len(workers) == 1
    os.kill(workers[0], signal.SIGKILL)


@pytest.mark.parametrize("kill", [kill_worker, lambda node: node.kill()], ids=["worker", "node"])
def test_each_turn_is_stored_once_after_a_kill_in_mid_episode(db, fleet, turns, kill):
    ids = record_episodes(db, 8, 3)
    hanging = hang_once(fleet.stacks[1], lambda request: episode_and_step(request)[1] == 1)
    command = fleet.start(*replay(fleet))
    assert hanging.wait(40)
    kill(fleet.nodes[1])
    assert command.wait() == 0, command.output

    assert sources(turns) == sorted(ids)
    assert {turn["outcome"] for turn in turns("again")} == {"native_call", "no_call"}
    sent = Counter(map(episode_and_step, fleet.turns_received(0) + fleet.turns_received(1)))
    assert sorted(step for (_, step), times in sent.items() if times > 1) == [0, 1]
    assert "raylet" not in command.output


def test_a_run_passes_between_the_engines_and_ctrl_c_ends_its_requests(db, fleet, cli, turns):
    ids = record_episodes(db, 6, 3)
    assert cli(*replay(fleet), "--sample", 4).status == 0
    hanging = threading.Event()
    for stack in fleet.stacks:  # in its second episode, whichever Ray gives it
        hang_once(
            stack,
            lambda request, own=stack: episode_and_step(request)[0] != episode_and_step(own.requests[0])[0],
            hanging,
        )
    command = fleet.start(*replay(fleet))
    assert hanging.wait(40)
    wait_for(lambda: len(turns("again")) > 4)
    os.killpg(command.pid, signal.SIGINT)
    assert (command.wait(), command.output.splitlines()) == (
        3,
        [
            "Sending 14 requests for 18 turns, as the rest of again.",
            "Interrupted. Run the same command to resume.",
        ],
    )
    wait_for(
        lambda: not any("turntap_task" in title for n in fleet.nodes for title in n.processes().values())
    )

    assert len(turns("again")) < 18
    assert cli(*replay(fleet)).status == 0
    assert sources(turns) == sorted(ids)


def test_a_node_whose_stack_is_not_running_is_left_out(db, fleet, turns):
    ids = record_episodes(db, 6, 2)
    warning = fleet.run(*replay(fleet, fleet.half_dead))[1]
    assert (
        warning.startswith("Going on without node")
        and f"{fleet.nodes[1].id[:8]}: Nothing is listening" in warning
    )
    assert (sources(turns), len(fleet.turns_received(0))) == (sorted(ids), 12)


def test_a_stack_that_fails_fast_does_not_draw_every_episode(db, fleet, turns):
    ids = record_episodes(db, 40, 3)
    failing = threading.Event()

    def fail(request, peer):
        peer.send(response(b"down", "502 Bad Gateway"))
        if len(fleet.turns_received(1)) >= 10:
            failing.set()

    fleet.stacks[0].handler = lambda request, peer: (failing.wait(40), answer(request, peer))
    fleet.stacks[1].handler = fail
    assert "answered none of the last 10 requests" in fleet.run(*replay(fleet))[1]
    assert sources(turns) == sorted(ids)
    failed = [turn for turn in turns("again") if turn["outcome"] not in ("native_call", "no_call")]
    assert [(turn["outcome"], turn["blame"]) for turn in failed] == [("server_error", "stack")] * 10


def test_a_case_whose_stack_goes_away_is_finished_on_another_node(fleet, cli):
    recite = reciting(right_answers(read_suite("starter").cases))
    gone = threading.Event()

    def answer_once(request, peer):
        if gone.is_set():
            return peer.send(b"This is not HTTP.\r\n\r\n")  # so the request has reached no stack
        gone.set()
        return recite(request, peer)

    fleet.stacks[0].handler = lambda request, peer: (gone.wait(40), recite(request, peer))
    fleet.stacks[1].handler = answer_once
    command = (
        "bench",
        "starter",
        "--category",
        "multi_turn",
        "--to",
        fleet.url,
        "--model",
        "m",
        "--no-identify",
    )
    fleet.run(*command, "--as", "b")
    rows = cli("score", "b", "--format", "jsonl").lines
    assert [row["passed"] for row in rows] == [True] * 4
    assert len(fleet.turns_received(0)) == sum(row["turns"] for row in rows) - 1


def test_with_every_stack_dead_the_run_stops_and_can_be_resumed(db, fleet, cli, turns):
    ids = record_episodes(db, 30, 2)
    for stack in fleet.stacks:
        stack.handler = lambda request, peer: peer.send(response(b"down", "502 Bad Gateway"))
    assert fleet.run(*replay(fleet), status=3)[-1].startswith("No node's stack answers.")
    assert len(turns("again")) == 20
    assert cli(*replay(fleet)).status == 0
    assert sources(turns) == sorted(ids)


def test_the_driver_does_not_wait_for_nodes_that_are_gone(db, fleet):
    record_episodes(db, 6, 1)
    hanging = [hang_once(stack, lambda request: True) for stack in fleet.stacks]
    command = fleet.start(*replay(fleet))
    assert all(each.wait(40) for each in hanging)
    for node in fleet.nodes:
        node.kill()
    assert command.wait() == 3
    assert command.output.splitlines()[-1].startswith("Every node with a stack has left")
    assert "ray start --resources" in fleet.run(*replay(fleet), status=2)[-1]
