"""Builds Markdown from plain text, which is escaped so that it can never become markup."""

import re
from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from turntap.text import markdown_text, printable

_CODE_SPAN = re.compile(r"(`[\w ./=(){}:#'-]+`)")


def document(blocks: Iterable[str]) -> str:
    """Join blocks with blank lines, skipping the empty ones."""
    return "\n\n".join(filter(None, blocks))


def heading(level: int, text: str) -> str:
    return f"{'#' * level} {_escape(text)}"


def paragraph(*sentences: str) -> str:
    return " ".join(map(_escape, filter(None, sentences)))


def prose(text: str) -> str:
    """Return a paragraph in which simple code spans stay code."""
    pieces = _CODE_SPAN.split(text)
    pieces[::2] = map(_escape_keeping_spaces, pieces[::2])
    return "".join(pieces)


def code_block(text: str) -> str:
    """Return an indented block, which nothing in the text can close."""
    return indent(printable(text), "    ")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(table_lines(headings, rows))


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield a table line by line. A heading that ends in `>` marks a right-aligned column."""
    yield _table_line(_escape(heading.rstrip(">")) for heading in headings)
    yield _table_line("--:" if heading.endswith(">") else "---" for heading in headings)
    yield from (_table_line(map(_escape, row)) for row in rows)


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escape_keeping_spaces(text: str) -> str:
    before = " " if text.startswith(" ") else ""
    after = " " if text.endswith(" ") and text != " " else ""
    return before + paragraph(text) + after


def _escape(text: str) -> str:
    return markdown_text(text, len(text) * 6 + 1)  # room to spell out every character, so nothing is cut
