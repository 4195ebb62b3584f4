"""A program that runs one command, keeps its output, and then ends every process that the command started.

It reads its job from stdin, as a line of JSON, and stops the command when stdin closes. So it also cleans up after
a turntap that was killed. It writes two lines of JSON: the command's process id or why it did not start, and then
its exit status and output. It imports nothing of turntap's, so that it starts at once.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

KEPT_START, KEPT_END = 32 << 10, 224 << 10  # bytes of output
GRACE = 3.0  # seconds between SIGTERM and SIGKILL
_KILL_ROUNDS, _KILL_WAIT = 100, 0.05
_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class KeptOutput:
    """The start and the end of an output of any length."""

    def __init__(self) -> None:
        self._kept, self._dropped = bytearray(), 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > 8 * KEPT_END:
            self._trim()

    def text(self) -> str:
        self._trim()
        gap = f"\n[turntap left out {self._dropped:,} bytes]\n".encode() if self._dropped else b""
        return (self._kept[:KEPT_START] + gap + self._kept[KEPT_START:]).decode(errors="replace")

    def _trim(self) -> None:
        surplus = max(0, len(self._kept) - KEPT_START - KEPT_END)
        del self._kept[KEPT_START : KEPT_START + surplus]
        self._dropped += surplus


class Supervision:
    """Watches a command that leads its own process group."""

    def __init__(self, pid: int, output_pipe: int, signal_pipe: int) -> None:
        self.status: int | None = None  # as a shell gives it
        self.output = KeptOutput()
        self._pid, self._output_pipe, self._signal_pipe = pid, output_pipe, signal_pipe
        self._watched = {0, output_pipe, signal_pipe}
        self._told_to_stop = False
        self._has_children = True

    def run(self) -> int | None:
        """Return the command's exit status, or None if it had to be stopped."""
        self._wait_until(lambda: self.status is not None or self._told_to_stop, float("inf"))
        status = self.status
        for number, patience in [(signal.SIGTERM, GRACE), *[(signal.SIGKILL, _KILL_WAIT)] * _KILL_ROUNDS]:
            if self._all_ended():
                break
            self._signal_all(number)
            self._wait_until(self._all_ended, patience)
        self._wait_until(lambda: self._output_pipe not in self._watched, 1.0)
        return status

    def _wait_until(self, is_done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and (left := deadline - time.monotonic()) > 0:
            for pipe in select.select(list(self._watched), [], [], min(left, 0.5))[0]:
                self._read(pipe)
            self._reap()

    def _read(self, pipe: int) -> None:
        data = os.read(pipe, 1 << 16)
        if not data:
            self._watched.discard(pipe)
        if pipe == self._output_pipe:
            self.output.add(data)
        elif pipe != self._signal_pipe or any(number in data for number in _STOP_SIGNALS):
            self._told_to_stop = True

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    status = os.waitstatus_to_exitcode(ended[1])
                    self.status = 128 - status if status < 0 else status
        except ChildProcessError:
            self._has_children = False

    def _all_ended(self) -> bool:
        if not self._has_children:
            try:
                os.killpg(self._pid, 0)  # where orphans are not handed to us
            except OSError:
                return True
        return False

    def _signal_all(self, number: int) -> None:
        outside_group = [pid for pid, group in _list_descendants() if group != self._pid]
        for target in (-self._pid, *outside_group):
            with suppress(OSError):
                os.kill(target, number)


def _list_descendants() -> list[tuple[int, int]]:
    """Return the id and the process group of each process below this one. Only Linux tells."""
    children: dict[int, list[tuple[int, int]]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, group = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:3]
            children.setdefault(int(parent), []).append((int(folder.name), int(group)))
    found = children.pop(os.getpid(), [])
    for pid, _group in found:
        found.extend(children.pop(pid, ()))
    return found


def _adopt_orphans() -> None:
    """Become the parent of any daemon that the command leaves behind, so that it can be found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _open_signal_pipe() -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_STOP_SIGNALS):
        signal.signal(number, lambda *_: None)
    return reader


def _report(**fields: object) -> None:
    with suppress(OSError), open(1, "wb", closefd=False) as stdout:  # turntap may be gone
        stdout.write(json.dumps(fields).encode() + b"\n")


def _main() -> None:
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        return
    job, signal_pipe = json.loads(line), _open_signal_pipe()
    _adopt_orphans()
    reader, writer = os.pipe()
    try:
        child = subprocess.Popen(
            job["command"],
            env=job["environment"],
            cwd=job["folder"],
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        _report(error=getattr(error, "strerror", None) or str(error))
        return
    os.close(writer)
    _report(pid=child.pid)
    supervision = Supervision(child.pid, reader, signal_pipe)
    _report(status=supervision.run(), output=supervision.output.text())


if __name__ == "__main__":
    _main()
