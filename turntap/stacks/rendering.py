"""The types that say how to ask a stack for a request's prompt without generating."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from turntap.stacks.metadata import Ask
from turntap.wire.types import Api, Json


class Route(NamedTuple):
    """A route to POST to, and where its reply has the answer."""

    path: str
    answer: tuple[str, ...]  # keys, from the outside in
    fields: Json  # for the body. An object is merged into the body's own, and None removes a field
    takes: str = ""  # the body's field for the text or the tokens, where it takes one and not a request


class Conversion(NamedTuple):
    """Where a server's own reading of Messages or Responses differs from turntap's translation to chat."""

    joined_roles: tuple[str, ...] = ()  # whose text parts it joins with nothing between, not with a line feed
    edits_system: tuple[str, str] | None = None  # a pattern, and what replaces it in the system prompt
    namespace_separator: str | None = None  # it shows a tool under its namespace's name and its own
    keeps_developer_role: bool = False
    text_before_results: bool = False  # within one user message
    reasoning_field: str | None = None  # of a reasoning item, if it reads no other


@dataclass(frozen=True, kw_only=True)
class Rendering:
    """How a stack gives the prompt of a request."""

    routes: Mapping[Api, Route]  # a request in another API is translated to the first of these
    conversions: Mapping[Api, Conversion] = field(default_factory=dict)
    since: str | None = None  # the first release that renders a whole request
    tokenize: Route | None = None
    detokenize: Route | None = None  # for a stack whose `routes` answer with tokens
    special_tokens_field: str = ""  # makes `tokenize` add those that begin a prompt
    # For a stack that cuts a prompt to fit: gives the context size with which it has loaded a model.
    loaded_context: Callable[[Ask, str], Awaitable[int | None]] | None = None
