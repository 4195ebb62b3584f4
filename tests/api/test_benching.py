"""`bench`, `score` and `compare` give what their commands give."""

import asyncio
import inspect
import os
import runpy
import signal
from dataclasses import asdict
from pathlib import Path

import pandas
import pytest

import turntap
from tests.support.pupil import reciting, right_answers
from tests.support.replies import answering, encoded, tool_call
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import free_port, response
from turntap.cli.commands.bench import bench
from turntap.suites.files import read_suite

pytestmark = pytest.mark.server

CONFIGS = Path(__file__).parents[2] / "configs"
SUITE = CONFIGS / "home-suite.json"
CASES = read_suite(SUITE).cases
Home = runpy.run_path(CONFIGS / "home.py")["Home"]


def answer(request, peer):
    """The model `right` is always right, `mute` makes no call, and `absent` is refused."""
    if b'"right"' in request.body:
        reciting(right_answers(CASES))(request, peer)
    elif b'"absent"' in request.body:
        peer.send(
            response(encoded({"error": {"message": "absent does not support tools"}}), "400 Bad Request")
        )
    else:
        peer.send(response(encoded(answering("No."))))


@pytest.fixture
def upstream():
    with ScriptedUpstream(answer) as server:
        yield server


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        (answering("Let me see", finish="length"), "Replies were cut off"),
        (answering("I will do it.", finish="tool_calls"), "than its score. 1 finish_reason_wrong."),
        (answering(None, tool_call("other", {}), finish="stop"), None),
        (answering("No."), None),
    ],
)
def test_a_miss_that_may_be_the_stacks_is_warned_of(reply, warning, cli):
    with ScriptedUpstream(lambda request, peer: peer.send(response(encoded(reply)))) as server:
        result = turntap.bench(SUITE, to=server.url, model="m", case=CASES[0].id, identify=False)
    assert result.arms[0].score == 0
    assert [warning in each for each in result.warnings] == ([True] if warning else [])
    beside_csv = " ".join(cli("score", result.run, "--format", "csv").err.split())
    assert warning in beside_csv if warning else not beside_csv


def test_every_flag_of_the_command_is_an_argument():
    flags, arguments = (set(inspect.signature(each).parameters) for each in (bench, turntap.bench))
    assert flags - arguments == {"context", "dry_run"}


def test_a_bench_in_a_running_loop_is_scored_and_compared_as_the_commands_do(upstream, cli):
    steps = []

    async def notebook():
        models = ["right", "mute", "absent"]
        return turntap.bench(
            SUITE,
            to=upstream.url,
            model=models,
            name="b",
            provider=Home,
            identify=False,
            progress=lambda *step: steps.append(step),
        )

    result = asyncio.run(notebook())
    right, mute, absent = result.arms
    assert (right.score, right.executable_score, right.cases) == (1, 1, len(CASES))
    assert mute.score < 0.5
    assert (absent.score, absent.unanswered) == (None, {"rejection": len(CASES)})
    assert "gave no answer to some cases" in result.warnings[0]
    assert steps[-1] == (3 * len(CASES), 3 * len(CASES))

    spec = f"{CONFIGS / 'home.py'}:Home"
    assert turntap.score("b", provider=spec) == result
    printed = cli("score", "b", "--provider", spec, "--format", "json").json
    assert [case.passed for case in result.cases] == [case["passed"] for case in printed["cases"]]
    assert (
        right.score_ci_low
        == next(each for each in printed["groups"] if not each["category"])["score"]["ci_low"]
    )
    assert turntap.score("b:right", interval="bootstrap").arms[0].score_ci_low != right.score_ci_low
    assert len(pandas.DataFrame(result.cases)) == 3 * len(CASES)

    muted, refused = turntap.compare("b:right", "b", provider=Home())
    (printed,) = cli("compare", "b:right", "b:mute", "--format", "json").json["comparisons"]
    assert (muted.pairing, muted.differences["model"]) == ("same_case", ("right", "mute"))
    assert (muted.score.change, muted.score.ci_low) == (
        pytest.approx(mute.score - 1),
        printed["score"]["ci_low"],
    )
    assert muted.executable_score.b == mute.executable_score
    assert (refused.score, refused.a_rates["score"], refused.healthy.b) == (None, 1, 0)
    assert "<" not in repr([asdict(muted), asdict(result)])  # no internal enum or object


def test_a_matrix_file_fills_in_and_an_interrupted_bench_resumes(upstream, interruptible):
    Path("m.toml").write_text(
        f'suite = "starter"\nto = "{upstream.url}"\nmodel = "x"\nsample = 3\nidentify = false'
    )

    def interrupt_at_the_second(request, peer):
        if len(upstream.requests) != 2:
            return answer(request, peer)
        os.kill(os.getpid(), signal.SIGINT)
        return peer.wait_closed()

    upstream.handler = interrupt_at_the_second
    with pytest.raises(KeyboardInterrupt):
        turntap.bench(matrix="m.toml", model="mute")
    (arm,) = turntap.bench(matrix="m.toml", model="mute").arms
    assert ("mute" in arm.arm, arm.cases, arm.missing, arm.unanswered) == (True, 3, 0, {})
    assert len(upstream.requests) == 4  # only the interrupted case was asked twice


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channel": "txt"}, "channel is wrong"),
        ({"repeat": 0}, "repeat is wrong"),
        ({"interval": "wide"}, "interval is wrong"),
        ({"provider": object()}, "no method simulate"),
        ({"provider": Home, "ray": "auto"}, "cannot be sent to Ray"),
        ({"category": "none"}, "category"),
    ],
)
def test_a_mistake_is_refused_before_a_database_is_made(upstream, arguments, message, db):
    with pytest.raises(turntap.TurntapError, match=message):
        turntap.bench("starter", to=upstream.url, model="m", **arguments)
    assert not db.exists()


def test_a_dead_server_gives_an_error_and_no_score():
    with pytest.raises(turntap.TurntapError, match="Nothing is listening"):
        turntap.bench("starter", to=f"http://127.0.0.1:{free_port()}", model="m")
