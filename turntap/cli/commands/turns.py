"""`turntap turns`: lists turns, with optional filters."""

from itertools import chain

from turntap.classify.verdict import Outcome
from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_message, print_records


def turns(
    runs: options.Runs = None,
    outcome: options.Outcomes = None,
    finding: options.Findings = None,
    episode: options.Episodes = None,
    format_: options.Format = "table",
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """List turns, in the order in which they began.

    Example: turntap turns baseline --outcome text_call --format jsonl
    """
    from turntap.analysis.warnings import unclassified_warning
    from turntap.classify.classified_turn import ClassifiedTurn, TurnFilter
    from turntap.classify.stack_info import StackInfo
    from turntap.render.listings import NO_TURNS, print_turns, turns_markdown

    wanted = TurnFilter(tuple(outcome or ()), tuple(finding or ()), tuple(episode or ()))
    with open_database(db) as store:
        selections = [store.select(spec) for spec in runs or ()]
        incomplete = store.runs_with_unclassified(selections)
        for run in incomplete:
            print_message(unclassified_warning(run).message)
        matching = filter(store.resolve_episodes(selections, wanted).accepts, store.turns(selections))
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
    if first is None and episode and not (outcome or finding):
        print_message("No episode has that label or id. `turntap report --by episode` lists them.")
    elif first is None and (outcome or finding):
        print_message("No turn matches. `turntap report` lists the outcomes and findings that occur.")
    elif first is None and not incomplete:
        print_message(NO_TURNS)
