"""The settings of a rewrite, beyond its channel."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.types import Tool


@dataclass
class RewriteOptions:
    """What else to change in a request, and what a channel may need to know."""

    model: str | None = None  # None: as the request has it
    stream: bool | None = None  # None: as the request has it
    wording: Wording = field(default_factory=Wording)
    template: ChatTemplate | None = None
    to_chat: bool = False  # translate any API to chat completions, on `native` too
    tools: Sequence[Tool] = ()  # for a request with no `tools` field, on any channel but `native`
    stack: StackInfo | None = None  # `raw` takes its route and its room for output from this
