"""Render a model's Jinja chat template as transformers does. A template is untrusted code, so it runs in a sandbox.

Jinja is imported on first use, since a recorder imports this module and must start quickly.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from turntap.text import one_line
from turntap.wire.exact_numbers import write_spaced_json
from turntap.wire.types import Json

if TYPE_CHECKING:
    from jinja2 import Environment, Template


class TemplateError(ValueError):
    """A template cannot be compiled or rendered. The message completes "The chat template ..."."""


@dataclass(frozen=True)
class ChatTemplate:
    """A model's template, with the special tokens that it refers to."""

    source: str
    tool_source: str | None = None  # the template named `tool_use`, for requests with tools
    tokens: Mapping[str, str] = field(default_factory=dict)  # bos_token, eos_token and the like
    adds_bos: bool | None = None  # whether the server's tokenizer puts BOS before a prompt, where known

    def choose_source(self, has_tools: bool) -> str:
        return self.tool_source if has_tools and self.tool_source else self.source

    def check(self) -> None:
        """Raise TemplateError if either source does not compile."""
        _compile(self.source)
        _compile(self.choose_source(has_tools=True))

    def render(self, messages: list[Json], tools: list[Json], variables: Json) -> str:
        """Return the prompt for the model's next turn, less a BOS that the server will add."""
        source = self.choose_source(bool(tools))
        conversation = {"messages": messages, "tools": tools or None, "documents": None}
        values = {**self.tokens, "add_generation_prompt": True, **variables, **conversation}
        try:
            prompt = _compile(source).render(values)
        except TemplateError:
            raise
        except Exception as error:  # its expressions can raise whatever Python's can
            reason = f"{type(error).__name__}: {one_line(str(error))}"
            raise TemplateError(f"fails on this request ({reason})") from None
        # ChatML models may name <|im_start|> as their BOS, and then no server adds it.
        adds_bos = "bos_token" in source if self.adds_bos is None else self.adds_bos
        return prompt.removeprefix(self.tokens.get("bos_token", "")) if adds_bos else prompt


@lru_cache(maxsize=32)
def _compile(source: str) -> "Template":
    from jinja2 import TemplateSyntaxError

    try:
        return _sandbox().from_string(source)
    except TemplateSyntaxError as error:
        raise TemplateError(f"is not Jinja (line {error.lineno}: {one_line(error.message or '')})") from None
    except (RecursionError, SyntaxError):
        raise TemplateError("is nested too deeply to compile") from None


@cache
def _sandbox() -> "Environment":
    """Build the Jinja environment that chat templates are written for."""
    from jinja2 import ext, nodes, parser, sandbox

    class GenerationTag(ext.Extension):
        """`{% generation %}` marks what a model is trained on, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: parser.Parser) -> nodes.Node:
            line = next(parser.stream).lineno
            body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
            return nodes.Scope(body, lineno=line)

    extensions = [GenerationTag, ext.loopcontrols]
    jinja = sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
    jinja.filters["tojson"] = _tojson
    jinja.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
    return jinja


def _tojson(
    value: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> str:
    """Write JSON as transformers does. Jinja's own filter escapes HTML and sorts keys."""
    layout: Json = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return write_spaced_json(value, ensure_ascii=ensure_ascii, **layout)


def _refuse(message: object) -> NoReturn:
    raise TemplateError(f"refuses this request: {one_line(str(message))}")
