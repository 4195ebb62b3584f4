"""Pieces of Markdown. What is passed in is plain text, and stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from turntap.analysis.cautions import Caution
from turntap.render.cautions import gather_cautions
from turntap.text import markdown_text

_CODE_SPAN = re.compile(r"(`[\w ./=(){}-]+`)")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(table_lines(headings, rows))


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """A heading that ends in `>` is for numbers, which stand to the right."""
    yield _line(_text(heading.rstrip(">")) for heading in headings)
    yield _line("--:" if heading.endswith(">") else "---" for heading in headings)
    yield from (_line(map(_text, row)) for row in rows)


def heading(level: int, text: str) -> str:
    return f"{'#' * level} {_text(text)}"


def paragraph(*sentences: str) -> str:
    return " ".join(map(_text, filter(None, sentences)))


def prose(text: str) -> str:
    """Plain code spans stay code. All else stays text."""
    pieces = _CODE_SPAN.split(text)
    return "".join(piece if at % 2 else _spaced(piece) for at, piece in enumerate(pieces))


def warnings(cautions: Sequence[Caution], subjects: Sequence[str] = ()) -> str:
    return "\n".join(
        f"- **{_text(headline)}** {_text('; '.join(lines))}".rstrip()
        for _, headline, lines in gather_cautions(cautions, subjects)
    )


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _spaced(text: str) -> str:
    return " " * text.startswith(" ") + paragraph(text) + " " * (text.endswith(" ") and text != " ")


def _text(text: str) -> str:
    return markdown_text(text, len(text) * 6 + 1)  # room to spell out every character, so nothing is cut
