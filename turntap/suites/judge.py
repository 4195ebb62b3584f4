"""The judges of a sweep: what a reply must get right to count toward the limit."""

from enum import StrEnum

from turntap.wire.types import Json


class Judge(StrEnum):
    """What a reply must get right."""

    TOOL = "tool"
    ARGUMENTS = "arguments"  # and the tool
    EXECUTION = "execution"  # the effect of its calls on a provider

    @property
    def phrase(self) -> str:
        return self.value if self is Judge.EXECUTION else f"the right {self.value}"

    @classmethod
    def of_plan(cls, plan: Json | None) -> "Judge":
        """Return a stored sweep's judge. One that names none was judged by the tool."""
        return next((each for each in cls if each == (plan or {}).get("judge")), cls.TOOL)
