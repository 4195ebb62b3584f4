"""Shows a study's tables of model by channel: in the terminal, in Markdown and in LaTeX."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from rich.console import Console
from rich.text import Text

from turntap.analysis.interval_choice import name_intervals
from turntap.analysis.report.group import ReportGroup
from turntap.analysis.report.plays import PlayFault
from turntap.analysis.study_table import StudyTable, StudyTables
from turntap.classify.plays import PlayEnding
from turntap.render import latex, markdown, metrics
from turntap.render.terminal import GridRow, print_grid, print_prose
from turntap.render.warnings import print_report_warnings, warnings_markdown
from turntap.text import counted, one_line

_RATES = {
    "task success": "task_success",
    "healthy turns": "healthy",
    "fidelity": "fidelity",
    "call validity": "call_validity",
}
_ENDINGS = {ending: f"ended: {ending.replace('_', ' ')}" for ending in PlayEnding}
_FAILURES = {
    PlayFault.STACK: "failed: server fault",
    PlayFault.OTHER: "failed: other fault",
    PlayFault.MODEL: "failed: model fault",
    PlayFault.TURN_CAP: "failed: turn cap",
    PlayFault.TIMED_OUT: "failed: timed out",
    PlayFault.NO_REQUEST: "failed: no request",
    PlayFault.NONE_SEEN: "failed: no fault seen",
}
_NOT_PLAYED = "not played"
_LABEL_WIDTH, _COLUMN_WIDTH = 23, 16
_ABOUT_ROWS = (
    "A play is one start of the harness. It succeeds if the harness, or the study's check if it has one, exits "
    "with 0 in time. A turn is healthy if nothing went wrong in it. Fidelity is the share of replies that call "
    "an offered tool, so a closing answer counts against it. Call validity is the share of calling replies that "
    "fit their schemas. Neither is measured where the model never saw the tools."
)
_ABOUT_FAULTS = (
    "A failed play is counted by the faults in its turns, the server's first. No fault seen does not prove that "
    "the model is to blame."
)


def _model_rows(table: StudyTable, model: str, channels: Sequence[str], digits: int) -> Iterator[list[str]]:
    """Yield a model's rows: a label, and a cell for each channel. A count that is 0 in all of them has no row."""
    groups = [table.models[model].get(channel) for channel in channels]

    def row(label: str, cell: Callable[[ReportGroup], str], missing: str = "-") -> list[str]:
        return [label, *(cell(group) if group else missing for group in groups)]

    def rate(name: str, group: ReportGroup) -> str:
        return metrics.format_rate(getattr(group, name), digits)

    def count(name: str, key: str, group: ReportGroup) -> str:
        return f"{getattr(group, name)[key]:,}"

    for label, name in _RATES.items():
        yield row(label, partial(rate, name), _NOT_PLAYED if name == "task_success" else "-")
    if any(_count_tasks(group) < table.tasks for group in groups if group):
        yield row("tasks played", lambda group: f"{_count_tasks(group):,} of {table.tasks:,}")
    yield row("plays", lambda group: f"{len(group.plays):,}")
    counts = [row(label, partial(count, "endings", key)) for key, label in _ENDINGS.items()]
    counts += [row(label, partial(count, "failed_plays", key)) for key, label in _FAILURES.items()]
    yield from (cells for cells in counts if set(cells[1:]) - {"0", "-"})


def _count_tasks(group: ReportGroup) -> int:
    return len({play.result.task for play in group.plays})


def _title(table: StudyTable, tables: Sequence[StudyTable]) -> str:
    stacks = ", ".join(table.stacks)
    server = table.upstream.rpartition("://")[2]
    title = stacks if stacks.startswith(f"{server} ") or stacks == server else f"{stacks} at {server}"
    return f"{table.run}: {title}" if len({each.run for each in tables}) > 1 else title


def _group_names(tables: Sequence[StudyTable]) -> list[str]:
    return [group.name for table in tables for group in table.groups]


def print_study_tables(console: Console, study: StudyTables) -> None:
    """Print each table, in several parts if its channels do not fit side by side."""
    fitting = max(1, (console.width - _LABEL_WIDTH) // _COLUMN_WIDTH)
    for table in study.tables:
        title = f"{_title(table, study.tables)} · {counted(table.tasks, 'task')}"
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
                for label, *cells in _model_rows(table, model, channels, 0)
            ]
            print_grid(console, ["", *(f"{one_line(channel)}>" for channel in channels)], rows)
            console.print()
    if study.tables:
        print_prose(console, f"{_about_rates()} {_ABOUT_ROWS} {_ABOUT_FAULTS}", "dim")
    print_report_warnings(console, study.warnings, _group_names(study.tables))


def _about_rates() -> str:
    return f"Rates are means over tasks, with repeats averaged inside each, and {name_intervals()}."


def _sections(table: StudyTable, digits: int) -> Iterator[list[list[str]]]:
    """Yield each model's rows, with its name beside the first."""
    for model in table.models:
        rows = _model_rows(table, model, table.channels, digits)
        yield [["" if index else model, *row] for index, row in enumerate(rows)]


def _headings(table: StudyTable) -> list[str]:
    return ["model", "measure", *(f"{channel}>" for channel in table.channels)]


def study_markdown(study: StudyTables) -> str:
    blocks = []
    for table in study.tables:
        blocks.append(markdown.heading(3, f"{_title(table, study.tables)}, {counted(table.tasks, 'task')}"))
        blocks.append(markdown.table(_headings(table), (row for rows in _sections(table, 1) for row in rows)))
    if study.tables:
        blocks.append(markdown.paragraph(_about_rates(), _ABOUT_ROWS, _ABOUT_FAULTS))
    return markdown.document([*blocks, warnings_markdown(study.warnings, _group_names(study.tables))])


def study_latex(study: StudyTables) -> str:
    """Return a table for each server. The warnings go above them, as comments."""
    head = [latex.PREAMBLE_NOTE]
    for headline, alike in groupby(study.warnings, lambda warning: warning.headline):
        head.append(latex.comment(f"Warning: {headline}"))
        head += [latex.comment(each.subject_and_detail) for each in alike if each.code != "few_episodes"]
    blocks = ["\n".join(head)]
    for index, table in enumerate(study.tables):
        subject = f"Task success by model and channel on {_title(table, study.tables)}"
        notes = "" if index else f" {_ABOUT_ROWS} {_ABOUT_FAULTS}"
        caption = f"{subject}, over {counted(table.tasks, 'task')}. {_about_rates()}{notes}"
        blocks.append(latex.table(caption, _headings(table), _sections(table, 0)))
    return "\n\n".join(blocks)
