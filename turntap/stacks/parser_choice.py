"""Chooses the tool parser to restart a stack with, from the model's calls or else from its name."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from turntap.classify.stack_info import NO_PARSER, StackInfo
from turntap.stacks.definition import FixStep, ParserOptions, step
from turntap.stacks.registry import STACKS
from turntap.text import one_line
from turntap.wire.dialects.table import PARSERS, TITLES

_COMMONEST = "hermes"  # the name of both a dialect and its parser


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
