"""Prose in the terminal: wrapped, beside a label, or as a warning."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from turntap.text import one_line

_WIDEST, _NARROWEST = 100, 40
_LEAST_ROOM = 20


def prose_width(console: Console) -> int:
    return max(_NARROWEST, min(console.width, _WIDEST))


def wrapped(prose: str, width: int, style: str = "") -> list[Text]:
    lines = wrap(one_line(prose, 2000), max(width, _LEAST_ROOM), break_on_hyphens=False)
    return [Text(line, style) for line in lines]


def beside(label: Text, lines: Iterable[Text]) -> Iterator[Text]:
    for at, line in enumerate(lines):
        yield Text.assemble(" " * label.cell_len if at else label, line)


def print_lines(console: Console, lines: Iterable[Text]) -> None:
    for line in lines:
        line.rstrip()
        console.print(line, soft_wrap=True)


def print_note(console: Console, prose: str, style: str = "", *, label: Text | str = "") -> None:
    label = Text.assemble(label)
    print_lines(console, beside(label, wrapped(prose, prose_width(console) - label.cell_len, style)))


def print_warning(console: Console, headline: str, lines: Iterable[str] = (), *, loud: bool = False) -> None:
    style = "bold red" if loud else "yellow"
    print_note(console, headline, style, label=Text("! ", style))
    for line in lines:
        print_note(console, line, label="  ")


def print_warnings(console: Console, warnings: Sequence[str]) -> None:
    if warnings:
        console.print()
    for warning in warnings:
        print_warning(console, warning)
