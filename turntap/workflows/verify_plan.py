"""Chooses what `turntap diagnose --verify` sends, within a budget of requests."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from turntap.analysis.diagnosis.build import diagnose_runs
from turntap.analysis.diagnosis.run_gain import RunSize
from turntap.analysis.diagnosis.sample_size import extra_request_allowance, size_samples
from turntap.channels.registry import CHANNELS, RepairChannel, get_channel
from turntap.channels.repair.attempts import MAX_EXTRA_REQUESTS
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.verdict import Outcome
from turntap.errors import InputError
from turntap.replay.plan import Arm, sample_turns
from turntap.stacks.template import gives_template
from turntap.stacks.upstream import Upstream
from turntap.store.runs import Selection, shared_subset
from turntap.store.store import Store
from turntap.text import counted, one_line

DEFAULT_BUDGET = 120
# The registry has the least intrusive first, which is how a tie is decided.
DEFAULT_CHANNELS = tuple(name for name, channel in CHANNELS.items() if channel.tried_by_verify)

_MAX_RECOVERIES = 1
_STREAM_BY_ARM_SUFFIX = {"stream": True, "whole": False}  # a replay that set `stream` names its arm so


@dataclass(frozen=True, kw_only=True)
class VerificationPlan:
    """The turns that a verification will send, and where."""

    source: Selection  # one arm
    size: RunSize  # of that arm
    failing_episodes: int
    arms: Sequence[Arm]  # the control, then the channels
    failing: Sequence[ClassifiedTurn]  # these two go through every arm
    passing: Sequence[ClassifiedTurn]
    more_failing: Sequence[ClassifiedTurn]  # and these two through the control and the best channel
    more_passing: Sequence[ClassifiedTurn]
    swallowed: Sequence[ClassifiedTurn]  # each takes one more request, to get its text back
    extra_requests: int  # the most that `repair` may add
    failing_in_other_arms: int

    @property
    def upstream(self) -> Upstream:
        return self.arms[0].upstream

    @property
    def requests(self) -> int:
        """How many it sends if a channel helps, apart from `extra_requests`."""
        more = len(self.more_failing) + len(self.more_passing)
        return (len(self.failing) + len(self.passing)) * len(self.arms) + 2 * more + len(self.swallowed)

    def describe(self) -> str:
        """Say what the requests are for, in words that follow "Sending"."""
        turns = counted(self.size.failing, "failing turn")
        if len(self.failing) < self.size.failing:
            turns = f"{len(self.failing):,} of {turns}"
        if self.passing:
            turns += f" and {len(self.passing):,} passing"
        ways = "unchanged and by " + ", ".join(arm.channel for arm in self.arms[1:])
        if more := len(self.more_failing) + len(self.more_passing):
            ways += f"; then {counted(more, 'more turn')}, unchanged and by the best of those"
        if self.swallowed:
            ways += f"; {len(self.swallowed)} to recover swallowed text"
        extra = f" Repairs may take up to {self.extra_requests:,} more." if self.extra_requests else ""
        return (
            f"{counted(self.requests, 'request')} to {one_line(self.upstream.name)}: {turns}, {ways}.{extra}"
        )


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
                counts[Selection(kind.run, (kind.arm,), shared_subset(selections))] += count
    if not failures:
        return None
    source = max(reversed(failures), key=failures.__getitem__)  # of equals, the latest

    def turns(*, failing: bool) -> Iterator[ClassifiedTurn]:
        return (turn for turn in store.turns([source]) if turn.offered and fails(turn) == failing)

    arms = _choose_arms(next(turns(failing=True)), destination, channels, keep_model)
    swallowed = sample_turns(filter(_is_swallowed, turns(failing=True)), _MAX_RECOVERIES, 0)
    size = RunSize(failures[source], passes[source])
    allowance = extra_request_allowance(budget, [arm.channel for arm in arms])
    first, whole = size_samples(size, budget - len(swallowed) - allowance, len(arms), sample)
    if not first.failing and tuple(channels) == DEFAULT_CHANNELS:  # `repair` needs room for extra requests
        others = [name for name in channels if name != RepairChannel.name]
        return plan_verification(
            store, selections, destination, budget, channels=others, sample=sample, keep_model=keep_model
        )
    if not first.failing:
        count = len(arms) * (2 if size.passing else 1) + len(swallowed) + allowance
        raise InputError(f"The smallest trial takes {count} requests. Raise --budget, or name one --channel.")
    failing, more_failing = _draw(turns(failing=True), first.failing, whole.failing)
    passing, more_passing = _draw(turns(failing=False), first.passing, whole.passing)
    plan = VerificationPlan(
        source=source,
        size=size,
        failing_episodes=len({turn.episode for turn in turns(failing=True)}),
        arms=arms,
        failing=failing,
        passing=passing,
        more_failing=more_failing,
        more_passing=more_passing,
        swallowed=swallowed,
        extra_requests=0,
        failing_in_other_arms=failures.total() - size.failing,
    )
    most = MAX_EXTRA_REQUESTS * sum(whole) if allowance else 0
    return replace(plan, extra_requests=min(most, budget - plan.requests))


def _draw(
    turns: Iterator[ClassifiedTurn], first: int, whole: int
) -> tuple[list[ClassifiedTurn], list[ClassifiedTurn]]:
    """Draw `whole` turns at random, and return `first` of them, and the others."""
    drawn = sample_turns(turns, max(first, whole), 0)
    chosen = sample_turns(drawn, first, 0)
    ids = {turn.id for turn in chosen}
    return chosen, [turn for turn in drawn if turn.id not in ids]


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
    in_order = [name for name in CHANNELS if name in usable]
    return [replace(arm, channel=name) for name in dict.fromkeys([turn.channel, *in_order])]


def _is_swallowed(turn: ClassifiedTurn) -> bool:
    fault, is_rewritten = first_cause(turn), get_channel(turn.channel).changes_requests
    return fault is not None and fault.cause == FindingCode.OUTPUT_SWALLOWED and not is_rewritten
