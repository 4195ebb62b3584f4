"""Scores in words, the same in the terminal and in Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turntap.analysis.rates import Rate, percent
from turntap.analysis.scores import ALL, Group, Row, Scores
from turntap.analysis.scores.gaps import gaps
from turntap.classify.verdict import FindingCode
from turntap.render.figures import listed, with_interval
from turntap.text import counted

LEGEND = (
    "Means over cases, with 95% intervals. Native leaves out calls recovered from text. "
    "Tool and args are how often those match."
)
_FIRST_MISSES = 10
_MOST_NAMED = 5


class Note(NamedTuple):
    headline: str
    lines: Sequence[str]
    loud: bool = False


def headings(scores: Scores) -> list[str]:
    executable = ["executable>"] * (scores.drift is not None)
    return ["cases>", "score", *executable, "native>", "tool>", "args>"]


def cells(scores: Scores, group: Group) -> list[str]:
    scored = group.score.episodes if group.score else 0
    cases = f"{scored:,}" if scored == group.cases else f"{scored:,}/{group.cases:,}"
    executable = [group.executable_score] * (scores.drift is not None)
    rates = [*executable, group.native_score, group.name_match, group.argument_match]
    return [cases, with_interval(group.score), *map(_share, rates)]


def label(group: Group) -> str:
    return "all" if group.category is ALL else str(group.category)


def totals(scores: Scores) -> list[Group]:
    return [group for group in scores.groups if group.category is ALL]


def shown_groups(scores: Scores) -> list[Group]:
    """An arm's one category is its total too."""
    sizes = Counter(group.arm for group in scores.groups)
    return [group for group in scores.groups if group.category is not ALL or sizes[group.arm] > 2]


def misses(scores: Scores, *, every: bool) -> tuple[list[Row], str]:
    """A row for each case that an arm missed, and a line about those left out."""
    failed = {(row.arm, row.case): row for row in scores.rows if row.passed is False or row.fault}
    rows = list(failed.values())
    if every or len(rows) <= _FIRST_MISSES:
        return rows, ""
    return rows[:_FIRST_MISSES], f"and {len(rows) - _FIRST_MISSES:,} more, listed by --full"


def what_went_wrong(row: Row) -> tuple[str, str]:
    """Tags, and evidence."""
    if row.failures or not row.fault:
        return ", ".join(row.failures), "; ".join(row.evidence)
    return row.fault


def notes(scores: Scores) -> Iterator[Note]:
    def for_arms(texts: dict[str, str]) -> list[str]:
        return [f"{arm}: {text}" if len(totals(scores)) > 1 else text for arm, text in texts.items() if text]

    if lines := for_arms({group.arm: listed(group.unanswered) for group in totals(scores)}):
        advice = f"`turntap diagnose {scores.run}` says why."
        yield Note("The model gave no answer to some cases, so they are not scored", [*lines, advice], True)
    if lines := for_arms(
        {each.arm: counted(each.missing, "case") for each in totals(scores) if each.missing}
    ):
        yield Note("Some cases were never sent", [*lines, "The same `bench` command sends them."], True)
    if lines := for_arms({group.arm: _left_in_text(group) for group in totals(scores)}):
        yield Note("The stack left right calls in the text, where a harness would miss them", lines)
    cut = sum(row.passed is False and _was_cut(row) for row in scores.rows)
    if cut:
        yield Note("Replies were cut off", [f"{cut:,} of the cases that did not pass. Raise --max-tokens."])
    if scores.drift:
        yield Note("catalog_drift", [f"{each.tool}: {each.evidence}" for each in scores.drift], True)
    for gap in gaps(scores.rows):
        named = ", ".join(gap.cases[:_MOST_NAMED]) + ", …" * (len(gap.cases) > _MOST_NAMED)
        yield Note(
            f"The two scores differ on {counted(len(gap.cases), 'case')}: {gap.code}", [gap.meaning, named]
        )


def _was_cut(row: Row) -> bool:
    return any(
        finding.code is FindingCode.CUT_BY_MAX_TOKENS for turn in row.turns for finding in turn.findings
    )


def _left_in_text(group: Group) -> str:
    if not (group.score and group.native_score) or group.score.successes == group.native_score.successes:
        return ""
    return f"{_share(group.native_score)} native, {_share(group.score)} with them recovered"


def _share(rate: Rate | None) -> str:
    return percent(rate.episode_mean) if rate else "-"
