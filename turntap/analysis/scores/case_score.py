"""The score of one pass through one case."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.suites.case import FailureTag
from turntap.suites.case_run import CaseRun, has_broken_attempt
from turntap.suites.execution import ExecutionFailure, ExecutionFailureKind, execute
from turntap.suites.matching import RoundMatch, match_round
from turntap.suites.provider import Provider
from turntap.wire.types import Json

_NATIVE_CHANNELS = ("native", "hint")  # on the others, calls are meant to come as text


@dataclass(slots=True, kw_only=True)
class CaseScore:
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
    arguments: int = 0
    repairs: list[str] = field(default_factory=list)
    executed: bool | None = None  # the executable score, where there is a provider
    fault: ExecutionFailure | None = None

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
            "arguments_checked": self.arguments,
            "repairs": self.repairs,
            "passed_executable": self.executed,
            "executable_failure": self.fault and self.fault.reason,
            "executable_evidence": self.fault and self.fault.evidence,
            "turn": self.turn.id,
            "turns": len(self.turns),
            "labels": self.labels,
            "suite": self.suite,
        }


def score_case_run(take: CaseRun, suite: str, provider: Provider | None = None) -> CaseScore:
    key, turns = take.key, [turn for _, turn in take.steps]
    row = CaseScore(
        case=key.id,
        category=key.category,
        arm=take.last.arm,
        repeat=take.last.repeat or 1,
        labels=key.labels,
        suite=suite,
        turn=take.last,
        turns=turns,
    )
    if lost := take.unanswered:
        why, evidence = _why_unanswered(lost)
        return replace(row, turn=lost, unanswered=why, evidence=[evidence])
    if not take.finished:
        return replace(
            row, unanswered="unfinished", evidence=["The run was stopped in the middle of this case."]
        )

    matches = [
        match_round(key, expected, take.calls_of(number), broken=has_broken_attempt(take.turns_of(number)))
        for number, expected in enumerate(key.expected)
    ]
    _grade(row, take, matches)
    if provider:
        row.fault = execute(provider, take, matches)
        row.executed = row.fault is None
    return row


def _grade(row: CaseScore, take: CaseRun, matches: Sequence[RoundMatch]) -> None:
    # A later round builds on the earlier ones, so only the first to go wrong is told.
    deciding = next((number for number, each in enumerate(matches) if each.misses), 0)
    misses = matches[deciding].misses
    row.turn = next(iter(take.turns_of(deciding)), take.last)
    row.failures = list(dict.fromkeys(miss.tag for miss in misses))
    row.evidence = [f"turn {deciding + 1}: " * (len(matches) > 1) + miss.evidence for miss in misses]
    last_key = take.steps[-1][0]
    row.passed = not misses and last_key.round == len(matches) - 1
    if last_key.max_steps > 1 and take.last.calls and not row.passed:
        row.evidence.append(f"still calling at the limit of {last_key.max_steps} steps")
        row.failures = row.failures or [FailureTag.EXTRA_CALL]
    if row.turn.channel in _NATIVE_CHANNELS:
        row.passed_native = row.passed and all(turn.outcome is not Outcome.TEXT_CALL for turn in row.turns)
    named = [each.names_right for each in matches if each.names_right is not None]
    row.names_right = all(named) if named else None
    row.arguments_right = sum(each.arguments_right for each in matches)
    row.arguments = sum(each.arguments for each in matches)
    calls = (call for turn in row.turns for call in turn.calls)
    row.repairs = list(dict.fromkeys(repair for call in calls for repair in call.repairs))


def _why_unanswered(turn: ClassifiedTurn) -> tuple[str, str]:
    if turn.outcome not in ANSWERED:
        return turn.outcome, turn.evidence
    hiding = next(each for each in turn.findings if not replace(turn, findings=[each]).measurable)
    return hiding.code, hiding.evidence


_MEANINGS = {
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


class ScoreGap(NamedTuple):
    code: str
    cases: list[str]
    meaning: str


def find_gaps(rows: Iterable[CaseScore]) -> list[ScoreGap]:
    found: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if row.passed and row.fault:
            drifted = row.fault.reason is ExecutionFailureKind.REFERENCE_FAILED
            found["catalog_or_provider" if drifted else "lenient_match"][row.case] = None
        elif row.executed and not row.passed:
            found["strict_suite"][row.case] = None
    return [
        ScoreGap(code, list(found[code]), meaning) for code, meaning in _MEANINGS.items() if code in found
    ]
