"""Chooses the steps that fix a fault on one server, from the catalogue and the stack's own definition."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from turntap.classify.catalogue import CATALOGUE, Blame, Cause, FindingCode
from turntap.classify.stack_info import NO_PARSER, UNKNOWN_STACK, StackInfo
from turntap.classify.verdict import NATIVE_CHANNEL, Outcome
from turntap.stacks.definition import FixStep, Stack, step
from turntap.stacks.parser_choice import parser_choice
from turntap.stacks.registry import STACKS
from turntap.text import one_line
from turntap.wire.dialects.table import PARSERS, TITLES

_MIN_CONTEXT = 8192
_PARSER_CAUSES = (Cause.PARSER_FLAG_MISSING, Cause.PARSER_MISMATCH)
_MAY_ALSO_LACK_PARSER = (FindingCode.TOOLS_DROPPED, Outcome.NO_CALL)


@dataclass(frozen=True, kw_only=True)
class FixContext:
    """What is known about one fault, from which its fix is chosen."""

    cause: str  # a code in the catalogue
    blame: Blame
    stack: StackInfo
    model: str = ""
    upstream: str = ""
    channel: str = NATIVE_CHANNEL
    api: str = "chat"
    dialect: str | None = None  # the form in which the model was seen to write calls
    tokens: int = 0  # the least that the longest prompt needs, where it did not fit

    @property
    def stack_title(self) -> str:
        """The stack's name in a sentence."""
        return STACKS[self.stack.name].title if self.stack.name in STACKS else "the server"


def server_fixes(context: FixContext) -> list[FixStep]:
    """Return the steps that remove the fault itself."""
    cause, info = context.cause, context.stack
    stack = STACKS.get(info.name)
    if stack and cause == FindingCode.TOOLS_DROPPED and context.api in stack.ignores_tools_on:
        reason = stack.ignores_tools_on[context.api]
        return [step(f"{reason} Switch the harness to the OpenAI API, at /v1/chat/completions.")]

    parser = parser_choice(info)
    if parser and cause in _PARSER_CAUSES:
        steps = [parser.fix(context.model, context.dialect, is_off=cause == Cause.PARSER_FLAG_MISSING)]
        if info.takes_tools is False:  # the next fault in line, which would cost another restart
            advice = "Its chat template ignores `tools`, so add one that renders them:"
            steps.append(step(advice, parser.options.template_flags))
        return steps

    steps = _listed_fixes(context, stack)
    if cause in _PARSER_CAUSES and context.dialect:
        steps.insert(0, _describe_dialect(context.dialect, info))
    if parser and cause in _MAY_ALSO_LACK_PARSER and info.tool_parser == NO_PARSER:
        restart = parser.fix(context.model, context.dialect, is_off=True)
        steps.append(FixStep(f"It also needs a parser. {restart.words}", restart.commands))
    return steps


def workarounds(context: FixContext) -> list[FixStep]:
    """Return the step that avoids the fault by switching channel, if there is one."""
    workaround = CATALOGUE[context.cause].workaround
    if workaround is None or workaround.channel == context.channel:
        return []
    if context.channel != NATIVE_CHANNEL and not workaround.on_any_channel:
        return []
    return [step(workaround.advice, serve_command(context.upstream, workaround.channel))]


def serve_command(upstream: str, channel: str, template: str | None = None) -> str:
    command = f"turntap serve --upstream {_shell_word(upstream or 'URL')} --channel {channel}"
    return f"{command} --template {_shell_word(template)}" if template else command


def fix_text(steps: Iterable[FixStep]) -> str:
    """Write steps as plain text, with each command indented on a line of its own."""
    return "\n".join("\n    ".join([each.words, *each.commands]) for each in steps)


def _listed_fixes(context: FixContext, stack: Stack | None) -> list[FixStep]:
    """Return the most specific fix on record, with its placeholders filled in."""
    entry = CATALOGUE[context.cause]
    if context.blame in entry.fix_by_blame:
        steps = [step(entry.fix_by_blame[context.blame])]
    elif stack and context.cause in stack.fixes:
        steps = list(stack.fixes[context.cause])
    else:
        steps = [step(entry.fix)]
    # A prompt's real count is well above its floor, and the reply needs room too.
    needed = max(_MIN_CONTEXT, 2 * context.tokens, 2 * (context.stack.context_size or 0))
    values = {
        "model": _shell_word(context.model or "MODEL"),
        "server": context.stack_title,
        "context": 1 << (needed - 1).bit_length(),  # rounded up to a power of two
    }
    return [step(*(text.format_map(values) for text in (each.words, *each.commands))) for each in steps]


def _describe_dialect(dialect: str, info: StackInfo) -> FixStep:
    words = f"The model writes {TITLES[dialect]} calls."
    if info.name == UNKNOWN_STACK:
        for stack in STACKS.values():
            if stack.parser and stack.name in PARSERS[dialect]:
                words += (
                    f" On {stack.name}, that takes `{stack.parser.flags} {PARSERS[dialect][stack.name]}`."
                )
    return step(words)


def _shell_word(name: str) -> str:
    return shlex.quote(one_line(name, 400))
