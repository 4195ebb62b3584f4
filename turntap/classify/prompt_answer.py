"""A server's answer to "what was this turn's prompt?", and how far it speaks for the turn that was recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.prompt.rendered import LostPart, RenderedPrompt
from turntap.classify.prompt.review import PromptReview
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.text import one_line

_COMPARED = {
    "name": "stack",
    "version": "version",
    "template_hash": "chat template",
    "context_size": "context size",
}
_TOKEN_MARGIN = 8  # for a start token, or a date that the template writes


@dataclass(frozen=True, slots=True, kw_only=True)
class PromptAnswer:
    """All that a verdict reads is worked out when the server answers, since an export may leave the text out."""

    rendered: RenderedPrompt
    lost: Sequence[LostPart]  # of the request as the stack got it
    upstream: str
    model: str
    asked: float
    was_cut: bool | None = None  # the model got less than the rendered text. None: not known
    cut_evidence: str = ""
    mismatch: str | None = None  # why it says nothing about the recorded turn
    doubt: str | None = None  # why it can confirm a guess, and no more
    withheld: bool = False  # an export left the text out

    @property
    def is_cut(self) -> bool:
        """Whether the server left something out to fit its context, before it rendered the prompt or after."""
        return bool(self.was_cut) or any(part.to_fit for part in self.lost)


@dataclass(frozen=True, slots=True)
class Serving:
    """Which server answered, for which model, and what it said about itself at that time."""

    upstream: str
    model: str
    stack: StackInfo


def make_answer(
    review: PromptReview, *, then: Serving, now: Serving, counted: int | None, asked: float
) -> PromptAnswer:
    """Judge a rendering against the recorded turn, whose prompt the server `counted` at so many tokens."""
    rendered, (was_cut, cut_evidence) = review.rendered, review.cut
    if was_cut is False and rendered.cuts_to_fit and not then.stack.context_size:
        was_cut, cut_evidence = None, "The server's context size at the time of the turn is not known."
    is_cut = was_cut or any(part.to_fit for part in review.lost)
    doubt = rendered.inexact
    if not (then.stack.version and now.stack.version) and not _counts_agree(rendered, counted):
        doubt = "The recording does not say which version and template the server had."
    elif is_cut and not then.stack.context_size and not counted:
        doubt = "The recording has neither the server's context size nor its count of tokens."
    return PromptAnswer(
        rendered=rendered,
        lost=review.lost,
        upstream=now.upstream,
        model=now.model,
        asked=asked,
        was_cut=was_cut,
        cut_evidence=cut_evidence,
        mismatch=_find_change(then, now) or _find_other_count(review, counted, then.stack, now.stack),
        doubt=doubt,
    )


def _find_change(then: Serving, now: Serving) -> str | None:
    if now.upstream != then.upstream:
        return f"The turn went to another server, {one_line(then.upstream)}."
    if now.model != then.model:
        return f"The turn went to another model, {one_line(then.model)}."
    for field, title in _COMPARED.items():
        before, after = getattr(then.stack, field), getattr(now.stack, field)
        if before != after and {before, after}.isdisjoint((None, UNKNOWN_STACK)):
            return f"The server's {title} has changed since the turn, from {before} to {after}."
    return None


def _find_other_count(
    review: PromptReview, counted: int | None, then: StackInfo, now: StackInfo
) -> str | None:
    """Find a change that the look-ups missed: not every stack names its template, or its context before a load."""
    if not counted:
        return None
    rendered, size = review.rendered, review.rendered.context_size
    if size and counted > size:
        return f"The turn's prompt had {counted:,} tokens, and the server's context is now only {size:,}."
    is_same_template = then.template_hash and then.template_hash == now.template_hash
    if (
        rendered.tokens
        and not (is_same_template or review.cut.happened)
        and not _counts_agree(rendered, counted)
    ):
        return (
            f"The turn's prompt had {counted:,} tokens, and the server now makes one of {rendered.tokens:,}."
        )
    return None


def _counts_agree(rendered: RenderedPrompt, counted: int | None) -> bool:
    return bool(rendered.tokens and counted and abs(rendered.tokens - counted) <= _TOKEN_MARGIN)
