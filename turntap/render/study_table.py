"""Shows a study's tables of model by channel: in the terminal, in Markdown and in LaTeX."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from turntap.analysis.study_rows import ABOUT_FAULTS, ABOUT_ROWS, about_rates, model_rows, table_title
from turntap.analysis.study_table import StudyTable, StudyTables
from turntap.render import latex, markdown
from turntap.render.terminal import GridRow, print_grid, print_prose
from turntap.render.warnings import print_report_warnings, warnings_markdown
from turntap.text import counted, one_line

_LABEL_WIDTH, _COLUMN_WIDTH = 23, 16


def _group_names(tables: Sequence[StudyTable]) -> list[str]:
    return [group.name for table in tables for group in table.groups]


def print_study_tables(console: Console, study: StudyTables) -> None:
    """Print each table, in several parts if its channels do not fit side by side."""
    fitting = max(1, (console.width - _LABEL_WIDTH) // _COLUMN_WIDTH)
    for table in study.tables:
        title = f"{table_title(table, study.tables)} · {counted(table.tasks, 'task')}"
        console.print(Text(one_line(title, 400), "bold"))
        for start in range(0, len(table.channels), fitting):
            channels = table.channels[start : start + fitting]
            rows = [
                GridRow(
                    label,
                    [Text(cell, "bold" if label == "task success" else "") for cell in cells],
                    (),
                    model,
                )
                for model in table.models
                for label, *cells in model_rows(table, model, channels, 0)
            ]
            print_grid(console, ["", *(f"{one_line(channel)}>" for channel in channels)], rows)
            console.print()
    if study.tables:
        print_prose(console, f"{about_rates()} {ABOUT_ROWS} {ABOUT_FAULTS}", "dim")
    print_report_warnings(console, study.warnings, _group_names(study.tables))


def _sections(table: StudyTable, digits: int) -> Iterator[list[list[str]]]:
    """Yield each model's rows, with its name beside the first."""
    for model in table.models:
        rows = model_rows(table, model, table.channels, digits)
        yield [["" if index else model, *row] for index, row in enumerate(rows)]


def _headings(table: StudyTable) -> list[str]:
    return ["model", "measure", *(f"{channel}>" for channel in table.channels)]


def study_markdown(study: StudyTables) -> str:
    blocks = []
    for table in study.tables:
        blocks.append(
            markdown.heading(3, f"{table_title(table, study.tables)}, {counted(table.tasks, 'task')}")
        )
        blocks.append(markdown.table(_headings(table), (row for rows in _sections(table, 1) for row in rows)))
    if study.tables:
        blocks.append(markdown.paragraph(about_rates(), ABOUT_ROWS, ABOUT_FAULTS))
    return markdown.document([*blocks, warnings_markdown(study.warnings, _group_names(study.tables))])


def study_latex(study: StudyTables) -> str:
    """Return a table for each server. The warnings go above them, as comments."""
    head = [latex.PREAMBLE_NOTE]
    for headline, alike in groupby(study.warnings, lambda warning: warning.headline):
        head.append(latex.comment(f"Warning: {headline}"))
        head += [latex.comment(each.subject_and_detail) for each in alike if each.code != "few_episodes"]
    blocks = ["\n".join(head)]
    for index, table in enumerate(study.tables):
        subject = f"Task success by model and channel on {table_title(table, study.tables)}"
        notes = "" if index else f" {ABOUT_ROWS} {ABOUT_FAULTS}"
        caption = f"{subject}, over {counted(table.tasks, 'task')}. {about_rates()}{notes}"
        blocks.append(latex.table(caption, _headings(table), _sections(table, 0)))
    return "\n\n".join(blocks)
