"""Decides a turn's final verdict, from its attempts and from the turns around it."""

from dataclasses import replace
from typing import NamedTuple

from turntap.classify.catalogue import Blame, Cause
from turntap.classify.episode.detectors import DETECTORS, TurnFacts
from turntap.classify.verdict import ANSWERED, RESENT, Finding, Outcome

GIVEN_UP = {
    "outcome": Outcome.TIMEOUT,
    "cause": Cause.CLIENT_TIMEOUT,
    "blame": Blame.UNKNOWN,
    "evidence": "The client hung up and then retried.",
}
"""What a cancelled attempt turns out to be, once it is retried. Such an attempt never decides its turn."""


class TurnVerdict(NamedTuple):
    """The parts of a turn's verdict that may differ from its deciding attempt's."""

    outcome: Outcome
    evidence: str
    findings: list[Finding]
    attempt_outcomes: list[str]
    provisional: bool  # a retry may still come


def decide_turn(turn: TurnFacts) -> TurnVerdict:
    findings = list(turn.findings)
    for detect in DETECTORS:
        found = detect(turn)
        if found and all(each.code is not found.code for each in findings):
            findings.append(found)
    *retried, last = turn.attempt_outcomes
    outcomes = [*(GIVEN_UP["outcome"] if each == Outcome.CANCELLED else each for each in retried), last]
    by_harness = len(outcomes) - outcomes.count(RESENT)
    if by_harness > 1 and turn.outcome not in ANSWERED:
        evidence = f"All {by_harness} attempts failed. The last: {turn.evidence}"
        return TurnVerdict(Outcome.RETRY_EXHAUSTION, evidence, findings, outcomes, not turn.settled)
    return TurnVerdict(turn.outcome, turn.evidence, findings, outcomes, provisional=False)


def is_waiting(turn: TurnFacts) -> bool:
    """Whether the verdict will change if nothing more is sent: only silence shows that a harness gave up."""
    return not turn.settled and decide_turn(turn) != decide_turn(replace(turn, settled=True))
