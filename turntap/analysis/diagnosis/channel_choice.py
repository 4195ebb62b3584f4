"""Scores each channel of a verification against the control, and picks the one to recommend."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

from turntap.analysis.compare.change import RateChange
from turntap.analysis.diagnosis.expected_reply import Grade
from turntap.analysis.diagnosis.run_gain import FALSE_ALARM_RATE, RunGain, RunSize, TurnPair
from turntap.channels.registry import RepairChannel
from turntap.classify.live_repairs import REPLY_REPAIRS
from turntap.wire.types import Json

NOT_SENT = "not_sent"  # the grade of a turn that a channel cannot carry
_CLOSE_P_VALUE = 0.2  # among unproven channels, a lead of up to two turns is a tie


class SampledTurn(NamedTuple):
    """A recorded turn that is sent again."""

    episode: str
    failed: bool


class GradedReply(NamedTuple):
    """What one channel got for one sampled turn."""

    grade: str  # a `Grade`, or the cause of a fault
    has_call: bool = False
    is_cut: bool = False  # the server cut the prompt
    lacks_tools: bool = False  # the server is known to have left the tools out of the prompt
    live_repairs: Collection[str] = ()


GradedReplies = Mapping[str, GradedReply]  # by the id of the recorded turn


@dataclass(frozen=True, kw_only=True)
class ChannelResult:
    """How the sample fared on one channel. The fields are JSON keys."""

    channel: str
    failing: int  # failing turns that were sent
    calls: int  # of those, the ones that now have a good call
    prose: int  # and the ones that now have a good answer
    passing: int
    still_passing: int
    faults: dict[str, int]  # first causes and differences from the recording, over all its replies
    unchecked: int = 0  # replies that the recording shows to be neither good nor bad
    change: RateChange | None = None  # for the whole run, against the control
    cut: int = 0  # replies to a prompt that the server had cut
    saw_tools: bool = True  # it made a good call, and no prompt of it is known to lack the tools

    @property
    def good(self) -> int:
        return self.calls + self.prose

    @property
    def fixed(self) -> int:
        return (self.change.fixed or 0) if self.change else 0

    @property
    def broken(self) -> int:
        return (self.change.broken or 0) if self.change else 0

    def record(self) -> Json:
        return asdict(self) | {"good": self.good, "fixed": self.fixed, "broken": self.broken}


@dataclass(frozen=True)
class Trial:
    """The graded replies of the control and of each channel, least intrusive first."""

    size: RunSize
    turns: Mapping[str, SampledTurn]  # by id
    control: GradedReplies
    channels: Mapping[str, GradedReplies]
    is_control_native: bool = True

    @cached_property
    def repairs_only_replies(self) -> bool:
        """Whether `repair` sent each request just as the control did."""
        replies = self.channels.get(RepairChannel.name, {}).values()
        repairs = {repair for reply in replies for repair in reply.live_repairs}
        all_sent = all(reply.grade != NOT_SENT for reply in replies)
        return self.is_control_native and all_sent and set() < repairs <= REPLY_REPAIRS

    @cached_property
    def gains(self) -> dict[str, RunGain]:
        """The gain of each channel that can be compared with the control."""
        gains = {name: self._compare(self.control, replies) for name, replies in self.channels.items()}
        if self.repairs_only_replies and (pairs := self._pair_with_unrepaired()):
            gains[RepairChannel.name] = RunGain(pairs, self.size, is_harmless=True)
        return {name: gain for name, gain in gains.items() if gain}

    @cached_property
    def winner(self) -> str | None:
        """The best channel whose gain for the whole run is proven."""
        proven = [
            name
            for name, replies in self.channels.items()
            if self._may_help(name)
            # A gain counts only on the sample that was planned. A second look would be a second chance.
            and replies.keys() >= self.control.keys()
            and not any(reply.is_cut for reply in replies.values())
            and _saw_tools(replies)
            and self.gains[name].is_proven(len(self.channels))
        ]
        return self._pick(proven, FALSE_ALARM_RATE)

    @cached_property
    def leader(self) -> str | None:
        """The channel that most deserves more requests: the best of those that fixed a failing turn."""
        return self._pick(list(filter(self._may_help, self.channels)), _CLOSE_P_VALUE)

    @cached_property
    def candidate(self) -> str | None:
        """The best channel that seems to gain, whether or not that is proven."""
        gaining = [name for name in self.channels if self._may_help(name) and self.gains[name].change > 0]
        return self._pick(gaining, _CLOSE_P_VALUE)

    def result(self, channel: str) -> ChannelResult:
        """Count the replies of a channel. Any name that is not among `channels` means the control."""
        replies, gain = self.channels.get(channel, self.control), self.gains.get(channel)
        failing = [reply for turn, reply in replies.items() if self.turns[turn].failed]
        good = [reply for reply in failing if reply.grade == Grade.GOOD]
        grades = Counter(str(reply.grade) for reply in replies.values())
        all_good, unchecked = grades.pop(Grade.GOOD, 0), grades.pop(Grade.UNCHECKED, 0)
        return ChannelResult(
            channel=channel,
            failing=len(failing),
            calls=sum(reply.has_call for reply in good),
            prose=sum(not reply.has_call for reply in good),
            passing=len(replies) - len(failing),
            still_passing=all_good - len(good),
            faults=dict(grades.most_common()),
            unchecked=unchecked,
            change=gain.rate_change(len(self.channels)) if gain else None,
            cut=sum(reply.is_cut for reply in replies.values()),
            saw_tools=_saw_tools(replies),
        )

    def _may_help(self, name: str) -> bool:
        replies = self.channels[name]
        if any(reply.lacks_tools for reply in replies.values()):
            return False
        if name == RepairChannel.name and not any(reply.live_repairs for reply in replies.values()):
            return False  # it sent what the control sent, so any difference is chance
        return any(pair.failed and pair.after > pair.before for pair in self._pair(self.control, replies))

    def _pick(self, names: Collection[str], tie_level: float) -> str | None:
        """Return the largest gain, or `repair` where the evidence does not put it behind."""
        best = max(names, key=lambda name: self.gains[name].change, default=None)
        if best is None or RepairChannel.name not in names:
            return best
        lead = self._compare(self.channels[RepairChannel.name], self.channels[best])
        return best if lead and lead.p_value() <= tie_level else RepairChannel.name

    def _compare(self, before: GradedReplies, after: GradedReplies) -> RunGain | None:
        pairs = self._pair(before, after)
        return RunGain(pairs, self.size) if pairs else None

    def _pair(self, before: GradedReplies, after: GradedReplies) -> Sequence[TurnPair]:
        pairs = []
        for turn in (turn for turn in before if turn in after):
            old, new = before[turn].grade, after[turn].grade
            # An unchecked reply may have been right, so it can be broken, and cannot be fixed.
            was_good = old == Grade.GOOD or (old == Grade.UNCHECKED and new != Grade.UNCHECKED)
            pairs.append(TurnPair(*self.turns[turn], before=was_good, after=new == Grade.GOOD))
        return pairs

    def _pair_with_unrepaired(self) -> Sequence[TurnPair]:
        """Pair each reply of `repair` with itself as the server gave it. A second generation would only add chance."""
        pairs = []
        for turn, reply in self.channels[RepairChannel.name].items():
            before = after = reply.grade == Grade.GOOD
            if reply.live_repairs:
                # Only a faulty reply is repaired. Still, to hand over a wrong call counts as a break.
                before = not after and turn in self.control and self.control[turn].grade == Grade.GOOD
            pairs.append(TurnPair(*self.turns[turn], before=before, after=after))
        return pairs


def _saw_tools(replies: GradedReplies) -> bool:
    has_call = any(reply.has_call and reply.grade == Grade.GOOD for reply in replies.values())
    return has_call and not any(reply.lacks_tools for reply in replies.values())
