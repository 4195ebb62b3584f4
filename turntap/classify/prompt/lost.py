"""Lists the parts of a request that are not in the prompt that a server rendered from it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from turntap.classify.prompt.history_layout import Piece, PieceKind
from turntap.classify.prompt.layout import PromptLayout, lay_out
from turntap.classify.prompt.rendered import LostKind, LostPart, RenderedPrompt
from turntap.classify.prompt.schemas import SchemaLoss
from turntap.classify.prompt.tool_layout import PlacedTool
from turntap.classify.skipped_tools import is_hosted
from turntap.classify.token_estimate import estimate_messages, estimate_prompt
from turntap.text import json_text, one_line
from turntap.wire import body_paths
from turntap.wire.types import JsonPath, Message, Request, Tool, format_path

_ANNOTATIONS = ("$schema", "$id", "$comment", "title")  # they ask nothing of a call
_QUOTE_WIDTH = 50


def find_lost(request: Request, rendered: RenderedPrompt) -> list[LostPart]:
    """Return what the rendered text lacks: the history's parts in order, then the tools'.

    An empty list does not rule out a later cut of that text. `token_cut.find_token_cut` judges that.
    """
    return list_lost(lay_out(request, rendered.text), rendered)


def list_lost(layout: PromptLayout, rendered: RenderedPrompt) -> list[LostPart]:
    lost = list(_lost_history(layout, rendered))
    for placed, losses in zip(layout.tools, layout.schema_losses, strict=True):
        lost += _lost_of_tool(layout.request, placed, losses)
    # One entry may be several messages.
    return list({(part.what, part.where): part for part in lost}.values())


def _lost_history(layout: PromptLayout, rendered: RenderedPrompt) -> Iterator[LostPart]:
    request = layout.request
    pieces = defaultdict[int, list[Piece]](list)
    for piece in layout.pieces:
        pieces[piece.message].append(piece)
    first_kept = _find_first_kept(layout, pieces) if rendered.cuts_to_fit else 0
    if _would_fit(request.messages[:first_kept], rendered):
        first_kept = 0
    last_user = max((at for at, message in enumerate(request.messages) if message.role == "user"), default=0)
    results = body_paths.result_paths(request)
    for position, message in enumerate(request.messages):
        path = request.message_path(position)
        if position < first_kept and message.role != "system":
            start = message.text or ", ".join(call.name for call in message.calls)
            yield LostPart(LostKind.MESSAGE, format_path(path), _quote(message.role, start), to_fit=True)
            continue
        for piece in pieces[position]:
            if piece.missing_words and piece.kind is PieceKind.REASONING:
                where, is_old = (
                    format_path(body_paths.reasoning_path(request, position)),
                    position < last_user,
                )
                yield LostPart(LostKind.REASONING, where, _describe(piece, message.role), harmless=is_old)
            elif piece.missing_words and piece.kind is PieceKind.TEXT:
                kind = LostKind.RESULT if message.role == "tool" else LostKind.MESSAGE
                where = format_path(results.get((path, message.call_id), path))
                yield LostPart(kind, where, _describe(piece, message.role))
        if message.calls:
            yield from _lost_calls(request, position, pieces[position])


def _would_fit(dropped: Sequence[Message], rendered: RenderedPrompt) -> bool:
    """Return whether the context has ample room for these messages, so that it is not why they are missing."""
    if not rendered.context_size or any(message.images for message in dropped):
        return False
    needed = estimate_prompt(rendered.text) + estimate_messages(
        [each for each in dropped if each.role != "system"]
    )
    return needed * 2 < rendered.context_size


def _find_first_kept(layout: PromptLayout, pieces: dict[int, list[Piece]]) -> int:
    """Return the position of the oldest message that a server kept when it dropped others to fit. 0: it kept all."""
    first_kept, lacks_user_text = 0, False
    for position, message in enumerate(layout.request.messages):
        if message.role == "system" or not pieces[position]:
            continue
        if any(piece.missing_words * 2 < len(piece.words) for piece in pieces[position]):
            return first_kept if lacks_user_text else 0  # any template renders what the user wrote
        first_kept, lacks_user_text = position + 1, lacks_user_text or message.role == "user"
    return min(first_kept, len(layout.request.messages) - 1) if lacks_user_text else 0


def _lost_calls(request: Request, position: int, pieces: Sequence[Piece]) -> Iterator[LostPart]:
    missing = [piece for piece in pieces if piece.missing_words]
    nameless = {piece.call for piece in missing if piece.kind is PieceKind.CALL_NAME}
    incomplete = {piece.call: piece for piece in missing if piece.kind is PieceKind.ARGUMENT}
    call_paths = body_paths.call_paths(request, position)
    for index in sorted({*nameless, *incomplete}):
        name = request.messages[position].calls[index].name
        detail = name if index in nameless else _quote(f"an argument of {name}", incomplete[index].text)
        yield LostPart(LostKind.CALL, format_path(call_paths[index]), one_line(detail), tool=name)


def _quote(label: str, text: str) -> str:
    return f"{label}: {one_line(text, _QUOTE_WIDTH)}"


def _describe(piece: Piece, role: str) -> str:
    share = f", {piece.missing_words:,} of its {len(piece.words):,} words" if piece.spans else ""
    return _quote(role + share, piece.text)


def _lost_of_tool(request: Request, placed: PlacedTool, losses: Sequence[SchemaLoss]) -> Iterator[LostPart]:
    tool, name = placed.tool, one_line(placed.tool.name)
    if not placed.head:
        excuse = _find_excuse(request, tool)
        detail = f"{name} ({excuse})" if excuse else name
        yield LostPart(LostKind.TOOL, tool.place, detail, harmless=bool(excuse), tool=tool.name)
        return
    if not placed.has_description:
        where = format_path((*body_paths.definition_path(request, tool), "description"))
        yield LostPart(LostKind.DESCRIPTION, where, _quote(name, tool.description), tool=tool.name)
    root: JsonPath | None = body_paths.schema_path(request, tool)
    for path, value, is_parameter in losses if root else ():
        where, last = format_path((*(root or ()), *path)), str(path[-1])
        if is_parameter:
            yield LostPart(LostKind.PARAMETER, where, _quote(name, last), tool=tool.name)
        else:
            detail = _quote(name, f"{last} {json_text(value)}")
            yield LostPart(
                LostKind.SCHEMA_KEYWORD, where, detail, last in _ANNOTATIONS, tool=tool.name, keyword=last
            )


def _find_excuse(request: Request, tool: Tool) -> str | None:
    """Return why a server may rightly leave a tool out."""
    if tool.deferred:
        return "deferred"
    if request.tool_choice == "none" or request.chosen_tool not in (None, tool.name):
        return "tool_choice rules it out"
    return "hosted by the provider" if is_hosted(tool) else None
