"""Judges from the counts whether a server cut a prompt after rendering it, which the rendering does not show."""

from typing import NamedTuple

from turntap.classify.prompt.rendered import RenderedPrompt
from turntap.classify.token_estimate import estimate_prompt, prompt_floor

_HALF_MARGIN = 16  # newer releases keep half of the context, and a few tokens of the prompt's start
_COUNT_MARGIN = 16  # a template may print the date, and a translation differs a little


class TokenCut(NamedTuple):
    """Whether the model got less than the rendered text, and how that is known."""

    happened: bool | None  # None: not known
    evidence: str


def find_token_cut(rendered: RenderedPrompt, counted: int | None, *, has_history: bool = False) -> TokenCut:
    """Judge by `counted`, the turn's count of prompt tokens, or None if another server or model gave that.

    `has_history` says that the text has a message before the last, apart from the system's.
    """
    if rendered.cuts_to_fit and has_history and not counted:
        return TokenCut(False, "The server keeps an earlier message only where the prompt fits.")
    return (
        _judge_by_estimates(rendered, counted) if rendered.cuts_to_fit else _compare_counts(rendered, counted)
    )


def _compare_counts(rendered: RenderedPrompt, counted: int | None) -> TokenCut:
    """Judge a server that refuses a long prompt, unless a flag or the request tells it to cut."""
    tokens, size = rendered.tokens, rendered.context_size
    if not (tokens and counted):
        return TokenCut(False, "")
    counts = f"The server counted {counted:,} prompt tokens for this turn, and this prompt has {tokens:,}."
    if tokens - counted <= max(_COUNT_MARGIN, tokens // 50):
        return TokenCut(False, counts)
    return TokenCut(True if size and tokens > size else None, counts)


def _judge_by_estimates(rendered: RenderedPrompt, counted: int | None) -> TokenCut:
    size, least = rendered.context_size, prompt_floor(rendered.text)
    most = len(rendered.text.encode()) + 1  # a token has a byte or more, and one may begin the prompt
    if not size:
        return TokenCut(None, "The server does not give its context size.")
    if counted == size:
        return TokenCut(True, f"The server counted {counted:,} prompt tokens, which is its whole context.")
    if least > size:
        kept = f" The server counted {counted:,}." if counted else ""
        return TokenCut(
            True, f"This prompt needs at least {least:,} tokens, and the context has {size:,}.{kept}"
        )
    if not counted:
        if most < size:
            return TokenCut(False, f"This prompt has fewer bytes than the context has tokens, {size:,}.")
        return TokenCut(
            None, "This server has not counted the prompt's tokens, and it has no route for that."
        )
    counts, likely = (
        f"The server counted {counted:,} prompt tokens for this turn",
        estimate_prompt(rendered.text),
    )
    if abs(counted - size / 2) <= _HALF_MARGIN and likely > counted * 1.3:
        happened = True if counted < least else None
        return TokenCut(happened, f"{counts}, half of its context, and this prompt has about {likely:,}.")
    if counted > size or counted < least:
        return TokenCut(None, f"{counts}, and the prompt that it renders now has about {likely:,}.")
    return TokenCut(False, f"{counts}, fewer than the {size:,} of its context.")
