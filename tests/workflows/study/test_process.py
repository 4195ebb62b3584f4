"""Commands under the supervisor: their status, their output, and what they leave running."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
import uvloop

from tests.support.study_harness import is_running
from turntap.errors import InputError, UnfinishedError
from turntap.workflows.study.process import run_supervised
from turntap.workflows.study.supervisor import KEPT_END, KEPT_START


def run(*command):
    return uvloop.run(run_supervised(command, os.environ, Path.cwd(), asyncio.Event()))


def test_both_streams_are_kept_in_order_and_stdin_is_empty():
    assert run("sh", "-c", r"cat; echo a; echo b > /dev/stderr; printf '\377'; exit 7") == (7, "a\nb\n\ufffd")


def test_a_signal_gives_the_status_that_a_shell_would():
    assert run("sh", "-c", "kill -9 $$").status == 137


def test_a_huge_output_keeps_its_start_and_its_end():
    output = run("sh", "-c", "echo start; head -c 20000000 /dev/zero; echo end").output
    assert output.startswith("start\n")
    assert output.endswith("end\n")
    assert f"left out {20_000_010 - KEPT_START - KEPT_END:,} bytes" in output
    assert len(output) < KEPT_START + KEPT_END + 100


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans over")
def test_a_daemon_that_leaves_the_session_and_ignores_sigterm_is_ended():
    daemon = "trap '' TERM; echo \\$\\$ > daemon; exec sleep 60"
    script = (
        f'sleep 60 & echo $!; (setsid env -i sh -c "{daemon}" &); until [ -s daemon ]; do sleep 0.01; done'
    )
    status, output = run("sh", "-c", script)
    assert status == 0
    assert not is_running(int(output))
    assert not is_running(int(Path("daemon").read_text()))


def test_a_program_that_cannot_start_is_an_error_and_no_status():
    Path("agent").write_text("#!/no/such/python\n")
    Path("agent").chmod(0o755)
    with pytest.raises(InputError, match=r"Cannot run \./agent"):
        run("./agent")


@pytest.mark.parametrize("name", ["TERM", "KILL"])
def test_a_supervisor_that_is_killed_gives_no_result(name):
    with pytest.raises(UnfinishedError, match="was killed"):
        run("sh", "-c", f"sleep 0.2; kill -{name} $PPID; sleep 60")
