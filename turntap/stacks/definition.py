"""The type of a stack's definition: all that turntap knows about one kind of server."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.stack_info import StackInfo
from turntap.classify.stack_rules import StackProfile
from turntap.stacks.metadata import Ask
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.types import Api, Json


class FixStep(NamedTuple):
    """One step of a fix: some words, and the commands for them."""

    words: str
    commands: tuple[str, ...] = ()  # shell commands, or flags to add to one


def step(words: str, *commands: str) -> FixStep:
    return FixStep(words, commands)


@dataclass(frozen=True, kw_only=True)
class ParserOptions:
    """How a stack's tool parser is chosen at launch. Each dialect's parser is named in `wire.dialects`."""

    flags: str  # to be followed by the parser's name
    template_flags: str
    by_model_family: Mapping[str, str] = field(default_factory=dict)  # where a family has a parser of its own
    old_names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by the start of the version


class TokenIdFields(NamedTuple):
    """Where to read a reply's tokens, on a stack that takes `return_token_ids`."""

    ids: str  # in a choice
    text: str  # in the reply of /detokenize


@dataclass(frozen=True, kw_only=True)
class Stack(StackProfile):
    """One kind of server. No part has a default, so that none can be forgotten."""

    title: str  # its name in a sentence
    program: str  # what the user starts
    port: int  # where it listens by default
    owned_by: str  # in /v1/models, up to any hyphen
    # Takes the model's name and its entry in /v1/models. Returns None where the server is not this stack.
    identify: Callable[[Ask, str, Json], Awaitable[StackInfo | None]]
    has_unique_routes: bool  # so `identify` is worth trying where `owned_by` names no stack
    fetch_template: Callable[[Ask, str], Awaitable[ChatTemplate | None]] | None  # None: it keeps its template
    token_ids: TokenIdFields | None  # how to get swallowed output back. None: from logprobs
    raw_prompt_api: Api  # the one that takes a prompt as it is
    parser: ParserOptions | None  # None: the model or its template decides
    # By cause, in place of the catalogue's fix. Format strings, as there. {model} is shell-quoted.
    fixes: Mapping[str, Sequence[FixStep]]


def restart_fixes(template_flags: str, context_flag: str) -> dict[str, Sequence[FixStep]]:
    """Return the fixes for a stack whose chat template and context size are set by flags at launch."""
    ignores_tools = "The chat template ignores `tools`. Restart {server} with one that renders them:"
    outdated = "Restart {server} with the current template from the model's own repository:"
    longer_context = step(
        "Send less (a lower max_tokens, fewer tools, a shorter history) or, if the model allows so long a "
        "context, restart {server} with:",
        context_flag + " {context}",
    )
    return {
        FindingCode.TOOLS_DROPPED: [step(ignores_tools, template_flags)],
        Cause.TEMPLATE_ERROR: [step(outdated, template_flags)],
        Cause.CONTEXT_OVERFLOW: [longer_context],
        FindingCode.PROMPT_TRUNCATED: [longer_context],
    }
