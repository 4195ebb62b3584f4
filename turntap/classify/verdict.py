"""The verdict on one attempt, and its parts: an outcome, and any findings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self

from turntap.classify.catalogue import Blame, CatalogueCode, FindingCode, Rank
from turntap.classify.stack_info import StackInfo
from turntap.wire.types import ToolCall

NATIVE_CHANNEL = "native"
"""The channel that leaves the tools, and any call in text, as they are.

The others write the tools into the prompt, and hand a text call to the harness as a structured one. `repair` does
either, as `live_repairs.effective_channel` tells.
"""


class Outcome(StrEnum):
    """What became of an attempt or a turn."""

    NATIVE_CALL = "native_call"
    TEXT_CALL = "text_call"
    MALFORMED_CALL = "malformed_call"
    NO_CALL = "no_call"
    EMPTY = "empty"
    REJECTION = "rejection"
    SERVER_ERROR = "server_error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    RETRY_EXHAUSTION = "retry_exhaustion"


class Repairable(StrEnum):
    """What `--repair` would make of a reply whose calls did not reach the harness as valid structured ones."""

    YES = "yes"
    STILL_INVALID = "still_invalid"  # it would hand them over, with their errors
    IF_QUOTES_ACCEPTED = "if_quotes_accepted"  # they look like examples, so the user must opt in


RESENT = "resent"
"""Among a turn's attempt outcomes, a send that got no answer and that turntap repeated. The harness never saw it."""
SUPERSEDED = "superseded"  # while linking: cancelled by --repair, which sent another request in its place

ATTEMPTED_CALL = frozenset({Outcome.NATIVE_CALL, Outcome.TEXT_CALL, Outcome.MALFORMED_CALL})
ANSWERED = ATTEMPTED_CALL | {Outcome.NO_CALL}
REPLIED = ANSWERED | {Outcome.EMPTY}
HIDES_REQUEST = frozenset(code for code in FindingCode if code.entry.rank is Rank.REQUEST_HIDDEN)
"""The findings that the model did not see the whole request. They take a turn out of the model's rates."""


@dataclass(slots=True)
class Finding:
    """A fault that hides behind a 200."""

    code: FindingCode
    blame: Blame
    evidence: str
    guess: bool = False
    reason: str | None = None  # a finer code, from `classify.reasons`
    where: str | None = None  # the place in the request, such as messages[2].tool_calls[0].id

    @classmethod
    def new(
        cls,
        code: FindingCode,
        evidence: str,
        blame: Blame | None = None,
        guess: bool = False,
        *,
        reason: CatalogueCode | None = None,
        where: str | None = None,
    ) -> Self:
        """Make a finding with the blame of its reason or its code, unless another is given."""
        return cls(
            code, blame or (reason or code).entry.blame, evidence, guess, reason and reason.value, where
        )


class Explanation(NamedTuple):
    """The reason behind a failed attempt's cause."""

    reason: CatalogueCode
    evidence: str  # added to the attempt's own
    where: str | None = None
    blame: Blame | None = None  # None: the reason's own
    guess: bool = False

    def added_to(self, evidence: str) -> str:
        """Return an attempt's evidence, which may end in a server's own words, followed by this one's."""
        if not self.evidence:
            return evidence
        start = evidence.rstrip()
        is_sentence = start.endswith((".", "!", "?", '."'))
        return f"{start} {self.evidence}" if is_sentence else f"{start}. {self.evidence}"


def request_hiding_finding(findings: Iterable[Finding]) -> Finding | None:
    """Return the first finding that says that the model did not see the whole request."""
    return next((finding for finding in findings if finding.code in HIDES_REQUEST), None)


@dataclass(frozen=True, slots=True)
class PromptVerdict:
    """The findings that a turn's stored prompt shows, and those that it rules out."""

    shown: Sequence[Finding]
    ruled_out: Sequence[str]  # codes
    only_confirms: bool  # the prompt may not be quite the turn's, so it needs the traffic to agree

    def apply(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the findings with each guess confirmed or withdrawn, after any that only the prompt shows."""
        shown = {finding.code: finding for finding in self.shown}
        kept = [
            _confirm(each, shown[each.code]) if each.guess and each.code in shown else each
            for each in findings
            if self.only_confirms or each.code not in self.ruled_out
        ]
        known = {finding.code for finding in kept}
        return [*(each for each in self.shown if not self.only_confirms and each.code not in known), *kept]


def _confirm(guess: Finding, proof: Finding) -> Finding:
    if guess.code is FindingCode.PROMPT_TRUNCATED:  # the guess has the counts, and knows who asked for a cut
        repeats_count = "The server counted" in proof.evidence and guess.blame is proof.blame
        evidence = proof.evidence if repeats_count else f"{proof.evidence} {guess.evidence}"
        return replace(guess, evidence=evidence, guess=False, where=proof.where or guess.where)
    return proof


@dataclass(slots=True, kw_only=True)
class AttemptVerdict:
    """What one attempt was. Only a turn can be `retry_exhaustion` or have `call_ignored`."""

    outcome: Outcome
    evidence: str  # a sentence or two that a reader can check against the bytes
    guess: bool = False
    cause: str | None = None  # a `catalogue.Cause`
    reason: str | None = None  # a finer code for that cause, from `classify.reasons`
    where: str | None = None  # the place in the request that the reason is about
    blame: Blame | None = None
    calls: Sequence[ToolCall] = ()
    valid: bool | None = None
    dialect: str | None = None
    findings: Sequence[Finding] = ()
    by_prompt: PromptVerdict | None = None  # already applied. It also holds for what other turns suggest
    stack: StackInfo  # the look-up's answer, or failing that what the reply gave away
    tools_sent: bool = False  # the stack got a `tools` field
    offered: bool = False  # the model was offered tools, in a field or in the prompt, and may call them
    faithful: bool = False  # there are calls, none was cut off, and all parse and name an offered tool
    unrunnable: bool = False  # the client got a call in a form that harnesses silently drop
    resent: bool = False  # turntap sent the request a second time
    live_repairs: Sequence[str] = ()
    corrected_calls: Sequence[ToolCall] = ()  # what the harness got, where --repair corrected `calls`
    delivered_valid: bool | None = None  # whether it got valid structured calls. None: no call was checked
    repairable: str | None = None  # a `Repairable`, where --repair would change this reply
