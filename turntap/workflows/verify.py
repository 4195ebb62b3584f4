"""`turntap diagnose --verify`: test a diagnosis by sending some failing and passing turns through each channel.

`plan_verification` chooses what to send, within a budget of requests, and `run_verification` sends it.
The *control* is the request as it was recorded.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from turntap.analysis.diagnosis import verification
from turntap.analysis.diagnosis.build import diagnose_runs
from turntap.analysis.diagnosis.recorded_requests import follows_tool_result
from turntap.analysis.diagnosis.verification import RecoveredText, Verification, VerificationSample
from turntap.channels.errors import ChannelError
from turntap.channels.registry import CHANNELS, get_channel
from turntap.channels.wording import Wording
from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.verdict import Outcome
from turntap.errors import InputError, UnfinishedError
from turntap.index.indexer import IndexedStore
from turntap.replay.plan import Arm, ReplayPlan, sample_turns
from turntap.replay.recorded_request import load_recorded_request
from turntap.replay.sender import SendTotals, open_sender
from turntap.replay.tasks.turn import ReplayRun, recover_text
from turntap.stacks.template import gives_template
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import new_run_name
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import counted, one_line
from turntap.wire.exchange import Exchange
from turntap.workflows.verify_prompts import check_trial_prompts

DEFAULT_BUDGET = 120
# The registry has the least intrusive first, which is how a tie is decided.
DEFAULT_CHANNELS = tuple(name for name, channel in CHANNELS.items() if channel.tried_by_verify)

_RUN_KIND = "verify"
_RECOVERY_ARM = "recovery"
_MAX_RECOVERIES = 1
_STREAM_BY_ARM_SUFFIX = {"stream": True, "whole": False}  # a replay that set `stream` names its arm so
_LIMIT_CAUSES = (Cause.CLIENT_TIMEOUT, Cause.CLIENT_LEFT, Cause.DEADLINE, Cause.TURN_CAP, Cause.LOOP_CAP)


@dataclass(frozen=True, kw_only=True)
class VerificationPlan:
    """The turns that a verification will send, and where."""

    source: Selection  # one arm
    arms: Sequence[Arm]  # the control, then the channels
    failing: Sequence[ClassifiedTurn]  # those in the sample
    sample: VerificationSample
    swallowed: Sequence[ClassifiedTurn]  # each takes one more request, to get its text back
    failing_in_arm: int
    failing_in_other_arms: int

    @property
    def upstream(self) -> Upstream:
        return self.arms[0].upstream

    @property
    def requests(self) -> int:
        return (len(self.sample.failing) + len(self.sample.passing)) * len(self.arms) + len(self.swallowed)

    def describe(self) -> str:
        """Say what the requests are for, in words that follow "Sending"."""
        turns = counted(self.failing_in_arm, "failing turn")
        if len(self.failing) < self.failing_in_arm:
            turns = f"{len(self.failing):,} of {turns}"
        if self.sample.passing:
            turns += f" and {len(self.sample.passing):,} passing"
        ways = "unchanged and by " + ", ".join(arm.channel for arm in self.arms[1:])
        if self.swallowed:
            ways += f"; {len(self.swallowed)} to recover swallowed text"
        return f"{counted(self.requests, 'request')} to {one_line(self.upstream.name)}: {turns}, {ways}."


def plan_verification(
    store: Store,
    selections: Sequence[Selection],
    destination: Callable[[str], Arm],
    budget: int = DEFAULT_BUDGET,
    *,
    channels: Sequence[str] = DEFAULT_CHANNELS,
    sample: int | None = None,
    keep_model: bool = True,
) -> VerificationPlan | None:
    """Plan for the arm with the most failing turns. Return None if no turn that offered tools fails.

    `destination` says where to send, and to which model, given the name of the recorded upstream. With
    `keep_model`, the recorded upstream is asked for the recorded model, whichever the config names.
    """
    diagnoses = diagnose_runs(store, selections).diagnoses
    examples = (store.turn(each.examples[0]) for each in diagnoses if each.cause == Outcome.NO_CALL)
    arms_without_calls = {(turn.run, turn.arm) for turn in examples}

    def fails(turn: ClassifiedTurn) -> bool:
        return (turn.run, turn.arm) in arms_without_calls or first_cause(turn) is not None

    failures, passes = Counter[Selection](), Counter[Selection]()
    with store.table(selections) as table:
        for kind, count in table.count_kinds():
            if kind.offered:
                counts = failures if fails(table.example(kind)) else passes
                counts[Selection(kind.run, (kind.arm,))] += count
    if not failures:
        return None
    source = max(reversed(failures), key=failures.__getitem__)  # of equals, the latest

    def turns(*, failing: bool) -> Iterator[ClassifiedTurn]:
        return (turn for turn in store.turns([source]) if turn.offered and fails(turn) == failing)

    arms = _choose_arms(next(turns(failing=True)), destination, channels, keep_model)
    swallowed = sample_turns(filter(_is_swallowed, turns(failing=True)), _MAX_RECOVERIES, 0)
    max_turns = (budget - len(swallowed)) // len(arms)
    size = min(failures[source], sample or max_turns, max(max_turns // 2, max_turns - passes[source]))
    if size < 1:
        count = len(arms) * (2 if passes[source] else 1) + len(swallowed)
        raise InputError(f"The smallest trial takes {count} requests. Raise --budget, or name one --channel.")
    failing, passing = sample_turns(turns(failing=True), size, 0), sample_turns(turns(failing=False), size, 0)
    may_be_prose = {turn.id for turn in passing if not turn.calls}
    may_be_prose.update(turn.id for turn in [*failing, *passing] if follows_tool_result(store, turn))
    return VerificationPlan(
        source=source,
        arms=arms,
        failing=failing,
        sample=VerificationSample({turn.id for turn in failing}, {turn.id for turn in passing}, may_be_prose),
        swallowed=swallowed,
        failing_in_arm=failures[source],
        failing_in_other_arms=failures.total() - failures[source],
    )


def _choose_arms(
    turn: ClassifiedTurn, destination: Callable[[str], Arm], channels: Sequence[str], keep_model: bool
) -> list[Arm]:
    for name in channels:
        if get_channel(name).forces_call:
            raise InputError(f"The {name} channel always gets a call, so it proves nothing. Use constrained.")
    arm = destination(turn.upstream)
    is_recorded_upstream = arm.upstream.name == turn.upstream
    # Not every stack gives its template out, and a template that drops tools is no use.
    serves_template = is_recorded_upstream and gives_template(turn.stack) and turn.stack.takes_tools
    has_template = arm.upstream.template or serves_template
    usable = [name for name in channels if has_template or not get_channel(name).needs_template]
    if set(usable) <= {turn.channel}:
        raise InputError("That leaves no channel to try. Name another, or give raw its --template.")
    stream = _STREAM_BY_ARM_SUFFIX.get(turn.arm.rpartition("/")[2])
    arm = replace(arm, model=None if is_recorded_upstream and keep_model else arm.model, stream=stream)
    return [replace(arm, channel=name) for name in dict.fromkeys([turn.channel, *usable])]


def _is_swallowed(turn: ClassifiedTurn) -> bool:
    fault, is_rewritten = first_cause(turn), get_channel(turn.channel).changes_requests
    return fault is not None and fault.cause == FindingCode.OUTPUT_SWALLOWED and not is_rewritten


async def run_verification(
    store: IndexedStore,
    plan: VerificationPlan,
    *,
    timeout: float = ReplayPlan.timeout,
    identify: bool = True,
    wording: Wording | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Verification:
    """Send the plan's requests, and compare each channel with the control."""
    sample, upstream = plan.sample, plan.upstream
    arms, only = tuple(plan.arms), (*sample.failing, *sample.passing)
    replay = ReplayPlan(
        source=plan.source, arms=arms, turn_ids=only, kind=_RUN_KIND, timeout=timeout, identify=identify
    )
    # Always a new run: replies from before the server was fixed must not be mixed in.
    with ReplayRun(store, replay, new_run_name(_RUN_KIND)) as run:
        totals = await run.run(wording, advance)
    if totals.dead:
        raise UnfinishedError(" ".join(totals.dead.values()) + " If it has moved, name it with --to.")
    recovered = await _recover_swallowed(store, plan, run, advance) if plan.swallowed else []
    if not store.catch_up():
        raise UnfinishedError("The replies cannot be classified until the database can be written.")

    for each in _read_answers(store, run.name, arms).values() if identify else ():
        await check_trial_prompts(store, filter(sample.is_good, each), upstream, timeout)
    answers = _read_answers(store, run.name, arms)
    control = answers.pop(arms[0].channel)
    result = Verification(
        run=run.name,
        upstream=upstream.name,
        requests=totals.sent,
        sample=sample,
        control=verification.score_channel(arms[0].channel, control, sample, []),
        channels=[verification.score_channel(name, each, sample, control) for name, each in answers.items()],
        template=str(upstream.template) if upstream.template else None,
        recovered=recovered,
    )
    return replace(result, notes=list(_make_notes(plan, totals, result)))


