"""A turn with its verdict, as it is listed and shown, and the narrower `TurnKind` by which turns are counted."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.live_repairs import effective_channel
from turntap.classify.purpose import Purpose
from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import (
    ANSWERED,
    ATTEMPTED_CALL,
    HIDES_REQUEST,
    NATIVE_CHANNEL,
    RESENT,
    Finding,
    Outcome,
)
from turntap.wire.types import Json, ToolCall


def retry_window(gap: float) -> float:
    """Return for how many seconds after a failure a retry is still expected, given the wait before that attempt."""
    return max(120.0, 2.5 * gap)


class FindingKind(NamedTuple):
    """A finding without its evidence."""

    code: FindingCode
    blame: Blame
    guess: bool
    reason: str | None = None

    @classmethod
    def from_finding(cls, finding: Finding) -> "FindingKind":
        return cls(finding.code, finding.blame, finding.guess, finding.reason)


@dataclass(slots=True)
class SecondReading:
    """A reply classified again with a suite's own names for its renamed tools. Scores use it."""

    outcome: Outcome
    calls: Sequence[ToolCall]
    faithful: bool


@dataclass(slots=True, kw_only=True)
class TurnKind:
    """The fields that are equal for all turns of one kind. Each must be in the setting or in `hash_kind`."""

    run: str
    arm: str
    upstream: str = ""
    model: str = ""
    stack: StackInfo
    channel: str = NATIVE_CHANNEL
    api: str = "chat"

    outcome: Outcome
    cause: str | None = None
    reason: str | None = None  # a finer code for `cause`
    blame: Blame | None = None
    guess: bool = False
    provisional: bool = False  # a retry may still come
    attempt_outcomes: Sequence[str] = ()
    valid: bool | None = None
    dialect: str | None = None
    findings: Sequence[FindingKind | Finding] = ()
    tools_sent: bool = False
    offered: bool = False
    faithful: bool = False

    live_repairs: Sequence[str] = ()
    repair_attempts: int = 0  # how many of its attempts --repair sent, unseen by the harness
    delivered_valid: bool | None = None  # these two as in `AttemptVerdict`
    repairable: str | None = None

    @property
    def effective_channel(self) -> str:
        return effective_channel(self.channel, self.live_repairs)

    @property
    def harness_attempts(self) -> int:
        """How often the harness itself sent the request."""
        return len(self.attempt_outcomes) - self.attempt_outcomes.count(RESENT) - self.repair_attempts

    @property
    def measurable(self) -> bool:
        """Whether the model was offered tools, and saw them with its whole prompt, as far as we know."""
        return self.offered and not any(finding.code in HIDES_REQUEST for finding in self.findings)

    @property
    def counted(self) -> bool:
        """Whether the turn counts toward the model's rates."""
        return self.outcome in ANSWERED and self.measurable

    @property
    def attempted_call(self) -> bool:
        return self.outcome in ATTEMPTED_CALL


@dataclass(slots=True, kw_only=True)
class ClassifiedTurn(TurnKind):
    """A whole turn. Its verdict is that of the deciding attempt: the last one answered, or else the last."""

    id: str
    episode: str
    episode_label: str | None = None  # the harness's, a case's id, or a play's. A replay has its source's.
    play: str | None = None  # its id, in a study
    evidence: str = ""
    where: str | None = None  # the place in the request that `reason` is about, or the broken rule
    calls: Sequence[ToolCall] = ()
    corrected_calls: Sequence[ToolCall] = ()  # what the harness got, where --repair corrected `calls`
    findings: Sequence[Finding] = ()
    second_reading: SecondReading | None = None

    link: str | None = None  # how it was joined to its episode; None for an episode's first turn
    link_certain: bool = True
    purpose: str = Purpose.MAIN.value
    parent_episode: str | None = None  # the one that a side call serves, which may be its own
    source_turn: str | None = None
    repeat: int | None = None

    streamed: bool = False
    started: float = 0.0  # the first attempt's start, in Unix seconds
    latency: float = 0.0  # seconds that the deciding attempt took
    first_token: float | None = None  # seconds to the first byte of a streamed reply's body
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None  # of the prompt's
    prefill_seconds: float | None = None  # these two by the server's own clock
    decode_seconds: float | None = None

    def delivered_calls(self) -> Sequence[ToolCall]:
        """Return the calls, with any corrections that the harness got."""
        return self.corrected_calls or self.calls

    def kind(self) -> TurnKind:
        """Return a copy without the fields in which the turns of its kind differ."""
        shared = {field.name: getattr(self, field.name) for field in fields(TurnKind)}
        shared["findings"] = list(map(FindingKind.from_finding, self.findings))
        return TurnKind(**shared)

    def record(self) -> Json:
        """Return the public fields, as `turns` prints them."""
        stack = self.stack
        calls = [
            {"name": c.name, "arguments": c.arguments, "errors": list(c.errors), "repairs": list(c.repairs)}
            | {"problems": [problem.record() for problem in c.problems]}
            for c in self.calls
        ]
        return {
            **_pick(self, "id", "run", "arm", "episode", "model"),
            "stack": stack.name,
            "stack_version": stack.version,
            **_pick(self, "channel", "outcome", "cause", "blame"),
            "attempts": len(self.attempt_outcomes),
            "attempt_outcomes": list(self.attempt_outcomes),
            "calls": calls,
            "valid": self.valid,
            "findings": [finding.code for finding in self.findings],
            **_pick(self, "source_turn", "repeat", "dialect", "evidence"),
            "finding_evidence": {finding.code.value: finding.evidence for finding in self.findings},
            "guess": self.guess or any(finding.guess for finding in self.findings),
            **_pick(self, "provisional", "counted", "link", "link_certain", "api", "upstream"),
            **_pick(stack, "tool_parser", "takes_tools", "template_hash", "quantisation", "context_size"),
            **_pick(self, "streamed", "started", "latency", "first_token", "prompt_tokens", "output_tokens"),
            **_pick(self, "cached_tokens", "prefill_seconds", "decode_seconds"),
            "reason": self.reason or self.cause,
            "where": self.where,
            "finding_reasons": {
                finding.code.value: finding.reason or finding.code for finding in self.findings
            },
            **_pick(self, "purpose", "parent_episode"),
            "live_repairs": list(self.live_repairs),
            **_pick(self, "episode_label", "play"),
        }


def _pick(source: object, *names: str) -> Json:
    return {name: getattr(source, name) for name in names}


@dataclass(frozen=True)
class TurnFilter:
    """Selects turns. A turn must match one value of each field that has any."""

    outcomes: tuple[Outcome, ...] = ()
    findings: tuple[FindingCode, ...] = ()
    models: tuple[str, ...] = ()

    def accepts(self, turn: ClassifiedTurn) -> bool:
        return (
            (not self.outcomes or turn.outcome in self.outcomes)
            and (not self.findings or any(finding.code in self.findings for finding in turn.findings))
            and (not self.models or turn.model in self.models)
        )
