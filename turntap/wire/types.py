"""`Request`, `Reply` and their parts: one shape for each, whichever API carried it.

These are built for every message of every turn, so they are plain slotted classes. Treat them as frozen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

Json = dict[str, Any]
UNTYPED_IMAGE = "data:application/octet-stream;base64,"  # begins the URL of an image with no media type


class Api(StrEnum):
    """The stored name of each API. `apis.APIS` has its definition."""

    CHAT = "chat"
    COMPLETIONS = "completions"
    RESPONSES = "responses"
    MESSAGES = "messages"
    OLLAMA_CHAT = "ollama_chat"
    OLLAMA_GENERATE = "ollama_generate"


class Finish(StrEnum):
    """Why the model stopped."""

    STOP = "stop"
    CALLS = "calls"
    LENGTH = "length"
    FILTERED = "filtered"
    ABORTED = "aborted"  # the server gave up, under status 200
    OTHER = "other"


@dataclass(slots=True)
class Tool:
    """A tool that a request offers."""

    name: str
    description: str = ""
    parameters: Json = field(default_factory=dict)  # a JSON Schema; empty where none was given


@dataclass(slots=True)
class ToolCall:
    """A model's call of a tool, from a structured field or from text."""

    name: str
    arguments: Json | None  # None: not a JSON object
    id: str = ""
    raw: str = ""  # the arguments as written, where the API carries them as text
    repairs: tuple[str, ...] = ()  # each leniency that reading it needed
    errors: tuple[str, ...] = ()  # against the offered tools; `classify` fills these in


@dataclass(slots=True)
class Message:
    """One message, as in chat completions: a tool's result is a message, and calls sit beside the text."""

    role: str  # system, user, assistant or tool; `developer` reads as system
    text: str = ""
    calls: Sequence[ToolCall] = ()
    call_id: str = ""  # the call that a tool message answers
    images: Sequence[str] = ()  # URLs, `data:` ones included
    reasoning: str = ""


@dataclass(slots=True, kw_only=True)
class Request:
    """A parsed request. A bare prompt is one user message, and instructions are a leading system message."""

    api: Api
    model: str = ""
    messages: Sequence[Message] = ()
    tools: Sequence[Tool] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    chosen_tool: str | None = None  # a named choice, which also makes `tool_choice` required
    parallel_calls: bool = True
    stream: bool = False
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()  # the stop sequences, which a server leaves out of the reply
    constrained: bool = False  # a response format or grammar binds the output
    previous_response_id: str | None = None
    body: Json = field(default_factory=dict)  # everything, as parsed
    read_error: str | None = None  # why the body could not be read
    too_big: bool = False  # the reason is one of our limits, not the harness's bytes


@dataclass(slots=True, kw_only=True)
class Reply:
    """A parsed reply: choice 0, merged from however many events carried it."""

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
    stack_hints: Json = field(default_factory=dict)  # what gives a stack away, such as system_fingerprint
    other_choices: Sequence["Reply"] = ()
    read_error: str | None = None  # why the body could not be read
    too_big: bool = False  # the reason is one of our limits, not the server's bytes
