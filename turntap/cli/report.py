"""turntap report"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.analysis.by import By
from turntap.cli.extras import needing_extra
from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import Format, console, print_json, print_records, tell
from turntap.errors import InputError
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.analysis.diagnosis import Diagnoses
    from turntap.analysis.figures.images import Drawn
    from turntap.analysis.figures.material import Material
    from turntap.analysis.report import Report


class ReportFormat(StrEnum):
    """Those that are text alone."""

    TABLE = "table"
    MARKDOWN = "markdown"
    MD = "md"
    CSV = "csv"
    JSON = "json"


_IMAGES = ("svg", "png", "pdf")
AnyFormat = StrEnum("AnyFormat", [*ReportFormat, "html", *_IMAGES])  # type: ignore[misc]


def report(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="RUN", help="RUN or RUN:ARM. Default: every run.")
    ] = None,
    by: Annotated[
        list[By] | None,
        typer.Option("--by", metavar="WHAT", help=f"Group by one of {', '.join(By)}. May be repeated."),
    ] = None,
    form: Annotated[
        AnyFormat,
        typer.Option("--format", help="html is one page with figures; svg, png and pdf are figures."),
    ] = AnyFormat["table"],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="The page's file, or the figures' folder."),
    ] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Count outcomes and measure rates, per run and arm.

    Example: turntap report nightly --format html --output nightly.html
    """
    from turntap.analysis.diagnosis import diagnosis_of
    from turntap.analysis.figures.material import material_of
    from turntap.analysis.report import report_on

    _check(form, output, db)
    with opened(db) as store:
        selections = [store.select(spec) for spec in runs or ()]
        if form == "html":
            _write_page(material_of(store, selections, by or ()), diagnosis_of(store, selections), output)
        elif output:
            _write_figures(material_of(store, selections, by or ()), form, output)
        else:
            _print(report_on(store, selections, by or ()), ReportFormat(form))


def _check(form: str, output: Path | None, db: Path) -> None:
    if form in _IMAGES and not output:
        raise InputError(f"--format {form} makes a file for each figure. Name their folder with --output.")
    if output and form not in ("html", *_IMAGES):
        raise InputError(
            f"--output is for html, svg, png and pdf. Name one with --format, or redirect {form} with >."
        )
    if output and output.resolve() == db.resolve():
        raise InputError(f"{output} is the database. Give --output another name.")


def _print(made: "Report", form: ReportFormat) -> None:
    from turntap.cli.views.figures import nothing_to_report
    from turntap.cli.views.report import print_report
    from turntap.cli.views.report_files import report_markdown, report_rows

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


def _write_page(material: "Material", found: "Diagnoses", file: Path | None) -> None:
    from turntap.cli.views.report_html import report_html

    try:
        images, notes = _draw(material, "svg")
    except InputError as missing:
        images, notes = [], [f"No figures were drawn. {missing}"]
    page = report_html(material, found, images, notes).encode()
    if file:
        with _writing(file):
            file.write_bytes(page)
        tell(f"Wrote {file}.")
    else:
        sys.stdout.buffer.write(page)
    for note in notes:
        tell(note)


def _write_figures(material: "Material", form: str, folder: Path) -> None:
    from turntap.analysis.cautions import HEADLINES
    from turntap.cli.views.figures import nothing_to_report

    images, notes = _draw(material, form)
    if not images:
        raise InputError(nothing_to_report(material.report))
    files = {f"{image.name}.{form}": image.content for image in images}
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
    tell(f"Wrote {counted(len(files), 'figure')} to {folder}: {', '.join(files)}.")
    cautions = dict.fromkeys(HEADLINES[warning.code] for warning in material.report.warnings)
    for note in (*notes, *cautions):  # the figures have no place for them
        tell(note)


def _draw(material: "Material", form: str) -> "Drawn":
    with needing_extra("plots", "matplotlib"):
        from turntap.analysis.figures.images import draw
    return draw(material, form)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename or path}: {error.strerror}. Check --output."
        ) from None
