"""How far paired turns agree, in outcome and in calls: between the two sides, and between one side's repeats."""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from statistics import fmean

import numpy as np

from turntap.analysis.compare.change import PairedTurns, Pairing
from turntap.analysis.statistics import commonest_first
from turntap.classify.turn_table import Column, TurnTable, combine_labels
from turntap.classify.verdict import Outcome


@dataclass(frozen=True)
class RepeatNoise:
    """How often two repeats of a turn disagree."""

    repeats: int
    outcome: float
    outcome_or_calls: float


@dataclass(frozen=True, kw_only=True)
class CallAgreement:
    """How often paired turns that both hold a readable call agree. The order of parallel calls is ignored."""

    both_called: int
    same_tools: int
    same_calls: int


def outcome_numbers(table: TurnTable) -> Column:
    return table.evaluate(lambda turn: list(Outcome).index(turn.outcome), int)


def repeat_noise(side: PairedTurns) -> RepeatNoise | None:
    repeated = side.filter(side.repeats[side.question] > 1)
    repeats = repeated.repeats
    if not len(repeats):
        return None

    def disagreement(labels: Column) -> float:
        """Return the chance that two repeats of a question differ. Equal answers to one question share a label."""
        _, firsts, equal = np.unique(labels, return_index=True, return_counts=True)
        agreeing_pairs = np.bincount(repeated.question[firsts], equal * (equal - 1))
        return fmean((1 - agreeing_pairs / (repeats * (repeats - 1))).tolist())

    outcomes = repeated.question * len(Outcome) + outcome_numbers(repeated.table)[repeated.rows]
    answers = combine_labels(outcomes, repeated["calls"])
    return RepeatNoise(int(repeats.max()), disagreement(outcomes), outcome_or_calls=disagreement(answers))


def count_transitions(pairing: Pairing) -> dict[tuple[Outcome, Outcome], int]:
    before = outcome_numbers(pairing.a.table)[pairing.aligned_rows(pairing.a)]
    after = outcome_numbers(pairing.b.table)[pairing.aligned_rows(pairing.b)]
    counts = zip(product(Outcome, Outcome), np.bincount(before * len(Outcome) + after).tolist(), strict=False)
    return commonest_first(Counter({transition: count for transition, count in counts if count}))


def call_agreement(pairing: Pairing) -> CallAgreement | None:
    a, a_rows = pairing.a.table, pairing.aligned_rows(pairing.a)
    b, b_rows = pairing.b.table, pairing.aligned_rows(pairing.b)
    both = (a["calls"][a_rows] != 0) & (b["calls"][b_rows] != 0)
    if not both.any():
        return None
    same = {name: int((both & (a[name][a_rows] == b[name][b_rows])).sum()) for name in ("tools", "calls")}
    return CallAgreement(both_called=int(both.sum()), same_tools=same["tools"], same_calls=same["calls"])
