"""turntap compare"""

from enum import StrEnum
from typing import Annotated

import typer

from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import console, print_json


class CompareFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    MD = "md"
    JSON = "json"


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The baseline: RUN or RUN:ARM.")],
    b: Annotated[str, typer.Argument(metavar="B", help="RUN or RUN:ARM. Each arm gets a comparison.")],
    form: Annotated[CompareFormat, typer.Option("--format", help="How to print.")] = CompareFormat.TABLE,
    db: Db = DEFAULT_DB,
) -> None:
    """Show what changed from A to B, turn by turn where one is a replay.

    Example: turntap compare channels:native channels:text
    """
    from turntap.analysis.matchups import compare_runs
    from turntap.cli.views.compare import comparisons_markdown, print_comparisons

    with opened(db) as store:
        made = compare_runs(store, store.select(a), store.select(b))
    if form is CompareFormat.TABLE:
        print_comparisons(console(), made)
    elif form is CompareFormat.JSON:
        print_json(made.record())
    else:
        print(comparisons_markdown(made))
