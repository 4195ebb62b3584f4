"""`Request`, `Reply` and their parts: one shape for each, whichever API carried it.

These are built for every message of every turn, so they are plain slotted classes. Treat them as frozen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from turntap.wire.memo import NO_MEMO, Memo

Json = dict[str, Any]
JsonPath = tuple[str | int, ...]  # keys and indexes into a body
UNTYPED_IMAGE = "data:application/octet-stream;base64,"  # begins the URL of an image with no media type
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")  # of a chat message
_COMPUTER_TOOLS = ("computer", "computer_use_preview")


def format_path(path: JsonPath) -> str:
    """Write a place in a body as text, such as messages[2].content."""
    return "".join(f"[{step}]" if type(step) is int else f".{step}" for step in path).lstrip(".")


class Api(StrEnum):
    """The stored name of each API. `apis.APIS` has its definition."""

    CHAT = "chat"
    COMPLETIONS = "completions"
    RESPONSES = "responses"
    MESSAGES = "messages"
    OLLAMA_CHAT = "ollama_chat"
    OLLAMA_GENERATE = "ollama_generate"

    @property
    def history_field(self) -> str:
        """The field of a request that lists its history, in the APIs that have one."""
        return "input" if self is Api.RESPONSES else "messages"


class Finish(StrEnum):
    """Why the model stopped."""

    STOP = "stop"
    CALLS = "calls"
    LENGTH = "length"
    FILTERED = "filtered"
    ABORTED = "aborted"  # the server gave up, under status 200
    REPETITION = "repetition"  # the server stopped output that kept repeating itself
    OTHER = "other"


@dataclass(slots=True)
class Tool:
    """A tool that a request offers."""

    name: str
    description: str = ""
    parameters: Json = field(default_factory=dict)  # a JSON Schema; empty where none was given
    # How it is declared. Two tools are equal without these.
    kind: str = field(default="function", compare=False)  # its `type`, such as custom or web_search
    namespace: str = field(default="", compare=False)
    path: JsonPath = field(default=(), compare=False)  # where its definition is
    strict: bool = field(default=False, compare=False)
    deferred: bool = field(default=False, compare=False)  # the model is shown it once a search has loaded it

    @property
    def place(self) -> str:
        """Its path as text, such as input[0].tools[1]."""
        return format_path(self.path)

    @property
    def in_history(self) -> bool:
        """Whether a message or an input item declares it, and not the `tools` field."""
        return self.path[:1] in (("messages",), ("input",))

    @property
    def aliases(self) -> tuple[str, ...]:
        """The other names by which a call may mean this tool."""
        if self.namespace:  # as Ollama and SGLang show it to the model, and as vLLM does
            return f"{self.namespace}.{self.name}", f"{self.namespace}__{self.name}"
        return _COMPUTER_TOOLS if self.kind in _COMPUTER_TOOLS else ()  # a computer_call does not say which


@dataclass(slots=True)
class CallProblem:
    """One thing that makes a call invalid. Each text is one short printable line."""

    path: str  # to the argument, such as edits[1].line; empty for the call as a whole
    expected: str
    got: str
    message: str
    # The rest is for the classifier: a stored turn lacks it.
    error: str = field(default="", compare=False)  # the one of the call's `errors` that it counts as
    keyword: str = field(default="", compare=False)  # the schema keyword that is broken
    schema_path: JsonPath = field(default=(), compare=False)  # where that is written in the tool's schema
    references: tuple[JsonPath, ...] = field(default=(), compare=False)  # each `$ref` on the way to it

    def record(self) -> Json:
        return {"path": self.path, "expected": self.expected, "got": self.got, "message": self.message}


@dataclass(slots=True)
class ToolCall:
    """A model's call of a tool, from a structured field or from text."""

    name: str
    arguments: Json | None  # None: not a JSON object
    id: str = ""
    raw: str = ""  # the arguments as written, where the API carries them as text
    repairs: tuple[str, ...] = ()  # each leniency that reading it needed
    errors: tuple[str, ...] = ()  # against the offered tools; `classify` fills these in
    problems: tuple[CallProblem, ...] = ()  # likewise; only an invalid call has any


@dataclass(slots=True)
class Message:
    """One message, as in chat completions: a tool's result is a message, and calls sit beside the text."""

    role: str  # system, user, assistant or tool; `developer` reads as system
    text: str = ""
    calls: Sequence[ToolCall] = ()
    call_id: str = ""  # the call that a tool message answers
    images: Sequence[str] = ()  # URLs, `data:` ones included
    reasoning: str = ""
    is_error: bool = field(default=False, compare=False)  # the harness marks this result as a failure
    path: JsonPath = field(default=(), compare=False)  # read it through `Request.message_path`


@dataclass(slots=True, kw_only=True)
class Request:
    """A parsed request. A bare prompt is one user message, and instructions are a leading system message."""

    api: Api
    model: str = ""
    messages: Sequence[Message] = ()
    tools: Sequence[Tool] = ()
    history_changes_tools: bool = field(default=False, compare=False)  # a message may add or remove some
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
    memo: Memo = field(default=NO_MEMO, compare=False, repr=False)

    def message_path(self, position: int) -> JsonPath:
        """Return where in the body a message begins. The chat APIs note no path, as theirs is the position."""
        return self.messages[position].path or ("messages", position % len(self.messages))


@dataclass(slots=True, kw_only=True)
class Reply:
    """A parsed reply: choice 0, merged from however many events carried it."""

    id: str = ""
    model: str = ""
    text: str = ""
    reasoning: str = ""
    calls: Sequence[ToolCall] = ()  # from the API's structured field only
    call_namespaces: Sequence[str] = ()  # each call's `namespace`, if any call has one
    finish: Finish | None = None
    stop_sequence: str | None = None  # the one that ended the output, where the server says which
    prompt_tokens: int | None = None  # cached ones included
    output_tokens: int | None = None  # reasoning included, over all choices
    reasoning_tokens: int | None = None
    cached_tokens: int | None = None  # of the prompt's
    prefill_seconds: float | None = None  # these two by the server's own clock
    decode_seconds: float | None = None
    error: str | None = None  # the server's message, from an error body or an error event
    streamed: bool = False
    complete: bool = False  # a whole document, or a stream that reached a finish reason or its last event
    stack_hints: Json = field(default_factory=dict)  # what gives a stack away, such as system_fingerprint
    other_choices: Sequence["Reply"] = ()
    read_error: str | None = None  # why the body could not be read
    too_big: bool = False  # the reason is one of our limits, not the server's bytes
