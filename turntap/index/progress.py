"""The types by which a long job reports its progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[int], None]  # is called with the number of steps just taken
Progress = Callable[[int], AbstractContextManager[Advance]]  # is called with the total


def no_progress(_: int) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _: None)
