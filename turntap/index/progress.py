"""How the store tells of a long job."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[int], None]

Progress = Callable[[int], AbstractContextManager[Advance]]
"""Given the number of steps, it yields what is told of those just taken."""


def no_progress(_: int) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _: None)
