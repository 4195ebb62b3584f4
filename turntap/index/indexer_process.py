"""Runs the indexer in a process beside a recorder, so that the database stays up to date.

In a thread, reading one large request would hold the interpreter's lock and stall every stream.
"""

import gc
import json
import logging
import math
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen
from typing import TYPE_CHECKING

from turntap.classify.describe import format_turn_line
from turntap.errors import InputError, TurntapError
from turntap.index import cut_warning
from turntap.index.live_store import LiveStore
from turntap.log import configure_log, subprocess_environment
from turntap.store.database import translate_errors
from turntap.store.database_files import prepare_for_recording
from turntap.store.keep_limit import KeepLimit, KeepSettings
from turntap.store.recorder import Recorder
from turntap.text import printable
from turntap.wire.types import Json

if TYPE_CHECKING:  # only a recorder with subscribers needs it
    from turntap.index.subscriptions import FeedReceiver, FeedSender, Subscription

_log = logging.getLogger(__spec__.name)  # in the process itself, __name__ is "__main__"

_INTERVAL = 0.25  # each catch-up and each commit has a fixed cost, several times that of a small turn
_STOP_TIMEOUT = 8.0
_RESTART_DELAY = 0.5  # before a restart, since what killed it may be about to stop us too
_MAX_RESTART_DELAY = 60.0  # the delay doubles for each indexer in a row that dies young
_STABLE_TIME = 10.0
_FINAL_STATUSES = (0, InputError.exit_status)  # a restart would end the same way


@contextmanager
def open_recorder(
    database: Path,
    warn: Callable[[str], None],
    *,
    print_turns: bool,
    subscriptions: Sequence["Subscription"] = (),
    new_recorder: Callable[[Path, Callable[[str], None]], Recorder] = Recorder,
    keep: KeepSettings | None = None,
) -> Iterator[Recorder]:
    """Open a recorder and start its indexer, which can print a line to stderr for each turn."""
    prepare_for_recording(database)
    indexer = receiver = None
    if subscriptions:
        from turntap.index.subscriptions import FeedReceiver

        receiver = FeedReceiver(database, subscriptions)
    try:
        with new_recorder(database, warn) as recorder, recorder.files.watching():
            arguments = [
                str(database.resolve()),
                recorder.name,
                repr(time.time()),
                "print" if print_turns else "",
            ]
            indexer = _IndexerProcess(arguments, warn, receiver, keep)
            yield recorder
    finally:
        if indexer:  # stopped after the recorder, so that its last catch-up settles every turn
            indexer.stop()
            if recorder.lost:
                warn(recorder.describe_losses())


class _IndexerProcess:
    """The indexer's process, with a thread that starts another if it dies."""

    def __init__(
        self,
        arguments: list[str],
        warn: Callable[[str], None],
        receiver: "FeedReceiver | None",
        keep: KeepSettings | None,
    ) -> None:
        self._receiver, self._keep = receiver, keep
        self._command = [sys.executable, "-P", "-m", __name__, *arguments]
        self._warn = warn
        self._printed_seq = 0
        self._has_warned_of_cut = False
        self._stopping = threading.Event()
        self._its_stdin, self._our_end = os.pipe()  # it ends when our end closes, also when we are killed
        self._process = self._start()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def stop(self) -> None:
        self._stopping.set()
        os.close(self._our_end)
        self._watcher.join(_STOP_TIMEOUT)
        self._warn = lambda _: None
        self._process.kill()  # the spool keeps what it had not stored
        self._watcher.join()
        os.close(self._its_stdin)
        if self._receiver:
            self._receiver.close()

    def _start(self) -> Popen[bytes]:
        # The setup goes through a pipe: it may be long, and may hold credentials that `ps` would show.
        its_end, setup_end = os.pipe()
        self._setup_pipe = os.fdopen(setup_end, "wb")
        command, environment = (
            [*self._command, str(self._printed_seq), str(its_end)],
            subprocess_environment(),
        )
        try:
            # Its own group is out of Ctrl-C's reach, and still in our session, within which Linux weighs `nice`.
            return Popen(
                command,
                stdin=self._its_stdin,
                stdout=PIPE,
                env=environment,
                process_group=0,
                pass_fds=[its_end],
            )
        except OSError:
            self._setup_pipe.close()
            raise
        finally:
            os.close(its_end)

    def _watch(self) -> None:
        delay, has_warned, started = _RESTART_DELAY, False, time.monotonic()
        while self._wait() not in _FINAL_STATUSES:
            _log.info("Indexer %d died with status %d.", self._process.pid, self._process.returncode)
            if time.monotonic() - started > _STABLE_TIME:
                delay = _RESTART_DELAY
            if not self._restart_after(delay):
                break
            delay, started = min(2 * delay, _MAX_RESTART_DELAY), time.monotonic()
            if not has_warned:
                has_warned = True
                self._warn("The indexing process died, and was restarted. This is said only once.")
        if self._process.returncode:
            self._warn("The indexing process stopped early. Nothing is lost: any command indexes the rest.")

    def _restart_after(self, delay: float) -> bool:
        """Start another indexer. Return False if the recorder stops first."""
        while not self._stopping.wait(delay):
            with suppress(OSError):  # there may be no memory for it yet
                self._process = self._start()
                _log.info("Restarted the indexer as %d.", self._process.pid)
                return True
        return False

    def _wait(self) -> int:
        """Return the exit status. Until then, pass on its warnings and its feed, and note how far it has printed."""
        with suppress(BrokenPipeError), self._setup_pipe as pipe:
            pipe.write(
                json.dumps({"feed": self._receiver and self._receiver.setup(), "keep": self._keep}).encode()
            )
        with self._process as process:
            for line in process.stdout or ():
                if not line.endswith(b"\n"):  # it was killed while writing
                    break
                report = json.loads(line)
                if isinstance(report, int):
                    self._printed_seq = report
                elif self._receiver and isinstance(report, dict):
                    self._receiver.receive(report)
                elif not report.startswith(cut_warning.OPENING):
                    self._warn(report)
                elif not self._has_warned_of_cut:  # a successor finds the same turn
                    self._has_warned_of_cut = True
                    self._warn(report)
        return process.returncode


