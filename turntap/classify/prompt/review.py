"""Puts together all that a rendered prompt tells of its request: what was lost, and what fills the context."""

from collections.abc import Mapping
from dataclasses import dataclass

from turntap.classify.prompt.fill import Share, Stretch, find_stretches, measure_shares
from turntap.classify.prompt.layout import lay_out
from turntap.classify.prompt.lost import list_lost
from turntap.classify.prompt.rendered import LostKind, LostPart, RenderedPrompt
from turntap.classify.prompt.token_cut import TokenCut, find_token_cut
from turntap.wire.types import Request


@dataclass(frozen=True, kw_only=True)
class PromptReview:
    """A request beside its prompt."""

    request: Request
    rendered: RenderedPrompt
    lost: list[LostPart]  # with the cut by tokens, if there was one
    cut: TokenCut
    stretches: list[Stretch]
    tokens: int | None  # of the whole rendered text, where the server has counted them
    counts: Mapping[str, int] | None = None  # of each stretch's text, by the server's tokenizer

    @property
    def texts(self) -> list[str]:
        """The texts that `counts` needs."""
        return [self.rendered.text[each.start : each.end] for each in self.stretches]

    @property
    def shares(self) -> list[Share]:
        return measure_shares(self.rendered.text, self.stretches, self.tokens, self.counts)

    @property
    def is_whole(self) -> bool | None:
        """Whether the model got all of the request that matters. None: a cut cannot be ruled out."""
        tokens, size = self.rendered.tokens, self.rendered.context_size
        if any(not part.harmless for part in self.lost) or (tokens and size and tokens > size):
            return False
        return None if self.cut.happened is None else True


def review_prompt(request: Request, rendered: RenderedPrompt, counted: int | None) -> PromptReview:
    """`counted` is the turn's count of prompt tokens, if the same server and model gave it. Otherwise None."""
    layout = lay_out(request, rendered.text)
    kept = {piece.message for piece in layout.pieces if piece.group is not None and not piece.missing_words}
    has_history = len(kept) > 1 and request.body.get("truncate") is not False
    cut = find_token_cut(rendered, counted, has_history=has_history)
    lost = list_lost(layout, rendered)
    if cut.happened:
        field = next(
            key for key in ("input", "prompt", "messages") if key in request.body or key == "messages"
        )
        lost.append(LostPart(LostKind.TOKENS, field, cut.evidence, to_fit=True))
    tokens = rendered.tokens or (counted if cut.happened is False else None)
    stretches = find_stretches(layout)
    return PromptReview(
        request=request, rendered=rendered, lost=lost, cut=cut, stretches=stretches, tokens=tokens
    )
