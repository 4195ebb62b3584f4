"""Writes docs/commands.md from the command line's own definitions."""

import inspect
import re
from pathlib import Path

import typer

from turntap.cli.app import app
from turntap.text import markdown_text

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
OPENING = """\
# Commands

`python scripts/command_reference.py` writes this page from the command line's own help.

Data goes to stdout, and messages to stderr. Wrong usage or input exits with 2, and a job that could not be finished
with 3. `turntap --version` prints the version, and `turntap --install-completion` makes your shell complete commands,
options and their choices."""


def reference() -> str:
    group = typer.main.get_command(app)
    root = typer.Context(group, info_name="turntap", **group.context_settings)
    contexts = [
        typer.Context(command, root, info_name=name)
        for name, command in group.commands.items()
        if not command.hidden
    ]
    index = [f"| [`{each.info_name}`](#{each.info_name}) | {_paragraphs(each)[0]} |" for each in contexts]
    blocks = [
        OPENING,
        "\n".join(["| command | what it does |", "|---|---|", *index]),
        *map(_section, contexts),
    ]
    return "\n\n".join(blocks) + "\n"


def _paragraphs(context: typer.Context) -> list[str]:
    return [" ".join(each.split()) for each in inspect.cleandoc(context.command.help).split("\n\n")]


def _section(context: typer.Context) -> str:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    paragraphs = [
        f"Example: `{each.removeprefix('Example: ')}`" if each.startswith("Example: ") else each
        for each in _paragraphs(context)
    ]
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [f"| `{_name(name)}` | {_meaning(meaning)} |" for name, meaning in records]
    table = "\n".join(["| argument or option | meaning |", "|---|---|", *rows])
    return "\n\n".join([f"## {context.info_name}", f"```\n{usage}\n```", *paragraphs, table])


def _name(name: str) -> str:
    """An argument loses the Python type that follows it."""
    shown = name if re.match(r"--?\w", name) else name.partition(" <")[0]
    return shown.replace("|", r"\|")


def _meaning(help_text: str) -> str:
    """Code spans stay code."""
    pieces = help_text.split("`")
    pieces[::2] = [" ".join(map(markdown_text, piece.split(" "))) for piece in pieces[::2]]
    return " ".join("`".join(pieces).split())


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
