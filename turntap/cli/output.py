"""Data goes to stdout, and messages to stderr."""

import sys
from typing import TYPE_CHECKING

from turntap.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table

NO_TURNS = "The recording is empty: it has no turns. Record some with `turntap run` or `turntap serve`."


def tell(message: str) -> None:
    print(printable(message).replace("\n", " "), file=sys.stderr, flush=True)


def console(*, stderr: bool = False) -> "Console":
    """It reads no markup, so other people's text needs only `printable`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(*headings: str) -> "Table":
    """A heading that ends in `>` is for numbers, which stand to the right."""
    from rich.table import Table

    made = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        made.add_column(
            heading.rstrip(">"), justify="right" if heading.endswith(">") else "left", overflow="fold"
        )
    return made


def print_trimmed(shown: "Console", content: "RenderableType") -> None:
    """Without the spaces that rich leaves at the ends of a table's or a paragraph's lines."""
    from rich.text import Text

    for segments in shown.render_lines(content, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        shown.print(line, soft_wrap=True)
