"""Works out which calls a request allows, and words the instructions that tell a model so."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from turntap.channels.errors import ChannelError
from turntap.channels.tool_outline import outline_tools
from turntap.channels.wording import Wording, fill
from turntap.text import one_line
from turntap.wire.apis.translation import allowed_names
from turntap.wire.tools import chat_tool
from turntap.wire.types import Request, Tool


@dataclass(frozen=True)
class AllowedCalls:
    """What the model may do in its next reply."""

    tools: Sequence[Tool]  # those that may be called now
    required: bool  # it must make a call
    single: bool  # it may make at most one
    enveloped: bool  # it must write the envelope

    def instructions(self, wording: Wording) -> str:
        """Return the text that lists the tools and says how to call them."""
        if not self.tools:
            return wording.none
        schemas = (json.dumps(chat_tool(tool)["function"], ensure_ascii=False) for tool in self.tools)
        listing = fill(wording.tools, tools=outline_tools(self.tools), schemas="\n".join(schemas))
        how_to_call = wording.json_calls if self.enveloped else wording.text_calls
        how_to_answer = wording.json_answer if self.enveloped else wording.text_answer
        steps = _join_lines(how_to_call, "" if self.required else how_to_answer, self.rules(wording))
        return f"{listing}\n\n{steps}"

    def rules(self, wording: Wording) -> str:
        """Return what `tool_choice` and `parallel_tool_calls` say, in words."""
        if not self.tools:
            return ""
        return _join_lines(wording.required if self.required else "", wording.single if self.single else "")


def find_allowed_calls(request: Request, tools: Sequence[Tool], forced: bool, envelope: bool) -> AllowedCalls:
    """Apply the request's `tool_choice` to `tools`. `forced` and `envelope` are the channel's traits."""
    names = {request.chosen_tool} if request.chosen_tool else allowed_names(request)
    if request.tool_choice == "none":
        names = set()
    allowed = [tool for tool in tools if names is None or tool.name in names]
    if request.chosen_tool and not allowed:
        chosen = one_line(request.chosen_tool)
        raise ChannelError(f"tool_choice names {chosen}, which is not among the tools. Offer it.")
    required = forced or request.tool_choice == "required"
    return AllowedCalls(allowed, required, not request.parallel_calls, envelope and bool(allowed))


def _join_lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
