"""The entry point: lists the commands, and turns errors into one line and an exit status."""

import signal
import sys
from contextlib import suppress
from importlib import import_module
from keyword import iskeyword
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from turntap.cli.output import print_message
from turntap.cli.usage import TurntapCommand, Verbose, explain_usage_error
from turntap.errors import InputError, TurntapError
from turntap.version import __version__

# In the order of the help. Each is the function of that name, in the module of that name in `commands`.
COMMAND_GROUPS = {
    "Record an agent": ("demo", "run", "serve", "mitm"),
    "See what happened": ("ui", "runs", "turns", "show", "report"),
    "Find the cause, and test a fix": ("diagnose", "prompt", "probe", "shrink", "replay", "compare"),
    "Measure a model": ("bench", "score", "suite", "sweep", "study", "plays"),
    "Test in CI": ("gate", "playback"),
    "Share and clean up recordings": ("export", "import", "merge", "prune"),
}
COMMAND_NAMES = tuple(name for names in COMMAND_GROUPS.values() for name in names)


class _GroupedCommands(TyperGroup):
    """Lists the commands under what a user wants to do."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMAND_NAMES))  # so that the sections line up
        with formatter.section("Commands"):
            for title, names in COMMAND_GROUPS.items():
                rows = [(name.ljust(width), self.commands[name].short_help) for name in names]
                with formatter.section(title):
                    formatter.write_dl(rows)


app = typer.Typer(
    cls=_GroupedCommands,
    help="Record the tool calls between your agent and its model server, and find out why they fail.",
    epilog="New here? Try `turntap demo`.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        # Left at None, Typer's own flags make it import pydantic before any command's --help.
        "default_map": {"help": False, "install_completion": False, "show_completion": False},
    },
)


def _add_command(name: str) -> None:
    identifier = f"{name}_" if iskeyword(name) else name
    function = getattr(import_module(f"turntap.cli.commands.{identifier}"), identifier)
    summary, _, _ = (function.__doc__ or "").partition("\n")  # or Typer would cut it short
    settings = {"allow_interspersed_args": name not in ("run", "study")}  # flags after COMMAND are its own
    app.command(name, cls=TurntapCommand, short_help=summary, context_settings=settings)(function)


for _name in COMMAND_NAMES:
    _add_command(_name)


def _print_version(given: bool) -> None:
    if given:
        print(f"turntap {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")


@app.callback()
def _global_options(version: Annotated[bool, _VERSION] = False, verbose: Verbose = False) -> None:
    """Declare the options that come before a command's name. Their callbacks do the work."""


def _run_command() -> int:
    try:
        return app(sys.argv[1:] or ["--help"], prog_name="turntap", standalone_mode=False) or 0
    except typer.TyperException as error:
        raise InputError(explain_usage_error(error)) from None


def main() -> None:
    try:
        sys.exit(_run_command())
    except TurntapError as error:
        print_message(str(error))
        sys.exit(error.exit_status)
    except SystemExit as exit_:
        if not isinstance(exit_.__context__, BrokenPipeError):
            with suppress(BrokenPipeError):
                sys.stdout.flush()
                raise
        # The pipe was closed, as by `head`. Typer would exit with 1, which means that a gate failed.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
