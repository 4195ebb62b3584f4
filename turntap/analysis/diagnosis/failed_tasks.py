"""Sorts a study's failed plays by what their turns show. A play can fail its task with no fault in any turn."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from turntap.analysis.diagnosis.cause_groups import CauseGroup
from turntap.analysis.health import is_healthy
from turntap.analysis.report.plays import PlayFault, TablePlays
from turntap.classify.catalogue import Blame
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.plays import TaskResult
from turntap.classify.turn_table import TurnTable
from turntap.store.runs import Run
from turntap.wire.types import Json

_MAX_EXAMPLES = 3


class PlayEvidence(StrEnum):
    """What turntap saw in a failed play: a report's `PlayFault`, in more detail. None proves why the task failed."""

    SERVING_FAULT = "serving_fault"
    SUSPECTED_SERVING_FAULT = "suspected_serving_fault"
    OTHER_FAULT = "other_fault"
    MODEL_FAULT = "model_fault"
    TURN_CAP = "turn_cap"
    # In the rest, no turn has a fault.
    TIMED_OUT = "timed_out"
    NO_REQUEST = "no_request"
    NOT_CHECKED = "not_checked"  # some of its exchanges may have no verdict
    NO_CALL = "no_call"  # its arm is diagnosed as never calling a tool
    NO_FAULT_SEEN = "no_fault_seen"


_BY_FAULT = {
    PlayFault.STACK: PlayEvidence.SUSPECTED_SERVING_FAULT,  # unless one is certain
    PlayFault.OTHER: PlayEvidence.OTHER_FAULT,
    PlayFault.MODEL: PlayEvidence.MODEL_FAULT,
    PlayFault.TURN_CAP: PlayEvidence.TURN_CAP,
    PlayFault.TIMED_OUT: PlayEvidence.TIMED_OUT,
    PlayFault.NO_REQUEST: PlayEvidence.NO_REQUEST,
    PlayFault.NONE_SEEN: PlayEvidence.NO_FAULT_SEEN,
}


@dataclass(frozen=True, kw_only=True)
class FailedPlays:
    """The plays of one arm whose task failed."""

    run: str
    arm: str
    plays: int  # all of the arm's that finished
    evidence: dict[PlayEvidence, int]  # the failed ones
    examples: Sequence[str]  # episode labels, of different tasks; first those with no fault seen

    @property
    def failed(self) -> int:
        return sum(self.evidence.values())

    def record(self) -> Json:
        counts = {"plays": self.plays, "failed": self.failed}
        evidence = {each.value: self.evidence.get(each, 0) for each in PlayEvidence}
        return {
            "run": self.run,
            "arm": self.arm,
            **counts,
            "evidence": evidence,
            "examples": list(self.examples),
        }


def find_failed_plays(
    table: TurnTable, never_called: Iterable[CauseGroup], runs: Sequence[Run]
) -> list[FailedPlays]:
    """Return the arms that have a failed play. `never_called` are the groups of turns that lack a needed call."""
    if all(play.succeeded for play in table.plays):
        return []
    with_turns = set(table.play_numbers.tolist())
    is_certain = table.evaluate(lambda kind: _is_certain_serving_fault(table.example(kind)))
    is_unseen = table.evaluate(lambda kind: is_healthy(table.example(kind)) is None)
    plays_with = {
        PlayEvidence.SERVING_FAULT: set(table.play_numbers[is_certain].tolist()),
        PlayEvidence.NOT_CHECKED: set(table.play_numbers[is_unseen].tolist()),
        PlayEvidence.NO_CALL: {
            play for each in never_called for play in table.play_numbers[each.rows].tolist()
        },
    }
    incomplete = {run.name for run in runs if run.lost or run.unclassified or run.waiting}
    failed: defaultdict[tuple[str, str], list[tuple[TaskResult, PlayEvidence]]] = defaultdict(list)
    for number, (play, fault) in enumerate(TablePlays(table)):
        if play.succeeded:
            continue
        found = {evidence for evidence, numbers in plays_with.items() if number in numbers}
        if fault is not PlayFault.STACK:  # as after a hang-up that the study itself caused
            found.discard(PlayEvidence.SERVING_FAULT)
        found.add(_BY_FAULT[fault])
        if play.run in incomplete or number not in with_turns:
            found.add(PlayEvidence.NOT_CHECKED)
        failed[play.run, play.arm].append((play, next(each for each in PlayEvidence if each in found)))
    totals = Counter((play.run, play.arm) for play in table.plays)
    return [_summarise(*arm, plays, failed[arm]) for arm, plays in totals.items() if arm in failed]


def _is_certain_serving_fault(turn: ClassifiedTurn) -> bool:
    fault = first_cause(turn)
    return fault is not None and fault.blame is Blame.STACK and not fault.guess


def _summarise(
    run: str, arm: str, plays: int, failed: Sequence[tuple[TaskResult, PlayEvidence]]
) -> FailedPlays:
    counts = Counter(evidence for _, evidence in failed)
    examples: dict[str, str] = {}
    for play, _ in sorted(failed, key=lambda each: each[1] is not PlayEvidence.NO_FAULT_SEEN):
        examples.setdefault(play.task, play.episode_label)
    return FailedPlays(
        run=run,
        arm=arm,
        plays=plays,
        evidence={each: counts[each] for each in PlayEvidence if counts[each]},
        examples=list(examples.values())[:_MAX_EXAMPLES],
    )
