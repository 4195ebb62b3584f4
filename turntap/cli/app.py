"""The list of commands, and the entry point."""

import sys
from typing import Annotated

import typer

from turntap import __version__
from turntap.cli import (
    bench,
    compare,
    demo,
    demo,
    diagnose,
    gate,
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
)
from turntap.cli.output import tell
from turntap.errors import TurntapError

app = typer.Typer(
    help="See what became of every tool call between your agent and its model server, and whose fault a failure is.",
    epilog="New here? Try `turntap demo`.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(demo.demo)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(serve.serve)
app.command()(runs.runs)
app.command()(turns.turns)
app.command()(show.show)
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
app.command()(prune.prune)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"turntap {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="turntap")
    except TurntapError as error:
        tell(str(error))
        sys.exit(error.exit_status)