def _read_answers(store: Store, run: str, arms: Sequence[Arm]) -> dict[str, list[ClassifiedTurn]]:
    replayed = [turn for turn in store.turns([Selection(run)]) if turn.arm != _RECOVERY_ARM]
    return {arm.channel: [turn for turn in replayed if turn.channel == arm.channel] for arm in arms}


async def _recover_swallowed(
    store: Store, plan: VerificationPlan, run: ReplayRun, advance: Callable[[], None]
) -> list[RecoveredText]:
    """Send each swallowed turn again, asking for its tokens, to see what the server's parser dropped."""
    recovered = []
    upstreams, timeout, identify = [plan.upstream], run.plan.timeout, run.plan.identify
    async with open_sender(store.path, upstreams, store.warn, deadline=timeout, identify=identify) as sender:
        target = sender.targets[plan.upstream]
        for turn in plan.swallowed:
            model = plan.arms[0].model or turn.model
            try:
                source = load_recorded_request(store, turn.id)
                exchange = Exchange(run=run.name, path=source.exchange.path, request_body=source.body)
                exchange.arm, exchange.source_turn = _RECOVERY_ARM, turn.id
                text = await recover_text(target, source, model, exchange)
            except ChannelError as error:
                run.result.skipped[one_line(str(error))] += 1
            else:
                run.result.sent += 1
                if text.strip():
                    current = replace(turn, stack=await target.stack(model))  # the server may have changed
                    recovered.append(verification.explain_recovered_text(current, source.request.tools, text))
            advance()
    return recovered


