"""A study's plan: what it plays, what is stored of that with the run, and whether an earlier run may be resumed."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from turntap.channels.registry import NativeChannel, get_channel
from turntap.channels.wording import Wording
from turntap.errors import InputError
from turntap.proxy.command import check_command
from turntap.proxy.tools_file import read_tools_file
from turntap.replay.arm import Arm
from turntap.stacks.template import load_template
from turntap.text import one_line, printable
from turntap.wire.json_values import as_count, as_object, as_objects
from turntap.wire.types import Json
from turntap.workflows.study.settings import StudySettings

OWN_MODEL = "default"  # in an arm's name, where the harness chooses the model
_SECRET_NAME = r"(?:key|token|secret|password)"
_SECRET_VALUE = re.compile(
    rf"(?i)({_SECRET_NAME}=|(?<!\S)--[\w-]*{_SECRET_NAME}\s+|://[^\s/:@]+:(?=\S+@))[^\s@]+"
)
_SECRET_FLAG = re.compile(rf"(?i)--[\w-]*{_SECRET_NAME}")
_MAX_HASHED_FILE = 4 << 20


@dataclass(frozen=True)
class StudyPlan:
    """The settings, with every file that they name read and checked."""

    settings: StudySettings
    arms: tuple[Arm, ...]
    tasks: tuple[str, ...]
    wording: Wording
    declared_tools: bytes | None
    file_hashes: dict[str, str]  # of the files that the command names, such as the harness itself

    @classmethod
    def from_settings(cls, settings: StudySettings) -> Self:
        """Raise InputError for any mistake that can be found before a server is asked."""
        command, config = settings.command, settings.load_config()
        if not command:
            raise InputError("No harness is named. Give its command after `--`, as in `-- python agent.py`.")
        if command[0].endswith(".toml"):
            raise InputError(f"{one_line(command[0])} is not a command. Give a study's file with --matrix.")
        check_command([str(settings.folder / command[0])] if "/" in command[0] else command)
        arms, tasks = settings.arms(config), settings.list_tasks()
        _check_arms(arms, settings)
        tools = read_tools_file(settings.tools) if settings.tools else None
        hashes = _hash_files(command, settings.folder)
        return cls(settings, arms, tasks, Wording.from_config(config.wording), tools, hashes)

    def conditions(self) -> Json:
        """Return what all the plays of a run must share to be compared, by the name that a user knows it by."""
        settings = self.settings
        return {
            "the command": short_hash(settings.command),
            "--setup": settings.setup and short_hash(settings.setup),
            "--check": settings.check and short_hash(settings.check),
            "--time-limit": settings.time_limit,
            "--timeout": settings.timeout,
            "--max-turns": settings.max_turns,
            "--max-repeats": settings.max_repeats,
            "--accept-quoted-calls": settings.accept_quoted_calls,
            "--tools": self.declared_tools and short_hash(self.declared_tools.decode()),
            "the wording": self.wording.hash,
        }

    def fingerprint(self) -> str:
        """Return a hash that is equal for equal commands, by which a study with no name is resumed."""
        arms = [name_arm(arm) for arm in self.arms]
        return short_hash([self.conditions(), arms, self.tasks, self.settings.repeat])

    def check_resumes(self, name: str, earlier: Json) -> None:
        """Raise InputError if these plays could not be compared with those of the run."""
        before = as_object(earlier.get("conditions"))
        changed = [key for key, value in self.conditions().items() if before.get(key) != value]
        if changed:
            values = (_describe_change(key, before.get(key), earlier) for key in changed)
            raise InputError(
                f"The study {one_line(name)} was begun with other settings: {'; '.join(values)}. "
                "Use those to resume it, or give --as another name."
            )

    def changed_files(self, earlier: Json) -> list[str]:
        """Return the files of the command that have changed since the run was last played."""
        before = earlier.get("file_hashes")
        known = before if isinstance(before, list) else []
        return [name for name, digest in self.file_hashes.items() if known and digest not in known]

    def record(self, arms: Iterable[Arm], earlier: Json) -> Json:
        """Return the JSON to store with the run. It keeps the arms, tasks and repeats of its earlier record."""
        described = {each.get("name"): each for each in as_objects(earlier.get("arms"))}
        for arm in arms:
            fields = {"upstream": arm.upstream.name, "model": arm.model, "channel": arm.channel}
            described[name_arm(arm)] = {"name": name_arm(arm), **fields, "stream": arm.stream}
        return {
            "command": mask_secrets(self.settings.command),
            "arms": list(described.values()),
            "tasks": list(dict.fromkeys([*earlier.get("tasks", ()), *self.tasks])),
            "repeat": max(self.settings.repeat, as_count(earlier.get("repeat")) or 0),
            "conditions": self.conditions(),
            "file_hashes": list(self.file_hashes.values()),
            "fingerprint": self.fingerprint(),
        }


def name_arm(arm: Arm) -> str:
    return arm.name(OWN_MODEL)


def mask_secrets(command: Sequence[str]) -> list[str]:
    """Return a command as it is stored: without the values of `--api-key X`, `TOKEN=X` and the like."""
    return [
        "[redacted]"
        if _SECRET_FLAG.fullmatch(before)
        else _SECRET_VALUE.sub(r"\1[redacted]", printable(word))
        for before, word in zip(["", *command], command, strict=False)
    ]


def _check_arms(arms: Sequence[Arm], settings: StudySettings) -> None:
    if settings.template and not any(get_channel(arm.channel).needs_template for arm in arms):
        raise InputError("--template is for the raw channel. Add --channel raw, or leave it out.")
    if settings.accept_quoted_calls and all(arm.channel == NativeChannel.name for arm in arms):
        raise InputError("--accept-quoted-calls is for calls that turntap hands over. Add --channel repair.")
    names: set[str] = set()
    for arm in arms:
        arm.upstream.api_key_headers()  # raises for a missing key
        if arm.upstream.template and get_channel(arm.channel).needs_template:
            load_template(arm.upstream.template)
        if name_arm(arm) in names:
            advice = "Give each server a name of its own, as [upstreams.NAME] in the study's file."
            raise InputError(f"Two arms would be named {one_line(name_arm(arm))}. {advice}")
        names.add(name_arm(arm))


def _describe_change(key: str, before: object, earlier: Json) -> str:
    if key == "the command":
        return f"the command was `{one_line(' '.join(map(str, earlier.get('command') or ())), 120)}`"
    if before is None or before is False:
        return f"{key} was not given"
    if before is True:
        return f"{key} was given"
    return f"{key} was {before:g}" if isinstance(before, int | float) else f"{key} was different"


def _hash_files(command: Sequence[str], folder: Path) -> dict[str, str]:
    hashes = {}
    for word in command:
        path = folder / word
        with suppress(OSError, ValueError):  # most words are no file's name
            if path.is_file() and path.stat().st_size <= _MAX_HASHED_FILE:
                hashes[word] = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    return hashes


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
