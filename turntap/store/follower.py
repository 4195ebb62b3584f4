"""The process beside a recorder that keeps the database up to date.

In a thread, reading one large request would hold the interpreter's lock and stall every stream.
"""

import gc
import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from turntap.classify.words import turn_line
from turntap.errors import TurntapError
from turntap.store.recorder import Recorder
from turntap.store.store import Store, open_store, prepare
from turntap.text import printable

_INTERVAL = 0.25  # each look and each commit has a fixed cost, several times that of a small turn
_LAST_WAIT = 8.0


@contextmanager
def recording(database: Path, warn: Callable[[str], None], *, print_turns: bool) -> Iterator[Recorder]:
    """A recorder with its follower, which can print a line to stderr for each turn."""
    prepare(database)
    follower = None
    try:
        with Recorder(database, warn) as recorder:
            arguments = [str(database.absolute()), recorder.name if print_turns else ""]
            follower = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *arguments],
                stdin=subprocess.PIPE,  # it ends when this closes, also when we are killed
                stdout=subprocess.DEVNULL,
                process_group=0,  # out of Ctrl-C's reach, and in our session, within which Linux weighs `nice`
            )
            yield recorder
    finally:
        if follower:
            _dismiss(follower, warn)
            if recorder.lost:
                warn(recorder.describe_losses())


def _dismiss(follower: "subprocess.Popen[bytes]", warn: Callable[[str], None]) -> None:
    try:
        follower.communicate(timeout=_LAST_WAIT)
    except subprocess.TimeoutExpired:
        follower.kill()  # the spool keeps what it had not stored
        follower.wait()
    else:
        if follower.returncode:
            warn("The indexing process stopped early. Nothing is lost: the next command takes in the rest.")


def _follow(store: Store, recorder: str) -> None:
    colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    printed, dismissed = 0, False
    while True:
        store.catch_up()
        if recorder and (latest := store.latest_seq()) != printed:
            lines = [
                turn_line(turn, colour=colour) for turn in store.turns_touched(recorder, printed, latest)
            ]
            printed = latest
            _print("".join(f"{line}\n" for line in lines))
        if dismissed:
            return
        dismissed = bool(select.select([sys.stdin], [], [], _INTERVAL)[0])


def _print(text: str) -> None:
    with suppress(OSError):  # nobody is reading
        os.write(2, text.encode())


def _main(database: str, recorder: str) -> int:
    os.nice(5)  # forwarding comes first
    gc.set_threshold(50_000)  # parsed JSON holds no cycles, and the collector would keep walking it
    try:
        with open_store(Path(database), lambda message: _print(printable(message) + "\n")) as store:
            _follow(store, recorder)
    except TurntapError as error:
        _print(f"{error}\n")
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
