"""Writes docs/commands.md from the command line's own definitions."""

from pathlib import Path

import typer

from turntap.cli.app import COMMAND_GROUPS, app
from turntap.cli.usage import EXAMPLE_PREFIX
from turntap.text import markdown_text

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
OPENING = """\
# Commands

`python scripts/command_reference.py` writes this page from the command line's own help.

`turntap --version` prints the version, and `turntap --install-completion` makes your shell complete commands, options
and their choices. Later versions may add commands, options and fields. They remove and rename none. Tables, Markdown
and messages are for people, and may change.

Every command takes `--verbose`, before its name or among its own flags, and then writes a debug log to stderr.
`TURNTAP_LOG=debug` does the same, and `TURNTAP_LOG=info` logs only rare events. The log holds no credentials.

| exit status | meaning |
|---|---|
| 0 | Done. `run` gives its command's status. |
| 1 | A gate did not pass. |
| 2 | Wrong usage or input. One line on stderr says what to do. |
| 3 | The job could not be finished. |

Data goes to stdout, and messages to stderr. `runs`, `turns`, `report`, `diagnose`, `compare`, `score`, `gate`, `sweep`
and `probe` all take these formats:

| `--format` | prints |
|---|---|
| `table` | The default, for a terminal. `NO_COLOR=1` turns colour off. |
| `markdown`, `md` | The same, for an issue or a paper. |
| `json` | One object. Times are Unix seconds, durations are seconds, and rates run from 0 to 1. |
| `jsonl` | A line for each item of that object's main list. Warnings go to stderr. |
| `csv` | The same, as rows. A metric's parts are columns, such as `fidelity_ci_low`. Lists are JSON. |"""


def reference() -> str:
    """Return the whole page."""
    group = typer.main.get_command(app)
    root = typer.Context(group, info_name="turntap", **group.context_settings)
    contexts = [
        typer.Context(command, root, info_name=name)
        for name, command in group.commands.items()
        if not command.hidden
    ]
    summaries = {each.info_name: each.command.help_paragraphs()[0] for each in contexts}
    index = [_group_table(title, names, summaries) for title, names in COMMAND_GROUPS.items()]
    blocks = [OPENING, *index, *map(_command_section, contexts)]
    return "\n\n".join(blocks) + "\n"


def _group_table(title: str, names: tuple[str, ...], summaries: dict[str | None, str]) -> str:
    rows = [f"| [`{name}`](#{name}) | {summaries[name]} |" for name in names]
    return "\n".join([f"**{title}**\n", "| command | what it does |", "|---|---|", *rows])


def _command_section(context: typer.Context) -> str:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    paragraphs = [
        f"{EXAMPLE_PREFIX}`{each.removeprefix(EXAMPLE_PREFIX)}`" if each.startswith(EXAMPLE_PREFIX) else each
        for each in command.help_paragraphs()
    ]
    rows = [
        f"| `{_escape_name(name)}` | {_escape_help(meaning)} |"
        for name, meaning in command.parameter_help().items()
    ]
    table = "\n".join(["| argument or option | meaning |", "|---|---|", *rows])
    return "\n\n".join([f"## {context.info_name}", f"```\n{usage}\n```", *paragraphs, table])


def _escape_name(name: str) -> str:
    return name.replace("|", r"\|")


def _escape_help(help_text: str) -> str:
    """Escape help text for a Markdown table, but leave its code spans as code."""
    pieces = help_text.split("`")
    pieces[::2] = [" ".join(map(markdown_text, piece.split(" "))) for piece in pieces[::2]]
    return " ".join("`".join(pieces).split())


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
