"""A study's plays and their results. A *play* is one start of the harness, for one arm, task and repeat.

How a turn names its task: `Play.mark` gives each exchange of a play its episode label, its repeat, and the note
`play`, which holds the play's id, its arm and the task's name. It leaves `Exchange.arm` unset, since that means
"turntap sent this itself", and a study's turns are linked and judged as a live harness's are.

A play that was interrupted has no `TaskResult`. It is played again under a new id. Its turns can still be listed
and shown, and `Store.table` leaves them out, so they are in no rate.
"""

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from turntap.wire.exchange import Exchange, PlayNote

RESULT_FIELDS = (
    *("run", "arm", "upstream", "model", "channel", "task", "task_name", "repeat", "episode_label", "play"),
    *("succeeded", "exit_status", "ending", "started", "ended", "output"),
)

_PLAIN_NAME = re.compile(r"\w[\w./-]{0,39}")
_WORDS_IN_LABEL = re.compile(r"\A[\w-]+-(?=[0-9a-f]{8}#\d+\Z)")
_WORD = re.compile(r"\w+")
_SHORT_NAME_LENGTH = 24


class PlayEnding(StrEnum):
    """How a play's episode ended. Whether its task succeeded is another matter."""

    ANSWERED = "answered"  # the model's last reply was an answer
    CAPPED = "capped"  # one of turntap's caps stopped it
    REFUSED = "refused"  # the server refused the last request, or failed on it
    TIMED_OUT = "timed_out"  # the study's time limit stopped it
    ABANDONED = "abandoned"  # the harness crashed or gave up, before the model had answered
    NO_REQUEST = "no_request"  # the harness ended without sending a turn


def task_name(task: str) -> str:
    """Return a task's short name: the task itself if it is a plain word, or else its first words and a hash."""
    if _PLAIN_NAME.fullmatch(task):
        return task
    start = "-".join(_WORD.findall(task[:200].lower()))[:_SHORT_NAME_LENGTH].rstrip("-")
    return f"{start or 'task'}-{hashlib.sha256(task.encode(errors='replace')).hexdigest()[:8]}"


def play_label(task: str, repeat: int) -> str:
    """Return the episode label of a play. It is the same on every arm."""
    return f"{task_name(task)}#{repeat}"


def drop_task_words(label: str) -> str:
    """Return a play's label with only the hash of its task, and any other label as it is."""
    return _WORDS_IN_LABEL.sub("", label)


@dataclass(frozen=True)
class Play:
    """One start of the harness. Its id is new each time, also when an interrupted play is started again."""

    id: str
    arm: str
    task: str  # as the harness gets it
    repeat: int

    def mark(self, exchange: Exchange) -> None:
        """Label an exchange as this play's, whatever labels the harness gave it."""
        exchange.episode_label, exchange.repeat = play_label(self.task, self.repeat), self.repeat
        exchange.notes["play"] = PlayNote(id=self.id, arm=self.arm, task=task_name(self.task))


def read_play_note(exchange: Exchange) -> PlayNote | None:
    """Return the note `play`, or None if there is none, or an edited export has spoilt it."""
    note: object = exchange.notes.get("play")
    if isinstance(note, dict) and all(isinstance(note.get(key), str) for key in PlayNote.__annotations__):
        return exchange.notes["play"]
    return None


class UnfinishedPlays(NamedTuple):
    """The plays of one arm that have turns and no result: they were interrupted, or are still running."""

    run: str
    arm: str
    plays: int
    turns: int


@dataclass(frozen=True)
class TaskResult:
    """How a play ended."""

    run: str
    arm: str
    upstream: str
    model: str
    channel: str
    task: str  # as the harness got it
    repeat: int
    episode_label: str
    exit_status: int | None  # None: turntap stopped the harness
    ending: PlayEnding
    started: float
    ended: float
    output: str = ""  # what the harness printed
    play: str = ""  # the `Play.id` that its turns carry

    @property
    def succeeded(self) -> bool:
        """Whether the harness exited with 0. One that does so only on being stopped has not succeeded."""
        return self.exit_status == 0 and self.ending != PlayEnding.TIMED_OUT

    @property
    def task_name(self) -> str:
        """The task's short name, as the label has it. A redacted export may have replaced it."""
        return self.episode_label.rpartition("#")[0] or task_name(self.task)

    @property
    def names(self) -> set[str]:
        """What a user may call the play by."""
        return {self.episode_label, self.task_name, self.task, self.play}

    def record(self) -> dict[str, Any]:
        """Return the public fields, as `plays` prints them."""
        return {name: getattr(self, name) for name in RESULT_FIELDS} | {"ending": str(self.ending)}
