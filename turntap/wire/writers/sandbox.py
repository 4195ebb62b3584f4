"""The Jinja environment that chat templates are written for. A template is a stranger's code."""

import json
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from turntap.text import one_line
from turntap.wire.types import Json
from turntap.wire.writers.template import TemplateError


class _Generation(Extension):
    """`{% generation %}` marks what a model is trained on, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own escapes HTML and sorts keys."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: object) -> NoReturn:
    raise TemplateError(f"refuses this request: {one_line(str(message))}")


_JINJA = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
)
_JINJA.filters["tojson"] = _tojson
_JINJA.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))


@lru_cache(maxsize=32)
def compiled(source: str) -> Template:
    try:
        return _JINJA.from_string(source)
    except TemplateSyntaxError as error:
        raise TemplateError(f"is not Jinja (line {error.lineno}: {one_line(error.message or '')})") from None
    except (RecursionError, SyntaxError):
        raise TemplateError("is nested too deeply to compile") from None


def render(source: str, variables: Json) -> str:
    try:
        return compiled(source).render(variables)
    except TemplateError:
        raise
    except Exception as error:  # its expressions can raise whatever Python's can
        raise TemplateError(
            f"fails on this request ({type(error).__name__}: {one_line(str(error))})"
        ) from None
