"""Sends a recorder's settled turns to a collector, without ever making the recorder or its indexer wait.

    indexer ──ids──► queue, in the recorder's process ──ids──► sender's process ──spans──► collector

The queue holds only ids, so it can outlast a long outage. An id leaves it when the collector has answered for its
span, so a killed indexer or sender loses none. The sender is a process because it parses large bodies.
"""

import json
import shlex
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from subprocess import PIPE, Popen
from typing import TYPE_CHECKING

from turntap.log import subprocess_environment
from turntap.otlp.settings import OtlpSettings
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.index.turn_feed import FeedBatch
    from turntap.store.store import Store

MAX_WAITING = 100_000  # ids, which take 8 MB
_STOP_TIMEOUT = 3.0
_START_TIMEOUT = 10.0  # a short recording may end before the sender has started
_BATCH_SIZE = 400
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0  # after a failure
_MAX_CRASHES = 3  # on one batch, which is then taken for their cause
_WARNING_INTERVAL = 300.0  # between two warnings with the same words


@dataclass(frozen=True)
class SendResult:
    """What became of a batch of ids. The sender answers for the first `sent + dropped`, and the rest stay queued."""

    sent: int = 0
    dropped: int = 0
    problem: str | None = None


class TurnIdReporter:
    """Subscribes to the feed in the indexer, and hands the ids of the settled turns to the recorder's process."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        pass

    def take(self, store: "Store", batch: "FeedBatch") -> list[str] | None:
        return [turn.id for turn in batch.settled] or None

    def close(self) -> None:
        pass


class SpanQueue:
    """The turns whose spans are yet to be sent, with a thread that passes them to the sender's process."""

    def __init__(self, settings: OtlpSettings, database: Path, run: str, warn: Callable[[str], None]) -> None:
        self.sent = self.dropped = 0
        self._settings, self._database, self._run, self._warn = settings, database.resolve(), run, warn
        self._ids: deque[str] = deque()
        self._changed = threading.Condition()
        self._has_started, self._stopping = threading.Event(), threading.Event()
        self._is_abandoned = self._is_failing = self._is_cut = False
        self._warned_at: dict[str, float] = {}
        self._process: Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._send_until_stopped, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return len(self._ids)

    def add(self, turn_ids: Sequence[str]) -> None:
        """Queue the turns. Those that find no room are dropped."""
        with self._changed:
            taken = turn_ids[: MAX_WAITING - len(self._ids)]
            self._ids.extend(taken)
            self.dropped += len(turn_ids) - len(taken)
            self._changed.notify()
        if len(taken) < len(turn_ids):
            self._warn_seldom(f"{MAX_WAITING:,} spans wait for the collector, so new ones are dropped.")

    def note_cut(self) -> None:
        """Note that the last turns may never have been queued."""
        self._is_cut = True

    def close(self) -> None:
        """Send what waits, for a few seconds at most, and tell how many spans were never sent."""
        with self._changed:
            self._stopping.set()
            self._changed.notify()
        try:
            if self._ids:
                self._has_started.wait(_START_TIMEOUT)
                self._thread.join(_STOP_TIMEOUT)
        finally:
            with self._changed:
                self._is_abandoned = True
                if self._process:
                    self._process.kill()
        self._thread.join()
        self.dropped += len(self._ids)
        self._ids.clear()
        losses = [f"{counted(self.dropped, 'span')} did not reach the collector."] if self.dropped else []
        if self._is_cut:
            losses.append("Indexing did not finish in time, so the last turns may have no spans.")
        if losses:
            self._warn(" ".join([*losses, self._explain_resend()]))

    def _explain_resend(self) -> str:
        command = ["turntap", "export", "--db", str(self._database), "--otlp", self._settings.collector.url]
        if self._settings.content:
            command.append("--otlp-content")
        command += ["--", self._run] if self._run.startswith("-") else [self._run]
        return f"To send the whole run again: {shlex.join(command)}"

    def _send_until_stopped(self) -> None:
        pause, crashes = _FIRST_PAUSE, 0
        self._ask([])  # starts the sender, so that it is ready for the first turn
        self._has_started.set()
        while batch := self._wait_for_batch():
            is_last_try = self._stopping.is_set()
            result = self._ask(batch)
            crashes = 0 if result else crashes + 1
            if crashes == _MAX_CRASHES:
                problem = "The process that sends spans keeps dying, so some were dropped."
                result, crashes = SendResult(dropped=len(batch), problem=problem), 0
            if result:
                self._settle(result)
            if result and result.sent + result.dropped:
                pause = _FIRST_PAUSE
            elif result and is_last_try:
                break
            else:
                self._stopping.wait(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)
        self._end_process()

    def _wait_for_batch(self) -> list[str]:
        with self._changed:
            self._changed.wait_for(lambda: self._ids or self._stopping.is_set())
            return [] if self._is_abandoned else list(islice(self._ids, _BATCH_SIZE))

    def _settle(self, result: SendResult) -> None:
        with self._changed:
            for _ in range(result.sent + result.dropped):
                self._ids.popleft()
            self.sent += result.sent
            self.dropped += result.dropped
        if result.problem and result.dropped:
            self._warn_seldom(f"{result.problem} Recording goes on.")
        elif result.problem:
            self._is_failing |= self._warn_seldom(f"{result.problem} Recording goes on, and the spans wait.")
        elif self._is_failing:
            self._is_failing = False
            self._warn("The collector takes spans again.")

    def _warn_seldom(self, message: str) -> bool:
        now = time.monotonic()
        is_due = message not in self._warned_at or now - self._warned_at[message] > _WARNING_INTERVAL
        if is_due:
            self._warned_at[message] = now
            self._warn(message)
        return is_due

    def _ask(self, turn_ids: list[str]) -> SendResult | None:
        """Have the sender post these turns' spans. Return None if it dies, or cannot be started."""
        # The settings go through the pipe, since they may hold credentials that `ps` would show.
        request = {"database": str(self._database), "turn_ids": turn_ids} | asdict(self._settings)
        with suppress(OSError, ValueError):
            with self._changed:
                if self._is_abandoned:
                    return None
                process = self._process = self._process or _start_sender()
            assert process.stdin and process.stdout
            process.stdin.write(f"{json.dumps(request)}\n".encode())
            process.stdin.flush()
            return SendResult(**json.loads(process.stdout.readline()))
        self._end_process()
        return None

    def _end_process(self) -> None:
        with self._changed:
            process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _start_sender() -> Popen[bytes]:
    command = [sys.executable, "-P", "-m", "turntap.otlp.sender_process"]
    # Its own group is out of Ctrl-C's reach. It ends when its stdin closes, also if we are killed.
    return Popen(command, stdin=PIPE, stdout=PIPE, env=subprocess_environment(), process_group=0)
