"""The parts of an entry in the catalogue."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum, StrEnum, auto
from typing import Any, NamedTuple, Self


class Blame(StrEnum):
    """Whose fault a failure is."""

    STACK = "stack"
    MODEL = "model"
    HARNESS = "harness"
    UNKNOWN = "unknown"


class Rank(IntEnum):
    """Where a fault stands among those of an answered turn. The earliest is the turn's first cause."""

    REQUEST_HIDDEN = auto()  # the model did not see the whole request, so the turn also leaves the rates
    CALL_MISPLACED = auto()
    CALL_UNPARSED = auto()
    REPLY_ALTERED = auto()
    VALID_CALL_LOST = auto()  # passed over unless the turn's calls are valid
    BAD_CALL = auto()
    STUCK = auto()
    COSMETIC = auto()  # explains no bad call


class Workaround(NamedTuple):
    """A channel that avoids a fault, and the sentence that recommends it."""

    channel: str
    advice: str
    on_any_channel: bool = False  # otherwise it is recommended only in place of the native one


CARRY_TOOLS = Workaround("text", "Or leave the server as it is, and let turntap carry the tools:")
READ_CALLS = Workaround("text", "Or let turntap read the calls, and hand them to the harness:")
REPEAT_TOOLS = Workaround("hint", "Or let turntap repeat the tools in the prompt:")
CONSTRAIN = Workaround(
    "constrained", "Or let turntap hold the model to the tools' schemas:", on_any_channel=True
)


@dataclass(frozen=True)
class CatalogueEntry:
    """One thing that can go wrong. A fix is a format string, which may use {model}, {server} and {context}."""

    code: str
    blame: Blame  # unless its detector knows better
    headline: str
    fix: str
    _: KW_ONLY
    workaround: Workaround | None = None
    fix_by_blame: Mapping[Blame, str] = field(default_factory=dict)  # these replace even a stack's own fix


@dataclass(frozen=True, kw_only=True)
class FindingEntry(CatalogueEntry):
    """A turn may have several findings, so each says how much it explains."""

    rank: Rank


class CatalogueCode(StrEnum):
    """The base of enums whose members are written as entries, and whose values are those entries' codes."""

    entry: CatalogueEntry

    def __new__(cls, entry: Any) -> Self:  # Any, since mypy checks `Cause("code")` against this too
        member = str.__new__(cls, entry.code)
        member._value_, member.entry = entry.code, entry
        return member
