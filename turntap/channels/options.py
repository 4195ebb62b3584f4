"""What a rewrite takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.wire.neutral import Json, Tool
from turntap.wire.writers.template import ChatTemplate


@dataclass
class Options:
    model: str | None = None
    stream: bool | None = None  # None: as the request has it
    wording: Wording = field(default_factory=Wording)
    template: ChatTemplate | None = None
    to_chat: bool = False  # translate any API to chat completions, on `native` too
    tools: Sequence[Tool] = ()  # for a request with no `tools` field, on any channel but `native`
    stack: StackInfo | None = None  # `raw` takes its route and its room for output from this


@dataclass
class Rewrite:
    path: str | None = None  # None: the client's own
    body: bytes | None = None  # None: the client's bytes. Otherwise JSON, never compressed
    lost: tuple[str, ...] = ()  # what the request said and this cannot
    notes: Json = field(default_factory=dict)
