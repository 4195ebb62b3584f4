"""The endpoint for a turn's prompt: what fills the context, and the stored rendering with its lost parts."""

from collections import defaultdict
from collections.abc import Sequence
from shlex import join

from turntap.analysis.prompt_outline import PromptRow, outline_prompt, prompt_warnings
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.prompt.fill import Share, estimate_shares
from turntap.classify.prompt.rendered import LostPart
from turntap.classify.turn.prompt_size import requested_context
from turntap.errors import InputError
from turntap.store.store import Store
from turntap.text import one_line, printable
from turntap.viewer.query import QueryParams
from turntap.viewer.shown_text import clip
from turntap.wire.types import Json
from turntap.workflows.prompt import AskedPrompt, load_sent_request, load_stored_prompt

_MAX_LOST = 2000


def get_prompt(store: Store, query: QueryParams) -> Json:
    """Describe the deciding attempt's prompt. The viewer asks no server, so only a stored one has its text."""
    turn = store.turn(query.required("id"))
    stored = load_stored_prompt(store, turn)
    if stored and not stored.answer.withheld:
        review = stored.review
        fill = _fill_json(review.shares, review.rendered.context_size, is_counted=bool(review.tokens))
    else:
        request = load_sent_request(store, turn.id)
        if request.read_error:
            raise InputError(f"{request.read_error} The Raw tab has its bytes.")
        size = requested_context(request) or turn.stack.context_size
        fill = _fill_json(estimate_shares(request), size, is_counted=False) | {"of_request": True}
    is_redacted = bool(store.deciding_exchange(turn.id).notes.get("redacted"))
    number = query.number("attempt")
    chosen = store.attempt_ids(turn.id)[number - 1 : number] if number else []
    return {
        "fill": fill | {"server_count": turn.prompt_tokens, "redacted": is_redacted},
        "stored": stored and _stored_json(turn, stored),
        "command": None if is_redacted else printable(_prompt_command(store, turn)),
        "other_attempt": bool(chosen) and chosen != [store.deciding_exchange(turn.id).id],
    }


def _prompt_command(store: Store, turn: ClassifiedTurn) -> str:
    return join(["turntap", "prompt", turn.id, "--db", str(store.path.absolute())])


def _fill_json(shares: Sequence[Share], context_size: int | None, *, is_counted: bool) -> Json:
    return {
        "shares": [
            {"section": share.section, "tool": share.tool and one_line(share.tool), "tokens": share.tokens}
            for share in shares
        ],
        "context_size": context_size,
        "total_counted": is_counted,
    }


def _stored_json(turn: ClassifiedTurn, stored: AskedPrompt) -> Json:
    review, answer = stored
    lost = sorted(review.lost, key=lambda part: part.harmless)[:_MAX_LOST]
    by_row = defaultdict[str, list[int]](list)
    rows = [] if answer.withheld else outline_prompt(review)
    places = {row.where for row in rows if not row.is_lost}
    for index, part in enumerate(lost):
        if not part.harmless and (where := _enclosing_place(part.where, places)):
            by_row[where].append(index)
    return {
        "upstream": one_line(answer.upstream),
        "model": one_line(answer.model),
        "asked": answer.asked,
        "applies": answer.mismatch is None,
        "whole": review.is_whole,
        "cut_evidence": printable(review.cut.evidence),
        "warnings": list(map(printable, prompt_warnings(turn, review, answer))),
        "lost": list(map(_lost_json, lost)),
        "left_out": len(review.lost) - len(lost),
        "rows": [_row_json(row) | {"lacks": by_row.pop(row.where, [])} for row in rows],
    }


def _enclosing_place(where: str, places: set[str]) -> str:
    """Return the longest of the places that a path begins with, or an empty text."""
    while where and where not in places:
        where = where.rpartition(".")[0]
    return where


def _lost_json(part: LostPart) -> Json:
    return {
        "what": part.what,
        "where": one_line(part.where),
        "detail": one_line(part.detail, 400),
        "harmless": part.harmless,
        "to_fit": part.to_fit,
    }


def _row_json(row: PromptRow) -> Json:
    return {
        "where": one_line(row.where),
        "label": one_line(row.label, 60),
        "lost": row.is_lost,
        "spans": [{"text": clip(span.text), "template": span.is_template} for span in row.spans if span.text],
    }
