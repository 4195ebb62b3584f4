"""Scores `diagnose --verify`: turns sent again through other channels, against an unchanged control."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from turntap.analysis.compare.change import RateChange, paired_change
from turntap.analysis.diagnosis.recovered_text import RecoveredText
from turntap.channels.registry import get_channel
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.verdict import Outcome
from turntap.stacks.fixes import serve_command
from turntap.wire.types import Json


class VerifyConclusion(StrEnum):
    """What a verification showed."""

    CHANNEL_HELPS = "channel_helps"
    CONTROL_PASSES = "control_passes"
    NOTHING_HELPS = "nothing_helps"


@dataclass(frozen=True)
class VerificationSample:
    """The ids of the recorded turns that were sent again."""

    failing: Collection[str]
    passing: Collection[str]
    may_be_prose: Collection[str]  # of either: those for which an answer with no call may be right

    def find_fault(self, answer: ClassifiedTurn) -> str | None:
        """Return the cause for which an answer to one of these turns is not good, if there is one."""
        if fault := first_cause(answer):
            return fault.cause
        return None if answer.calls or answer.source_turn in self.may_be_prose else Outcome.NO_CALL

    def is_good(self, answer: ClassifiedTurn) -> bool:
        return self.find_fault(answer) is None


@dataclass(frozen=True, kw_only=True)
class ChannelResult:
    """How the sample fared on one channel. The fields are JSON keys."""

    channel: str
    failing: int  # failing turns that were sent
    calls: int  # of those, the ones that now have a valid call
    prose: int  # and the ones that now have prose, where that may be right
    passing: int
    still_passing: int
    faults: dict[str, int]  # first causes, over all its answers
    change: RateChange | None = None  # paired with the control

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


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The result of `diagnose --verify`."""

    run: str  # the one that holds its exchanges
    upstream: str
    requests: int
    sample: VerificationSample
    control: ChannelResult
    channels: Sequence[ChannelResult]
    template: str | None = None  # the file that `raw` rendered
    recovered: Sequence[RecoveredText] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def conclusion(self) -> VerifyConclusion:
        if self.winner:
            return VerifyConclusion.CHANNEL_HELPS
        if self.control.good == self.control.failing > 0:
            return VerifyConclusion.CONTROL_PASSES
        return VerifyConclusion.NOTHING_HELPS

    @property
    def winner(self) -> ChannelResult | None:
        """The best channel: by net gain, then by calls, then the first tried. Prose alone never wins."""
        needs_calls = any(turn not in self.sample.may_be_prose for turn in self.sample.failing)
        helpful = [
            each
            for each in self.channels
            if each.fixed > each.broken and each.good > self.control.good and (each.calls or not needs_calls)
        ]
        return max(helpful, key=lambda each: (each.fixed - each.broken, each.calls), default=None)

    @property
    def command(self) -> str | None:
        """The command that serves through the winning channel."""
        winner = self.winner
        if winner is None:
            return None
        template = self.template if get_channel(winner.channel).needs_template else None
        return serve_command(self.upstream, winner.channel, template)

    @property
    def next_fault(self) -> str | None:
        """A cause that the control did not have, and that most of the channels' failures do."""
        faults = sum((Counter(each.faults) for each in self.channels), Counter[str]())
        for cause, count in faults.items():
            if 2 * count > faults.total() and cause not in (*self.control.faults, Outcome.NO_CALL):
                return cause
        return None

    def record(self) -> Json:
        return {
            "run": self.run,
            "upstream": self.upstream,
            "requests": self.requests,
            "failing": len(self.sample.failing),
            "passing": len(self.sample.passing),
            "conclusion": self.conclusion,
            "winner": self.winner and self.winner.channel,
            "command": self.command,
            "control": self.control.record(),
            "channels": [each.record() for each in self.channels],
            "recovered": [each.record() for each in self.recovered],
            "notes": self.notes,
        }


def score_channel(
    channel: str,
    answers: Sequence[ClassifiedTurn],
    sample: VerificationSample,
    control: Iterable[ClassifiedTurn] = (),
) -> ChannelResult:
    """Count one channel's good answers, and pair them with the control's."""
    failing = [answer for answer in answers if answer.source_turn in sample.failing]
    passing = [answer for answer in answers if answer.source_turn in sample.passing]
    good = list(filter(sample.is_good, failing))
    calls = sum(bool(answer.calls) for answer in good)
    faults = Counter(str(cause) for cause in map(sample.find_fault, answers) if cause)
    return ChannelResult(
        channel=channel,
        failing=len(failing),
        calls=calls,
        prose=len(good) - calls,
        passing=len(passing),
        still_passing=sum(map(sample.is_good, passing)),
        faults=dict(faults.most_common()),
        change=paired_change(control, answers, sample.is_good),
    )
