from typing import Annotated

import typer

from turntap.cli.formats import FormatOption, print_result
from turntap.cli.options import DEFAULT_DB, Db, opened


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The baseline: RUN or RUN:ARM.")],
    b: Annotated[str, typer.Argument(metavar="B", help="RUN or RUN:ARM. Each arm gets a comparison.")],
    form: FormatOption = "table",
    db: Db = DEFAULT_DB,
) -> None:
    """Show what changed from A to B, turn by turn where one is a replay.

    Example: turntap compare channels:native channels:text
    """
    from turntap.analysis.matchups import compare_runs
    from turntap.render.compare import comparisons_markdown, print_comparisons
    from turntap.render.rows import comparison_rows

    with opened(db) as store:
        made = compare_runs(store, store.select(a), store.select(b))
    doubts = [*made.warnings, *(warning for each in made.comparisons for warning in each.warnings)]
    print_result(
        form,
        table=lambda shown: print_comparisons(shown, made),
        markdown=lambda: comparisons_markdown(made),
        record=made.record,
        items="comparisons",
        rows=comparison_rows(made),
        asides=dict.fromkeys(warning.message for warning in doubts),
    )
