"""The limit on the work of checking one reply's calls, and the reasons why a check may have no answer."""

from enum import IntEnum

MAX_STEPS = 500_000  # a step is a few microseconds


class Doubt(IntEnum):
    """Why part of a schema gave no answer. The greater of two doubts decides."""

    NONE = 0
    UNUSABLE = 1  # the schema is at fault: a reference leads nowhere, or a pattern is no regular expression
    TOO_COSTLY = 2


class OutOfStepsError(Exception):
    """The budget is spent."""


class Budget:
    """The steps that are left. Work is paid for before it is done, and whether or not a cache holds its result."""

    def __init__(self) -> None:
        self.left = MAX_STEPS

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfStepsError

    def try_spend(self, steps: int) -> bool:
        """Spend the steps if there are enough. Otherwise keep them for the rest of the schema."""
        if steps > self.left:
            return False
        self.left -= steps
        return True
