"""The list of commands, and the entry point."""

import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from turntap.cli import (
    bench,
    compare,
    demo,
    diagnose,
    export,
    gate,
    import_,
    merge,
    mitm,
    playback,
    probe,
    prune,
    replay,
    report,
    run,
    runs,
    score,
    serve,
    show,
    shrink,
    suite,
    sweep,
    turns,
    ui,
)
from turntap.cli.output import tell
from turntap.cli.usage import Command, Verbose, explain
from turntap.errors import InputError, TurntapError
from turntap.version import __version__

app = typer.Typer(
    help="See what became of every tool call between your agent and its model server, and whose fault a failure is.",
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
app.command()(demo.demo)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(serve.serve)
app.command()(mitm.mitm)
app.command()(runs.runs)
app.command()(turns.turns)
app.command()(show.show)
app.command()(ui.ui)
app.command()(report.report)
app.command()(diagnose.diagnose)
app.command()(replay.replay)
app.command()(compare.compare)
app.command()(bench.bench)
app.command()(score.score)
app.command()(suite.suite)
app.command()(gate.gate)
app.command()(sweep.sweep)
app.command()(probe.probe)
app.command()(shrink.shrink)
app.command()(playback.playback)
app.command()(export.export)
app.command("import")(import_.import_)
app.command()(merge.merge)
app.command()(prune.prune)

for _command in app.registered_commands:
    _command.cls = Command
    # Given outright, a summary is wrapped in the list of commands, and not cut short.
    _command.short_help = (_command.callback.__doc__ or "").partition("\n")[0]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"turntap {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    pass


def _run() -> int:
    try:
        return app(sys.argv[1:] or ["--help"], prog_name="turntap", standalone_mode=False) or 0
    except typer.TyperException as mistake:
        raise InputError(explain(mistake)) from None


def main() -> None:
    try:
        sys.exit(_run())
    except TurntapError as error:
        tell(str(error))
        sys.exit(error.exit_status)
    except SystemExit as ending:
        if not isinstance(ending.__context__, BrokenPipeError):
            with suppress(BrokenPipeError):
                sys.stdout.flush()
                raise
        # The reader left, as `head` does. Typer would exit with 1, which says that a gate failed.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
