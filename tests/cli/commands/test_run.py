"""`turntap run`."""

import shutil
import signal
import sys

import pytest

from tests.support.servers import Process, ScriptedUpstream, wait_for

pytestmark = pytest.mark.server

HARNESS = """
import os, sys, urllib.request
body = b'{"model": "m", "messages": [{"role": "user", "content": "Hello"}]}'
print(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).status, sys.argv[1:])
sys.exit(7)
"""


@pytest.fixture
def run():
    started = []
    with ScriptedUpstream() as upstream:

        def start(*command, **options):
            flags = ["--upstream", upstream.url, "--no-identify", "--run", "r"]
            started.append(Process("run", *flags, "--", *command, **options))
            return started[-1]

        start.upstream = upstream
        yield start
    for process in started:
        process.kill()


def test_a_command_is_recorded_and_keeps_its_arguments_and_status(run, turns):
    process = run(sys.executable, "-c", HARNESS, "--port", "a b")
    assert process.wait() == 7
    assert "200 ['--port', 'a b']\n" in process.output
    assert [(turn["run"], turn["outcome"]) for turn in turns()] == [("r", "no_call")]
    assert "no_call" in process.output
    assert "\n1 turn, no calls, none failed, ended with an answer.\n" in process.output


@pytest.mark.parametrize("status", [0, 1, 130])
def test_a_command_that_fails_before_any_request_is_told_apart_from_one_that_goes_elsewhere(run, status):
    process = run("sh", "-c", f"exit {status}")
    assert process.wait() == status
    assert ("The command failed with status" in process.output) == (status == 1)  # 130 is Ctrl-C


def test_a_known_agent_that_sends_nothing_gets_no_advice_about_base_urls(run, tmp_path):
    agent = tmp_path / "claude"
    agent.symlink_to(shutil.which("true"))
    process = run(str(agent), "--version")
    assert process.wait() == 0
    assert process.output.endswith("Run r has no turns. No request for a model came from Claude Code.\n")


@pytest.mark.parametrize(
    ("program", "remedy"),
    [
        ("claude", "Install Claude Code, or add its folder to PATH."),
        (f"{sys.executable} agent.py", "Leave out the quotes around the whole command."),
        ("./claude", "Check the command after `--`."),
        ("", "Check the command after `--`."),
    ],
    ids=["agent", "quoted", "path", "empty"],
)
def test_a_missing_program_gets_the_remedy_that_fits(cli, monkeypatch, tmp_path, program, remedy):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cli("run", "--", program).err.endswith(f"{remedy}\n")


def test_a_signal_reaches_the_command_unless_nohup_blocks_it(run):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    process = run("sh", "-c", "echo ready; exec sleep 600", preexec_fn=nohup)
    process.wait_for_output("ready")
    process.popen.send_signal(signal.SIGHUP)
    assert process.stop() == 128 + signal.SIGTERM
    assert "Run r has no turns" in process.output


def test_a_request_ended_by_a_forwarded_signal_counts_as_cancelled_and_not_as_a_timeout(run, turns):
    run.upstream.handler = lambda _, peer: peer.wait_closed()
    process = run(sys.executable, "-c", HARNESS)
    wait_for(lambda: run.upstream.requests)
    assert process.stop() == 128 + signal.SIGTERM
    assert [turn["outcome"] for turn in turns()] == ["cancelled"]


def test_a_missing_program_is_one_line_and_leaves_no_file(cli, db):
    result = cli("run", "--upstream", "127.0.0.1:1", "--", "no-such-program")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "no such program" in result.err
    assert not db.exists()


@pytest.mark.parametrize(
    ("variable", "route", "received"),
    [
        ("OLLAMA_BASE_URL", "/chat/completions", "/v1/chat/completions"),  # pydantic-ai
        ("OLLAMA_BASE_URL", "/api/chat", "/api/chat"),  # LangChain.js
        ("ANTHROPIC_BASE_URL", "/messages", "/v1/messages"),  # Vercel's SDK
    ],
)
def test_clients_that_disagree_about_v1_all_reach_their_route(run, variable, route, received):
    harness = HARNESS.replace("OPENAI_BASE_URL", variable).replace("/chat/completions", route)
    assert run(sys.executable, "-c", harness).wait() == 7
    assert [request.path for request in run.upstream.requests] == [received]


def test_a_setting_that_would_take_claude_code_past_the_proxy_is_named(run, tmp_path, monkeypatch):
    (tmp_path / "settings.json").write_text('{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}')
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    process = run("echo", "claude")
    assert process.wait() == 0
    assert "sets ANTHROPIC_BASE_URL under `env`" in " ".join(process.output.split())
