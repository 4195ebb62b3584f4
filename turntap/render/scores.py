"""Shows a suite's scores and its missed cases, in the terminal and in Markdown."""

from collections import Counter

from rich.console import Console
from rich.text import Text

from turntap.analysis.score_warnings import find_score_warnings
from turntap.analysis.scoring import (
    ALL_CATEGORIES,
    CaseScore,
    RunScores,
    ScoreGroup,
)
from turntap.analysis.statistics import Rate, format_rate, percent
from turntap.classify.describe import SHORT_ID
from turntap.render import markdown
from turntap.render.terminal import FAULT_STYLE, GridRow, print_grid, print_prose, print_warning, style_counts
from turntap.text import one_line

_LEGEND = (
    "Means over cases, with 95% intervals. Native leaves out calls recovered from text. "
    "Tool and args show how often the tool and its arguments were right."
)
_MAX_MISSES = 10  # without --full


def print_score_summary(console: Console, scores: RunScores) -> None:
    """Print the table and its warnings, as `bench` does when it ends."""
    _print_table(console, scores)
    _print_warnings(console, scores)
    if _find_misses(scores):
        console.print()
        print_prose(console, f"`turntap score {scores.run}` lists the misses.", "dim")


def print_scores(console: Console, scores: RunScores, *, full: bool) -> None:
    _print_table(console, scores)
    print_prose(console, _LEGEND, "dim")
    totals = _arm_totals(scores)
    tallies = [
        GridRow(label, items=style_counts(counts), section=group.arm if len(totals) > 1 else "")
        for group in totals
        for label, counts in (("failures", group.failures), ("repairs", group.repairs))
        if counts
    ]
    if tallies:
        console.print()
        print_grid(console, ("",), tallies)
    _print_misses(console, scores, full)
    _print_warnings(console, scores)


def scores_markdown(scores: RunScores, *, full: bool) -> str:
    rows = ([group.arm, category_label(group), *_cells(scores, group)] for group in _shown_groups(scores))
    table = markdown.table(["arm", "category", *_headings(scores)], rows)
    blocks = [markdown.heading(1, f"Scores of {scores.run}"), table, markdown.paragraph(_LEGEND)]
    misses, more = _shown_misses(scores, full)
    if misses:
        rows = ([row.arm, row.case, _miss_tags(row), _miss_evidence(row)] for row in misses)
        table = markdown.table(["arm", "case", "failures", "evidence"], rows)
        blocks += [markdown.heading(2, "Misses"), table, markdown.paragraph(more)]
    for warning in find_score_warnings(scores):
        items = "\n".join(f"- {markdown.prose(line)}" for line in warning.lines)
        blocks += [markdown.heading(2, warning.headline), items]
    return markdown.document(blocks)


def category_label(group: ScoreGroup) -> str:
    return "all" if group.category is ALL_CATEGORIES else str(group.category)


def _print_table(console: Console, scores: RunScores) -> None:
    rows = []
    for group in _shown_groups(scores):
        cases, score, *rates = _cells(scores, group)
        if group.score:  # so that the percent signs line up
            score = " " * (3 - score.index("%")) + score
        style = "bold" if group.category is ALL_CATEGORIES else ""
        cells = [Text(cell, style) for cell in (cases, score, *rates)]
        rows.append(GridRow(category_label(group), cells, section=group.arm))
    print_grid(console, ("", *_headings(scores)), rows)


def _print_misses(console: Console, scores: RunScores, full: bool) -> None:
    rows, more = _shown_misses(scores, full)
    if not rows:
        return
    console.print("\nMisses", style="bold")
    arm = None if len(_arm_totals(scores)) > 1 else rows[0].arm  # a lone arm needs no title
    for row in rows:
        if row.arm != arm:
            arm = row.arm
            console.print(Text(one_line(arm, 400), "blue"))
        turn_id, tags = (row.turn.id[:SHORT_ID], "dim"), (_miss_tags(row), FAULT_STYLE)
        console.print(Text.assemble("  ", turn_id, "  ", one_line(row.case), "  ", tags), soft_wrap=True)
        print_prose(console, _miss_evidence(row), label=" " * (SHORT_ID + 4))
    print_prose(console, more, "dim", label="  ")


def _print_warnings(console: Console, scores: RunScores) -> None:
    for index, warning in enumerate(find_score_warnings(scores)):
        if index == 0:
            console.print()
        print_warning(console, warning.headline, warning.lines, loud=warning.loud)


def _headings(scores: RunScores) -> list[str]:
    executable = [] if scores.drift is None else ["executable>"]
    return ["cases>", "score", *executable, "native>", "tool>", "args>"]


def _cells(scores: RunScores, group: ScoreGroup) -> list[str]:
    scored = group.score.episodes if group.score else 0
    cases = f"{scored:,}" if scored == group.cases else f"{scored:,}/{group.cases:,}"
    executable = [] if scores.drift is None else [group.executable_score]
    rates = [*executable, group.native_score, group.name_match, group.argument_match]
    return [cases, format_rate(group.score), *map(_format_mean, rates)]


def _format_mean(rate: Rate | None) -> str:
    return percent(rate.episode_mean) if rate else "-"


def _arm_totals(scores: RunScores) -> list[ScoreGroup]:
    return [group for group in scores.groups if group.category is ALL_CATEGORIES]


def _shown_groups(scores: RunScores) -> list[ScoreGroup]:
    """Return the groups, without the total of an arm that has only one category."""
    sizes = Counter(group.arm for group in scores.groups)
    return [group for group in scores.groups if group.category is not ALL_CATEGORIES or sizes[group.arm] > 2]


def _find_misses(scores: RunScores) -> list[CaseScore]:
    """Return one row for each case that an arm missed, however often it was repeated."""
    missed = (row for row in scores.case_scores if row.passed is False or row.execution_failure)
    return list({(row.arm, row.case): row for row in missed}.values())


def _shown_misses(scores: RunScores, full: bool) -> tuple[list[CaseScore], str]:
    """Return the misses to show, and a line about any that are left out."""
    rows = _find_misses(scores)
    if full or len(rows) <= _MAX_MISSES:
        return rows, ""
    return rows[:_MAX_MISSES], f"and {len(rows) - _MAX_MISSES:,} more, listed by --full"


def _miss_tags(row: CaseScore) -> str:
    failure = row.execution_failure
    return failure.reason if failure and not row.failures else ", ".join(row.failures)


def _miss_evidence(row: CaseScore) -> str:
    failure = row.execution_failure
    return failure.evidence if failure and not row.failures else "; ".join(row.evidence)
