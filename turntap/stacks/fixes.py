"""Chooses the steps that fix a fault on one server: from the catalogue, its stack, and the parser that it needs."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from turntap.classify.catalogue import CATALOGUE, Blame, CatalogueEntry, Cause, FindingCode
from turntap.classify.live_repairs import REPAIR_CHANNEL
from turntap.classify.reasons import find_entry
from turntap.classify.stack_info import JINJA_TEMPLATE, NO_PARSER, RENDERER, UNKNOWN_STACK, StackInfo
from turntap.classify.verdict import NATIVE_CHANNEL, Outcome
from turntap.stacks.definition import FixStep, Situation, Stack, step
from turntap.stacks.parser_choice import parser_choice
from turntap.stacks.registry import STACKS
from turntap.text import one_line
from turntap.wire.dialects.table import PARSERS, TITLES
from turntap.wire.types import Api

PROMPT_TOO_LONG = (Cause.CONTEXT_OVERFLOW, FindingCode.PROMPT_TRUNCATED)
_MIN_CONTEXT = 8192
_PARSER_CAUSES = (Cause.PARSER_FLAG_MISSING, Cause.PARSER_MISMATCH)
_MAY_ALSO_LACK_PARSER = (FindingCode.TOOLS_DROPPED, Outcome.NO_CALL)


@dataclass(frozen=True, kw_only=True)
class FixContext:
    """What is known about one fault, from which its fix is chosen."""

    cause: str  # a code in the catalogue
    reason: str | None = None  # a finer one
    where: str | None = None
    blame: Blame
    stack: StackInfo
    model: str = ""
    upstream: str = ""
    channel: str = NATIVE_CHANNEL
    api: str = "chat"
    tools_sent: bool = True
    turns: int = 1
    repairable_turns: int | None = None  # those whose calls --repair would fix. None: no call is at fault
    quoted_turns: int = 0  # those whose calls it would hand over only if quotes were accepted
    dialect: str | None = None  # the form in which the model was seen to write calls
    tokens: int = 0  # about what the run's largest request and its reply need, where a prompt did not fit
    requested_context: int | None = None  # the context size that the request itself set

    @property
    def entry(self) -> CatalogueEntry:
        return find_entry(self.cause, self.reason)

    @property
    def stack_title(self) -> str:
        """The stack's name in a sentence."""
        return STACKS[self.stack.name].title if self.stack.name in STACKS else "the server"


def server_fixes(context: FixContext) -> list[FixStep]:
    """Return the steps that remove the fault itself."""
    cause, info = context.cause, context.stack
    stack = STACKS.get(info.name)
    if context.reason and context.entry.fix:
        return _listed_fixes(context, stack, context.entry)
    if stack and cause == FindingCode.TOOLS_DROPPED and context.api in stack.ignores_tools_on:
        reason = stack.ignores_tools_on[context.api]
        return [step(f"{reason} Switch the harness to the OpenAI API, at /v1/chat/completions.")]

    skipped = [rule.group.value for rule in stack.skips_tools if rule.api == context.api] if stack else []
    template_is_sound = info.takes_tools or (info.takes_tools is None and context.api == Api.RESPONSES)
    if skipped and template_is_sound and cause == FindingCode.TOOLS_DROPPED:
        reason = f"On this API {context.stack_title} leaves out {skipped[0]}."
        return [step(f"{reason} Make the harness declare each tool as a plain function in `tools`.")]

    parser = parser_choice(info, context.model)
    if parser and cause in _PARSER_CAUSES:
        steps = parser.fix(context.dialect, is_off=cause == Cause.PARSER_FLAG_MISSING)
        sets_template = any(parser.options.template_flag in command for command in steps[0].commands)
        # The next fault in line, which would cost another restart.
        if info.takes_tools is False and not sets_template:
            advice = "Its chat template ignores `tools`, so add one that renders them:"
            steps.append(step(advice, parser.options.template_flags))
        return steps

    steps = _listed_fixes(context, stack, CATALOGUE[cause])
    if cause in PROMPT_TOO_LONG and context.blame not in CATALOGUE[cause].fix_by_blame:
        steps += _explain_size(context)
    if cause in _PARSER_CAUSES and context.dialect:
        steps.insert(0, _describe_dialect(context.dialect, info))
    if parser and cause in _MAY_ALSO_LACK_PARSER and info.tool_parser == NO_PARSER:
        restart, *extras = parser.fix(context.dialect, is_off=True)
        steps += [FixStep(f"It also needs a parser. {restart.words}", restart.commands), *extras]
    if parser and cause == FindingCode.CALL_IN_REASONING:
        steps += parser.reasoning_fix()
    return steps


