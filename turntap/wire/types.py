"""One shape for requests and replies, whichever API carried them.

These are built for every message of every turn, so they are plain slotted classes. Treat them as frozen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

Json = dict[str, Any]


class Api(StrEnum):
    CHAT = "chat"
    COMPLETIONS = "completions"
    RESPONSES = "responses"
    MESSAGES = "messages"
    OLLAMA_CHAT = "ollama_chat"
    OLLAMA_GENERATE = "ollama_generate"


class Finish(StrEnum):
    STOP = "stop"
    CALLS = "calls"
    LENGTH = "length"
    FILTERED = "filtered"
    ABORTED = "aborted"  # the server gave up, under status 200
    OTHER = "other"


@dataclass(slots=True)
class Tool:
    name: str
    description: str = ""
    parameters: Json = field(default_factory=dict)  # a JSON Schema; empty where none was given


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: Json | None  # None: not a JSON object
    id: str = ""
    raw: str = ""  # the arguments as written, where the API carries them as text
    repairs: tuple[str, ...] = ()  # each leniency that reading it needed
    errors: tuple[str, ...] = ()  # against the offered tools; `classify` fills these in


@dataclass(slots=True)
class Message:
    """As in chat completions: a tool's result is a message of its own, and calls sit beside the text."""

    role: str  # system, user, assistant or tool; `developer` reads as system
    text: str = ""
    calls: Sequence[ToolCall] = ()
    call_id: str = ""  # the call that a tool message answers
    images: Sequence[str] = ()  # URLs, `data:` ones included
    reasoning: str = ""


@dataclass(slots=True, kw_only=True)
class Request:
    """A bare prompt is one user message. Instructions and system fields are a leading system message."""

    api: Api
    model: str = ""
    messages: Sequence[Message] = ()
    tools: Sequence[Tool] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    chosen_tool: str | None = None  # a named choice, which also makes `tool_choice` required
    parallel_calls: bool = True
    stream: bool = False
    max_tokens: int | None = None
    constrained: bool = False  # a response format or grammar binds the output
    previous_response_id: str | None = None
    body: Json = field(default_factory=dict)  # everything, as parsed
    unread: str | None = None  # why the body could not be read
    too_big: bool = False  # the reason is one of our limits, not the client's bytes


@dataclass(slots=True, kw_only=True)
class Reply:
    """Choice 0, merged from however many events carried it."""

    id: str = ""
    model: str = ""
    text: str = ""
    reasoning: str = ""
    calls: Sequence[ToolCall] = ()  # from the API's structured field only
    finish: Finish | None = None
    prompt_tokens: int | None = None  # cached ones included
    output_tokens: int | None = None  # reasoning included, over all choices
    reasoning_tokens: int | None = None
    error: str | None = None  # the server's message, from an error body or an error event
    streamed: bool = False
    complete: bool = False  # a whole document, or a stream that reached a finish reason or its last event
    marks: Json = field(default_factory=dict)  # fields that give a stack away, such as system_fingerprint
    other_choices: Sequence["Reply"] = ()
    unread: str | None = None  # why the body could not be read
    too_big: bool = False  # the reason is one of our limits, not the server's bytes
