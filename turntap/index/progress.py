"""How a long job reports its progress, to a caller that may show it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

CLASSIFYING = "Classifying"  # the label of that job

Advance = Callable[[int], None]
Progress = Callable[[int, str], AbstractContextManager[Advance]]
"""Given a job's total and its label, it yields a function to call with the number of steps just taken."""


def no_progress(_total: int, _label: str) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _: None)
