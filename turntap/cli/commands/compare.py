"""`turntap compare`: shows what changed between two runs or arms."""

from typing import Annotated

from typer import Argument

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_data


def compare(
    a: Annotated[str, Argument(metavar="A", help="The baseline: RUN or RUN:ARM.")],
    b: Annotated[str, Argument(metavar="B", help="RUN or RUN:ARM. Each of its arms is compared with A.")],
    provider: options.Provider = None,
    format_: options.Format = "table",
    interval: options.Interval = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Show what changed from run A to run B.

    If one replays the other, or both replay the same run, they are compared turn by turn. Two benches are
    compared case by case, with their scores, and two studies task by task, with their task success.

    Example: turntap compare channels:native channels:text
    """
    from turntap.analysis.compare.comparison import compare_runs
    from turntap.render.compare import comparisons_markdown, print_comparisons
    from turntap.render.csv_rows import comparison_rows
    from turntap.suites.provider import load_provider

    tools = load_provider(provider) if provider else None
    with open_database(db) as store:
        result = compare_runs(store, store.select(a), store.select(b), tools)
    if format_ == "table":
        print_comparisons(make_console(), result)
    elif format_ in MARKDOWN_FORMATS:
        print(comparisons_markdown(result))
    else:
        warnings = [*result.warnings, *(warning for each in result.comparisons for warning in each.warnings)]
        messages = dict.fromkeys(warning.message for warning in warnings)
        print_data(format_, result.record, "comparisons", messages, csv_rows=comparison_rows(result))
