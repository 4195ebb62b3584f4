"""Makes one diagnosis from the turns that share a first cause."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from turntap.analysis.diagnosis.result import Diagnosis
from turntap.channels.registry import get_channel
from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import SHORT_ID
from turntap.classify.first_cause import TurnFault
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import ANSWERED
from turntap.stacks.fixes import FixContext
from turntap.text import counted, duration

_MAX_EXAMPLES = 3
_PROMPT_TOO_LONG = (Cause.CONTEXT_OVERFLOW, FindingCode.PROMPT_TRUNCATED)


@dataclass(eq=False)
class Deployment:
    """One model on one server, and what all of its turns show."""

    stack: StackInfo
    dialects: Counter[str] = field(default_factory=Counter)
    max_latency: float = 0.0  # of the answered turns

    def add(self, example: ClassifiedTurn, latencies: Column) -> None:
        """Count in the turns of one kind."""
        if dialect := _own_dialect(example):
            self.dialects[dialect] += len(latencies)
        if example.outcome in ANSWERED:
            self.max_latency = max(self.max_latency, float(latencies.max()))


@dataclass
class CauseGroup:
    """The turns of one deployment that one fault explains."""

    table: TurnTable
    deployment: Deployment
    fault: TurnFault  # that of its first turn
    kinds: list[tuple[ClassifiedTurn, Column]] = field(default_factory=list)  # each one's example and rows

    @property
    def rows(self) -> Column:
        return np.sort(np.concatenate([rows for _, rows in self.kinds]))

    @property
    def examples(self) -> list[ClassifiedTurn]:
        return list(self.table.read_rows(self.rows[:_MAX_EXAMPLES]))

    def diagnosis(self) -> Diagnosis:
        fault, rows, examples = self.fault, self.rows, self.examples
        first, _ = self.kinds[0]
        origin = _find_broken_call(self.table, rows) if fault.cause == Cause.BAD_HISTORY else None
        context = FixContext(
            cause=fault.cause,
            blame=fault.blame,
            stack=self._latest_stack(),
            model=first.model,
            upstream=first.upstream,
            channel=first.channel,
            api=first.api,
            dialect=self._commonest_dialect(),
            tokens=int(self.table["tokens_named"][rows].max()) if fault.cause in _PROMPT_TOO_LONG else 0,
        )
        return Diagnosis(
            fix_context=context,
            turns=len(rows),
            evidence=fault.evidence,
            guess=fault.guess,
            examples=[turn.id for turn in examples],
            runs=list(dict.fromkeys(turn.run for turn, _ in self.kinds)),
            notes=list(self._notes(origin)),
            origin=origin,
        )

    def _commonest_dialect(self) -> str | None:
        dialects: Counter[str] = Counter()
        for turn, rows in self.kinds:
            if dialect := _own_dialect(turn):
                dialects[dialect] += len(rows)
        dialects = dialects or self.deployment.dialects
        return max(dialects, key=lambda dialect: dialects[dialect], default=None)

    def _latest_stack(self) -> StackInfo:
        """Return the server as it was last seen, since that is the one to fix."""
        by_last_row = {rows[-1]: turn.stack for turn, rows in self.kinds if turn.stack.name != UNKNOWN_STACK}
        return by_last_row[max(by_last_row)] if by_last_row else self.deployment.stack

    def _notes(self, origin: str | None) -> Iterator[str]:
        if origin:
            yield (
                f"Turn {origin[:SHORT_ID]} made a call with broken arguments, which poisons every later "
                "request that repeats it."
            )
        ignored = 0
        for turn, rows in self.kinds:
            if any(finding.code is FindingCode.CALL_IGNORED for finding in turn.findings):
                ignored += len(rows)
        if ignored and self.fault.cause != FindingCode.CALL_IGNORED:
            yield f"{counted(ignored, 'episode')} ended there, on a call that the harness never ran."
        if self.fault.cause == Cause.CLIENT_TIMEOUT and self.deployment.max_latency:
            yield f"The replies that did finish took up to {duration(self.deployment.max_latency)}."


def _find_broken_call(table: TurnTable, refused: Column) -> str | None:
    """Return the id of the turn whose broken call got a history refused, if there is one.

    That is the latest such turn before the first refused row that follows one in its episode.
    """
    is_broken = table.evaluate(lambda kind: any(call.arguments is None for call in table.example(kind).calls))
    broken, episode = np.flatnonzero(is_broken), table["episode"]
    first_broken = np.full(episode.max() + 1, len(table))
    np.minimum.at(first_broken, episode[broken], broken)
    after_broken = refused[first_broken[episode[refused]] < refused]
    if not len(after_broken):
        return None
    row = after_broken[0]
    earlier = broken[(broken < row) & (episode[broken] == episode[row])]
    [turn] = table.read_rows(earlier[-1:])
    return turn.id


def _own_dialect(turn: ClassifiedTurn) -> str | None:
    """Return the dialect of a turn's calls, unless a prompt told the model how to write them."""
    channel = get_channel(turn.channel)
    is_own = channel.uses_own_dialect and (channel.needs_template or turn.tools_sent)
    return turn.dialect if is_own and turn.calls else None
