"""Diagnosing a set of turns: grouping them by their first cause, and making a diagnosis of each group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile

import numpy as np

from turntap.analysis.statistics import call_validity
from turntap.analysis.warnings import run_warnings
from turntap.channels.registry import get_channel
from turntap.classify.catalogue import CATALOGUE, Blame, Cause, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.describe import SHORT_ID
from turntap.classify.first_cause import TurnFault, first_cause
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import ANSWERED, RESENT, Outcome
from turntap.stacks.definition import FixStep
from turntap.stacks.fixes import FixContext, fix_text, server_fixes, workarounds
from turntap.store.database import DamagedRowError
from turntap.store.runs import Run, Selection
from turntap.store.store import Store
from turntap.text import counted, duration
from turntap.wire.apis import APIS
from turntap.wire.json_values import as_count, as_object
from turntap.wire.parsed_exchange import ParsedExchange, parse_exchange
from turntap.wire.types import Json

COLUMNS = ("latency", "tokens_named")  # the metrics that `diagnose` needs its table to have

_MAX_EXAMPLES = 3
_PROMPT_TOO_LONG = (Cause.CONTEXT_OVERFLOW, FindingCode.PROMPT_TRUNCATED)
_BLAME_ORDER = (Blame.STACK, Blame.HARNESS, Blame.UNKNOWN, Blame.MODEL)
_ONLY_PROSE = "Tools were offered, nothing shows that they were lost on the way, and every reply is prose."
_NEVER_CALLED = TurnFault(Outcome.NO_CALL, Blame.MODEL, _ONLY_PROSE)


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """One cause, the turns that it explains, and its fix."""

    fix_context: FixContext
    turns: int
    evidence: str  # that of the first example
    guess: bool
    examples: Sequence[str]  # turn ids
    runs: Sequence[str]
    notes: Sequence[str] = ()
    origin: str | None = None  # the turn whose broken call poisoned the history

    @property
    def cause(self) -> str:
        return self.fix_context.cause

    @property
    def blame(self) -> Blame:
        return self.fix_context.blame

    @property
    def headline(self) -> str:
        return CATALOGUE[self.cause].headline

    @property
    def steps(self) -> list[FixStep]:
        """The fix of the fault itself, and then the channel that avoids it."""
        return [*server_fixes(self.fix_context), *workarounds(self.fix_context)]

    def record(self) -> Json:
        return {
            "cause": self.cause,
            "blame": self.blame,
            "turns": self.turns,
            "headline": self.headline,
            "evidence": self.evidence,
            "guess": self.guess,
            "fix": fix_text(self.steps),
            "examples": list(self.examples),
            "origin": self.origin,
            "notes": list(self.notes),
            "runs": list(self.runs),
            "upstream": self.fix_context.upstream,
            "model": self.fix_context.model,
            "stack": self.fix_context.stack.name,
            "stack_version": self.fix_context.stack.version,
            "dialect": self.fix_context.dialect,
        }


@dataclass(frozen=True)
class Diagnoses:
    """Every diagnosis of a set of turns."""

    diagnoses: Sequence[Diagnosis]  # the one that explains most turns first
    turns: int
    runs: int
    notes: Sequence[str] = ()  # worth knowing, and no turn's first cause
    missing: int = 0  # exchanges that were lost, or have no verdict

    def record(self) -> Json:
        """Return the JSON. For a healthy run it is `{"diagnoses": []}` and no more."""
        record: Json = {"diagnoses": [diagnosis.record() for diagnosis in self.diagnoses]}
        if self.notes:
            record["notes"] = list(self.notes)
        return record if self.turns else record | {"empty": True}


def diagnose_runs(store: Store, selections: Sequence[Selection] = ()) -> Diagnoses:
    """Diagnose the selected runs. With no selection, that is every run but the side runs."""
    with store.table(selections, COLUMNS) as table:
        return diagnose_table(store, table, selections)


def diagnose_table(store: Store, table: TurnTable, selections: Sequence[Selection]) -> Diagnoses:
    """Diagnose the selected runs, given their table. The store supplies the few requests that must be read."""
    runs = store.selected_runs(selections)
    return diagnose(table, runs, partial(follows_tool_result, store), partial(_requested_context, store))


def diagnose(
    table: TurnTable,
    runs: Sequence[Run] = (),
    is_closing: Callable[[ClassifiedTurn], bool] = lambda _: False,
    requested_context: Callable[[ClassifiedTurn], int | None] = lambda _: None,
) -> Diagnoses:
    """Diagnose a table of turns, and note any warnings about the `runs` that they come from.

    `is_closing` says whether a turn answers a call that is not in the table, and `requested_context` gives
    the context size that its request set. Each is asked of a few turns at most.
    """
    diagnoses = [group.diagnosis(requested_context) for group in _group_by_cause(table, is_closing)]
    diagnoses.sort(key=lambda diagnosis: (-diagnosis.turns, _BLAME_ORDER.index(diagnosis.blame)))
    notes = [warning.message for run in runs for warning in run_warnings(run)]
    notes += _retry_notes(table)
    if unchecked := table.count(_has_unchecked_calls):
        notes.append(
            f"The arguments in {counted(unchecked, 'turn')} were not checked. `turntap show ID` says why."
        )
    missing = sum(run.lost + run.unclassified + run.waiting for run in runs)
    return Diagnoses(diagnoses, len(table), len({kind.run for kind in table.kinds}), notes, missing)


def follows_tool_result(store: Store, turn: ClassifiedTurn) -> bool:
    """Return whether the model had just been given a tool's result, so that prose may be the right answer."""
    parsed = _read_exchange(store, turn)
    if parsed is None:
        return False
    request = parsed.request
    latest = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    if any(message.role == "tool" for message in latest):
        return True
    # A harness that asks for calls in text gives their results as user messages.
    parent = None if request.tools else store.parent_id(turn.id)
    return parent is not None and bool(store.turn(parent).calls)


