"""Finds where every part of a request is in its prompt, in time that is linear in their sizes."""

from dataclasses import dataclass

from turntap.classify.prompt.history_layout import HistoryPlacer, Piece, split_history
from turntap.classify.prompt.schemas import SchemaLoss, find_schema_losses
from turntap.classify.prompt.tool_layout import PlacedTool, place_tools
from turntap.classify.prompt.words import PromptWords
from turntap.wire.types import Request


@dataclass(frozen=True)
class PromptLayout:
    """A request's parts, each with its place in the prompt or with none."""

    request: Request
    prompt: PromptWords
    pieces: list[Piece]
    tools: list[PlacedTool]
    schema_losses: list[list[SchemaLoss]]  # for each tool


def lay_out(request: Request, text: str) -> PromptLayout:
    layout = _lay_out(request, text, users_first=False)
    # Another message with the same words may have taken a user's place.
    missing = {tuple(piece.words) for piece in layout.pieces if piece.is_users and not piece.spans}
    if not any(
        piece.spans and not piece.is_users and tuple(piece.words) in missing for piece in layout.pieces
    ):
        return layout
    return min(layout, _lay_out(request, text, users_first=True), key=_count_missing)


def _count_missing(layout: PromptLayout) -> int:
    return sum(not piece.spans for piece in layout.pieces)


def _lay_out(request: Request, text: str, *, users_first: bool) -> PromptLayout:
    prompt, pieces = PromptWords(text), split_history(request.messages)
    history = HistoryPlacer(prompt, pieces, users_first=users_first)
    # In this order, a tool is not found in a message that names it, nor a short message in a tool's definition.
    history.place_long_pieces()
    starts = [piece.spans[0].start for piece in pieces if piece.spans]
    tools = place_tools(prompt, request.tools, history.extent, starts)
    losses = [find_schema_losses(prompt, each) if each.head else [] for each in tools]
    history.place_short_pieces()
    return PromptLayout(request, prompt, pieces, tools, losses)
