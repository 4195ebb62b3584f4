"""Decides which calls in a reply's text may be handed to a harness that will run them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from turntap.classify.turn.corrections import find_called_tool
from turntap.wire.dialects.quoting import is_placed_as_quote
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.types import Json, Tool, ToolCall


class Withheld(StrEnum):
    """Why what reads as a call stays text."""

    QUOTED = "quoted"  # it looks like an example, and `accept_quoted` would hand it over
    BROKEN = "broken"  # it is cut off or unreadable, or reading it took a guess
    DRAFT = "draft"  # the model only thought about it
    UNKNOWN_TOOL = "unknown_tool"


@dataclass(frozen=True, slots=True)
class Handover:
    """The calls to run, or why there are none. With neither, the text holds no call."""

    calls: Sequence[ToolCall] = ()
    withheld: Withheld | None = None
    in_reasoning: bool = False


def decide_handover(
    text: str,
    schemas: Mapping[str, Json],
    reasoning: str = "",
    *,
    ended: bool = False,
    stop: Sequence[str] = (),
    accept_quoted: bool = False,
    offered: Sequence[Tool] | None = None,
) -> Handover:
    """Decide for a whole reply with no structured call. With `offered`, each call must name one of those tools."""
    found = read_text_calls(text, schemas, reasoning, ended=ended, stop=stop)
    if any(call.arguments is None for call in found.calls) or (found.broken and not found.calls):
        return Handover(withheld=Withheld.BROKEN)
    if offered is not None and not all(find_called_tool(call.name, offered) for call in found.calls):
        return Handover(withheld=Withheld.UNKNOWN_TOOL)
    may_be_quoted = found.prose and not accept_quoted
    if may_be_quoted and any(is_placed_as_quote(text, *span) for span in found.spans):
        return Handover(withheld=Withheld.QUOTED)
    return Handover(found.calls, in_reasoning=found.in_thinking)
