"""Scoring one pass through one case, and what it means when its two scores disagree."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from turntap.channels.registry import get_channel
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.verdict import ANSWERED, Outcome, request_hiding_finding
from turntap.suites.case import FailureTag
from turntap.suites.case_run import CaseRun, has_broken_attempt
from turntap.suites.execution import ExecutionFailure, ExecutionFailureKind, execute_case
from turntap.suites.matching import RoundMatch, match_round
from turntap.suites.provider import Provider
from turntap.wire.types import Json

_GAP_MEANINGS = {
    "catalog_or_provider": (
        "The call was right, and even the reference does not run. That is not the model's fault: "
        "bring the advertised tools, the suite and the provider into line."
    ),
    "lenient_match": (
        "The call matched, and had another effect. Matching forgives a spelling that the tool does not, "
        "or order matters: give the parameter an enum, or make the tool accept it."
    ),
    "strict_suite": (
        "The calls did not match, and had the right effect. The model found another way, or made a harmless "
        "extra call: trust the executable score, or widen what the case accepts."
    ),
}


@dataclass(slots=True, kw_only=True)
class CaseScore:
    """The result of one case, on one arm, in one repeat."""

    case: str
    category: str
    arm: str
    repeat: int
    labels: Json
    suite: str  # the hash of the run's cases
    turn: ClassifiedTurn  # of several: the first unanswered, or else the first call of the round that decided
    turns: Sequence[ClassifiedTurn]

    passed: bool | None = None  # None: the model did not answer
    unanswered: str | None = None  # why not: an outcome, a finding, or `unfinished`
    failures: Sequence[FailureTag] = ()
    evidence: Sequence[str] = ()
    passed_native: bool | None = None  # with no call recovered from text
    names_right: bool | None = None
    arguments_right: int = 0
    arguments_checked: int = 0
    repairs: list[str] = field(default_factory=list)
    passed_executable: bool | None = None  # None: there was no provider
    execution_failure: ExecutionFailure | None = None

    @property
    def outcome(self) -> Outcome:
        return self.turn.outcome

    def record(self) -> Json:
        return {
            "case": self.case,
            "category": self.category,
            "run": self.turn.run,
            "arm": self.arm,
            "repeat": self.repeat,
            "outcome": self.outcome,
            "passed": self.passed,
            "failures": list(self.failures),
            "evidence": list(self.evidence),
            "unanswered": self.unanswered,
            "passed_native": self.passed_native,
            "names_right": self.names_right,
            "arguments_right": self.arguments_right,
            "arguments_checked": self.arguments_checked,
            "repairs": self.repairs,
            "passed_executable": self.passed_executable,
            "executable_failure": self.execution_failure and self.execution_failure.reason,
            "executable_evidence": self.execution_failure and self.execution_failure.evidence,
            "turn": self.turn.id,
            "turns": len(self.turns),
            "labels": self.labels,
            "suite": self.suite,
        }


class ScoreGap(NamedTuple):
    """The cases on which the AST score and the executable score disagree in one way."""

    code: str
    cases: list[str]
    meaning: str


def score_case_run(case_run: CaseRun, suite: str, provider: Provider | None = None) -> CaseScore:
    """Match the calls against the answer key, and run them too if there is a provider."""
    key = case_run.key
    score = CaseScore(
        case=key.id,
        category=key.category,
        arm=case_run.last.arm,
        repeat=case_run.last.repeat or 1,
        labels=key.labels,
        suite=suite,
        turn=case_run.last,
        turns=[turn for _, turn in case_run.steps],
    )
    turn = case_run.unanswered
    if turn:
        finding = request_hiding_finding(turn.findings)
        if finding and turn.outcome in ANSWERED:
            return replace(score, turn=turn, unanswered=finding.code, evidence=[finding.evidence])
        return replace(score, turn=turn, unanswered=turn.outcome, evidence=[turn.evidence])
    if not case_run.finished:
        evidence = "The run was stopped in the middle of this case."
        return replace(score, unanswered="unfinished", evidence=[evidence])

    matches = []
    for number, expected in enumerate(key.expected):
        broken = has_broken_attempt(case_run.round_turns(number))
        matches.append(match_round(key, expected, case_run.round_calls(number), broken=broken))
    _fill_ast_score(score, case_run, matches)
    if provider:
        score.execution_failure = execute_case(provider, case_run, matches)
        score.passed_executable = score.execution_failure is None
    return score


def _fill_ast_score(score: CaseScore, case_run: CaseRun, matches: Sequence[RoundMatch]) -> None:
    # A later round builds on the earlier ones, so only the first to go wrong is reported.
    deciding = next((number for number, match in enumerate(matches) if match.mismatches), 0)
    mismatches = matches[deciding].mismatches
    score.turn = next(iter(case_run.round_turns(deciding)), case_run.last)
    score.failures = list(dict.fromkeys(mismatch.tag for mismatch in mismatches))
    prefix = f"turn {deciding + 1}: " if len(matches) > 1 else ""
    score.evidence = [prefix + mismatch.evidence for mismatch in mismatches]
    last_key, last_turn = case_run.steps[-1]
    score.passed = not mismatches and last_key.round == len(matches) - 1
    if last_key.max_steps > 1 and last_turn.calls and not score.passed:
        score.evidence.append(f"still calling at the limit of {last_key.max_steps} steps")
        score.failures = score.failures or [FailureTag.EXTRA_CALL]
    if get_channel(score.turn.channel).returns_native_calls:
        score.passed_native = score.passed and Outcome.TEXT_CALL not in (turn.outcome for turn in score.turns)
    names_right = [match.names_right for match in matches if match.names_right is not None]
    score.names_right = all(names_right) if names_right else None
    score.arguments_right = sum(match.arguments_right for match in matches)
    score.arguments_checked = sum(match.arguments_checked for match in matches)
    calls = (call for turn in score.turns for call in turn.calls)
    score.repairs = list(dict.fromkeys(repair for call in calls for repair in call.repairs))


def find_gaps(scores: Iterable[CaseScore]) -> list[ScoreGap]:
    """Group the cases that pass by one score and fail by the other."""
    cases: defaultdict[str, dict[str, None]] = defaultdict(dict)  # each an ordered set
    for score in scores:
        if score.passed and score.execution_failure:
            reference_failed = score.execution_failure.reason is ExecutionFailureKind.REFERENCE_FAILED
            cases["catalog_or_provider" if reference_failed else "lenient_match"][score.case] = None
        elif score.passed_executable and not score.passed:
            cases["strict_suite"][score.case] = None
    return [ScoreGap(code, list(cases[code]), text) for code, text in _GAP_MEANINGS.items() if code in cases]
