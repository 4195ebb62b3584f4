"""Runs the harness for `turntap run`, with its base URLs pointed at the proxy."""

import asyncio
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from turntap.errors import InputError
from turntap.proxy.base_urls import command_environment

_SIGNAL_GRACE = 3.0


def check_command(command: Sequence[str]) -> None:
    if shutil.which(command[0]) is None:
        raise InputError(f"Cannot run {command[0]}: there is no such program. Check the command after `--`.")


class SignalTracker:
    """When the last signal came. A command may outlive one, so it explains only hang-ups that follow closely."""

    latest = float("-inf")

    def signalled_recently(self) -> bool:
        return time.monotonic() < self.latest + _SIGNAL_GRACE


async def run_command(command: Sequence[str], url: str, signals: SignalTracker) -> int:
    """Run the command, pass signals on to it, and return its exit status as a shell would give it."""

    def forward_signal(number: int) -> None:
        signals.latest = time.monotonic()
        if number != signal.SIGINT or not _in_foreground():  # Ctrl-C reaches the child by itself
            child.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the child must inherit
            asyncio.get_running_loop().add_signal_handler(number, forward_signal, number)
    try:
        child = subprocess.Popen(command, env=command_environment(url, os.environ))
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
