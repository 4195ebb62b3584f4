"""Detects the findings that need more than one turn.

To add one, list its function in `DETECTORS`, and see that `needs_deciding` lets its turns through. One that
compares a turn with the turn before it is a `TurnComparison` instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.episode.neighbours import Summaries
from turntap.classify.turn.context_cut import cut_finding
from turntap.classify.verdict import AttemptVerdict, Finding, Outcome, PromptVerdict

_MIN_CONTEXT = 500  # below it, equal counts of tokens come from a cache or are made up


@dataclass(slots=True, kw_only=True)
class TurnFacts:
    """What a turn is decided from. Its verdict so far is that of its deciding attempt."""

    outcome: Outcome
    evidence: str
    guess: bool = False
    blame: Blame | None = None
    reason: str | None = None
    where: str | None = None
    valid: bool | None = None
    findings: Sequence[Finding] = ()
    by_prompt: PromptVerdict | None = None
    summaries: Summaries | None = None
    previous: Summaries | None = None  # those of the turn that it follows from
    following: Summaries | None = None  # those of the first turn that follows from it
    attempt_outcomes: Sequence[str]
    repair_attempts: int = 0  # how many of them --repair sent, unseen by the harness
    unrunnable: bool = False  # the harness got a call in a form that harnesses silently drop
    continued: bool = False  # a later turn follows from it
    settled: bool = True  # it was continued, its retry window has passed, or its recorder has gone
    prompt_tokens: int | None = None
    sweep_sizes: Sequence[int] = ()  # the numbers of tools at which its question had these `prompt_tokens`


def needs_deciding(verdict: AttemptVerdict, *, in_suite: bool) -> bool:
    """Whether a turn may differ from its first attempt. Most turns are left out, and then cost nothing."""
    return verdict.unrunnable or verdict.resent or in_suite


def _detect_call_ignored(turn: TurnFacts) -> Finding | None:
    if not turn.unrunnable or turn.continued or not turn.settled:
        return None
    silence = "no later request carries a result for this call, or any complaint about it"
    return Finding.new(FindingCode.CALL_IGNORED, f"The episode ends here: {silence}.", guess=True)


def _detect_cut_tools(turn: TurnFacts) -> Finding | None:
    """Find a sweep's prompt that was cut among its tools, which one attempt's token count does not show."""
    tokens = turn.prompt_tokens or 0
    if len(turn.sweep_sizes) < 2 or tokens < _MIN_CONTEXT:
        return None
    sizes = f"both with {min(turn.sweep_sizes):,} tools and with {max(turn.sweep_sizes):,}"
    return cut_finding(f"The server counted {tokens:,} prompt tokens for this question, {sizes}.")


DETECTORS: tuple[Callable[[TurnFacts], Finding | None], ...] = (_detect_cut_tools, _detect_call_ignored)
