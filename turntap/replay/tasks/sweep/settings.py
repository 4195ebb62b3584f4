"""The settings of a sweep, from flags or a matrix file."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from turntap.replay.matrix import Matrix

MAX_TOOLS = 1000
_SPAN = re.compile(r"(?P<first>\d{1,4})(?::(?P<last>\d{1,4})(?::(?P<step>[1-9]\d{0,3}))?)?", re.ASCII)


class ToolPosition(StrEnum):
    """Where the right tool stands among the distractors."""

    RANDOM = "random"
    FIRST = "first"
    MIDDLE = "middle"
    LAST = "last"


def _split_items(value: Any) -> list[Any]:
    """Return the items of one value, a list, or text with commas."""
    listed = value if isinstance(value, list | tuple) else [value]
    split = (re.findall(r"[^,\s]+", each) if isinstance(each, str) else [each] for each in listed)
    return [item for items in split for item in items]


def _parse_numbers(value: Any) -> list[int]:
    numbers: set[int] = set()
    for item in _split_items(value):
        span = _SPAN.fullmatch(str(item))
        if not span or int(span["first"]) > int(span["last"] or span["first"]):
            raise ValueError("give whole numbers as 5,10,20 or as FROM:TO:STEP")
        first, last, step = span.groups()
        numbers.update(range(int(first), int(last or first) + 1, int(step or 1)))
    return sorted(numbers)


_ITEMS, _NUMBERS = BeforeValidator(_split_items), BeforeValidator(_parse_numbers)
_NOT_EMPTY = Field(min_length=1)
_Size = Annotated[int, Field(ge=1, le=MAX_TOOLS)]
_NameLength = Annotated[int, Field(le=64)]  # OpenAI's limit


class SweepSettings(Matrix):
    """The keys of a sweep's file, each a flag. A length of 0 leaves the text as it is written."""

    sizes: Annotated[tuple[_Size, ...], _NOT_EMPTY, _NUMBERS] = tuple(range(5, 46, 5))
    description_length: Annotated[tuple[Annotated[int, Field(le=2000)], ...], _NOT_EMPTY, _NUMBERS] = (0,)
    name_length: Annotated[tuple[_NameLength, ...], _NOT_EMPTY, _NUMBERS] = (0,)
    position: Annotated[tuple[ToolPosition, ...], _NOT_EMPTY, _ITEMS] = (ToolPosition.RANDOM,)
    repeat: int = Field(default=3, ge=1, le=1000)
    reuse_prefix: bool = False
    suite: Path | None = None
    distractors: Path | None = None
    max_tokens: int | None = Field(default=None, ge=1, le=10_000_000)
    temperature: float = Field(default=0.0, ge=0, le=100)

    @field_validator("outcome", "finding", "episode")
    @classmethod
    def _refuse_turn_filters(cls, chosen: tuple[str, ...]) -> tuple[str, ...]:
        if chosen:
            raise ValueError("it filters recorded turns, so it applies only to replay")
        return chosen
