"""`turntap study`, with real harness processes and a scripted server."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from tests.support.replies import answering, encoded, tool_call
from tests.support.servers import Process, ScriptedUpstream, answer_chat, stored
from tests.support.sockets import free_port, response, wait_for
from tests.support.study_harness import (
    COMMAND,
    HARNESS,
    PYTHON,
    answer_by_task,
    asked_task,
    is_running,
    stored_results,
    task_flags,
)

pytestmark = pytest.mark.server

CONFIGS = Path(__file__).parents[3] / "configs"


@pytest.fixture
def upstream():
    with ScriptedUpstream(answer_by_task) as server:
        yield server


@pytest.fixture
def study(cli, upstream):
    def run(*flags, command=COMMAND):
        return cli("study", "--to", upstream.url, "--no-identify", "--as", "s", *flags, "--", *command)

    return run


def test_each_way_for_an_episode_to_end_is_told_apart(study, db, turns):
    tasks = task_flags("fine", "wrong", "loop", "refuse", "quit", "hang")
    result = study(*tasks, "--max-turns", 2, "--timeout", 1, "--concurrency", 6)
    assert result.status == 0, result.err
    assert {each.task: (each.ending, each.succeeded) for each in stored_results(db)} == {
        "fine": ("answered", True),
        "wrong": ("answered", False),
        "loop": ("capped", False),
        "refuse": ("refused", False),
        "quit": ("abandoned", False),
        "hang": ("timed_out", False),
    }
    assert "6/6" in result.err
    counts = dict(re.findall(r"((?:ended|failed): [a-z ]+?) +(\d+)", result.out))
    assert (counts["ended: timed out"], counts["failed: turn cap"]) == ("1", "1")
    assert "failed: model fault" not in counts  # two turns are too few to show a loop
    assert {turn["run"] for turn in turns()} == {"s"}  # whatever the harness's own label says
    assert {each.model for each in stored_results(db)} == {"own"}


def test_arms_get_their_model_and_channel_and_a_larger_study_plays_only_what_is_new(study, upstream, db):
    odd = 'it\'s $(a) "b"\n\x1b[31m é'
    first = ["--model", "a", "--channel", "native", "--task", odd, "--concurrency", 4]
    assert "\x1b" not in study(*first).err
    result = study(*first, "--model", "b", "--channel", "text", "--repeat", 2)
    assert result.status == 0, result.err
    assert "Making 7 plays" in result.err
    sent = [json.loads(request.body) for request in upstream.requests]
    arms = [("a", True), ("a", False), ("b", True), ("b", False)]
    assert [(body["model"], "tools" in body) for body in sent] == [arm for arm in arms for _ in (1, 2)]
    results = {each.play: each for each in stored_results(db)}
    assert all(each.output == f"{odd} {each.repeat} {each.model}\n" for each in results.values())
    for exchange in (each for each in stored(db) if each.path.startswith("/v1")):
        own = results.pop(exchange.notes["play"]["id"])
        assert (exchange.channel, exchange.repeat, exchange.notes["model"]) == (
            own.channel,
            own.repeat,
            own.model,
        )
        assert json.loads(exchange.request_body)["model"] == "own"  # the recording is what the harness sent
    assert results == {}

    assert "already holds every play" in study(*first).err
    changed = study(*first, "--max-turns", 3, command=["true"])
    assert changed.status == 2
    assert "the command was `" in changed.err
    assert "--max-turns was not given" in changed.err
    assert len(upstream.requests) == 8


def test_repair_keeps_the_arms_model_and_the_plays_labels_on_a_second_attempt(study, upstream, db):
    def refuse_tools(request, peer):
        if "tools" not in json.loads(request.body):
            return answer_by_task(request, peer)
        return peer.send(response(encoded({"error": "m does not support tools"}), "400 Bad Request"))

    upstream.handler = refuse_tools
    study("--model", "m", "--channel", "native", "--channel", "repair", "--task", "a")
    assert [(each.channel, each.ending) for each in stored_results(db)] == [
        ("native", "refused"),
        ("repair", "answered"),
    ]
    assert [json.loads(request.body)["model"] for request in upstream.requests] == ["m"] * 3
    (second,) = (each for each in stored(db) if "repair_of" in each.notes)
    assert (second.episode_label, second.repeat, second.notes["model"]) == ("a#1", 1, "m")


def test_a_server_that_is_down_or_loading_fails_no_task_and_stops_no_other_server(cli, upstream, db):
    def loading(request, peer):
        if asked_task(request) == "a":
            return answer_by_task(request, peer)
        return peer.send(response(encoded({"error": {"message": "Loading model"}}), "503 Unavailable"))

    def run(second_url):
        Path("s.toml").write_text(
            f'[upstreams.one]\nurl = "{second_url}"\n[upstreams.two]\nurl = "{upstream.url}"'
        )
        flags = ["--matrix", "s.toml", "--no-identify", "--model", "m", "--concurrency", 2]
        return cli("study", *flags, *task_flags("a", "b"), "--", *COMMAND)

    upstream.handler = loading
    result = run(f"http://127.0.0.1:{free_port()}")
    assert result.status == 3
    assert "3 plays could not be made. Nothing is listening" in result.err
    assert "Loading model" in result.err
    assert [(each.upstream, each.task) for each in stored_results(db)] == [("two", "a")]

    upstream.handler = answer_by_task
    assert run(upstream.url).status == 0
    results = stored_results(db)
    assert [each.succeeded for each in results] == [True] * 4
    assert len({each.run for each in results}) == 1  # it has no name, and was resumed


def test_a_play_during_which_the_server_dies_is_not_counted_and_is_resumed_last(cli, upstream, db):
    flags = ["--to", "one", "--no-identify", *task_flags("hang", "fine"), "--", *COMMAND]
    with ScriptedUpstream(answer_by_task) as dying:
        Path("turntap.toml").write_text(f'[upstreams.one]\nurl = "{dying.url}"')
        process = Process("study", *flags)
        wait_for(lambda: dying.requests)
    assert process.wait() == 3
    assert "2 plays could not be made" in process.output
    assert stored_results(db) == []
    Path("turntap.toml").write_text(f'[upstreams.one]\nurl = "{upstream.url}"')
    upstream.handler = answer_chat
    assert cli("study", *flags).status == 0
    assert [each.task for each in stored_results(db)] == ["fine", "hang"]


def test_the_time_limit_fails_a_harness_that_exits_with_0_on_being_stopped(study, db):
    study("--task", "a", "--time-limit", 0.5, command=["sh", "-c", "trap 'exit 0' TERM; sleep 60 & wait"])
    (result,) = stored_results(db)
    assert (result.ending, result.exit_status, result.succeeded) == ("timed_out", None, False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_study_that_is_stopped_leaves_no_process_and_resumes(study, upstream, db, number, interruptible):
    script = f'echo $$ > pid; [ -e again ] && export TURNTAP_TASK=fine; exec {" ".join(PYTHON)} -c "$0"'
    tasks, command = task_flags("first", "hang"), ["sh", "-c", script, HARNESS]
    process = Process("study", "--to", upstream.url, "--no-identify", "--as", "s", *tasks, "--", *command)
    try:
        wait_for(lambda: len(upstream.requests) == 2)
        assert "Another process is playing s" in study(*tasks, command=command).err
        os.killpg(process.pid, number)
        assert process.wait() == (-number if number == signal.SIGKILL else 3)
    finally:
        process.kill()
    wait_for(lambda: not is_running(int(Path("pid").read_text())))
    assert [each.task for each in stored_results(db)] == ["first"]
    Path("again").touch()
    assert study(*tasks, command=command).status == 0
    assert [(each.task, each.succeeded) for each in stored_results(db)] == [("first", True), ("hang", True)]
    assert list(Path().glob("*.lock")) == []


def test_a_command_that_cannot_start_fails_no_task_and_may_be_corrected(study, db):
    assert "there is no such program" in study("--task", "a", command=["no-such-harness"]).err
    assert not db.exists()
    result = study("--task", "a", command=["sh", "-c", "no-such-harness"])
    assert result.status == 2
    assert "exited with 127" in result.err
    assert stored_results(db) == []
    result = study("--task", "a", command=["sh", "-c", "echo No module named openai; exit 1"])
    assert "sent no request through turntap" in result.err
    assert "No module named openai" in result.err
    assert [each.ending for each in stored_results(db)] == ["no_request"]


def test_setup_and_check_surround_each_play_and_a_key_is_passed_but_not_kept(study, db, monkeypatch):
    monkeypatch.setenv("MY_KEY", "a-long-secret-key")
    scripts = ["--setup", "echo 1 > work", "--check", 'printf "1\\ngood\\n" | cmp -s - work']
    command = ["sh", "-c", 'echo "$0" >> work; echo "key $OPENAI_API_KEY"', "{task}"]
    study(*task_flags("$(exit)", "good"), *scripts, "--api-key-env", "MY_KEY", command=command)
    results = stored_results(db)
    assert [each.succeeded for each in results] == [False, True]
    assert results[0].output == "key [redacted]\n\n[the harness exited with 0, and --check with 1]\n"


def test_a_dry_run_names_the_servers_only_model_and_makes_nothing(cli, upstream):
    result = cli(
        "study", "--to", upstream.url, "--task", "a", "--repeat", 3, "--dry-run", "--", "touch", "ran"
    )
    assert result.out.split()[-2:] == [f"127.0.0.1:{upstream.port}/only/native", "3"]
    assert list(Path().iterdir()) == []


def test_a_known_agent_is_set_up_for_each_play(cli, upstream, db, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    agent = tmp_path / "codex"
    agent.write_text('#!/bin/sh\necho "$@"')
    agent.chmod(0o755)
    result = cli("study", "--to", upstream.url, "--task", "Fix it", "--", agent, "exec", "{task}")
    assert "Give --check" in result.err
    (played,) = stored_results(db)
    assert "model_provider" in played.output
    assert "Fix it" in played.output
    assert played.model == "only"


def test_the_example_succeeds_only_with_the_right_calls_and_answer(cli, upstream, db):
    def shop_model(request, peer):
        body = json.loads(request.body)
        messages, is_careful = body["messages"], body["seed"] == 1
        if len(messages) == 2:
            reply = answering(None, tool_call('{"customer": "Ana"}', "find_order"))
        elif len(messages) == 4 and is_careful:
            name = "cancel" if "cancel" in messages[1]["content"] else "get_price"
            reply = answering(None, tool_call(messages[-1]["content"], name, "call_2"))
        else:
            reply = answering(f"Done: {messages[-1]['content']}")
        peer.send(response(encoded(reply)))

    upstream.handler = shop_model
    flags = [
        "--to",
        upstream.url,
        "--channel",
        "native",
        *task_flags("price-ana", "cancel-ana"),
        "--no-identify",
    ]
    result = cli(
        "study", "--matrix", CONFIGS / "study.toml", *flags, "--concurrency", 4, "--format", "markdown"
    )
    assert result.status == 0, result.err
    assert (
        sorted((each.repeat, each.succeeded) for each in stored_results(db))
        == [(1, True)] * 2 + [(2, False)] * 2
    )
    assert "granite-350m" in result.out
    assert re.search(r"task.success \| 50\b", result.out)


@pytest.mark.parametrize(("argument", "warns"), [("--task={task}", True), ("{task}", False)])
def test_a_placeholder_that_is_not_replaced_is_pointed_out(study, argument, warns):
    result = study("--task", "a", "--dry-run", command=["echo", argument])
    assert (result.status, "is not replaced" in result.err) == (0, warns)


def test_a_studys_file_given_as_the_command_is_sent_to_matrix(cli):
    result = cli("study", CONFIGS / "study.toml")
    assert (result.status, "--matrix" in result.err) == (2, True)
