"""The result of `diagnose --verify`: how each channel did against an unchanged control, and any recovered text."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from turntap.analysis.compare.change import RateChange, paired_change
from turntap.channels.registry import get_channel
from turntap.classify.catalogue import CATALOGUE, CallError, Cause, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.prompt.rendered import LostPart
from turntap.classify.prompt_answer import PromptAnswer
from turntap.classify.turn.validation import schemas_by_name
from turntap.classify.verdict import Outcome
from turntap.stacks.definition import FixStep
from turntap.stacks.fixes import FixContext, fix_text, serve_command, server_fixes
from turntap.stacks.parser_choice import parser_choice
from turntap.text import one_line
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.dialects.table import TITLES
from turntap.wire.types import Json, Tool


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
    cut: int = 0  # answers to a prompt that the server had cut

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
class RecoveredText:
    """What the model really wrote in a turn that came back empty, and the fix that this points to."""

    turn: str  # its id
    text: str
    dialect: str | None
    parser: str | None  # the one that reads the dialect on this stack
    explanation: str  # a sentence on what the text is
    steps: Sequence[FixStep]

    def record(self) -> Json:
        return {
            "turn": self.turn,
            "text": self.text,
            "dialect": self.dialect,
            "parser": self.parser,
            "reading": self.explanation,
            "fix": fix_text(self.steps),
        }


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
        eligible = [each for each in self.channels if each.calls or not needs_calls]
        helpful = [each for each in eligible if each.fixed > each.broken and each.good > self.control.good]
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
        most = (cause for cause, count in faults.items() if 2 * count > faults.total())
        return next((cause for cause in most if cause not in (*self.control.faults, Outcome.NO_CALL)), None)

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
    channel: str, answers: list[ClassifiedTurn], sample: VerificationSample, control: list[ClassifiedTurn]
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
        cut=sum(any(each.code is FindingCode.PROMPT_TRUNCATED for each in turn.findings) for turn in answers),
        change=paired_change(control, answers, sample.is_good),
    )


def explain_recovered_text(turn: ClassifiedTurn, tools: Sequence[Tool], text: str) -> RecoveredText:
    schemas = schemas_by_name(tools)
    found = read_text_calls(text, schemas)
    unoffered = next((one_line(call.name) for call in found.calls if call.name not in schemas), None)
    cause: str = Cause.PARSER_MISMATCH
    if found.broken:
        cause = Outcome.MALFORMED_CALL
        explanation = f"The model wrote a broken call, which the parser hid: {one_line(found.broken)}."
    elif unoffered is not None:
        cause = CallError.HALLUCINATED_TOOL
        explanation = f"The model called {unoffered}, which was not offered, and the parser hid that."
    elif found.calls and found.dialect:
        explanation = f"That is a readable call, written as {TITLES[found.dialect]}."
    else:
        explanation = "That is an ordinary answer, which the parser may have taken for a call."
    blame, stack, dialect = CATALOGUE[cause].blame, turn.stack, found.dialect
    context = FixContext(
        cause=cause, blame=blame, stack=stack, model=turn.model, upstream=turn.upstream, dialect=dialect
    )
    parsers = parser_choice(stack, turn.model)
    parser = parsers.parser_name(dialect) if parsers and dialect else None
    return RecoveredText(turn.id, text, dialect, parser, explanation, server_fixes(context))
