"""`turntap score`: scores a run of `bench` against its suite."""

from typing import Annotated

from typer import Argument

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_data, print_message


def score(
    run: Annotated[str, Argument(metavar="RUN", help="A run of `bench`, or RUN:ARM.")],
    provider: options.Provider = None,
    full: options.Full = False,
    format_: options.Format = "table",
    interval: options.Interval = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Score a run of `bench`: which calls were right, by case and by category.

    Example: turntap score nightly --format jsonl
    """
    from turntap.analysis.score_warnings import find_score_warnings
    from turntap.analysis.scoring import score_run
    from turntap.render.scores import print_scores, scores_markdown
    from turntap.suites.provider import load_provider

    tools = load_provider(provider) if provider else None
    with open_database(db) as store:
        scores = score_run(store, store.select(run), tools)
    if scores.redacted:
        print_message("This run is a redacted export, so its scores may be wrong. Score the original run.")
    if format_ == "table":
        print_scores(make_console(), scores, full=full)
    elif format_ in MARKDOWN_FORMATS:
        print(scores_markdown(scores, full=full))
    else:
        print_data(format_, scores.record, "cases", (each.message for each in find_score_warnings(scores)))
