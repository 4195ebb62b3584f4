"""Leaves named fields out of a request's body, so that requests that differ only there count as equal."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from turntap.errors import InputError
from turntap.text import one_line
from turntap.wire.types import Json

_NAME = r"[^.\[\]\s,]+"
_INDEX = r"\[(?:[0-9]{1,9}|\*)\]"
_PATH = re.compile(rf"{_NAME}(?:\.{_NAME}|{_INDEX})*")
_STEP = re.compile(rf"{_NAME}|{_INDEX}")
_MAX_STEPS = 32


class IgnoredFields:
    """Paths into a body, such as `seed`, `messages[0].content` or `messages[*].name`.

    A bare name also stands for that field of `options`, where Ollama's API keeps the sampling settings.
    """

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._paths: list[Sequence[str]] = []
        for path in paths:
            steps = _STEP.findall(path)
            if not _PATH.fullmatch(path) or len(steps) > _MAX_STEPS:
                advice = "Give one field at a time, such as seed, messages[0].content or messages[*].name."
                raise InputError(f"Cannot ignore '{one_line(path, 80)}'. {advice}")
            self._paths += [steps, ["options", *steps]] if len(steps) == 1 else [steps]

    def remove_from(self, body: Json) -> Json:
        """Return the body without the fields. The one that was given is not changed."""
        for steps in self._paths:
            body = _remove(body, steps)
        return body


def _remove(value: Any, steps: Sequence[str]) -> Any:
    step, rest = steps[0], steps[1:]
    if isinstance(value, list) and step.startswith("["):
        # An item gives way to null, so that the others keep the numbers by which paths name them.
        return [
            (_remove(item, rest) if rest else None) if step in ("[*]", f"[{number}]") else item
            for number, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    kept = dict(value)
    if not rest:
        kept.pop(step, None)
    elif step in kept:
        kept[step] = _remove(kept[step], rest)
        if kept[step] == {}:  # as if a client had left out an object with nothing else in it
            del kept[step]
    return kept
