"""Redacts a stored prompt. What it lacks was listed when it was stored, so hiding its text invents no loss."""

from dataclasses import replace

import orjson

from turntap.export.redaction.mask import Mask
from turntap.store.prompt_answers import decode_answer
from turntap.wire.exchange import Exchange


def redact_answer(exchange: Exchange, mask: Mask, *, keep_text: bool) -> bytes:
    """Return the body of an exchange that holds a prompt.

    Pass `keep_text` only if nothing was hidden in its request. A template rewrites what it renders, so a pattern
    that finds a secret in the request may miss it in the prompt.
    """
    answer, hide = decode_answer(exchange), mask.hide_matches
    if answer is None:
        return b""
    rendered, before = answer.rendered, mask.match_count
    text = hide(rendered.text) if keep_text else ""
    keep_quotes = keep_text and mask.match_count == before  # a quote may end in the middle of a secret
    lost = [
        replace(
            part,
            where=hide(part.where),
            tool=hide(part.tool),
            keyword=hide(part.keyword),
            detail=hide(part.detail) if keep_quotes else "",
        )
        for part in answer.lost
    ]
    redacted = replace(
        answer,
        rendered=replace(
            rendered,
            text=text,
            route=hide(rendered.route),
            inexact=rendered.inexact and hide(rendered.inexact),
        ),
        lost=lost,
        upstream=hide(answer.upstream),
        model=hide(answer.model),
        mismatch=answer.mismatch and hide(answer.mismatch),
        doubt=answer.doubt and hide(answer.doubt),
        withheld=answer.withheld or not keep_text,
    )
    return orjson.dumps(redacted)
