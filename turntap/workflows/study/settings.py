"""The settings of a study: its flags, which are also the keys of its file, and its list of tasks."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator

from turntap.errors import InputError
from turntap.files import read_text
from turntap.replay.matrix import ONE_OR_MORE, ArmSettings
from turntap.text import one_line

MAX_TASK_BYTES = 100_000  # Linux allows one variable 128 KB
MAX_CONCURRENCY = 256  # each play is two processes and a proxy
_SHELL_WORDS = frozenset({"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"})


class StudySettings(ArmSettings):
    """The keys of a study's file, each a flag."""

    command: tuple[str, ...] = ()
    task: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    tasks: Path | tuple[str, ...] | None = None  # in a file, also the tasks themselves
    setup: str | None = None
    check: str | None = None
    concurrency: int = Field(default=1, ge=1, le=MAX_CONCURRENCY)
    time_limit: float = Field(default=3600.0, gt=0, le=1e7)
    max_turns: int | None = Field(default=None, ge=1)
    max_repeats: int | None = Field(default=None, ge=1)
    accept_quoted_calls: bool = False
    tools: Path | None = None
    quiet: bool = False
    format: Literal["table", "markdown", "md", "latex"] = "table"

    _folder: Path = Path()

    @field_validator("command", mode="before")
    @classmethod
    def _split_command(cls, command: Any) -> Any:
        if not isinstance(command, str):
            return command
        words = shlex.split(command)
        if _SHELL_WORDS.intersection(words) or "$" in command:
            raise ValueError('no shell reads it. For one, write ["sh", "-c", "..."]')
        return words

    def resolve_paths(self, folder: Path, keys: set[str]) -> Self:
        resolved = super().resolve_paths(folder, keys)
        if "command" in keys:
            resolved._folder = folder
        return resolved

    @property
    def folder(self) -> Path:
        """Where the commands run: beside the study's file if that names the command, and otherwise here."""
        return self._folder.absolute()

    def list_tasks(self) -> tuple[str, ...]:
        """Return the tasks of --task, and then those of --tasks."""
        listed = [("--task", task) for task in self.task]
        if isinstance(self.tasks, Path):
            listed += _read_task_file(self.tasks)
        else:
            listed += [("tasks", task) for task in self.tasks or ()]
        if not listed:
            raise InputError(
                "No task is named. Give --task TEXT, or --tasks FILE with one task on each line."
            )
        _check_tasks(listed)
        return tuple(task for _, task in listed)


def _read_task_file(path: Path) -> list[tuple[str, str]]:
    """Return each task with its place. Blank lines and comments are left out."""
    lines = (line.strip().lstrip("\ufeff") for line in read_text(path).split("\n"))
    found = [(f"{path}, line {n}", line) for n, line in enumerate(lines, 1) if line and line[0] != "#"]
    if not found:
        raise InputError(f"{path} holds no task. Write one on each line.")
    if path.suffix.lower() == ".json" and found[0][1].startswith(("[", "{")) and found[0][1][-1] != "}":
        raise InputError(f"{path} is one JSON document. Write one task on each line, as text or JSON Lines.")
    return found


def _check_tasks(listed: Sequence[tuple[str, str]]) -> None:
    seen: set[str] = set()
    for place, task in listed:
        if not task.strip():
            raise InputError(f"{place}: a task is empty. Give it a name or a text.")
        if "\0" in task or any("\ud800" <= character <= "\udfff" for character in task):
            raise InputError(f"{place}: a task is not UTF-8 text. Save it as UTF-8.")
        if len(task.encode()) > MAX_TASK_BYTES:
            advice = "Put its text in a file, and make that file's name the task."
            raise InputError(f"{place}: a task is over {MAX_TASK_BYTES:,} bytes. {advice}")
        if task in seen:
            advice = "Remove one. To play each task several times, use --repeat."
            raise InputError(f"{place}: the task '{one_line(task, 60)}' is given twice. {advice}")
        seen.add(task)
