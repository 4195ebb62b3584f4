"""Words the rows of a study's table, for the terminal, Markdown, LaTeX and the viewer."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from turntap.analysis.interval_choice import name_intervals
from turntap.analysis.report.group import ReportGroup
from turntap.analysis.report.plays import PlayFault, ReportedPlay
from turntap.analysis.statistics import format_rate
from turntap.analysis.study_table import StudyTable
from turntap.classify.plays import PlayEnding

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
ABOUT_ROWS = (
    "A play is one start of the harness. It succeeds if the harness, or the study's check if it has one, exits "
    "with 0 in time. A turn is healthy if nothing went wrong in it. Fidelity is the share of replies that call "
    "an offered tool, so a closing answer counts against it. Call validity is the share of calling replies that "
    "fit their schemas. Neither is measured where the model never saw the tools."
)
ABOUT_FAULTS = (
    "A failed play is counted by the faults in its turns, the server's first. No fault seen does not prove that "
    "the model is to blame."
)


def model_rows(table: StudyTable, model: str, channels: Sequence[str], digits: int) -> Iterator[list[str]]:
    """Yield a model's rows: a label, and a cell for each channel. A count that is 0 in all of them has no row."""
    groups = [table.models[model].get(channel) for channel in channels]

    def row(label: str, cell: Callable[[ReportGroup], str], missing: str = "-") -> list[str]:
        return [label, *(cell(group) if group else missing for group in groups)]

    def rate(name: str, group: ReportGroup) -> str:
        return format_rate(getattr(group, name), digits)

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


def play_rows(play: ReportedPlay) -> list[str]:
    """Return the labels of the rows that count a play: how it ended, and why it failed if it did."""
    ending = _ENDINGS[play.result.ending]
    return [ending] if play.result.succeeded else [ending, _FAILURES[play.fault]]


def _count_tasks(group: ReportGroup) -> int:
    return len({play.result.task for play in group.plays})


def table_title(table: StudyTable, tables: Sequence[StudyTable]) -> str:
    stacks = ", ".join(table.stacks)
    server = table.upstream.rpartition("://")[2]
    title = stacks if stacks.startswith(f"{server} ") or stacks == server else f"{stacks} at {server}"
    return f"{table.run}: {title}" if len({each.run for each in tables}) > 1 else title


def about_rates() -> str:
    return f"Rates are means over tasks, with repeats averaged inside each, and {name_intervals()}."
