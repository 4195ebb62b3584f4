"""Runs the scripted server and one `turntap run` in namespaces of their own, with no network but loopback.

`run_isolated` starts this module there as process 1, so whatever an agent leaves running ends with it.
"""

import fcntl
import os
import pickle
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.agents.server import ScriptedServer

ROOT = Path(__file__).parents[2]
# A user who is not root may make the other namespaces only inside one for users.
UNSHARE = [
    "unshare",
    *(["--map-root-user"] if os.geteuid() else []),
    "--net",
    "--pid",
    "--mount-proc",
    "--kill-child",
]
MAX_SECONDS = 180
MAX_REQUESTS = 30
MAX_REPEATS = 4  # of one fault. The script never varies, so an agent that retries would do so for ever.
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


@dataclass
class Ran:
    status: int | None  # None: it was stopped, since it got nowhere
    played: Counter
    received: list[bytes]
    timed_out: bool


def check_namespaces():
    """Exit with the remedy if this machine makes no namespaces. The agents must never run with a network."""
    if not shutil.which("unshare"):
        sys.exit(
            "The agents run in a network namespace, which needs Linux and `unshare`. Install util-linux."
        )
    tried = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    if tried.returncode:
        sys.exit(
            f"The agents run in a network namespace, and this machine refuses one ({tried.stderr.strip()}). "
            "Run this as root outside a container, or allow unprivileged user namespaces."
        )


def run_isolated(scenario, arguments, folder, environment, log):
    """Run `turntap run --upstream SERVER *arguments` in a folder, and write its output to `log`."""
    with log.open("wb") as errors:
        done = subprocess.run(
            [*UNSHARE, sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((scenario, arguments)),
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=folder,
            env=environment | {"PYTHONPATH": str(ROOT)},
            timeout=MAX_SECONDS + 15,
        )
    if done.returncode:
        raise RuntimeError(log.read_text(errors="replace"))
    return Ran(*pickle.loads(done.stdout))


def _wait(process, server, deadline):
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.2)
        repeats = max(server.stack.played.copy().values(), default=0)
        if repeats > MAX_REPEATS or len(server.received) > MAX_REQUESTS:
            break
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)
    return None


def main():
    scenario, arguments = pickle.load(sys.stdin.buffer)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    server = ScriptedServer(scenario)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    command = [sys.executable, "-P", "-m", "turntap", "run", "--upstream", server.url, *arguments]
    deadline = time.monotonic() + MAX_SECONDS
    status = _wait(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr), server, deadline)
    timed_out = status is None and time.monotonic() >= deadline
    pickle.dump((status, server.stack.played, server.received, timed_out), sys.stdout.buffer)


if __name__ == "__main__":
    main()
