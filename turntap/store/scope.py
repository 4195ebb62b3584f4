"""The part of a recording that a user asks for, by time and by episode, and the turns that it comes to."""

import math
import shlex
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from turntap.errors import InputError
from turntap.text import counted, one_line
from turntap.times import format_time, parse_time

_MAX_NAMED = 3  # side episodes in a message


@dataclass(frozen=True)
class Scope:
    """What `--since`, `--until`, `--episode` and `--last` ask for. It is false if it asks for everything.

    A turn is in the window if its first attempt began at `since` or later, and before `until`.
    """

    since: float | None = None
    until: float | None = None
    episodes: tuple[str, ...] = ()  # each a label, a study's task, or the start of an id
    last: bool = False  # of the episodes that the rest leaves, only the one that began last
    side_calls: bool = True  # each of `episodes` comes with its subagents and side calls

    @classmethod
    def parse(
        cls,
        since: str | None,
        until: str | None,
        episodes: Sequence[str] | None,
        last: bool,
        dashes: str = "--",
    ) -> Self:
        """Read the values as they were typed. `dashes` stands before their names in an error."""
        now = math.floor(time.time())  # whole seconds, so that `flags` selects the same turns
        start = None if since is None else parse_time(since, now, f"{dashes}since")
        end = None if until is None else parse_time(until, now + 1, f"{dashes}until", end_of_day=True)
        if start is not None and end is not None and start >= end:
            order = f"{dashes}since ({format_time(start)}) is not before {dashes}until ({format_time(end)})"
            raise InputError(
                f"{order}. Give the earlier time first, as in {dashes}since 2d {dashes}until 1d."
            )
        if not all(name.strip() for name in episodes or ()):
            raise InputError(f"{dashes}episode is blank. Give a label, or the start of an id.")
        return cls(start, end, tuple(dict.fromkeys(episodes or ())), last)

    def without_side_calls(self) -> Self:
        """Return the scope for `turns` and `replay`, whose users rely on each turn being in only one episode."""
        return replace(self, side_calls=self.last)

    def __bool__(self) -> bool:
        return self.has_window or self.names_episodes

    @property
    def has_window(self) -> bool:
        return self.since is not None or self.until is not None

    @property
    def names_episodes(self) -> bool:
        return bool(self.episodes) or self.last

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.since is None else self.since, math.inf if self.until is None else self.until

    def flags(self) -> list[str]:
        """Return the flags that ask for it, with times that mean the same tomorrow and in another zone."""
        times = {"--since": self.since, "--until": self.until}
        pairs = [(flag, format_time(value)) for flag, value in times.items() if value is not None]
        pairs += [("--episode", one_line(name)) for name in self.episodes]
        return [word for pair in pairs for word in pair] + (["--last"] if self.last else [])


class EarlierFailures(NamedTuple):
    """The attempts that failed within a window, and belong to turns that began before it."""

    attempts: int = 0
    since: float = 0.0  # when the first of those turns began


@dataclass(frozen=True, eq=False, kw_only=True)
class Subset:
    """What a scope came to when it was looked up. Turns that are recorded later are not in it."""

    scope: Scope  # with the id of the newest episode in place of `last`, if there was one
    runs: Sequence[str]  # RUN or RUN:ARM, as the user named them
    turns: Sequence[int]  # each one's `seq`, in order
    episodes: frozenset[int]  # the `seq` of the first turn of each episode that has any of them
    cut: int  # how many of those also have turns outside the window
    plays: frozenset[tuple[str, str]]  # the run and the id of each
    unknown: Sequence[str] = ()  # the names that no episode has
    is_newest: bool = False  # `last` was asked for
    earlier: EarlierFailures = field(default_factory=EarlierFailures)
    side_episodes: Sequence[str] = ()  # the short ids of those that are left out, and serve a selected one

    @property
    def arguments(self) -> str:
        """The arguments that make another command select the same."""
        return shlex.join([*map(one_line, self.runs), *self.scope.flags()])

    def has_turn(self, seq: int) -> bool:
        at = bisect_left(self.turns, seq)
        return at < len(self.turns) and self.turns[at] == seq

    def record(self) -> dict[str, object]:
        window = {"since": self.scope.since, "until": self.scope.until}
        sizes = {"turns": len(self.turns), "cut_episodes": self.cut}
        return {**window, "episodes": self.scope.episodes, **sizes, "message": self.describe()}

    def describe(self) -> str:
        """Say what is selected, and what to beware of."""
        flags = shlex.join(self.scope.flags())
        if self.turns:
            size = f"{counted(len(self.turns), 'turn')} in {counted(len(self.episodes), 'episode')}"
            sentences = [f"Selected {size}, by {flags}."]
        else:
            advice = (
                ""
                if self.unknown
                else " `turntap turns` lists the turns, and `turntap runs` when each run began."
            )
            sentences = [f"No turn is selected by {flags}.{advice}"]
        if self.turns and self.is_newest:
            sentences.append("That is the newest episode.")
        if self.cut:
            sentences.append(f"The window leaves out part of {counted(self.cut, 'episode')}.")
        if self.earlier.attempts:
            failed = f"{counted(self.earlier.attempts, 'attempt')} failed in the window"
            wider = f"--since {format_time(math.floor(self.earlier.since))} selects those too"
            sentences.append(f"Turns that began earlier are left out, though {failed} for them: {wider}.")
        if self.side_episodes:
            more = " ".join(f"--episode {each}" for each in self.side_episodes[:_MAX_NAMED])
            rest = len(self.side_episodes) - _MAX_NAMED
            more += f", and {rest:,} more that `turntap report --by episode` lists" if rest > 0 else ""
            sentences.append(f"Subagents and side calls are episodes of their own. For them, add {more}.")
        if self.unknown:
            names = one_line(", ".join(self.unknown))
            sentences.append(
                f"No episode has that label or id: {names}. `turntap report --by episode` lists them."
            )
        return " ".join(sentences)
