"""The type of a stack's definition: all that turntap knows about one kind of server."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.stack_info import StackInfo
from turntap.classify.stack_rules import StackProfile
from turntap.stacks.metadata import Ask
from turntap.stacks.parsers.options import ParserOptions
from turntap.stacks.rendering import Rendering
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.types import Api, Json

SEND_LESS_OR_RESTART = (
    "Send less (a lower max_tokens, fewer tools, a shorter history) or, if the model allows so long a "
    "context, restart {server} with:"
)


class FixStep(NamedTuple):
    """One step of a fix: some words, and the commands for them."""

    words: str
    commands: tuple[str, ...] = ()  # shell commands, or flags to add to one


def step(words: str, *commands: str) -> FixStep:
    return FixStep(words, commands)


class TokenIdFields(NamedTuple):
    """Where to read a reply's tokens, on a stack that takes `return_token_ids`."""

    ids: str  # in a choice
    text: str  # in the reply of /detokenize
    since: str  # the first release that takes it


class ChatFields(NamedTuple):
    """What a stack's chat completions take, where they have only OpenAI's fields and no `chat_template_kwargs`."""

    unread: tuple[str, ...]  # settings that other stacks read
    nearest_efforts: Mapping[str, str]  # for each `reasoning_effort` that it refuses


class Situation(Enum):
    """A fact about a server or a request that calls for another fix than the stack's usual one."""

    REQUEST_SETS_CONTEXT = auto()
    SEVERAL_SLOTS = auto()
    ONE_SLOT = auto()
    BUILT_IN_PARSER = auto()  # the model names one, which reads its output even where there are no tools
    RENDERER = auto()
    JINJA_TEMPLATE = auto()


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
    # A cheap question whose answer differs once a model is replaced. None: that takes a restart.
    fetch_revision: Callable[[Ask], Awaitable[str | None]] | None
    hashes_sample: bool  # its `template_hash` is of a rendered sample, which may hold the date
    rendering: Rendering | None  # how to ask for a request's prompt. None: it cannot show one
    token_ids: TokenIdFields | None  # how to get swallowed output back. None: from logprobs
    chat_fields: ChatFields | None  # None: it reads the settings that a translation writes
    raw_prompt_api: Api  # the one that takes a prompt as it is
    load_route: str | None  # loads a model, given only its name. None: its context size is known without that
    parser: ParserOptions | None  # None: the model or its template decides
    # By cause, in place of the catalogue's fix. Format strings, as there. {model} is shell-quoted.
    fixes: Mapping[str, Sequence[FixStep]]
    # In place of those, and the first that applies decides. They may also use {parser}, {slots},
    # {context_of_all_slots} and {requested_context}.
    fixes_by_situation: Mapping[Situation, Mapping[str, Sequence[FixStep]]]


def context_fixes(*steps: FixStep) -> dict[str, Sequence[FixStep]]:
    """Return the same steps for each cause that a longer context removes."""
    return dict.fromkeys((Cause.CONTEXT_OVERFLOW, FindingCode.PROMPT_TRUNCATED), steps)


def restart_fixes(template_flags: str, context_flag: str) -> dict[str, Sequence[FixStep]]:
    """Return the fixes for a stack whose chat template and context size are set by flags at launch."""
    ignores_tools = "The chat template ignores `tools`. Restart {server} with one that renders them:"
    outdated = "Restart {server} with the current template from the model's own repository:"
    return {
        FindingCode.TOOLS_DROPPED: [step(ignores_tools, template_flags)],
        Cause.TEMPLATE_ERROR: [step(outdated, template_flags)],
        **context_fixes(step(SEND_LESS_OR_RESTART, context_flag + " {context}")),
    }