def _index_until_stopped(
    live: LiveStore, recorder: str, sender: "FeedSender | None", *, print_turns: bool
) -> None:
    """Catch up until stdin closes, and once more. Tell of the recorder's new turns."""
    colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    cuts, stopping = cut_warning.CutWarning(recorder), False
    while True:
        began = time.monotonic()
        store = live.catch_up(recording=not stopping)
        if store and print_turns and store.latest_seq() != live.printed_seq:
            latest = store.latest_seq()
            turns = store.recent_turns(recorder, live.printed_seq, latest)
            live.printed_seq = latest
            _report(latest)  # so that a successor prints no turn again
            _print("".join(f"{format_turn_line(turn, colour=colour)}\n" for turn in turns))
        if store and (warning := cuts.check(store)):
            _warn(warning)
        if store and sender and live.indexed_at is not None:
            for message in sender.messages(live.db, store, math.inf if stopping else live.indexed_at):
                _report(message)
        # For as long as indexing took, so that deleting keeps up under any load.
        live.keep(time.monotonic() - began, partial(_has_been_fed, sender))
        if stopping:
            return
        stopping = bool(select.select([sys.stdin], [], [], _INTERVAL)[0])


def _has_been_fed(sender: "FeedSender | None", seqs: list[int]) -> bool:
    """Whether the feed, if there is one, is done with all of these exchanges."""
    position = sender and sender.feed.position
    return not position or (max(seqs) <= position.seq and set(seqs).isdisjoint(position.unsettled))


def _report(value: int | str | Json) -> None:
    """Tell the recorder's process how far we have printed, or give it a warning or a message of the feed."""
    _print(json.dumps(value) + "\n", to=1)


def _print(text: str, to: int = 2) -> None:
    rest = text.encode()
    with suppress(OSError):  # nobody is reading
        while rest:
            rest = rest[os.write(to, rest) :]


def _warn(message: str) -> None:
    _report(printable(message))


def _main(database: str, recorder: str, since: str, print_turns: str, printed: str, setup_pipe: str) -> int:
    configure_log()
    _log.debug("Indexer started.")
    os.nice(5)  # forwarding comes first
    gc.set_threshold(50_000)  # parsed JSON holds no cycles, and the collector would keep walking it
    live = LiveStore(Path(database), recorder, float(since), _warn)
    live.printed_seq = int(printed)
    with os.fdopen(int(setup_pipe), "rb") as pipe:
        setup, sender = json.loads(pipe.read() or "{}"), None  # empty if the recorder was killed
    if setup.get("keep"):
        limit, *rest = setup["keep"]
        live.keep_settings = KeepSettings(KeepLimit(*limit), *rest)
    try:
        with closing(live), translate_errors(Path(database)), ExitStack() as cleanup:
            if setup.get("feed"):
                from turntap.index.subscriptions import FeedSender

                sender = FeedSender(Path(database), recorder, setup["feed"], _warn)
                cleanup.callback(sender.close)
            _index_until_stopped(live, recorder, sender, print_turns=bool(print_turns))
    except TurntapError as error:
        _print(f"{error}\n")
        return error.exit_status
    _log.debug("Indexer finished.")
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
