"""A server's rendering of a request, and the parts of the request that it lacks."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True, slots=True, kw_only=True)
class RenderedPrompt:
    """What a server answered when asked for a request's prompt. Every field is a plain JSON value."""

    text: str
    stack: str = ""  # its name
    route: str = ""  # the one that gave the text
    tokens: int | None = None  # by the server's tokenizer. None: it has no route for that
    context_size: int | None = None
    inexact: str | None = None  # why the model's real prompt may differ. None: this is it
    cuts_to_fit: bool = (
        False  # the server drops old messages, and may then cut `text` too, which does not show
    )


class LostKind(StrEnum):
    """The values of a lost part's `what`."""

    MESSAGE = "message"
    TOOL = "tool"
    CALL = "call"
    RESULT = "result"
    REASONING = "reasoning"
    SCHEMA_KEYWORD = "schema_keyword"
    PARAMETER = "parameter"
    DESCRIPTION = "description"  # a tool's own
    TOKENS = "tokens"  # the server cut the rendered text to fit the context


@dataclass(frozen=True, slots=True)
class LostPart:
    """A part of a request that is not in its prompt."""

    what: LostKind
    where: str  # a path in the request, such as messages[0]
    detail: str = ""  # a short phrase for people
    harmless: bool = False  # left out by design, as the reasoning of earlier user turns is
    to_fit: bool = False  # left out because the context is too short
    tool: str = ""  # the name of the tool that it belongs to
    keyword: str = ""  # of a schema
