"""Choosing the turns and channels of a trial, within a budget of requests. Nothing is sent."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from turntap.analysis.diagnosis import diagnosis_of
from turntap.analysis.diagnosis.history import follows_result
from turntap.analysis.diagnosis.verification import Sample
from turntap.channels.names import Channel
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.verdict import Outcome
from turntap.errors import InputError
from turntap.replay.plan import Arm, sample_turns
from turntap.stacks.upstream import Upstream
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import counted, one_line

BUDGET = 120
CHANNELS = (Channel.HINT, Channel.TEXT, Channel.CONSTRAINED, Channel.RAW)
"""The least intrusive first, which is how a tie is decided."""

_MOST_RECOVERIES = 1
_FORCED_MODES = {"stream": True, "whole": False}  # how a replay's arm ends, where it set `stream`

Destination = Callable[[str], Arm]
"""Where to send, and to which model, given the name of the recorded upstream."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    source: Selection  # one arm
    arms: Sequence[Arm]  # the control, then the channels
    failing: Sequence[ClassifiedTurn]
    sample: Sample
    swallowed: Sequence[ClassifiedTurn]  # each takes one more request, to get its text back
    all_failing: int  # in the arm
    elsewhere: int  # failing turns of other arms

    @property
    def upstream(self) -> Upstream:
        return self.arms[0].upstream

    @property
    def requests(self) -> int:
        return (len(self.sample.failing) + len(self.sample.passing)) * len(self.arms) + len(self.swallowed)

    def describe(self) -> str:
        """What the requests are for, to follow "Sending"."""
        some = len(self.failing) < self.all_failing
        turns = f"{len(self.failing):,} of " * some + counted(self.all_failing, "failing turn")
        if self.sample.passing:
            turns += f" and {len(self.sample.passing):,} passing"
        ways = ", ".join(arm.channel for arm in self.arms[1:])
        recovery = f"; {len(self.swallowed)} to recover swallowed text" * bool(self.swallowed)
        to = one_line(self.upstream.name)
        return f"{counted(self.requests, 'request')} to {to}: {turns}, unchanged and by {ways}{recovery}."


def plan_trial(
    store: Store,
    selections: Sequence[Selection],
    destination: Destination,
    budget: int = BUDGET,
    *,
    channels: Sequence[Channel] = CHANNELS,
    sample: int | None = None,
    keep_model: bool = True,
) -> Trial | None:
    """For the arm with the most failing turns. None where no turn that offered tools fails.

    With `keep_model`, the recorded upstream is asked for the recorded model, whichever the config names.
    """
    found = diagnosis_of(store, selections).diagnoses
    silent = {
        (t.run, t.arm) for t in (store.turn(d.examples[0]) for d in found if d.cause == Outcome.NO_CALL)
    }

    def fails(turn: ClassifiedTurn) -> bool:
        return (turn.run, turn.arm) in silent or first_cause(turn) is not None

    sizes: Counter[tuple[str, str, bool]] = Counter()
    with store.table(selections) as table:
        for turn, count in table.kinds_among():
            if turn.offered:
                sizes[turn.run, turn.arm, fails(turn)] += count
    failures = {(run, arm): size for (run, arm, failed), size in sizes.items() if failed}
    if not failures:
        return None
    run, arm = max(reversed(failures), key=failures.__getitem__)  # of equals, the latest
    source = Selection(run, (arm,))

    def turns(*, failing: bool) -> Iterator[ClassifiedTurn]:
        return (turn for turn in store.turns([source]) if turn.offered and fails(turn) == failing)

    arms = _arms(next(turns(failing=True)), destination, channels, keep_model)
    swallowed = sample_turns(filter(_is_swallowed, turns(failing=True)), _MOST_RECOVERIES, 0)
    passes = sizes[run, arm, False]
    room = (budget - len(swallowed)) // len(arms)
    size = min(failures[run, arm], sample or room, max(room // 2, room - passes))
    if size < 1:
        least = len(arms) * (2 if passes else 1) + len(swallowed)
        raise InputError(f"The smallest trial takes {least} requests. Raise --budget, or name one --channel.")
    failing, passing = (sample_turns(turns(failing=which), size, 0) for which in (True, False))
    may_be_prose = {turn.id for turn in passing if not turn.calls}
    may_be_prose.update(turn.id for turn in [*failing, *passing] if follows_result(store, turn))
    return Trial(
        source=source,
        arms=arms,
        failing=failing,
        sample=Sample({turn.id for turn in failing}, {turn.id for turn in passing}, may_be_prose),
        swallowed=swallowed,
        all_failing=failures[run, arm],
        elsewhere=sum(failures.values()) - failures[run, arm],
    )


def _arms(
    turn: ClassifiedTurn, destination: Destination, channels: Sequence[Channel], keep_model: bool
) -> list[Arm]:
    if Channel.FORCED in channels:
        raise InputError("The forced channel always gets a call, so it proves nothing. Use constrained.")
    arm = destination(turn.upstream)
    upstream = arm.upstream
    is_recorded = upstream.name == turn.upstream
    # Only llama.cpp gives its template out, and one that drops tools is no use.
    served = is_recorded and turn.stack.name == "llama.cpp" and bool(turn.stack.takes_tools)
    tried = [each for each in channels if each is not Channel.RAW or upstream.template or served]
    if set(tried) <= {turn.channel}:
        raise InputError("That leaves no channel to try. Name another, or give raw its --template.")
    stream = _FORCED_MODES.get(turn.arm.rpartition("/")[2])
    model = None if is_recorded and keep_model else arm.model
    return [
        replace(arm, channel=channel, model=model, stream=stream)
        for channel in dict.fromkeys([Channel(turn.channel), *tried])
    ]


def _is_swallowed(turn: ClassifiedTurn) -> bool:
    fault = first_cause(turn)
    return (
        fault is not None and fault.cause == FindingCode.OUTPUT_SWALLOWED and turn.channel == Channel.NATIVE
    )
