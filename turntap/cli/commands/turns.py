"""`turntap turns`: lists turns, with optional filters."""

from itertools import chain
from typing import Annotated

from turntap.classify.verdict import Outcome
from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import option, repeatable
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_message, print_records


def turns(
    runs: options.Runs = None,
    outcome: options.Outcomes = None,
    finding: options.Findings = None,
    model: Annotated[
        list[str] | None, repeatable("M", "Only turns of the model with exactly this name.")
    ] = None,
    search: Annotated[
        str | None, option("PHRASE", "Only turns whose request or reply has this text, in any case.")
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    episode: options.Episodes = None,
    last: options.Last = False,
    format_: options.Format = "table",
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """List turns, in the order in which they began.

    Example: turntap turns baseline --outcome text_call --format jsonl
    """
    from turntap.analysis.turn_search import search_turns
    from turntap.analysis.warnings import unclassified_warning
    from turntap.classify.classified_turn import ClassifiedTurn, TurnFilter
    from turntap.classify.stack_info import StackInfo
    from turntap.render.listings import NO_TURNS, print_turns, turns_markdown
    from turntap.store.runs import shared_subset
    from turntap.store.scope import Scope

    scope = Scope.parse(since, until, episode, last).without_side_calls()
    wanted = TurnFilter(tuple(outcome or ()), tuple(finding or ()), tuple(model or ()))
    with open_database(db) as store:
        selections = store.select_all(runs, scope)
        incomplete = store.runs_with_unclassified(selections)
        for run in incomplete:
            print_message(unclassified_warning(run).message)
        matching = search_turns(store, selections, wanted, search)
        first = next(matching, None)
        chosen = chain([first] if first else [], matching)
        if format_ == "table":
            print_turns(make_console(), chosen)
        elif format_ in MARKDOWN_FORMATS:
            for line in turns_markdown(chosen):
                print(line)
        else:
            # A blank turn gives CSV its header even when no turn matches.
            blank = ClassifiedTurn(
                id="", run="", arm="", episode="", stack=StackInfo(), outcome=Outcome.EMPTY
            )
            print_records((turn.record() for turn in chosen), format_, "turns", list(blank.record()))
    subset = shared_subset(selections)
    if subset:
        print_message(subset.describe())
        if subset.turns and (outcome or finding or model or search):
            print_message("That count is from before the filters.")
    if first is not None or (subset and not subset.turns):
        return
    if outcome or finding or model:
        print_message("No turn matches. `turntap report` lists the outcomes, findings and models that occur.")
    elif search:
        print_message("No turn has that phrase in its request or its reply.")
    elif not incomplete:
        print_message(NO_TURNS)
