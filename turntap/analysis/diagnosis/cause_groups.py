"""Groups turns by their first cause, and by the model and server on which it occurred."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from turntap.analysis.diagnosis.repaired import RepairedFaults
from turntap.channels.registry import get_channel
from turntap.classify.catalogue import Blame, CallError, FindingCode, Rank
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import LEFT_IN_TEXT, TurnFault, as_fault, first_cause
from turntap.classify.live_repairs import REPAIR_CHANNEL, LiveRepair
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import ANSWERED, Outcome, Repairable
from turntap.store.store import Store

_MAX_EXAMPLES = 3
_ONLY_PROSE = "Tools were offered, nothing shows that they were lost on the way, and every reply is prose."
_EXPLAINS_PROSE = (FindingCode.OUTPUT_SWALLOWED, FindingCode.LOOP)  # each says more than "no call was made"
_NEVER_CALLED = TurnFault(Outcome.NO_CALL, Blame.MODEL, _ONLY_PROSE)
_BAD_CALLS = frozenset({*CallError, FindingCode.TOOL_NAME_MANGLED, Outcome.MALFORMED_CALL})
_CALL_FAULTS = _BAD_CALLS | {*LEFT_IN_TEXT, FindingCode.CALL_IGNORED, FindingCode.CALL_NOT_IN_PROMPTED_FORMAT}


@dataclass(eq=False)
class Deployment:
    """One model on one server, and what all of its turns show."""

    stack: StackInfo
    dialects: Counter[str] = field(default_factory=Counter)
    max_latency: float = 0.0  # of the answered turns

    def add(self, example: ClassifiedTurn, latencies: Column) -> None:
        """Count in the turns of one kind."""
        self.dialects += _count_own_dialect(example, len(latencies))
        if example.outcome in ANSWERED:
            self.max_latency = max(self.max_latency, float(latencies.max()))


@dataclass(eq=False)
class CauseGroup:
    """The turns of one deployment that one fault explains."""

    table: TurnTable
    deployment: Deployment
    fault: TurnFault  # that of its first turn, or of the first in which it is no guess
    kinds: list[tuple[ClassifiedTurn, Column]] = field(default_factory=list)  # each one's example and rows
    # The faults that follow from it, with their turns.
    symptoms: Counter[str] = field(default_factory=Counter)
    later_turns: int = 0  # those that show only a symptom
    is_repaired: bool = False  # --repair kept the fault from the harness, in all of these turns
    is_repaired_later: bool = False  # --repair could not send these turns again, and got later ones past it
    certain_row: int = -1  # where the first turn's fault is a guess and this one's is not

    @property
    def rows(self) -> Column:
        return np.sort(np.concatenate([rows for _, rows in self.kinds]))

    @property
    def examples(self) -> list[ClassifiedTurn]:
        """The first few turns, after the one that `fault` is from."""
        rows = self.rows
        if self.certain_row in rows:
            rows = np.r_[self.certain_row, rows[rows != self.certain_row]]
        return list(self.table.read_rows(rows[:_MAX_EXAMPLES]))

    def add(self, example: ClassifiedTurn, rows: Column, fault: TurnFault) -> None:
        """Count in the turns of one kind. One turn in which the fault is certain settles it for the group."""
        self.kinds.append((example, rows))
        if self.fault.guess and not fault.guess:
            self.fault, self.certain_row = fault, int(rows[0])

    @property
    def is_about_calls(self) -> bool:
        """Whether the fault is in where or how the replies' calls were written."""
        return self.fault.cause in _CALL_FAULTS and any(turn.attempted_call for turn, _ in self.kinds)

    def count_repairable(self, *, if_quotes_accepted: bool = False) -> int:
        """Count the turns in which --repair would remove the fault."""
        conditions = {Repairable.IF_QUOTES_ACCEPTED if if_quotes_accepted else Repairable.YES}
        if not if_quotes_accepted and self.fault.cause not in _BAD_CALLS:
            conditions.add(Repairable.STILL_INVALID)
        return sum(len(rows) for turn, rows in self.kinds if turn.repairable in conditions)

    def commonest_dialect(self) -> str | None:
        dialects: Counter[str] = Counter()
        for turn, rows in self.kinds:
            dialects += _count_own_dialect(turn, len(rows))
        dialects = dialects or self.deployment.dialects
        return max(dialects, key=lambda dialect: dialects[dialect], default=None)

    def latest_stack(self) -> StackInfo:
        """Return the server as it was last seen, since that is the one to fix."""
        by_last_row = {rows[-1]: turn.stack for turn, rows in self.kinds if turn.stack.name != UNKNOWN_STACK}
        return by_last_row[max(by_last_row)] if by_last_row else self.deployment.stack


