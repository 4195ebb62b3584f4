import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.classify.verdict import Outcome
from turntap.cli.options import DEFAULT_DB, Db, Episodes, Findings, Outcomes, opened
from turntap.cli.output import Format, FormatOption, console, print_records, tell
from turntap.text import one_line

if TYPE_CHECKING:
    from turntap.classify.turn import Turn

_HEADINGS = f"{'episode':<12}{'turn':<12}{'outcome':<21}time  model, calls and faults"


def turns(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="RUN or RUN:ARM. [default: all runs]")
    ] = None,
    outcome: Outcomes = None,
    finding: Findings = None,
    episode: Episodes = None,
    form: FormatOption = Format.TABLE,
    db: Db = DEFAULT_DB,
) -> None:
    """List turns, in the order in which they began.

    Example: turntap turns baseline --outcome text_call --format jsonl
    """
    from turntap.classify.stack import Stack
    from turntap.classify.turn import Turn, TurnFilter

    wanted = TurnFilter(tuple(outcome or ()), tuple(finding or ()), tuple(episode or ()))
    with opened(db) as store:
        chosen = filter(wanted.accepts, store.turns([] if run is None else [store.select(run)]))
        if form is Format.TABLE:
            _print_lines(chosen)
        else:
            blank = Turn(id="", run="", arm="", episode="", stack=Stack(), outcome=Outcome.EMPTY)
            print_records((turn.record() for turn in chosen), form, "turns", fields=blank.record())


def _print_lines(chosen: "Iterable[Turn]") -> None:
    from turntap.classify.words import SHORT_ID, turn_line

    colour = console().is_terminal and not console().no_color
    title = None
    for turn in chosen:
        # A replay's arms follow one another, whereas a harness may switch models at every turn.
        its_title = turn.run if turn.source_turn is None else f"{turn.run}:{turn.arm}"
        if its_title != title:
            gap = "" if title is None else "\n"
            print(f"{gap}run {one_line(its_title)}\n{_HEADINGS}")
            title = its_title
        sys.stdout.write(f"{turn.episode[:SHORT_ID]}  {turn_line(turn, colour=colour)}\n")
    if title is None:
        tell("There are no such turns. `turntap runs` shows what was recorded.")
