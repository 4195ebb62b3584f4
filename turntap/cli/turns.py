from itertools import chain

from turntap.classify.verdict import Outcome
from turntap.cli.formats import MARKDOWN, FormatOption, print_records
from turntap.cli.options import DEFAULT_DB, Db, Episodes, Findings, Outcomes, Runs, opened
from turntap.cli.output import NO_TURNS, console, tell


def turns(
    runs: Runs = None,
    outcome: Outcomes = None,
    finding: Findings = None,
    episode: Episodes = None,
    form: FormatOption = "table",
    db: Db = DEFAULT_DB,
) -> None:
    """List turns, in the order in which they began.

    Example: turntap turns baseline --outcome text_call --format jsonl
    """
    from turntap.classify.classified_turn import ClassifiedTurn, TurnFilter
    from turntap.classify.stack_info import StackInfo
    from turntap.render.turns import print_turns, turns_markdown

    wanted = TurnFilter(tuple(outcome or ()), tuple(finding or ()), tuple(episode or ()))
    with opened(db) as store:
        matching = filter(wanted.accepts, store.turns([store.select(spec) for spec in runs or ()]))
        first = next(matching, None)
        chosen = chain([first] if first else [], matching)
        if form == "table":
            print_turns(console(), chosen)
        elif form in MARKDOWN:
            for line in turns_markdown(chosen):
                print(line)
        else:
            blank = ClassifiedTurn(
                id="", run="", arm="", episode="", stack=StackInfo(), outcome=Outcome.EMPTY
            )
            print_records((turn.record() for turn in chosen), form, "turns", list(blank.record()))
    if first is None:
        narrowed = outcome or finding or episode
        tell("There are no such turns. `turntap report` counts what there is." if narrowed else NO_TURNS)
