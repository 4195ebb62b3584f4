"""Runs a command under the supervisor, and waits until it and all that it started have ended."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from turntap.errors import InputError, UnfinishedError
from turntap.text import one_line

_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))


class CommandResult(NamedTuple):
    status: int | None  # None: it was stopped
    output: str  # stdout and stderr together


async def run_supervised(
    command: Sequence[str], environment: Mapping[str, str], folder: Path, stop: asyncio.Event
) -> CommandResult:
    """Run a command until it ends or `stop` is set. Being cancelled sets `stop`, and waits for the processes too."""
    job = json.dumps({"command": list(command), "environment": dict(environment), "folder": str(folder)})
    supervising = asyncio.create_task(_supervise(job, stop))
    try:
        reports = await asyncio.shield(supervising)
    except asyncio.CancelledError:
        stop.set()
        await asyncio.gather(supervising, return_exceptions=True)
        raise
    found = {key: value for line in reports.split(b"\n")[:-1] for key, value in json.loads(line).items()}
    program = one_line(command[0])
    if "error" in found:
        raise InputError(f"Cannot run {program}: {found['error']}. Check the command, and its first line.")
    if "output" not in found or (found["status"] is None and not stop.is_set()):
        if "pid" in found and "output" not in found:
            with suppress(OSError):
                os.killpg(found["pid"], signal.SIGKILL)
        raise UnfinishedError(
            f"The process that watched {program} was killed. Run the study again to resume."
        )
    return CommandResult(found["status"], found["output"])


async def _supervise(job: str, stop: asyncio.Event) -> bytes:
    pipe = asyncio.subprocess.PIPE
    try:  # in a session of its own, Ctrl-C and a closed terminal reach it only through us
        process = await asyncio.create_subprocess_exec(
            *_SUPERVISOR, stdin=pipe, stdout=pipe, start_new_session=True
        )
    except OSError as error:
        raise UnfinishedError(f"Cannot start a process: {error.strerror}. Lower --concurrency.") from None
    assert process.stdin
    assert process.stdout
    process.stdin.write(f"{job}\n".encode())
    reading, stopping = asyncio.create_task(process.stdout.read()), asyncio.create_task(stop.wait())
    await asyncio.wait([reading, stopping], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    process.stdin.close()
    reports = await reading
    await process.wait()
    return reports
