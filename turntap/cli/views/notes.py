"""Prose beside a label, wrapped so that it stays beside it."""

from textwrap import wrap

from rich.console import Console
from rich.text import Text

from turntap.text import one_line

_WIDEST, _NARROWEST = 100, 20


def print_note(console: Console, label: Text, prose: str, style: str = "") -> None:
    room = max(min(console.width, _WIDEST) - label.cell_len, _NARROWEST)
    for at, line in enumerate(wrap(one_line(prose, 2000), room, break_on_hyphens=False)):
        console.print(Text.assemble(" " * label.cell_len if at else label, (line, style)), soft_wrap=True)
