"""The turns that one fault explains, and the diagnosis that they make."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from turntap.analysis.diagnosis.result import Diagnosis
from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import SHORT_ID
from turntap.classify.first_cause import TurnFault
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import ANSWERED
from turntap.stacks.fixes import FixContext
from turntap.text import counted, duration

_EXAMPLES = 3
_TOO_LONG = (Cause.CONTEXT_OVERFLOW, FindingCode.PROMPT_TRUNCATED)


@dataclass
class Site:
    """One model on one server."""

    stack: StackInfo
    dialects: Counter[str] = field(default_factory=Counter)
    slowest: float = 0.0  # of the answered turns

    def add(self, turn: ClassifiedTurn, latencies: Column) -> None:
        if dialect := _own_dialect(turn):
            self.dialects[dialect] += len(latencies)
        if turn.outcome in ANSWERED:
            self.slowest = max(self.slowest, float(latencies.max()))


@dataclass
class Pile:
    table: TurnTable
    site: Site
    fault: TurnFault  # that of its first turn
    kinds: list[tuple[ClassifiedTurn, Column]] = field(default_factory=list)  # each with its rows

    @property
    def rows(self) -> Column:
        return np.sort(np.concatenate([rows for _, rows in self.kinds]))

    @property
    def examples(self) -> list[ClassifiedTurn]:
        return list(self.table.turns_at(self.rows[:_EXAMPLES]))

    def diagnosis(self) -> Diagnosis:
        fault, first, rows = self.fault, self.kinds[0][0], self.rows
        dialects: Counter[str] = Counter()
        for turn, alike in self.kinds:
            if dialect := _own_dialect(turn):
                dialects[dialect] += len(alike)
        dialects = dialects or self.site.dialects
        origin = _poisoner(self.table, rows) if fault.cause == Cause.BAD_HISTORY else None
        case = FixContext(
            cause=fault.cause,
            blame=fault.blame,
            stack=self._latest_stack(),
            model=first.model,
            upstream=first.upstream,
            channel=first.channel,
            api=first.api,
            dialect=dialects.most_common(1)[0][0] if dialects else None,
            tokens=int(self.table["tokens_named"][rows].max()) if fault.cause in _TOO_LONG else 0,
        )
        return Diagnosis(
            case=case,
            turns=len(rows),
            evidence=fault.evidence,
            guess=fault.guess,
            examples=[turn.id for turn in self.examples],
            runs=list(dict.fromkeys(turn.run for turn, _ in self.kinds)),
            notes=list(self._notes(origin)),
            origin=origin,
        )

    def _latest_stack(self) -> StackInfo:
        """It is the one to mend."""
        known = {rows[-1]: turn.stack for turn, rows in self.kinds if turn.stack.name != "unknown"}
        return known[max(known)] if known else self.site.stack

    def _notes(self, origin: str | None) -> Iterator[str]:
        if origin:
            yield (
                f"Turn {origin[:SHORT_ID]} made a call with broken arguments, which poisons every later "
                "request that repeats it."
            )
        unnoticed = sum(
            len(rows)
            for turn, rows in self.kinds
            if any(f.code is FindingCode.CALL_IGNORED for f in turn.findings)
        )
        if unnoticed and self.fault.cause != FindingCode.CALL_IGNORED:
            yield f"{counted(unnoticed, 'episode')} ended there, on a call that the harness never ran."
        if self.fault.cause == Cause.CLIENT_TIMEOUT and self.site.slowest:
            yield f"The replies that did finish took up to {duration(self.site.slowest)}."


def _poisoner(table: TurnTable, refused: Column) -> str | None:
    """For the first of the rows that follows a broken call in its episode, the latest turn with such a call."""
    broken = np.flatnonzero(table.each(lambda turn: any(call.arguments is None for call in turn.calls)))
    episode = table["episode"]
    first_broken = np.full(episode.max() + 1, len(table))
    np.minimum.at(first_broken, episode[broken], broken)
    poisoned = refused[first_broken[episode[refused]] < refused]
    if not len(poisoned):
        return None
    earlier = broken[(broken < poisoned[0]) & (episode[broken] == episode[poisoned[0]])]
    return table.turns_at(earlier[-1:])[0].id


def _own_dialect(turn: ClassifiedTurn) -> str | None:
    """Where a prompt says how to write calls, their form tells nothing of the model's own."""
    is_own = turn.channel == "raw" or (turn.channel == "native" and turn.tools_sent)
    return turn.dialect if is_own and turn.calls else None
