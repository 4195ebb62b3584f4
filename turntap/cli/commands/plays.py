"""`turntap plays`: lists a study's plays, and prints what the harness printed in them."""

from typing import Annotated

from typer import Argument, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import repeatable
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_message, print_records

_NO_PLAYS = "There is no finished play. `turntap study` makes them, and `turntap runs` lists the studies."
_NO_MATCH = "No play matches. Leave out --episode and --failed to list them all."


def plays(
    runs: Annotated[
        list[str] | None, Argument(metavar="RUN", help="A study, or RUN:ARM. [default: every study]")
    ] = None,
    episode: Annotated[
        list[str] | None, repeatable("ID", "Only this play: its label, its task, or its episode's id.")
    ] = None,
    failed: Annotated[bool, Option("--failed", help="Only the plays whose task failed.")] = False,
    full: options.Full = False,
    format_: options.Format = "table",
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """List a study's plays. With --full, also print the harness's output.

    Example: turntap plays paper:native --failed --full
    """
    from turntap.classify.plays import RESULT_FIELDS
    from turntap.render.plays import plays_markdown, print_outputs, print_plays
    from turntap.store.scope import Scope

    with open_database(db) as store:
        selections = store.select_all(runs, Scope.parse(None, None, episode, False))
        found = store.task_results(selections, with_output=full)
    chosen = [each for each in found if not (failed and each.succeeded)]
    if format_ in MARKDOWN_FORMATS:
        print(plays_markdown(chosen, with_output=full))
    elif format_ != "table":
        records = (each.record() | ({} if full else {"output": None}) for each in chosen)
        print_records(records, format_, "plays", RESULT_FIELDS)
    elif chosen:
        (print_outputs if full else print_plays)(make_console(), chosen)
    if not chosen:
        print_message(_NO_MATCH if found or episode else _NO_PLAYS)
