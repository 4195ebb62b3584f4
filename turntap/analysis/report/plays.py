"""What a report needs of a study's plays: their tasks, their endings, and the faults in those that failed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from turntap.analysis.health import is_healthy
from turntap.analysis.warnings import ReportWarning
from turntap.classify.catalogue import Blame, Cause
from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.first_cause import first_cause
from turntap.classify.plays import PlayEnding, TaskResult
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn_table import NO_PLAY, Column, TurnTable
from turntap.classify.verdict import Outcome
from turntap.store.runs import STUDY_KIND, Run, Selection
from turntap.text import counted
from turntap.wire.json_values import as_count, as_object, as_objects, as_text


class PlayFault(StrEnum):
    """Whose fault the turns of a play show. If several, the earliest here: the model is blamed last."""

    STACK = "stack"
    OTHER = "other"  # the harness's, or it is not known whose
    MODEL = "model"
    TURN_CAP = "turn_cap"  # and nothing else went wrong, so the cap may just be too low
    # In the rest, no turn has a fault.
    TIMED_OUT = "timed_out"
    NO_REQUEST = "no_request"
    NONE_SEEN = "none_seen"


_HANG_UPS = (Cause.CLIENT_LEFT, Cause.CLIENT_TIMEOUT)
_FAULTS = list(PlayFault)
_FAULT_BY_BLAME = {Blame.STACK: PlayFault.STACK, Blame.MODEL: PlayFault.MODEL}
_FAULT_BY_ENDING = {PlayEnding.TIMED_OUT: PlayFault.TIMED_OUT, PlayEnding.NO_REQUEST: PlayFault.NO_REQUEST}


class ReportedPlay(NamedTuple):
    result: TaskResult
    fault: PlayFault


class TablePlays:
    """The plays of a table, by number."""

    def __init__(self, table: TurnTable) -> None:
        self._table = table
        by_ending = (_FAULT_BY_ENDING.get(each.ending, PlayFault.NONE_SEEN) for each in table.plays)
        faults = np.array([_FAULTS.index(fault) for fault in by_ending], int)
        if table.plays:
            # A harness that turntap stops hangs up, which is no fault of its own.
            was_stopped = np.array([each.exit_status is None for each in table.plays])[table.play_numbers]
            hung_up = table.evaluate(lambda kind: kind.cause in _HANG_UPS)
            played = (table.play_numbers != NO_PLAY) & ~(was_stopped & hung_up)
            by_row = table.evaluate(lambda kind: _FAULTS.index(_find_fault(table.example(kind))), int)
            np.minimum.at(faults, table.play_numbers[played], by_row[played])
        self._plays = list(map(ReportedPlay, table.plays, map(_FAULTS.__getitem__, faults)))

    def __iter__(self) -> Iterator[ReportedPlay]:
        return iter(self._plays)

    def of_rows(self, rows: Column) -> list[ReportedPlay]:
        numbers = np.unique(self._table.play_numbers[rows]).tolist() if self._plays else []
        return [self._plays[number] for number in numbers if number != NO_PLAY]

    def without_turns(self) -> Iterator[tuple[ReportedPlay, ClassifiedTurn]]:
        """Yield each play that sent no turn, with a blank turn that says which group it belongs to."""
        if not self._plays:
            return
        usual: dict[tuple[str, str], TurnKind] = {}
        for kind, _ in sorted(self._table.count_kinds(), key=_telling_last):
            usual[kind.run, kind.arm] = kind
        stacks = {(each.run, each.upstream): each.stack for each in usual.values() if _is_identified(each)}
        for number in np.setdiff1d(np.arange(len(self._plays)), self._table.play_numbers).tolist():
            result = self._plays[number].result
            blank = _blank_turn(result, stacks.get((result.run, result.upstream), StackInfo()))
            if known := usual.get((result.run, result.arm)):
                blank = replace(blank, model=known.model, channel=known.channel, stack=known.stack)
            yield self._plays[number], blank


def _is_identified(kind: TurnKind) -> bool:
    return kind.stack.name != UNKNOWN_STACK


def _telling_last(counted_kind: tuple[TurnKind, int]) -> tuple[bool, int]:
    return _is_identified(counted_kind[0]), counted_kind[1]


def _blank_turn(result: TaskResult, stack: StackInfo) -> ClassifiedTurn:
    names = ("run", "arm", "upstream", "model", "channel", "episode_label", "play")
    setting = {name: getattr(result, name) for name in names}
    return ClassifiedTurn(id="", episode="", stack=stack, outcome=Outcome.EMPTY, **setting)


def _find_fault(turn: ClassifiedTurn) -> PlayFault:
    cause = first_cause(turn)
    if cause is None or is_healthy(turn) is None:
        return PlayFault.NONE_SEEN
    if cause.code == Cause.TURN_CAP:
        return PlayFault.TURN_CAP
    return _FAULT_BY_BLAME.get(cause.blame, PlayFault.OTHER)


def count_endings(plays: Sequence[ReportedPlay]) -> dict[PlayEnding, int]:
    counts = Counter(play.result.ending for play in plays)
    return {ending: counts[ending] for ending in PlayEnding}


def count_failures(plays: Sequence[ReportedPlay]) -> dict[PlayFault, int]:
    counts = Counter(play.fault for play in plays if not play.result.succeeded)
    return {fault: counts[fault] for fault in PlayFault}


def missing_play_warnings(
    runs: Sequence[Run], selections: Sequence[Selection], results: Sequence[TaskResult]
) -> Iterator[ReportWarning]:
    """Warn of each selected arm that lacks plays of an unfinished study, or that has none at all."""
    done = Counter((result.run, result.arm) for result in results)
    for run in runs:
        plan = as_object(run.plan) if run.kind == STUDY_KIND else {}
        tasks = plan.get("tasks")
        planned = len(tasks) * (as_count(plan.get("repeat")) or 1) if isinstance(tasks, list) else 0
        for arm in (as_text(each.get("name")) for each in as_objects(plan.get("arms"))):
            played = done[run.name, arm]
            is_selected = not selections or any(each.includes(run.name, arm) for each in selections)
            if is_selected and played < planned and not (played and plan.get("finished")):
                detail = f"{played:,} of {counted(planned, 'play')}"
                yield ReportWarning.from_code("missing_plays", f"{run.name}:{arm}", detail)


def play_warnings(table: TurnTable) -> Iterator[ReportWarning]:
    """Warn of plays that are in no rate, and of arms whose rates are over other tasks than their neighbours'."""
    for run, arm, plays, turns in table.unfinished:
        detail = f"{counted(plays, 'play')} with {counted(turns, 'turn')}"
        yield ReportWarning.from_code("unfinished_plays", f"{run}:{arm}", detail)
    tasks: dict[str, dict[str, set[str]]] = {}
    for result in table.plays:
        tasks.setdefault(result.run, {}).setdefault(result.arm, set()).add(result.task)
    for run, by_arm in tasks.items():
        total = len(set[str]().union(*by_arm.values()))
        for arm, own in by_arm.items():
            if len(own) < total:
                yield ReportWarning.from_code(
                    "uneven_tasks", f"{run}:{arm}", f"{len(own):,} of {total:,} tasks"
                )
    silent = [result for result in table.plays if result.ending == PlayEnding.NO_REQUEST]
    for (run, arm), count in Counter((result.run, result.arm) for result in silent).items():
        yield ReportWarning.from_code("no_request", f"{run}:{arm}", counted(count, "play"))
