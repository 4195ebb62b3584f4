"""The result of `diagnose --verify`: how each channel did against an unchanged control, and any recovered text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from turntap.analysis.compare.change import MIN_EPISODES
from turntap.analysis.diagnosis.channel_choice import NOT_SENT, ChannelResult, Trial
from turntap.analysis.diagnosis.expected_reply import Grade
from turntap.analysis.diagnosis.recovered_text import RecoveredText
from turntap.analysis.diagnosis.sample_size import budget_for_proof
from turntap.channels.registry import get_channel
from turntap.classify.prompt.rendered import LostPart
from turntap.classify.prompt_answer import PromptAnswer
from turntap.classify.verdict import Outcome
from turntap.stacks.fixes import channel_flags, serve_command
from turntap.wire.types import Json


class VerifyConclusion(StrEnum):
    """What a verification showed."""

    CHANNEL_HELPS = "channel_helps"  # a gain for the whole run is proven
    UNPROVEN = "unproven"  # a channel seems to gain
    CONTROL_PASSES = "control_passes"
    NOTHING_HELPS = "nothing_helps"


@dataclass(frozen=True)
class CheckedPrompt:
    """What the prompt of one failing turn lacks."""

    turn: str  # its id
    answer: PromptAnswer | None
    error: str | None = None  # why there is no answer

    @property
    def lost(self) -> list[LostPart]:
        return [part for part in self.answer.lost if not part.harmless] if self.answer else []

    def record(self) -> Json:
        applies = self.answer is not None and self.answer.mismatch is None
        return {
            "turn": self.turn,
            "lost": list(map(asdict, self.lost)),
            "applies": applies,
            "error": self.error,
        }


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The result of `diagnose --verify`."""

    run: str  # the one that holds its exchanges
    upstream: str
    requests: int
    trial: Trial
    control: ChannelResult
    channels: Sequence[ChannelResult]
    failing_episodes: int  # of the whole run
    with_recorded_call: int  # sampled turns for which the recording names a tool
    with_recorded_answer: int
    template: str | None = None  # the file that `raw` rendered
    is_subset: bool = False  # "the run" is then only its selected turns
    recovered: Sequence[RecoveredText] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def failing(self) -> int:
        return sum(turn.failed for turn in self.trial.turns.values())

    @property
    def passing(self) -> int:
        return len(self.trial.turns) - self.failing

    @property
    def conclusion(self) -> VerifyConclusion:
        if self.winner:
            return VerifyConclusion.CHANNEL_HELPS
        grades = {reply.grade for turn, reply in self.trial.control.items() if self.trial.turns[turn].failed}
        if Grade.GOOD in grades and grades <= {Grade.GOOD, Grade.UNCHECKED}:
            return VerifyConclusion.CONTROL_PASSES
        return VerifyConclusion.UNPROVEN if self.trial.candidate else VerifyConclusion.NOTHING_HELPS

    @property
    def winner(self) -> ChannelResult | None:
        """The best channel whose gain is proven."""
        return self.find_result(self.trial.winner)

    @property
    def candidate(self) -> ChannelResult | None:
        """The best channel, where none has a proven gain and this one seems to gain."""
        return (
            self.find_result(self.trial.candidate) if self.conclusion is VerifyConclusion.UNPROVEN else None
        )

    def find_result(self, channel: str | None) -> ChannelResult | None:
        return next((each for each in self.channels if each.channel == channel), None)

    def command(self, result: ChannelResult | None) -> str | None:
        """Return the command that serves through a channel."""
        return serve_command(self.upstream, result.channel, self._needed_template(result)) if result else None

    def flags(self, result: ChannelResult) -> str:
        """Return the flags of that command that choose the channel."""
        return channel_flags(result.channel, self._needed_template(result))

    def _needed_template(self, result: ChannelResult) -> str | None:
        return self.template if get_channel(result.channel).needs_template else None

    @property
    def next_budget(self) -> int | None:
        """A budget that may prove the candidate's gain, or None if more requests would not."""
        candidate, size = self.candidate, self.trial.size
        if candidate is None or candidate.change is None or candidate.cut or not candidate.saw_tools:
            return None
        sent = candidate.failing + candidate.passing
        if sent == sum(size) or self.failing_episodes < MIN_EPISODES:
            return None
        return budget_for_proof(size, sent, candidate.change.change, candidate.channel)

    @property
    def next_fault(self) -> str | None:
        """A cause that the control did not have, and that most of the channels' failures do."""
        faults = sum((Counter(each.faults) for each in self.channels), Counter[str]())
        most = (cause for cause, count in faults.items() if 2 * count > faults.total())
        undiagnosed = (*self.control.faults, *Outcome, NOT_SENT, *Grade)
        return next((cause for cause in most if cause not in undiagnosed), None)

    def record(self) -> Json:
        return {
            "run": self.run,
            "upstream": self.upstream,
            "requests": self.requests,
            "failing": self.failing,
            "passing": self.passing,
            "conclusion": self.conclusion,
            "winner": self.winner and self.winner.channel,
            "command": self.command(self.winner),
            "control": self.control.record(),
            "channels": [each.record() for each in self.channels],
            "recovered": [each.record() for each in self.recovered],
            "notes": self.notes,
            "candidate": self.candidate and self.candidate.channel,
            "next_budget": self.next_budget,
            "failing_in_run": self.trial.size.failing,
            "passing_in_run": self.trial.size.passing,
            "with_recorded_call": self.with_recorded_call,
            "with_recorded_answer": self.with_recorded_answer,
        }