def _requested_context(store: Store, turn: ClassifiedTurn) -> int | None:
    """Return `options.num_ctx` as the server got it. Only Ollama's own API reads that."""
    parsed = _read_exchange(store, turn)
    if parsed is None or not APIS[parsed.upstream_api].ollama_native:
        return None
    return as_count(as_object(parsed.upstream_request.body.get("options")).get("num_ctx")) or None


def _read_exchange(store: Store, turn: ClassifiedTurn) -> ParsedExchange | None:
    try:
        return parse_exchange(store.deciding_exchange(turn.id))
    except DamagedRowError as error:  # one damaged body must not stop a diagnosis
        store.warn(str(error))
        return None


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

    def diagnosis(self, requested_context: Callable[[ClassifiedTurn], int | None]) -> Diagnosis:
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
        )
        if fault.cause in _PROMPT_TOO_LONG:
            [latest] = self.table.read_rows(rows[-1:])
            tokens = int(self.table["tokens_named"][rows].max())
            context = replace(context, tokens=tokens, requested_context=requested_context(latest))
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
            dialects += _count_own_dialect(turn, len(rows))
        dialects = dialects or self.deployment.dialects
        return max(dialects, key=lambda dialect: dialects[dialect], default=None)

    def _latest_stack(self) -> StackInfo:
        """Return the server as it was last seen, since that is the one to fix."""
        by_last_row = {rows[-1]: turn.stack for turn, rows in self.kinds if turn.stack.name != UNKNOWN_STACK}
        return by_last_row[max(by_last_row)] if by_last_row else self.deployment.stack

    def _notes(self, origin: str | None) -> Iterator[str]:
        if origin:
            poisons = "which poisons every later request that repeats it"
            yield f"Turn {origin[:SHORT_ID]} made a call with broken arguments, {poisons}."
        code = FindingCode.CALL_IGNORED
        ignored = sum(len(rows) for turn, rows in self.kinds if any(f.code is code for f in turn.findings))
        if ignored and self.fault.cause != code:
            yield f"{counted(ignored, 'episode')} ended there, on a call that the harness never ran."
        if self.fault.cause == Cause.CLIENT_TIMEOUT and self.deployment.max_latency:
            yield f"The replies that did finish took up to {duration(self.deployment.max_latency)}."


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


def _has_unchecked_calls(turn: TurnKind) -> bool:
    return turn.counted and turn.attempted_call and call_validity(turn) is None


def _retry_notes(table: TurnTable) -> Iterator[str]:
    retried = 0
    hidden: Counter[str] = Counter()
    for kind, count in table.count_kinds():
        failed = [
            outcome for outcome in kind.attempt_outcomes if outcome not in ANSWERED and outcome != RESENT
        ]
        if failed and kind.outcome in ANSWERED:
            retried += count
            for outcome in failed:
                hidden[outcome] += count
    if retried:
        listed = ", ".join(f"{count:,} {outcome}" for outcome, count in hidden.most_common())
        yield f"Retries hid failures in {counted(retried, 'turn')}: {listed}."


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


def _count_own_dialect(turn: ClassifiedTurn, count: int) -> Counter[str]:
    """Count the turns of one kind under their calls' dialect, unless a prompt told the model how to write them."""
    channel = get_channel(turn.channel)
    is_own = channel.uses_own_dialect and (channel.needs_template or turn.tools_sent)
    return Counter({turn.dialect: count} if is_own and turn.calls and turn.dialect else {})
