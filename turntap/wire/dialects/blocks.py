"""Reads a block: the bodies that follow a run of openers, up to their closers."""

import re
from dataclasses import dataclass
from functools import lru_cache

from turntap.wire.dialects.cursor import FENCE_CLOSE, FENCE_OPEN, SPACE, Cursor, NoCall, Unreadable
from turntap.wire.dialects.grammars import spelling
from turntap.wire.dialects.markers import CLOSER
from turntap.wire.dialects.table import DIALECTS, Dialect
from turntap.wire.types import ToolCall

_CLOSERS = re.compile(rf"(?:\s*+(?:{CLOSER}))++")
_SEPARATOR = re.compile(r"\s*+[;,]?\s*+")
_EXTRA_BRACKETS = re.compile(r"(?:\s*+[}\]](?!<\])){1,4}+")
_STEPS_A_BODY = 20


@dataclass(slots=True)
class Block:
    dialect: str | None
    calls: list[ToolCall]
    fault: Unreadable | None = None


@lru_cache(maxsize=256)
def _candidates(openers: str) -> tuple[tuple[Dialect, re.Pattern[str] | None], ...]:
    """Every row, best fit first, since models put one dialect's body between another's markers."""

    def misfit(row: Dialect) -> tuple[int, int, int]:
        own = row.openers.splitlines()
        seen = sum(bool(re.search(spelling(marker), openers)) for marker in own)
        return -seen, len(own) - seen, -sum(marker in openers for marker in own)

    return tuple((row, re.compile(row.tell) if row.tell else None) for row in sorted(DIALECTS, key=misfit))


def read_block(cursor: Cursor, openers: str, marked: bool) -> Block | None:
    """None if no call begins at the cursor, which then stands after any data that was read."""
    cursor.spend(_STEPS_A_BODY)
    cursor.calls = []
    cursor.repairs.clear()
    cursor.marked = marked
    fenced = marked and cursor.take(FENCE_OPEN)
    if fenced:
        cursor.mend("fence")
    cursor.take(SPACE)
    text, pos = cursor.text, cursor.pos
    for row, tell in _candidates(openers):
        if (lead := row.body.lead.match(text, pos)) and (tell is None or tell.match(text, pos)):
            break
    else:
        cursor.spend(len(DIALECTS))
        return None
    if row.openers and not openers:
        cursor.mend("missing_opener")
    try:
        _read_bodies(cursor, row, lead, wrapped=marked and bool(openers and row.closers))
    except NoCall:
        return None
    except Unreadable as fault:
        return Block(row.name, cursor.calls, fault)
    _close(cursor, row, bool(fenced))
    return Block(row.name, cursor.calls)


def _read_bodies(cursor: Cursor, row: Dialect, lead: re.Match[str], wrapped: bool) -> None:
    body = row.body
    body.read(cursor, lead)
    cursor.marked = wrapped or bool(body.mark)
    while True:
        end = cursor.pos
        cursor.take(_SEPARATOR)
        if not (following := cursor.sees(body.lead)):
            break
        cursor.spend(_STEPS_A_BODY)
        try:
            body.read(cursor, following)
        except NoCall:
            break
    cursor.pos = end


def _close(cursor: Cursor, row: Dialect, fenced: bool) -> None:
    last = cursor.calls[-1]
    if cursor.take(_EXTRA_BRACKETS):
        last.repairs += ("extra_bracket",)
    if fenced:
        cursor.take(FENCE_CLOSE)
    if not cursor.take(_CLOSERS) and row.closers and "missing_closer" not in last.repairs:
        last.repairs += ("missing_closer",)
