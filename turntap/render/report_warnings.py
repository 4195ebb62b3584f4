"""Shows the warnings of a report or a comparison, with each kind of warning stated once.

`subjects` names all the groups on show, so that a detail that holds for every one of them is not repeated.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console

from turntap.analysis.cautions import LOUD
from turntap.analysis.warnings import HEADLINES, ReportWarning
from turntap.render import markdown
from turntap.render.terminal import print_warning

_MAX_LINES = 4


def print_report_warnings(
    console: Console, warnings: Sequence[ReportWarning], subjects: Sequence[str] = ()
) -> None:
    if warnings:
        console.print()
    for code, lines in _lines_by_code(warnings, subjects):
        hidden = len(lines) - _MAX_LINES
        if hidden > 1 and code not in LOUD:
            lines = [*lines[:_MAX_LINES], f"and {hidden:,} more, listed by --format json"]
        print_warning(console, HEADLINES[code], lines, loud=code in LOUD)


def warnings_markdown(warnings: Sequence[ReportWarning], subjects: Sequence[str] = ()) -> str:
    return "\n".join(
        f"- **{markdown.paragraph(HEADLINES[code])}** {markdown.paragraph('; '.join(lines))}".rstrip()
        for code, lines in _lines_by_code(warnings, subjects)
    )


def _lines_by_code(
    warnings: Sequence[ReportWarning], subjects: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    for code, same_code in groupby(warnings, key=lambda warning: warning.code):
        detailed = [warning for warning in same_code if warning.detail]
        details = {warning.detail for warning in detailed}
        if code == "few_episodes" and len(detailed) > 1:  # common, and the table shows which
            yield code, [f"{len(detailed):,} of the {len(subjects):,} groups"]
        elif len(details) == 1 and {warning.subject for warning in detailed} == set(subjects):
            yield code, [("every group: " if len(subjects) > 1 else "") + details.pop()]
        else:
            yield code, [warning.particulars for warning in detailed]
