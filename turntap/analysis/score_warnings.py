"""The warnings that go with a run's scores, for the commands and for Python."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turntap.analysis.scoring import (
    ALL_CATEGORIES,
    NOT_SIMULATED,
    CaseScore,
    RunScores,
    ScoreGroup,
    find_gaps,
)
from turntap.analysis.statistics import percent
from turntap.channels.registry import BfclPromptChannel
from turntap.classify.catalogue import Blame, FindingCode
from turntap.suites import bfcl_package
from turntap.text import counted, format_counts, one_line

_MAX_CASES_NAMED = 5


class ScoreWarning(NamedTuple):
    """A reason not to take the scores as they stand."""

    headline: str
    lines: Sequence[str]
    loud: bool = False

    @property
    def message(self) -> str:
        """The whole warning, on one line."""
        return " ".join(line if line.endswith(".") else f"{line}." for line in (self.headline, *self.lines))


def find_score_warnings(scores: RunScores) -> Iterator[ScoreWarning]:
    totals = [group for group in scores.groups if group.category is ALL_CATEGORIES]

    def arm_lines(texts: dict[str, str]) -> list[str]:
        return [f"{arm}: {text}" if len(totals) > 1 else text for arm, text in texts.items() if text]

    unanswered = arm_lines({group.arm: _describe_unanswered(group) for group in totals})
    if unanswered:
        again = f"The same `bench` command with `--as {scores.run} --ask-again` sends them again."
        lines = [*unanswered, f"`turntap diagnose {scores.run}` says why.", again]
        headline = "The model gave no answer to some cases, so they are not scored"
        yield ScoreWarning(headline, lines, loud=True)
    yield from _find_simulator_warnings(scores)
    asked_again = arm_lines({group.arm: format_counts(group.asked_again) for group in totals})
    if asked_again:
        yield ScoreWarning("Some requests got no answer at first, and were asked again", asked_again)
    unsent = arm_lines({group.arm: counted(group.missing, "case") for group in totals if group.missing})
    if unsent:
        lines = [*unsent, "Run the same `bench` command again to send them."]
        yield ScoreWarning("Some cases were never sent", lines, loud=True)
    prompted = {row.arm for row in scores.case_scores if row.turn.channel == BfclPromptChannel.name}
    gaps = {group.arm: _describe_calls_in_text(group) for group in totals}
    other_forms = arm_lines({arm: text for arm, text in gaps.items() if arm in prompted})
    if other_forms:
        headline = "The model wrote right calls in a form that BFCL's Prompt mode does not read"
        yield ScoreWarning(headline, [*other_forms, "Set the native figure beside the leaderboard's."])
    in_text = arm_lines({arm: text for arm, text in gaps.items() if arm not in prompted})
    if in_text:
        headline = "The stack left right calls in the text, where a harness would miss them"
        yield ScoreWarning(headline, in_text)
    cut = sum(row.passed is False and _was_cut(row) for row in scores.case_scores)
    if cut:
        lines = [f"{cut:,} of the cases that did not pass. Raise --max-tokens."]
        yield ScoreWarning("Replies were cut off", lines)
    faults = arm_lines({group.arm: _describe_stack_faults(scores, group.arm) for group in totals})
    if faults:
        headline = (
            "Some cases that did not pass had a fault of the stack, so the model may be better than its score"
        )
        yield ScoreWarning(headline, [*faults, f"`turntap diagnose {scores.run}` says more."])
    if scores.drift:
        lines = [f"{each.tool}: {each.evidence}" for each in scores.drift]
        yield ScoreWarning("catalog_drift", lines, loud=True)
    for gap in find_gaps(scores.case_scores):
        named = ", ".join(gap.cases[:_MAX_CASES_NAMED]) + (", …" if len(gap.cases) > _MAX_CASES_NAMED else "")
        headline = f"The two scores differ on {counted(len(gap.cases), 'case')}: {gap.code}"
        yield ScoreWarning(headline, [gap.meaning, named])


def _find_simulator_warnings(scores: RunScores) -> Iterator[ScoreWarning]:
    rows = [row for row in scores.case_scores if row.unanswered == NOT_SIMULATED]
    if rows:
        reasons = list(dict.fromkeys(row.evidence[0] for row in rows))[:_MAX_CASES_NAMED]
        cases = counted(len({row.case for row in rows}), "multi-turn case")
        yield ScoreWarning(f"{cases} cannot be scored without BFCL's simulators", reasons, loud=True)
    decided = (row for row in scores.case_scores if row.passed is not None)
    versions = {one_line(str(version)) for row in decided if (version := row.labels.get(bfcl_package.NAME))}
    installed = versions and bfcl_package.installed_version()
    if installed and versions != {installed}:
        lines = [
            f"The run used {', '.join(sorted(versions))}, and {installed} is installed. Install the run's."
        ]
        yield ScoreWarning(
            f"Another version of {bfcl_package.NAME} scored the multi-turn cases", lines, loud=True
        )


def _describe_unanswered(group: ScoreGroup) -> str:
    return format_counts({why: count for why, count in group.unanswered.items() if why != NOT_SIMULATED})


def _describe_stack_faults(scores: RunScores, arm: str) -> str:
    failed = (row for row in scores.case_scores if row.arm == arm and row.passed is False)
    return format_counts(Counter(code for row in failed for code in _find_stack_faults(row)))


def _find_stack_faults(row: CaseScore) -> list[FindingCode]:
    """Return the findings by which the stack may have lost or changed one of the case's calls."""
    codes = {
        finding.code
        for turn in row.turns
        for finding in turn.findings
        if finding.blame is Blame.STACK
        and not (finding.code is FindingCode.FINISH_REASON_WRONG and turn.calls)  # the calls did arrive
    }
    return sorted(codes - {FindingCode.CUT_BY_MAX_TOKENS})  # which has a warning of its own


def _was_cut(row: CaseScore) -> bool:
    return any(each.code is FindingCode.CUT_BY_MAX_TOKENS for turn in row.turns for each in turn.findings)


def _describe_calls_in_text(group: ScoreGroup) -> str:
    if not (group.score and group.native_score) or group.score.successes == group.native_score.successes:
        return ""
    native, recovered = percent(group.native_score.episode_mean), percent(group.score.episode_mean)
    return f"{native} native, {recovered} with them recovered"
