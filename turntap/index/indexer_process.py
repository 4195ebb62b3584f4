"""The process beside a recorder that keeps the database up to date.

In a thread, reading one large request would hold the interpreter's lock and stall every stream.
"""

import gc
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from turntap.classify.describe import format_turn_line
from turntap.errors import InputError, TurntapError, UnfinishedError
from turntap.index.open_store import IndexedStore, open_store
from turntap.store.recorder import Recorder
from turntap.store.store import prepare_database
from turntap.text import printable

_INTERVAL = 0.25  # each look and each commit has a fixed cost, several times that of a small turn
_LAST_WAIT = 8.0
_MOST_RESTARTS = 5
_PAUSE = 0.5  # before a restart, since what killed it may be about to stop us too
_ON_PURPOSE = (0, InputError.exit_status, UnfinishedError.exit_status)  # it would only say the same again


@contextmanager
def open_recorder(database: Path, warn: Callable[[str], None], *, print_turns: bool) -> Iterator[Recorder]:
    """A recorder with its follower, which can print a line to stderr for each turn."""
    prepare_database(database)
    follower = None
    try:
        with Recorder(database, warn) as recorder:
            follower = _IndexerProcess([str(database.absolute()), recorder.name if print_turns else ""], warn)
            yield recorder
    finally:
        if follower:
            follower.dismiss()
            if recorder.lost:
                warn(recorder.describe_losses())


class _IndexerProcess:
    """The process as the recorder sees it, with a thread that starts another if it dies."""

    def __init__(self, arguments: list[str], warn: Callable[[str], None]) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, *arguments]
        self._warn = warn
        self._printed = 0
        self._dismissed = threading.Event()
        self._lifeline, self._our_end = os.pipe()  # it ends when ours closes, also when we are killed
        self._process = self._start()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def dismiss(self) -> None:
        self._dismissed.set()
        os.close(self._our_end)
        self._watcher.join(_LAST_WAIT)
        self._warn = lambda _: None
        self._process.kill()  # the spool keeps what it had not stored
        self._watcher.join()
        os.close(self._lifeline)

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [*self._command, str(self._printed)],
            stdin=self._lifeline,
            stdout=subprocess.PIPE,
            process_group=0,  # out of Ctrl-C's reach, and in our session, within which Linux weighs `nice`
        )

    def _watch(self) -> None:
        restarts = 0
        with suppress(OSError):  # there may be no memory for another
            while self._wait() not in _ON_PURPOSE and restarts < _MOST_RESTARTS:
                if self._dismissed.wait(_PAUSE):
                    break
                self._process, restarts = self._start(), restarts + 1
                if restarts == 1:
                    self._warn(f"The indexing process died. It is restarted, up to {_MOST_RESTARTS} times.")
        if self._process.returncode:
            self._warn(
                "The indexing process stopped early. Nothing is lost: the next command takes in the rest."
            )

    def _wait(self) -> int:
        with self._process as process:
            for line in process.stdout or ():
                self._printed = int(line)
        return process.returncode


def _follow(store: IndexedStore, recorder: str, printed: int) -> None:
    colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    dismissed = False
    while True:
        store.catch_up()
        if recorder and (latest := store.latest_seq()) != printed:
            lines = [
                format_turn_line(turn, colour=colour)
                for turn in store.turns_touched(recorder, printed, latest)
            ]
            printed = latest
            _print(f"{printed}\n", to=1)  # so that a successor prints no turn again
            _print("".join(f"{line}\n" for line in lines))
        if dismissed:
            return
        dismissed = bool(select.select([sys.stdin], [], [], _INTERVAL)[0])


def _print(text: str, to: int = 2) -> None:
    with suppress(OSError):  # nobody is reading
        os.write(to, text.encode())


def _main(database: str, recorder: str, printed: str) -> int:
    os.nice(5)  # forwarding comes first
    gc.set_threshold(50_000)  # parsed JSON holds no cycles, and the collector would keep walking it
    try:
        with open_store(Path(database), lambda message: _print(printable(message) + "\n")) as store:
            _follow(store, recorder, int(printed))
    except TurntapError as error:
        _print(f"{error}\n")
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
recording = open_recorder  # SHIM
