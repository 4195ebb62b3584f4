"""From a case to its fix."""

import shlex
from collections.abc import Iterator

from turntap.classify.turn.validation import CallError
from turntap.stacks.fixes.case import Case, Step, step
from turntap.stacks.fixes.general import GENERAL
from turntap.stacks.fixes.parsers import FLAGS, parser_step
from turntap.stacks.fixes.specific import BY_BLAME, BY_STACK, SGLANG_OLLAMA_ROUTE, TOOL_TEMPLATE
from turntap.text import one_line
from turntap.wire.dialects import PARSERS, TITLES
from turntap.wire.neutral import Api

_LEAST_CONTEXT = 8192
_PARSER_CAUSES = ("parser_flag_missing", "parser_mismatch")
_CARRY = ("text", "Or leave the server as it is, and let turntap carry the tools:")
_CONSTRAIN = ("constrained", "Or let turntap hold the model to the tools' schemas:")
_WAYS_ROUND = {
    **dict.fromkeys((*_PARSER_CAUSES, "output_swallowed", "parser_crash"), _CARRY),
    **dict.fromkeys(("tools_unsupported", "tools_dropped"), _CARRY),
    "call_ignored": ("text", "Or let turntap read the calls, and hand them to the harness:"),
    "no_call": ("hint", "Or let turntap repeat the tools in the prompt:"),
    **dict.fromkeys((*CallError, "malformed_call", "tool_choice_ignored"), _CONSTRAIN),
}


def headline_of(cause: str) -> str:
    return GENERAL[cause].headline


def fix_for(case: Case) -> list[Step]:
    """The server's own mending comes first, then the channel that goes round the fault."""
    return [*mending(case), *ways_round(case)]


def ways_round(case: Case) -> Iterator[Step]:
    channel, words = _WAYS_ROUND.get(case.cause, (case.channel, ""))
    if channel != case.channel and (case.channel == "native" or channel == "constrained"):
        yield step(words, serve_command(case.upstream, channel))


def serve_command(upstream: str, channel: str, template: str | None = None) -> str:
    command = f"turntap serve --upstream {_quoted(upstream or 'URL')} --channel {channel}"
    return f"{command} --template {_quoted(template)}" if template and channel == "raw" else command


def mending(case: Case) -> Iterator[Step]:
    cause, stack = case.cause, case.stack
    if (cause, stack.name, case.api) == ("tools_dropped", "sglang", Api.OLLAMA_CHAT):
        yield SGLANG_OLLAMA_ROUTE
    elif cause in _PARSER_CAUSES and stack.name in FLAGS:
        yield parser_step(case)
        if stack.takes_tools is False:  # the next fault in line, which would cost another restart
            yield step(
                "Its chat template ignores `tools`, so add one that renders them:", TOOL_TEMPLATE[stack.name]
            )
    else:
        if cause in _PARSER_CAUSES and case.dialect:
            yield _what_it_writes(case, case.dialect)
        known = BY_BLAME.get((cause, case.blame)) or BY_STACK.get((cause, stack.name))
        yield from _filled(case, known or (step(GENERAL[cause].fix),))
        if cause in ("tools_dropped", "no_call") and stack.name in FLAGS and stack.tool_parser == "none":
            words, commands = parser_step(case)
            yield Step(f"It also needs a parser. {words}", commands)


def _what_it_writes(case: Case, dialect: str) -> Step:
    parsers = PARSERS[dialect].items() if case.stack.name == "unknown" else ()
    named = "".join(f" On {stack}, that takes `{FLAGS[stack]} {parser}`." for stack, parser in parsers)
    return step(f"The model writes {TITLES[dialect]} calls.{named}")


def _filled(case: Case, steps: tuple[Step, ...]) -> Iterator[Step]:
    # A prompt's real count is well above its floor, and the reply needs room too.
    needed = max(_LEAST_CONTEXT, 2 * case.tokens, 2 * (case.stack.context_size or 0))
    values = {
        "model": _quoted(case.model or "MODEL"),
        "server": case.server,
        "context": 1 << (needed - 1).bit_length(),
    }
    for words, commands in steps:
        yield step(words.format_map(values), *(command.format_map(values) for command in commands))


def _quoted(name: str) -> str:
    return shlex.quote(one_line(name, 400))
