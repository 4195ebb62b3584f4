"""Shows a result's warnings, those of one code together: in the terminal and in Markdown."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console

from turntap.analysis.warnings import ReportWarning
from turntap.render import markdown
from turntap.render.terminal import print_warning

_MAX_WARNING_LINES = 4


def print_report_warnings(
    console: Console, warnings: Sequence[ReportWarning], subjects: Sequence[str] = ()
) -> None:
    if warnings:
        console.print()
    for warning, lines in _group_by_code(warnings, subjects):
        hidden = len(lines) - _MAX_WARNING_LINES
        if hidden > 1 and not warning.blocking:
            lines = [*lines[:_MAX_WARNING_LINES], f"and {hidden:,} more, listed by --format json"]
        print_warning(console, warning.headline, lines, loud=warning.blocking)


def warnings_markdown(warnings: Sequence[ReportWarning], subjects: Sequence[str] = ()) -> str:
    return "\n".join(
        f"- **{markdown.paragraph(warning.headline)}** {markdown.paragraph('; '.join(lines))}".rstrip()
        for warning, lines in _group_by_code(warnings, subjects)
    )


def _group_by_code(
    warnings: Sequence[ReportWarning], subjects: Sequence[str]
) -> Iterator[tuple[ReportWarning, list[str]]]:
    """Yield the first warning of each code, with a line for each subject that has one.

    `subjects` names all the groups on show, so that a detail that holds for every one of them is not repeated.
    """
    for code, (first, *others) in groupby(warnings, key=lambda warning: warning.code):
        detailed = [warning for warning in (first, *others) if warning.detail]
        details = {warning.detail for warning in detailed}
        if code == "few_episodes" and len(detailed) > 1:  # common, and the table shows which
            yield first, [f"{len(detailed):,} of the {len(subjects):,} groups"]
        elif len(details) == 1 and {warning.subject for warning in detailed} == set(subjects):
            yield first, [("every group: " if len(subjects) > 1 else "") + details.pop()]
        else:
            yield first, [warning.subject_and_detail for warning in detailed]
