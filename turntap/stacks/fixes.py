"""Chooses the steps that fix a fault on one server: from the catalogue, its stack, and the parser that it needs."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from turntap.classify.catalogue import CATALOGUE, Blame, Cause, FindingCode
from turntap.classify.stack_info import NO_PARSER, UNKNOWN_STACK, StackInfo
from turntap.classify.verdict import NATIVE_CHANNEL, Outcome
from turntap.stacks.definition import FixStep, ParserOptions, Stack, step
from turntap.stacks.registry import STACKS
from turntap.text import one_line
from turntap.wire.dialects.table import PARSERS, TITLES

_MIN_CONTEXT = 8192
_PARSER_CAUSES = (Cause.PARSER_FLAG_MISSING, Cause.PARSER_MISMATCH)
_MAY_ALSO_LACK_PARSER = (FindingCode.TOOLS_DROPPED, Outcome.NO_CALL)
_COMMONEST = "hermes"  # the name of both a dialect and its parser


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
    if context.channel != NATIVE_CHANNEL and not workaround.always:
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
                flags = f"{stack.parser.flags} {PARSERS[dialect][stack.name]}"
                words += f" On {stack.name}, that takes `{flags}`."
    return step(words)


def _shell_word(name: str) -> str:
    return shlex.quote(one_line(name, 400))


class ModelFamily(NamedTuple):
    """Models that write calls in the same dialect."""

    name: str
    pattern: str  # searched for in the model's name, in lower case
    dialect: str


MODEL_FAMILIES = (  # the first match decides
    ModelFamily("hermes", r"hermes", "hermes"),
    ModelFamily("qwen3-coder", r"qwen-?3.*coder|qwen-?3\.[5-9](?!b)", "qwen3_xml"),
    ModelFamily("qwen", r"qwen|qwq", "hermes"),
    ModelFamily("llama4", r"llama-?4(?!\d|b)", "llama4_pythonic"),
    ModelFamily("llama3", r"llama-?3\.[1-3]", "llama3_json"),
    ModelFamily("mistral", r"(?:mi[sx]|minis|devs|magis)tral", "mistral_args"),
    ModelFamily("gpt-oss", r"gpt-oss", "harmony"),
    ModelFamily("glm4.5", r"glm-?4\.[56]", "glm45"),
    ModelFamily("glm4.7", r"glm-?4\.7", "glm47"),
    ModelFamily("deepseek-v3.1", r"deepseek-?v3\.1", "deepseek_v31"),
    ModelFamily("deepseek-v3.2", r"deepseek-?v3\.2", "deepseek_v32"),
    ModelFamily("deepseek-v3", r"deepseek-?v3", "deepseek_v3"),
    ModelFamily("kimi-k2", r"kimi-?k2", "kimi_k2"),
    ModelFamily("minimax-m2", r"minimax-?m2", "minimax_m2"),
    ModelFamily("functiongemma", r"functiongemma", "functiongemma"),
    ModelFamily("gemma4", r"gemma-?4(?!\d|b)", "gemma4"),
    ModelFamily("phi4-mini", r"phi-?4-mini", "phi4_mini"),
    ModelFamily("granite3", r"granite-?3\.[1-3]", "granite3_1"),
    ModelFamily("smollm2", r"smollm2", "granite3_1"),
    ModelFamily("lfm2", r"lfm2", "lfm2"),
    ModelFamily("olmo3", r"olmo-?3(?!\d|b)", "olmo3"),
)


@dataclass(frozen=True)
class ParserChoice:
    """The choice of a parser for one server, whose stack takes the parser's name in a flag."""

    stack_title: str
    options: ParserOptions
    server: StackInfo

    def parser_name(self, dialect: str) -> str | None:
        """Return the parser that reads a dialect, by its name in this version of the stack."""
        parser = PARSERS[dialect].get(self.server.name)
        return parser and self._name_in_version(parser)

    def fix(self, model: str, dialect: str | None, *, is_off: bool) -> FixStep:
        """Return the step that gives the server the right parser. `is_off`: an error said that it has none."""
        has_none = self.server.tool_parser == NO_PARSER
        # With no parser, `tool_choice: required` makes SGLang 1.0 dictate this form, whatever the model's own is.
        if not dialect or (dialect == "json_array" and has_none):
            return self._guess_from_name(model, is_off or has_none)
        return self._choose_by_dialect(dialect, is_off or has_none)

    def _choose_by_dialect(self, dialect: str, is_off: bool) -> FixStep:
        writes = f"The model writes {TITLES[dialect]} calls"
        parser, running = self.parser_name(dialect), self.server.tool_parser
        if parser is None:
            return step(
                f"{writes}, and turntap knows no parser of {self.stack_title} for them. Restart it with a chat "
                f"template that asks for {TITLES[_COMMONEST]} calls, and their parser:",
                f"{self.options.template_flags} {self.options.flags} {self._name_in_version(_COMMONEST)}",
            )
        if parser == running:
            return step(
                f"{writes}, and `{parser}` is the parser for them, yet it missed these. "
                f"Update {self.stack_title}, and try with streaming switched the other way."
            )
        if is_off:
            return self._restart(f"{writes}, and this server has no parser.", parser)
        if running:
            return self._restart(f"{writes}, and this server's parser is `{one_line(running)}`.", parser)
        return self._restart(f"{writes}, and this server did not read them.", parser)

    def _guess_from_name(self, model: str, is_off: bool) -> FixStep:
        parser = self._family_parser(model[:200].lower())
        if parser and parser != self.server.tool_parser:
            return self._restart(f"`{parser}` is a guess from the model's name.", parser)
        if not is_off:
            return self._restart("The parser must be the one that the model's card names.", "PARSER")
        parser = self._name_in_version(_COMMONEST)
        return self._restart(f"`{parser}`, the commonest, is a guess: the next diagnosis will tell.", parser)

    def _family_parser(self, model: str) -> str | None:
        for family in MODEL_FAMILIES:
            if re.search(family.pattern, model):
                own = self.options.by_model_family.get(family.name)
                return self._name_in_version(own) if own else self.parser_name(family.dialect)
        return None

    def _restart(self, reason: str, parser: str) -> FixStep:
        return step(f"{reason} Restart {self.stack_title} with:", f"{self.options.flags} {parser}")

    def _name_in_version(self, parser: str) -> str:
        for version_start, names in self.options.old_names.items():
            if (self.server.version or "").startswith(version_start):
                return names.get(parser, parser)
        return parser


def parser_choice(server: StackInfo) -> ParserChoice | None:
    """Return None where the stack is unknown, or takes no parser by name."""
    stack = STACKS.get(server.name)
    return ParserChoice(stack.title, stack.parser, server) if stack and stack.parser else None