def _make_notes(plan: VerificationPlan, totals: SendTotals, result: Verification) -> Iterator[str]:
    old_causes = {fault.cause for fault in map(first_cause, plan.failing) if fault}
    control = result.control
    new_cause = next(iter(control.faults), None)
    if new_cause == Cause.UNAUTHORIZED:
        yield "The server wants a key, and turntap stores none. Name its variable with --api-key-env."
    elif control.good and not old_causes.isdisjoint(_LIMIT_CAUSES):
        yield "A timeout or cap ended these turns, and it does not apply here. The fix above still stands."
    elif new_cause and old_causes and not control.good and old_causes.isdisjoint(control.faults):
        yield f"The unchanged request now fails for another reason: {new_cause}."
    elif 0 < control.good < control.failing:
        yield f"Sent unchanged, {control.good:,} of the failing turns passed, so the fault comes and goes."
    if plan.swallowed and not result.recovered:
        yield "The swallowed text could not be recovered: the server did not give its tokens out."
    for reason, count in totals.skipped.most_common(3):
        yield f"Skipped {counted(count, 'request')}: {reason}"
    if plan.failing_in_other_arms:
        others = f"Other arms have {counted(plan.failing_in_other_arms, 'failing turn')}"
        yield f"This covers {one_line(str(plan.source))}. {others}: name RUN:ARM to verify those."
