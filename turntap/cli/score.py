from enum import StrEnum
from typing import Annotated

import typer

from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import Format, console, print_json, print_records, tell
from turntap.text import counted

ProviderOption = Annotated[
    str | None,
    typer.Option(
        "--provider", metavar="MODULE:OBJECT", help="Run calls against these tools. Also FILE.py:OBJECT."
    ),
]


class ScoreFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"


def score(
    run: Annotated[str, typer.Argument(metavar="RUN", help="RUN or RUN:ARM, as `bench` made it.")],
    provider: ProviderOption = None,
    every: Annotated[bool, typer.Option("--all", help="List every miss, not only the first ten.")] = False,
    form: Annotated[ScoreFormat, typer.Option("--format", help="How to print.")] = ScoreFormat.TABLE,
    db: Db = DEFAULT_DB,
) -> None:
    """Say which calls were the right ones, by case and by category.

    Example: turntap score nightly --format jsonl
    """
    from turntap.analysis.scores import score_run
    from turntap.cli.views.scores import print_scores
    from turntap.cli.views.scores_markdown import scores_markdown
    from turntap.suites.loading import load_provider

    tools = load_provider(provider) if provider else None
    with opened(db) as store:
        scores = score_run(store, store.select(run), tools)
    if scores.redacted:
        tell("The run is from a redacted export, so its scores may be wrong. Score the original run.")
    if form is ScoreFormat.TABLE:
        print_scores(console(), scores, every=every)
    elif form is ScoreFormat.MARKDOWN:
        print(scores_markdown(scores, every=every))
    elif form is ScoreFormat.JSON:
        print_json(scores.record())
    else:
        print_records((row.record() for row in scores.rows), Format(form), "cases")
        if scores.missing:  # the rows have no place for these
            tell(f"The run has no turn for {counted(len(scores.missing), 'case')}. --format json lists them.")
        for drift in scores.drift or ():
            tell(f"catalog_drift: {drift.tool}: {drift.evidence}.")
