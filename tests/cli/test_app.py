"""The entry point: the list of commands, and the exit status."""

import os
import pkgutil
import re
import signal
import subprocess

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, exchange
from tests.support.servers import TURNTAP
from turntap.cli import commands
from turntap.cli.app import COMMAND_NAMES


def test_the_commands_are_listed_under_what_a_user_wants_to_do(cli):
    sections = cli("--help").out.split("\n\n")
    listed = {each.split(":")[0].strip(): re.findall(r"(?m)^    (\w+) ", each) for each in sections}
    assert listed["Test in CI"] == ["gate", "playback"]
    assert [name for names in listed.values() for name in names] == list(COMMAND_NAMES)


def test_no_summary_in_the_list_of_commands_is_cut_short(cli):
    listed = cli("--help").out.partition("Commands:")[2]
    assert "each attempt." in " ".join(listed.split())
    assert "..." not in listed


@pytest.mark.parametrize("form", ["table", "csv"])
@pytest.mark.parametrize("command", ["runs", "turns"])
def test_a_closed_pipe_ends_with_sigpipe_and_not_with_a_failed_gates_status(db, command, form):
    record(db, exchange(reply=answering("Hi")))
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        ended = subprocess.run(
            [*TURNTAP, command, "--format", form], stdout=pipe, stderr=subprocess.PIPE, check=False
        )
    assert (ended.returncode, ended.stderr) == (-signal.SIGPIPE, b"")


def test_every_command_module_is_listed():
    modules = {module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__)}
    assert modules == set(COMMAND_NAMES)
