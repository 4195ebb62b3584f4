"""Decides a turn's final verdict, from its attempts and from the turns around it."""

from dataclasses import replace
from typing import NamedTuple

from turntap.classify.catalogue import Blame, Cause, FindingCode, Rank
from turntap.classify.episode.detectors import DETECTORS, TurnFacts
from turntap.classify.episode.neighbours import (
    detect_since_previous,
    explain_by_previous,
    explain_by_retries,
    is_disproved,
)
from turntap.classify.rewritten_ids import explains_outcome, find_rewritten_ids
from turntap.classify.verdict import ANSWERED, RESENT, SUPERSEDED, Finding, Outcome, request_hiding_finding

GIVEN_UP = {
    "outcome": Outcome.TIMEOUT,
    "cause": Cause.CLIENT_TIMEOUT,
    "blame": Blame.UNKNOWN,
    "evidence": "The client hung up and then retried.",
}
"""What a cancelled attempt turns out to be, once it is retried. Such an attempt never decides its turn."""
_ONCE_RETRIED: dict[str, str] = {Outcome.CANCELLED: GIVEN_UP["outcome"], SUPERSEDED: Outcome.CANCELLED}
_BLAMING_RANKS = frozenset(rank for rank in Rank if rank.is_fault) - {Rank.VALID_CALL_LOST}


class TurnVerdict(NamedTuple):
    """The parts of a turn's verdict that may differ from its deciding attempt's."""

    outcome: Outcome
    evidence: str
    guess: bool
    blame: Blame | None
    reason: str | None
    where: str | None
    findings: list[Finding]
    attempt_outcomes: list[str]
    provisional: bool  # a retry may still come


def decide_turn(turn: TurnFacts) -> TurnVerdict:
    turn = _explain_failure(turn)
    findings = _find_all(turn)
    *retried, last = turn.attempt_outcomes
    outcomes = [*(_ONCE_RETRIED.get(each, each) for each in retried), last]
    blame = _reassign_blame(turn, findings)
    verdict = TurnVerdict(
        turn.outcome, turn.evidence, turn.guess, blame, turn.reason, turn.where, findings, outcomes, False
    )
    by_harness = len(outcomes) - outcomes.count(RESENT) - turn.repair_attempts
    if by_harness > 1 and turn.outcome not in ANSWERED:
        evidence = f"All {by_harness} attempts failed. The last: {turn.evidence}"
        return verdict._replace(
            outcome=Outcome.RETRY_EXHAUSTION, evidence=evidence, provisional=not turn.settled
        )
    return verdict


def _explain_failure(turn: TurnFacts) -> TurnFacts:
    if turn.summaries is None:
        return turn
    found = explain_by_retries(turn.attempt_outcomes, turn.summaries)
    guess = turn.guess
    if found is None and turn.previous is not None:
        found = explain_by_previous(turn.outcome, turn.previous, turn.summaries)
        guess = False  # the previous reply shows what the attempt alone left open
    if found is None:
        return turn
    return replace(
        turn,
        evidence=found.added_to(turn.evidence),
        guess=guess or found.guess,
        blame=found.blame or found.reason.entry.blame,
        reason=found.reason.value,
        where=found.where,
    )


def _find_all(turn: TurnFacts) -> list[Finding]:
    """Return the attempt's own findings and those that other turns show, one for each code."""
    findings = [*turn.findings, *filter(None, (detect(turn) for detect in DETECTORS))]
    current, following = turn.summaries, turn.following
    if current is not None and turn.previous is not None:
        findings += detect_since_previous(turn.outcome, turn.previous, current)
    proven = {finding.code for finding in turn.by_prompt.shown} if turn.by_prompt else set()
    if turn.by_prompt:
        findings = turn.by_prompt.apply(findings)
    if current is not None and following is not None:
        findings = [
            each for each in findings if each.code in proven or not is_disproved(each, current, following)
        ]
    by_code: dict[FindingCode, Finding] = {}
    for finding in findings:
        by_code.setdefault(finding.code, finding)
    return list(by_code.values())


def _reassign_blame(turn: TurnFacts, findings: list[Finding]) -> Blame | None:
    """Return who is at fault, now that findings have been added or withdrawn."""
    added = [
        each for each in findings if each not in turn.findings and each.code.entry.rank in _BLAMING_RANKS
    ]
    blame, has_bad_call = turn.blame, turn.valid is False or turn.outcome is Outcome.MALFORMED_CALL
    if not has_bad_call and any(each.blame is blame and each not in findings for each in turn.findings):
        blame = next((each.blame for each in findings if each in turn.findings), None)
    if not added:
        return blame
    if (
        find_rewritten_ids(added)
        and explains_outcome(turn.outcome, blame)
        and not request_hiding_finding(findings)
    ):
        return Blame.HARNESS
    first = min(added, key=lambda finding: finding.code.entry.rank)
    explains_bad_call = first.code.entry.rank < Rank.BAD_CALL
    if blame is None or (blame in (Blame.MODEL, Blame.UNKNOWN) and (explains_bad_call or not has_bad_call)):
        return first.blame
    return blame


def is_waiting(turn: TurnFacts) -> bool:
    """Whether the verdict will change if nothing more is sent: only silence shows that a harness gave up."""
    return not turn.settled and decide_turn(turn) != decide_turn(replace(turn, settled=True))
