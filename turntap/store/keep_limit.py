"""The value of `--keep`: an age, or a size of the database."""

import re
from typing import NamedTuple

from turntap.errors import InputError
from turntap.text import one_line
from turntap.times import parse_duration

_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([kmgt])(i?)b", re.IGNORECASE)
_MIN_BYTES = 1_000_000
_AGE_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
_EXAMPLES = "Give an age (30d, 12h, 90min) or a size (500MB, 2GB)."


class KeepLimit(NamedTuple):
    """How much to keep. Exactly one of the two is above zero."""

    seconds: float = 0.0
    size: int = 0  # in bytes

    def is_within(self, other: "KeepLimit") -> bool:
        """Whether this limit is of the same kind as the other, and keeps no more."""
        return self.seconds <= other.seconds and self.size <= other.size

    def __str__(self) -> str:
        if self.size:
            return format_size(self.size)
        name, unit = next((each for each in _AGE_UNITS if self.seconds % each[1] == 0), _AGE_UNITS[-1])
        return f"{self.seconds / unit:,.10g} {name}{'' if self.seconds == unit else 's'}"


class KeepSettings(NamedTuple):
    """What an indexer needs in order to hold its database to a limit."""

    limit: KeepLimit
    run: str  # the one that the proxy records into
    min_age: float = 0.0  # seconds for which an episode stays whatever the limit


def parse_keep_limit(text: str) -> KeepLimit:
    """Read `30d` or `500MB`. A bare number is refused, and so is `30M`, since a wrong guess would delete data."""
    text = " ".join(text.split())
    problem = f"--keep is '{one_line(text, 64)}'"
    if found := _SIZE.fullmatch(text):
        number, prefix, binary = found.groups()
        size = round(float(number) * (1024 if binary else 1000) ** ("kmgt".index(prefix.lower()) + 1))
        if size < _MIN_BYTES:
            raise InputError(f"{problem}, which is too small for a database. Give 1MB or more.")
        return KeepLimit(size=size)
    seconds = parse_duration(text)
    if seconds is None:
        raise InputError(f"{problem}, which is not clearly an age or a size. {_EXAMPLES}")
    if seconds < 1:
        raise InputError(
            f"{problem}, which would keep nothing. {_EXAMPLES} To keep everything, leave it out."
        )
    return KeepLimit(seconds=seconds)


def format_size(size: float) -> str:
    unit, scale = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6)
    return f"{round(size / scale, 2):,g} {unit}"
