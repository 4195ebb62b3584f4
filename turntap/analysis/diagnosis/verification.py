"""Judging turns that were sent again through other channels, against the unchanged request."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from turntap.analysis.compare.change import RateChange, paired_change
from turntap.analysis.diagnosis.recovered import Recovered
from turntap.channels.registry import get_channel
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.stacks.fixes import serve_command
from turntap.wire.types import Json

_PROSE = "no_call"


class Conclusion(StrEnum):
    CHANNEL_HELPS = "channel_helps"
    CONTROL_PASSES = "control_passes"
    NOTHING_HELPS = "nothing_helps"


@dataclass(frozen=True)
class Sample:
    """Ids of source turns."""

    failing: Collection[str]
    passing: Collection[str]
    may_be_prose: Collection[str]

    def fault_in(self, answer: ClassifiedTurn) -> str | None:
        """Why an answer to one of these turns is not good."""
        if fault := first_cause(answer):
            return fault.cause
        return None if answer.calls or answer.source_turn in self.may_be_prose else _PROSE

    def is_good(self, answer: ClassifiedTurn) -> bool:
        return self.fault_in(answer) is None


@dataclass(frozen=True, kw_only=True)
class Tried:
    """One channel's answers."""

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
        return (self.change and self.change.fixed) or 0

    @property
    def broken(self) -> int:
        return (self.change and self.change.broken) or 0

    def record(self) -> Json:
        return asdict(self) | {"good": self.good, "fixed": self.fixed, "broken": self.broken}


@dataclass(frozen=True, kw_only=True)
class Verification:
    run: str  # the one that holds its exchanges
    upstream: str
    requests: int
    sample: Sample
    control: Tried
    channels: Sequence[Tried]
    template: str | None = None  # the file that `raw` rendered
    recovered: Sequence[Recovered] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def conclusion(self) -> Conclusion:
        if self.winner:
            return Conclusion.CHANNEL_HELPS
        return Conclusion.CONTROL_PASSES if self._control_passes else Conclusion.NOTHING_HELPS

    @property
    def winner(self) -> Tried | None:
        """The greatest net gain, then the most calls, then the first tried. Prose alone does not win."""
        needs_calls = any(turn not in self.sample.may_be_prose for turn in self.sample.failing)
        helpful = [
            each
            for each in self.channels
            if each.fixed > each.broken and each.good > self.control.good and (each.calls or not needs_calls)
        ]
        return max(helpful, key=lambda each: (each.fixed - each.broken, each.calls), default=None)

    @property
    def command(self) -> str | None:
        winner = self.winner
        if winner is None:
            return None
        template = self.template if get_channel(winner.channel).needs_template else None
        return serve_command(self.upstream, winner.channel, template)

    @property
    def next_fault(self) -> str | None:
        """A cause that the control did not have, and that most of the channels' failures do."""
        faults = sum((Counter(each.faults) for each in self.channels), Counter[str]())
        most = (fault for fault, count in faults.items() if 2 * count > faults.total())
        return next((fault for fault in most if fault not in (*self.control.faults, _PROSE)), None)

    @property
    def _control_passes(self) -> bool:
        return self.control.good == self.control.failing > 0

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


def judge_channel(
    channel: str, answers: Sequence[ClassifiedTurn], sample: Sample, control: Iterable[ClassifiedTurn] = ()
) -> Tried:
    failing = [answer for answer in answers if answer.source_turn in sample.failing]
    passing = [answer for answer in answers if answer.source_turn in sample.passing]
    good = list(filter(sample.is_good, failing))
    calls = sum(bool(answer.calls) for answer in good)
    return Tried(
        channel=channel,
        failing=len(failing),
        calls=calls,
        prose=len(good) - calls,
        passing=len(passing),
        still_passing=sum(map(sample.is_good, passing)),
        faults=dict(Counter(map(str, filter(None, map(sample.fault_in, answers)))).most_common()),
        change=paired_change(control, answers, sample.is_good),
    )
