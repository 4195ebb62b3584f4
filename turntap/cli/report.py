"""turntap report"""

from enum import StrEnum
from typing import Annotated

import typer

from turntap.analysis.by import By
from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import Format, console, print_json, print_records, tell


class ReportFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    MD = "md"
    CSV = "csv"
    JSON = "json"


def report(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="RUN", help="RUN or RUN:ARM. Default: every run.")
    ] = None,
    by: Annotated[
        list[By] | None,
        typer.Option("--by", metavar="WHAT", help=f"Group by one of {', '.join(By)}. May be repeated."),
    ] = None,
    form: Annotated[ReportFormat, typer.Option("--format", help="How to print.")] = ReportFormat.TABLE,
    db: Db = DEFAULT_DB,
) -> None:
    """Count outcomes and measure rates, per run and arm.

    Example: turntap report nightly --format markdown
    """
    from turntap.analysis.report import report_on
    from turntap.cli.views.figures import nothing_to_report
    from turntap.cli.views.report import print_report
    from turntap.cli.views.report_files import report_markdown, report_rows

    with opened(db) as store:
        made = report_on(store, [store.select(spec) for spec in runs or ()], by or ())
    if form is ReportFormat.TABLE:
        print_report(console(), made)
    elif form is ReportFormat.JSON:
        print_json(made.record())
    elif form is ReportFormat.CSV:
        print_records(report_rows(made), Format.CSV, "groups")
        for warning in made.warnings:  # the rows have no place for them
            tell(warning.message)
        if not made.groups:
            tell(nothing_to_report(made))
    else:
        print(report_markdown(made))
