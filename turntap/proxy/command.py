"""Runs the harness for `turntap run`, with its base URLs pointed at the proxy."""

import asyncio
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from turntap.agents.definition import Setup
from turntap.agents.registry import find_agent
from turntap.errors import InputError
from turntap.proxy.agent_launch import Launch
from turntap.proxy.base_urls import command_environment
from turntap.proxy.hooks import LiveTurn

_SIGNAL_GRACE = 3.0
_SILENCE = 20.0  # the slowest agent takes a few seconds to start


def check_command(command: Sequence[str]) -> None:
    if shutil.which(command[0]):
        return
    words = command[0].split()
    if len(words) > 1 and shutil.which(words[0]):
        remedy = "Leave out the quotes around the whole command."
    elif "/" not in command[0] and (found := find_agent(command[:1])):
        remedy = f"Install {found.agent.title}, or add its folder to PATH."
    else:
        remedy = "Check the command after `--`."
    raise InputError(f"Cannot run {command[0]}: there is no such program. {remedy}")


class SignalTracker:
    """When the last signal came. A command may outlive one, so it explains only hang-ups that follow closely."""

    latest = float("-inf")

    def signalled_recently(self) -> bool:
        return time.monotonic() < self.latest + _SIGNAL_GRACE


@contextmanager
def temporary_setup(launch: Launch, url: str) -> Iterator[Setup]:
    """Write the files of a command's set-up to a folder that only this user can read, and remove it afterwards."""
    if launch.found is None:
        yield launch.set_up(url, Path())  # which has no files
        return
    with TemporaryDirectory(prefix="turntap-", ignore_cleanup_errors=True) as scratch:
        setup = launch.set_up(url, Path(scratch))
        for path, text in setup.files.items():
            path.write_text(text, encoding="utf-8", errors="surrogateescape")
        yield setup


class SilenceWatch:
    """A hook that warns once if no turn has come some time after `start`."""

    def __init__(self) -> None:
        self._timer: asyncio.TimerHandle | None = None

    def start(self, program: str, warn: Callable[[str], None]) -> None:
        message = (
            f"No request for a model has come in {_SILENCE:g} s. If {program} is not just slow to start, it is "
            "waiting for input or going past turntap: check its settings for a base URL of its own."
        )
        self._timer = asyncio.get_running_loop().call_later(_SILENCE, warn, message)

    def __call__(self, turn: LiveTurn) -> None:
        self.stop()

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


async def run_command(setup: Setup, url: str, signals: SignalTracker, stderr: int | None = None) -> int:
    """Run the command, pass signals on to it, and return its exit status as a shell would give it."""
    command = setup.arguments

    def forward_signal(number: int) -> None:
        signals.latest = time.monotonic()
        if number != signal.SIGINT or not _in_foreground():  # Ctrl-C reaches the child by itself
            child.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the child must inherit
            asyncio.get_running_loop().add_signal_handler(number, forward_signal, number)
    try:
        child = subprocess.Popen(
            command, env=command_environment(url, os.environ) | dict(setup.variables), stderr=stderr
        )
    except OSError as error:
        message = f"Cannot run {command[0]}: {error.strerror}. Check the command after `--`."
        raise InputError(message) from None
    status = await asyncio.to_thread(child.wait)
    return 128 - status if status < 0 else status


def _in_foreground() -> bool:
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
