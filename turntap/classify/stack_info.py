"""What is known about the server behind an exchange."""

import re
from dataclasses import dataclass

UNKNOWN_STACK = "unknown"
NO_PARSER = "none"
JINJA_TEMPLATE = "jinja"  # the server gives out the Jinja template that makes its prompts
RENDERER = "renderer"  # code in the server makes them, whatever the template says


@dataclass(frozen=True, slots=True, kw_only=True)
class StackInfo:
    """A server's stack and settings, from a look-up or a reply. None means that the server did not tell."""

    name: str = UNKNOWN_STACK  # or else a name in `stacks.registry`
    version: str | None = None
    tool_parser: str | None = None  # NO_PARSER where the server says that it has none
    reasoning_parser: str | None = None
    takes_tools: bool | None = None  # whether the chat template puts `tools` into the prompt
    takes_tools_evidence: str | None = None  # how that is known
    drops_system: bool | None = None  # True where the chat template is known to leave the system message out
    can_think: bool | None = None  # told by a stack that refuses to ask any other model for thinking
    has_own_stops: bool | None = None  # True where a request's stop sequences would replace the model's
    template_hash: str | None = None
    quantisation: str | None = None
    context_size: int | None = None  # for one request
    trained_context: int | None = None  # the longest that the model was made for
    slots: int | None = None  # how many requests llama.cpp takes at once
    prompt_source: str | None = None  # JINJA_TEMPLATE or RENDERER

    @property
    def release(self) -> tuple[int, ...]:
        """The numbers of its version. Empty where that is unknown, or 0.0.0 as in a build from source."""
        numbers = tuple(map(int, re.findall(r"\d{1,6}", self.version or "")[:3]))
        return numbers if any(numbers) else ()

    @property
    def lacks_context(self) -> bool:
        """Whether a known stack did not tell its context size, as Ollama does not until the model is loaded."""
        return self.name != UNKNOWN_STACK and self.context_size is None
