"""Lays out the labelled fields and the fix steps that a diagnosis and a verification both show."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from turntap.render import markdown, terminal
from turntap.render.terminal import wrap_prose
from turntap.stacks.definition import FixStep

FIELD_INDENT = 12
_SHELL_WORD = re.compile(r"""(?:--\S+ (?!-)|> )?(?:'[^']*'|"[^"]*"|\S)+""")  # a flag stays with its value


def field_lines(label: str, lines: Iterable[Text]) -> Iterator[Text]:
    return terminal.add_label(Text(f"  {label}".ljust(FIELD_INDENT), "bold"), lines)


def fix_lines(steps: Sequence[FixStep], width: int) -> Iterator[Text]:
    for step in steps:
        yield from wrap_prose(step.words, width)
        for command in step.commands:
            yield from wrap_command(command, width)


def wrap_command(command: str, width: int) -> Iterator[Text]:
    """Break a long command with backslashes, so that it still works when pasted into a shell."""
    line = " "
    words = _SHELL_WORD.findall(command)
    for number, word in enumerate(words, 1):
        backslash_width = 2 if number < len(words) else 0
        if line.strip() and len(f"{line} {word}") + backslash_width > width:
            yield Text(f"{line} \\", "cyan")
            line = "   "
        line += f" {word}"
    yield Text(line, "cyan")


def fix_markdown(steps: Sequence[FixStep]) -> str:
    blocks = []
    for step in steps:
        blocks += [markdown.prose(step.words), markdown.code_block("\n".join(step.commands))]
    return f"**Fix.** {markdown.document(blocks)}"