def serve_command(upstream: str, channel: str, template: str | None = None) -> str:
    return f"turntap serve --upstream {_shell_word(upstream or 'URL')} {channel_flags(channel, template)}"


def channel_flags(channel: str, template: str | None = None) -> str:
    """Return the flags that choose a channel, which `serve` and `run` both take."""
    flags = "--repair" if channel == REPAIR_CHANNEL else f"--channel {channel}"
    return f"{flags} --template {_shell_word(template)}" if template else flags


def fix_text(steps: Iterable[FixStep]) -> str:
    """Write steps as plain text, with each command indented on a line of its own."""
    return "\n".join("\n    ".join([each.words, *each.commands]) for each in steps)


def _listed_fixes(context: FixContext, stack: Stack | None, entry: CatalogueEntry) -> list[FixStep]:
    """Return the most specific fix on record, with its placeholders filled in."""
    if context.blame in entry.fix_by_blame:
        steps = [step(entry.fix_by_blame[context.blame])]
    else:
        steps = _stack_fixes(context, stack, entry.code) or [step(entry.fix)]
    size, slots = _suggest_context(context), context.stack.slots or 1
    values = {
        "model": _shell_word(context.model or "MODEL"),
        "server": context.stack_title,
        "context": size,
        "where": one_line(context.where or "the request"),
        "slots": slots,
        "context_of_all_slots": size * slots,
        "requested_context": context.requested_context,
        "parser": one_line(context.stack.tool_parser or ""),
    }
    return [step(*(text.format_map(values) for text in (each.words, *each.commands))) for each in steps]


def _suggest_context(context: FixContext) -> int:
    """Return a power of two with room for the largest request to double, or the model's own limit if that will do."""
    too_short, trained = (
        context.requested_context or context.stack.context_size or 0,
        context.stack.trained_context,
    )
    size = 1 << (max(_MIN_CONTEXT, 2 * context.tokens, 2 * too_short) - 1).bit_length()
    return trained if trained and max(context.tokens, too_short) < trained < size else size


def _explain_size(context: FixContext) -> list[FixStep]:
    size, trained = _suggest_context(context), context.stack.trained_context
    sentences = [f"The largest request needs about {context.tokens:,} tokens."] if context.tokens else []
    if trained and size > trained:
        sentences.append(
            f"The model was trained for only {trained:,}, so {size:,} may be refused, cut down or answered badly. "
            "Send less, or use a model with a longer context."
        )
    elif size == trained:
        sentences.append(f"The model was trained for {trained:,}, so its context can grow no further.")
    return [step(" ".join(sentences))] if sentences else []


def _stack_fixes(context: FixContext, stack: Stack | None, code: str) -> list[FixStep]:
    if stack is None:
        return []
    situations = _find_situations(context)
    tables = [fixes for situation, fixes in stack.fixes_by_situation.items() if situation in situations]
    return next((list(fixes[code]) for fixes in (*tables, stack.fixes) if code in fixes), [])


def _find_situations(context: FixContext) -> set[Situation]:
    info, stack = context.stack, STACKS.get(context.stack.name)
    holds = {
        Situation.REQUEST_SETS_CONTEXT: context.requested_context is not None,
        Situation.SEVERAL_SLOTS: (info.slots or 0) > 1,
        Situation.ONE_SLOT: info.slots == 1,
        Situation.BUILT_IN_PARSER: bool(stack and not stack.parser and info.tool_parser),
        Situation.RENDERER: info.prompt_source == RENDERER,
        Situation.JINJA_TEMPLATE: info.prompt_source == JINJA_TEMPLATE,
    }
    return {situation for situation, is_so in holds.items() if is_so}


def _describe_dialect(dialect: str, info: StackInfo) -> FixStep:
    words = f"The model writes {TITLES[dialect]} calls."
    if info.name == UNKNOWN_STACK:
        for stack in STACKS.values():
            if stack.parser and stack.name in PARSERS[dialect]:
                flags = f"{stack.parser.flags} {PARSERS[dialect][stack.name]}"
                words += f" On {stack.name}, that takes `{flags}`."
    return step(words)


def _shell_word(name: str) -> str:
    return shlex.quote(one_line(name, 400))
