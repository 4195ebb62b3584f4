"""Folds each symptom under the fault that it follows from, in the same turn or in the turn before it."""

from collections.abc import Sequence

import numpy as np

from turntap.analysis.diagnosis.cause_groups import CauseGroup
from turntap.classify.catalogue import Blame, CallError, Cause, FindingCode, Rank
from turntap.classify.first_cause import TurnFault, ranked_faults
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import ANSWERED, Outcome


def _codes_ranked(*ranks: Rank) -> set[str]:
    return {code for code in FindingCode if code.entry.rank in ranks}


_STUCK = _codes_ranked(Rank.STUCK)
_UNSEEN = _codes_ranked(Rank.REQUEST_HIDDEN, Rank.INPUT_UNSEEN, Rank.HISTORY_ALTERED)
_CALL_NOT_RUN = _codes_ranked(Rank.CALL_MISPLACED, Rank.REPLY_ALTERED) | {
    *(Cause.PARSER_MISMATCH, Cause.PARSER_FLAG_MISSING, Outcome.MALFORMED_CALL),
    *CallError,
}
_ENDED_FROM_OUTSIDE = {Cause.TURN_CAP, Cause.LOOP_CAP, Cause.CLIENT_LEFT, Cause.RECORDER_STOPPED}
_FOLLOWS_FROM: tuple[tuple[set[str], set[str]], ...] = (  # symptoms, and the causes that lead to them
    (_STUCK, _UNSEEN | _CALL_NOT_RUN),
    ({Cause.NO_OUTPUT}, _UNSEEN),
    ({Cause.TURN_CAP, Cause.LOOP_CAP}, _UNSEEN | _CALL_NOT_RUN),
    ({*_ENDED_FROM_OUTSIDE, Cause.CONTEXT_OVERFLOW}, _STUCK),
)


def fold_symptoms(table: TurnTable, groups: Sequence[CauseGroup]) -> list[CauseGroup]:
    """Move each turn that shows only a symptom into its root's count. Return the groups that keep a turn."""
    if len(groups) > 1:
        _fold_later_turns(table, groups)
    remaining = [group for group in groups if group.kinds]
    for group in remaining:
        for turn, rows in group.kinds:
            _, *others = ranked_faults(turn).values() if turn.outcome in ANSWERED else [group.fault]
            for fault in others:
                if fault.blame is Blame.MODEL and _is_explained(fault, group.fault):
                    group.symptoms[fault.code] += len(rows)
    return remaining


def _follows_from(symptom: TurnFault, root: TurnFault) -> bool:
    return any(symptom.cause in symptoms and root.cause in roots for symptoms, roots in _FOLLOWS_FROM)


def _is_explained(fault: TurnFault, first: TurnFault) -> bool:
    """Return whether a turn's first cause explains another of its faults."""
    return _follows_from(fault, first) or first.cause in _UNSEEN | {FindingCode.TOOL_NAME_MANGLED}


def _fold_later_turns(table: TurnTable, groups: Sequence[CauseGroup]) -> None:
    healthy = len(groups)
    own = np.full(len(table), healthy, np.int32)
    for number, group in enumerate(groups):
        own[group.rows] = number
    leads_to = np.zeros((healthy + 1, healthy + 1), bool)
    leads_to[:healthy, :healthy] = [[_follows_from(b.fault, a.fault) for b in groups] for a in groups]
    roots = _find_roots(own, table["episode"], leads_to)
    for number, group in enumerate(groups):
        for root, count in zip(*np.unique(roots[group.rows], return_counts=True), strict=True):
            if root != number:
                groups[root].symptoms[group.fault.code] += int(count)
                groups[root].later_turns += int(count)
        kept = [(turn, rows[roots[rows] == number]) for turn, rows in group.kinds]
        group.kinds = [(turn, rows) for turn, rows in kept if len(rows)]


def _find_roots(own: Column, episode: Column, leads_to: Column) -> Column:
    """Return for each row the group that begins its chain, given its own group.

    A chain is a stretch of an episode in which each turn's fault is that of the turn before, or follows from it.
    """
    order = np.argsort(episode, kind="stable")
    before, after = own[order[:-1]], own[order[1:]]
    continues = (np.diff(episode[order]) == 0) & ((before == after) | leads_to[before, after])
    starts = np.maximum.accumulate(np.where(np.r_[False, continues], 0, np.arange(len(own))))
    roots = np.empty_like(own)
    roots[order] = own[order[starts]]
    return roots