@dataclass(frozen=True)
class CauseGroups:
    """A table's groups. A slow or repaired turn may have failed as well; otherwise a turn is in one group at most."""

    failed: list[CauseGroup]
    only_prose: list[CauseGroup]  # one for each arm in which the model never tried a call
    slow: list[CauseGroup]
    repaired: list[CauseGroup]


def group_by_cause(table: TurnTable, store: Store | None = None) -> CauseGroups:
    deployments: defaultdict[tuple[str, str], list[Deployment]] = defaultdict(list)
    failed: dict[object, CauseGroup] = {}
    slow: dict[object, CauseGroup] = {}
    prose_by_arm: dict[object, CauseGroup] = {}
    repaired: dict[object, CauseGroup] = {}
    explained_arms, repaired_faults = set(), RepairedFaults(table, store)
    for kind, rows in table.rows_by_kind():
        turn, arm = table.example(kind), (kind.run, kind.arm)
        deployment = _find_deployment(deployments[kind.upstream, kind.model], kind.stack)
        deployment.add(turn, table["latency"][rows])
        fault = first_cause(turn)
        if turn.attempted_call or (fault and fault.cause in _EXPLAINS_PROSE):
            explained_arms.add(arm)
        if fault:
            key = (deployment, fault.cause, fault.reason, fault.blame)
            failed.setdefault(key, CauseGroup(table, deployment, fault)).add(turn, rows, fault)
        elif turn.counted:
            group = prose_by_arm.setdefault(arm, CauseGroup(table, deployment, _NEVER_CALLED))
            group.kinds.append((turn, rows))
        for delay in (as_fault(each) for each in turn.findings if each.code.entry.rank is Rank.SLOW):
            key = (deployment, delay.cause, delay.reason, delay.blame)
            slow.setdefault(key, CauseGroup(table, deployment, delay)).kinds.append((turn, rows))
        for hidden in repaired_faults.find(turn).values():
            key = (deployment, hidden.cause, hidden.reason, hidden.blame)
            group = repaired.setdefault(key, CauseGroup(table, deployment, hidden, is_repaired=True))
            group.add(turn, rows, hidden)
    for shared in failed.keys() & repaired.keys():
        failed[shared].is_repaired_later = _was_only_too_late(failed[shared], repaired[shared])
    only_prose = [group for arm, group in prose_by_arm.items() if arm not in explained_arms]
    return CauseGroups(list(failed.values()), only_prose, list(slow.values()), list(repaired.values()))


def _was_only_too_late(failed: CauseGroup, repaired: CauseGroup) -> bool:
    """Tell whether no failed turn had its parser bypassed, and a later turn in which it was got an answer."""
    bypass = LiveRepair.PARSER_BYPASSED
    if any(
        turn.channel != REPAIR_CHANNEL
        or turn.harness_attempts < len(turn.attempt_outcomes)
        or bypass in turn.live_repairs
        for turn, _ in failed.kinds
    ):
        return False
    first_failed = failed.rows[0]
    return any(bypass in turn.live_repairs and rows[-1] > first_failed for turn, rows in repaired.kinds)


def _find_deployment(at_address: list[Deployment], stack: StackInfo) -> Deployment:
    """Return this stack's deployment, adding it if it is new. An unknown stack joins the known one there."""
    for deployment in at_address:
        if deployment.stack.name == UNKNOWN_STACK:
            deployment.stack = stack
        if stack.name in (UNKNOWN_STACK, deployment.stack.name):
            return deployment
    at_address.append(Deployment(stack))
    return at_address[-1]


def _count_own_dialect(turn: ClassifiedTurn, count: int) -> Counter[str]:
    """Count the turns of one kind under their calls' dialect, unless a prompt told the model how to write them."""
    channel = get_channel(turn.effective_channel)
    is_own = channel.uses_own_dialect and (channel.needs_template or turn.tools_sent)
    return Counter({turn.dialect: count} if is_own and turn.calls and turn.dialect else {})
