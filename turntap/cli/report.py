from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from turntap.analysis.by import By
from turntap.cli.formats import Format, format_option, print_result
from turntap.cli.options import DEFAULT_DB, Db, Runs, opened
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis.report import Report

Image = Literal["svg", "png", "pdf"]
ReportFormat = Literal[Format, "html", Image]
_IMAGES = get_args(Image)


def report(
    runs: Runs = None,
    by: Annotated[
        list[By] | None,
        typer.Option("--by", metavar="NAME", help=f"Group by one of {', '.join(By)}. May be repeated."),
    ] = None,
    form: Annotated[
        ReportFormat,
        format_option(ReportFormat, "html is one page with figures; the last three are figures."),
    ] = "table",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A file for html, or a folder for figures. [default: stdout]",
        ),
    ] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Count outcomes and measure rates, per run and arm.

    Example: turntap report nightly --format html --output nightly.html
    """
    from turntap.analysis.report import report_on

    if form == "table" and output and output.suffix.lower() == ".html":
        form = "html"
    _check(form, output, db)
    with opened(db) as store:
        selections = [store.select(spec) for spec in runs or ()]
        if form in get_args(Format):
            _print(report_on(store, selections, by or ()), form)
            return
        from turntap.analysis.diagnosis import diagnosis_of
        from turntap.cli.report_files import write_figures, write_page
        from turntap.render.charts.material import material_of

        material = material_of(store, selections, by or ())
        if output and form in _IMAGES:
            write_figures(material, form, output)
        else:
            write_page(material, diagnosis_of(store, selections), output)


def _check(form: str, output: Path | None, db: Path) -> None:
    if form in _IMAGES and not output:
        raise InputError(f"--format {form} makes a file for each figure. Name their folder with --output.")
    if output and form not in ("html", *_IMAGES):
        raise InputError(
            f"--output is for html, svg, png and pdf. Name one with --format, or redirect {form} with >."
        )
    if output and output.resolve() == db.resolve():
        raise InputError(f"{output} is the database. Give --output another name.")


def _print(made: "Report", form: str) -> None:
    from turntap.render.figures import nothing_to_report
    from turntap.render.report import print_report
    from turntap.render.report_markdown import report_markdown
    from turntap.render.rows import GROUP_COLUMNS, group_rows

    asides = [warning.message for warning in made.warnings]
    print_result(
        form,
        table=lambda shown: print_report(shown, made),
        markdown=lambda: report_markdown(made),
        record=made.record,
        items="groups",
        rows=group_rows(made),
        columns=GROUP_COLUMNS,
        asides=asides if made.groups else [*asides, nothing_to_report(made)],
    )
