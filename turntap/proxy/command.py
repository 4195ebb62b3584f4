"""Runs the harness for `turntap run`, with its base URLs pointed at the proxy."""

import asyncio
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from turntap.errors import InputError

_OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")  # their URL ends in /v1
_OTHER_VARIABLES = ("ANTHROPIC_BASE_URL", "OLLAMA_HOST", "OLLAMA_API_BASE")
_SIGNAL_GRACE = 3.0


def command_environment(url: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the harness's environment: the base URLs set to `url`, which no HTTP proxy may come before."""
    environment = dict(inherited) | dict.fromkeys(_OPENAI_VARIABLES, f"{url}/v1")
    environment |= dict.fromkeys(_OTHER_VARIABLES, url)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in inherited):
        exempt = inherited.get("no_proxy") or inherited.get("NO_PROXY")
        environment["no_proxy"] = environment["NO_PROXY"] = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
    return environment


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
