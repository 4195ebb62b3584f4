"""Pieces of Markdown. What is passed in is plain text, and stays text."""

from collections.abc import Iterable, Sequence

from turntap.analysis.cautions import Caution
from turntap.cli.views.figures import gather_cautions
from turntap.text import markdown_text


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that ends in `>` is for numbers, which stand to the right."""
    lines = [
        [_text(heading.rstrip(">")) for heading in headings],
        ["--:" if heading.endswith(">") else "---" for heading in headings],
        *([_text(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def heading(level: int, text: str) -> str:
    return f"{'#' * level} {_text(text)}"


def paragraph(*sentences: str) -> str:
    return " ".join(map(_text, filter(None, sentences)))


def warnings(cautions: Sequence[Caution], subjects: Sequence[str] = ()) -> str:
    return "\n".join(
        f"- **{_text(headline)}** {_text('; '.join(lines))}".rstrip()
        for _, headline, lines in gather_cautions(cautions, subjects)
    )


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def _text(text: str) -> str:
    return markdown_text(text, len(text) * 6 + 1)  # room to spell out every character, so nothing is cut
