"""`turntap report`: prints outcomes and rates, or writes them as a page or as charts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from typer import Option

from turntap.analysis import GroupBy
from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import repeatable
from turntap.cli.output import (
    MARKDOWN_FORMATS,
    long_job_bar,
    make_console,
    print_long_json,
    print_message,
    print_records,
)
from turntap.cli.usage import require_extra
from turntap.errors import InputError
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.analysis.diagnosis.build import Diagnoses
    from turntap.analysis.report.build import Report, ReportBuilder
    from turntap.render.charts.data import ChartData, DrawnCharts

ImageFormat = Literal["svg", "png", "pdf"]
ReportFormat = Literal[options.StandardFormat, "latex", "html", ImageFormat]
_IMAGE_FORMATS = get_args(ImageFormat)
_DATA_FORMATS = ("json", "jsonl", "csv")
_MANY_GROUPS = 10_000
_OUTPUT_HELP = "A file for html, or a folder for charts. [default: stdout]"


def report(
    runs: options.Runs = None,
    since: options.Since = None,
    until: options.Until = None,
    episode: options.Episodes = None,
    last: options.Last = False,
    by: Annotated[list[GroupBy] | None, repeatable("NAME", f"Group by one of {', '.join(GroupBy)}.")] = None,
    format_: Annotated[
        ReportFormat, options.format_option(ReportFormat, "html is a page; the last three are charts.")
    ] = "table",
    output: Annotated[Path | None, Option("--output", "-o", metavar="PATH", help=_OUTPUT_HELP)] = None,
    interval: options.Interval = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Report the outcomes, rates and costs of each run and arm.

    Example: turntap report nightly --format html --output nightly.html
    """
    from turntap.analysis.report.build import open_report
    from turntap.store.scope import Scope

    scope = Scope.parse(since, until, episode, last)
    if format_ == "table" and output and output.suffix.lower() == ".html":
        format_ = "html"
    _check_output(format_, output, db)
    with open_database(db) as store:
        selections = store.select_all(runs, scope)
        with open_report(store, selections, by or ()) as builder:
            if format_ in _DATA_FORMATS:
                _print_data(builder, format_)
                return
            _warn_if_long(builder.size, format_)
            with long_job_bar(builder.size, "groups") as advance:
                result = builder.report(builder.groups(advance))
        if format_ not in ("html", *_IMAGE_FORMATS):
            _print_report(result, format_)
            return
        from turntap.analysis.diagnosis.build import diagnose_runs
        from turntap.render.charts.data import load_chart_data

        data = load_chart_data(store, selections, result)
        if output and format_ in _IMAGE_FORMATS:
            _write_charts(data, format_, output)
        else:
            _write_page(data, diagnose_runs(store, selections), output)


def _check_output(format_: str, output: Path | None, db: Path) -> None:
    if format_ in _IMAGE_FORMATS and not output:
        raise InputError(f"--format {format_} makes a file for each chart. Name their folder with --output.")
    if output and format_ not in ("html", *_IMAGE_FORMATS):
        advice = f"Choose one with --format, or redirect {format_} with >."
        raise InputError(f"--output is only for html, svg, png and pdf. {advice}")
    if output and output.resolve() == db.resolve():
        raise InputError(f"{output} is the database. Give --output another name.")


def _warn_if_long(groups: int, format_: str) -> None:
    if groups > _MANY_GROUPS:
        cost = f"The report has {groups:,} groups, and --format {format_} holds them all in memory."
        print_message(f"{cost} --format csv or jsonl is quicker, and so are fewer turns, as with --since 1d.")


def _print_data(builder: "ReportBuilder", format_: str) -> None:
    """Print each group as soon as it is counted."""
    from turntap.render.csv_rows import GROUP_COLUMNS, group_rows
    from turntap.render.metrics import explain_empty_report

    # On a terminal, the rows themselves show the progress.
    bar = nullcontext(lambda groups: None) if sys.stdout.isatty() else long_job_bar(builder.size, "groups")
    with bar as advance:
        groups = builder.groups(advance)
        records = group_rows(groups) if format_ == "csv" else (group.record() for group in groups)
        if format_ == "json":
            print_long_json(lambda: builder.report().record(), "groups", records)
            return
        print_records(records, format_, "groups", GROUP_COLUMNS)
    result = builder.report()
    for warning in result.warnings:
        print_message(warning.message)
    if builder.is_empty:
        print_message(explain_empty_report(result))


def _print_report(result: "Report", format_: str) -> None:
    from turntap.render.report import print_report, report_markdown
    from turntap.render.report_latex import report_latex

    if format_ == "table":
        print_report(make_console(), result)
    elif format_ in MARKDOWN_FORMATS:
        print(report_markdown(result))
    else:
        print(report_latex(result))
        for headline in dict.fromkeys(each.headline for each in result.warnings):
            print_message(headline)  # as a comment, it is easily missed


def _write_page(data: "ChartData", found: "Diagnoses", file: Path | None) -> None:
    from turntap.render.charts.data import DrawnCharts
    from turntap.render.report_html import report_html

    try:
        charts = _draw_charts(data, "svg")
    except InputError as missing_extra:
        charts = DrawnCharts([], [f"No charts were drawn. {missing_extra}"])
    page = report_html(data, found, charts).encode()
    if file:
        with _explain_write_errors(file):
            file.write_bytes(page)
        print_message(f"Wrote {file}.")
    else:
        sys.stdout.buffer.write(page)
    for note in charts.notes:
        print_message(note)


def _write_charts(data: "ChartData", format_: str, folder: Path) -> None:
    from turntap.render.metrics import explain_empty_report

    charts = _draw_charts(data, format_)
    if not charts.images:
        raise InputError(explain_empty_report(data.report))
    files = {f"{image.name}.{format_}": image.content for image in charts.images}
    with _explain_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
    print_message(f"Wrote {counted(len(files), 'chart')} to {folder}: {', '.join(files)}.")
    warnings = dict.fromkeys(warning.headline for warning in data.report.warnings)
    selected = [data.report.subset.describe()] if data.report.subset else []
    for message in (*charts.notes, *warnings, *selected):  # the charts have no place for them
        print_message(message)


def _draw_charts(data: "ChartData", format_: str) -> "DrawnCharts":
    with require_extra("plots", "matplotlib"):
        from turntap.render.charts.images import draw_charts
    return draw_charts(data, format_)


@contextmanager
def _explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"Cannot write {error.filename or path}: {error.strerror}."
        raise InputError(f"{problem} Check --output.") from None
