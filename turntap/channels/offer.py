"""Which calls a request allows, and the words that tell a model so."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from turntap.channels.listing import list_tools
from turntap.channels.names import Channel, ChannelError
from turntap.channels.wording import Wording, fill
from turntap.text import one_line
from turntap.wire.neutral import Request, Tool
from turntap.wire.writers.conversation import chat_tool
from turntap.wire.writers.translation import allowed_names


@dataclass(frozen=True)
class Offer:
    tools: Sequence[Tool]  # those that may be called now
    required: bool
    single: bool
    enveloped: bool

    def instructions(self, wording: Wording) -> str:
        if not self.tools:
            return wording.none
        schemas = (json.dumps(chat_tool(tool)["function"], ensure_ascii=False) for tool in self.tools)
        listed = fill(wording.tools, tools=list_tools(self.tools), schemas="\n".join(schemas))
        calls = wording.json_calls if self.enveloped else wording.text_calls
        answer = wording.json_answer if self.enveloped else wording.text_answer
        return f"{listed}\n\n" + _lines(calls, "" if self.required else answer, self.rules(wording))

    def rules(self, wording: Wording) -> str:
        """What `tool_choice` and `parallel_tool_calls` say."""
        return _lines(wording.required * self.required, wording.single * self.single) if self.tools else ""


def offer_in(request: Request, tools: Sequence[Tool], channel: Channel) -> Offer:
    names = {request.chosen_tool} if request.chosen_tool else allowed_names(request)
    if request.tool_choice == "none":
        names = set()
    allowed = [tool for tool in tools if names is None or tool.name in names]
    if request.chosen_tool and not allowed:
        raise ChannelError(
            f"tool_choice names {one_line(request.chosen_tool)}, which is not among the tools. Offer it."
        )
    return Offer(
        allowed,
        required=request.tool_choice == "required" or channel is Channel.FORCED,
        single=not request.parallel_calls,
        enveloped=bool(allowed) and channel in (Channel.CONSTRAINED, Channel.FORCED),
    )


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
