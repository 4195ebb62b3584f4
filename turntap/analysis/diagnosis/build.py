"""Builds the diagnoses of a set of turns, by grouping them by their first cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile

from turntap.analysis.diagnosis.cause_group import CauseGroup, Deployment
from turntap.analysis.diagnosis.result import Diagnoses
from turntap.analysis.warnings import run_warnings
from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import TurnFault, first_cause
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn_table import TurnTable
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.store.runs import Run, Selection
from turntap.store.store import Store
from turntap.text import counted
from turntap.wire.parsed_exchange import parse_exchange

COLUMNS = ("latency", "tokens_named")
"""The metrics that `diagnose` needs its table to have."""

_BLAME_ORDER = (Blame.STACK, Blame.HARNESS, Blame.UNKNOWN, Blame.MODEL)
_NEVER_CALLED = TurnFault(
    Outcome.NO_CALL,
    Blame.MODEL,
    "Tools were offered, nothing shows that they were lost on the way, and every reply is prose.",
)


def diagnose_runs(store: Store, selections: Sequence[Selection] = ()) -> Diagnoses:
    """Diagnose the selected runs. With no selection, that is every run but the side runs."""
    with store.table(selections, COLUMNS) as table:
        return diagnose(table, store.selected_runs(selections), partial(follows_tool_result, store))


def diagnose(
    table: TurnTable, runs: Sequence[Run] = (), is_closing: Callable[[ClassifiedTurn], bool] = lambda _: False
) -> Diagnoses:
    """Diagnose a table of turns, and note any warnings about the `runs` that they come from.

    `is_closing` tells an answer to a call that is not among the turns. It is asked about a few turns at most.
    """
    diagnoses = [group.diagnosis() for group in _group_by_cause(table, is_closing)]
    diagnoses.sort(key=lambda diagnosis: (-diagnosis.turns, _BLAME_ORDER.index(diagnosis.blame)))
    notes = [warning.message for run in runs for warning in run_warnings(run)]
    notes += _retry_notes(table)
    return Diagnoses(diagnoses, len(table), len({kind.run for kind in table.kinds}), notes)


def follows_tool_result(store: Store, turn: ClassifiedTurn) -> bool:
    """Return whether the model had just been given a tool's result, so that prose may be the right answer."""
    request = parse_exchange(store.deciding_exchange(turn.id)).request
    latest = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    if any(message.role == "tool" for message in latest):
        return True
    # A harness that asks for calls in text gives their results as user messages.
    parent = None if request.tools else store.parent_id(turn.id)
    return parent is not None and bool(store.turn(parent).calls)


def _group_by_cause(table: TurnTable, is_closing: Callable[[ClassifiedTurn], bool]) -> list[CauseGroup]:
    """Return a group for each fault on each deployment, then one for each arm that only ever wrote prose."""
    deployments: defaultdict[tuple[str, str], list[Deployment]] = defaultdict(list)
    faulty: dict[tuple[Deployment, str, Blame], CauseGroup] = {}
    prose_by_arm: dict[tuple[str, str], CauseGroup] = {}
    arms_with_calls = set()
    for kind, rows in table.rows_by_kind():
        turn, arm = table.example(kind), (kind.run, kind.arm)
        deployment = _find_deployment(deployments[kind.upstream, kind.model], kind.stack)
        deployment.add(turn, table["latency"][rows])
        fault = first_cause(turn)
        if turn.attempted_call or (fault and fault.cause == FindingCode.OUTPUT_SWALLOWED):
            arms_with_calls.add(arm)
        if fault:
            key = (deployment, fault.cause, fault.blame)
            faulty.setdefault(key, CauseGroup(table, deployment, fault)).kinds.append((turn, rows))
        elif turn.counted and arm not in arms_with_calls:
            group = prose_by_arm.setdefault(arm, CauseGroup(table, deployment, _NEVER_CALLED))
            group.kinds.append((turn, rows))
    only_prose = [group for arm, group in prose_by_arm.items() if arm not in arms_with_calls]
    return [*faulty.values(), *(group for group in only_prose if not any(map(is_closing, group.examples)))]


def _find_deployment(at_address: list[Deployment], stack: StackInfo) -> Deployment:
    """Return this stack's deployment, adding it if it is new. An unknown stack joins the known one there."""
    for deployment in at_address:
        if deployment.stack.name == UNKNOWN_STACK:
            deployment.stack = stack
        if stack.name in (UNKNOWN_STACK, deployment.stack.name):
            return deployment
    at_address.append(Deployment(stack))
    return at_address[-1]


def _retry_notes(table: TurnTable) -> Iterator[str]:
    retried = 0
    hidden: Counter[str] = Counter()
    for kind, count in table.count_kinds():
        failed = [outcome for outcome in kind.attempt_outcomes if outcome not in ANSWERED]
        if failed and kind.outcome in ANSWERED:
            retried += count
            for outcome in failed:
                hidden[outcome] += count
    if retried:
        listed = ", ".join(f"{count:,} {outcome}" for outcome, count in hidden.most_common())
        yield f"Retries hid failures in {counted(retried, 'turn')}: {listed}."
