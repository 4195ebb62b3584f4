"""Read a block of calls at one position: after markers, in a fence, or with nothing to mark it.

Each public function returns None where no call is attempted, and leaves the cursor where scanning should go on.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from turntap.wire.dialects.cursor import FENCE_CLOSE, FENCE_OPEN, NAME, BrokenText, Cursor, NotACall
from turntap.wire.dialects.markers import CLOSER, MARK, MARKER_AHEAD, OPENER
from turntap.wire.dialects.spelling import marker_pattern
from turntap.wire.dialects.table import DIALECTS, Dialect
from turntap.wire.types import ToolCall

_CLOSERS = re.compile(rf"(?:\s*+(?:{CLOSER}))++")
_SEPARATOR = re.compile(r"\s*+[;,]?\s*+")
_EXTRA_BRACKETS = re.compile(r"(?:\s*+[}\]](?!<\])){1,4}+")
_STEPS_PER_BODY = 20
_OPENERS = re.compile(rf"(?:(?:{OPENER})\s*+){{0,3}}(?:{OPENER})")
_MARK = re.compile(MARK)
_BOUNDARY = re.compile(rf"{MARKER_AHEAD}(?:(?P<closer>{CLOSER})|{OPENER})")
_CLOSED_LINE = re.compile(rf"[^\n<]{{0,500}}+(?:{CLOSER})[ \t]*+(?:\n|\Z)")
_SENTENCE_GOES_ON = re.compile(r"[.,;)\"']|[ ]++\w")
_WORD = re.compile(NAME)
_LINE_END = re.compile(r"[ \t]*+(?:\n|\Z)")
_FENCE_END = re.compile(r"`{3,}+[ \t]*+(?:\r?\n|\Z)")
_UNFINISHED_FENCE = re.compile(r"\s*+`{0,2}\Z")
CALL_FENCES = ("tool_code", "tool_call", "tool_calls", "tool", "tool_use", "function_call")
_DATA_FENCES = ("", "json", "jsonc", "json5", "jsonl", "xml", "text", "plaintext")
_NOT_CODE = CALL_FENCES + _DATA_FENCES
_MAX_HEAD_LENGTH = 400
_UNFINISHED_HEAD = re.compile(rf"(?:\s*+\S{{1,{_MAX_HEAD_LENGTH}}}+){{0,3}}+\s*+")


@dataclass(slots=True)
class CallBlock:
    """The whole calls within one set of markers, and why reading stopped short, if it did."""

    dialect: str | None
    calls: list[ToolCall]
    fault: BrokenText | None = None


@lru_cache(maxsize=256)
def _rank_dialects(openers: str) -> tuple[tuple[Dialect, re.Pattern[str]], ...]:
    """List every row with its `only_if`, best fit first: models put one's body in another's markers."""

    def misfit(row: Dialect) -> tuple[int, int, int]:  # most markers seen, fewest missing, exactly spelt
        own = row.openers.splitlines()
        seen = sum(bool(re.search(marker_pattern(marker), openers)) for marker in own)
        return -seen, len(own) - seen, -sum(marker in openers for marker in own)

    return tuple((row, re.compile(row.only_if)) for row in sorted(DIALECTS, key=misfit))


def _read_block(cursor: Cursor, openers: str, marked: bool) -> CallBlock | None:
    """Read the bodies after `openers`. If they are no calls, return None and stop after any data that was read."""
    cursor.spend(_STEPS_PER_BODY)
    cursor.calls = []
    cursor.repairs.clear()
    cursor.marked, cursor.stopped = marked, False
    fenced = marked and cursor.take(FENCE_OPEN)
    if fenced:
        cursor.note_repair("fence")
    cursor.skip_space()
    text, pos = cursor.text, cursor.pos
    for row, only_if in _rank_dialects(openers):
        lead = row.grammar.lead.match(text, pos)
        if lead and only_if.match(text, pos):
            break
    else:
        cursor.spend(len(DIALECTS))
        return _read_stopped_name(cursor, openers)
    cursor.own_closers = row.closers.splitlines()
    if row.openers and not openers:
        cursor.note_repair("missing_opener")
    try:
        _read_bodies(cursor, row, lead, wrapped=marked and bool(openers and row.closers))
    except NotACall:
        return None
    except BrokenText as fault:
        return CallBlock(row.name, cursor.calls, fault)
    last = cursor.calls[-1]
    if cursor.stopped:  # the request ends a call at the body's own end, so it asks for no markers around it
        last.repairs = tuple(repair for repair in last.repairs if repair != "missing_opener")
        return CallBlock(row.name, cursor.calls)
    if not cursor.at_stop(cursor.own_closers) and cursor.take(_EXTRA_BRACKETS):
        last.repairs += ("extra_bracket",)
    if fenced:
        cursor.take(FENCE_CLOSE)
    is_closed = cursor.take(_CLOSERS) or cursor.take_stop(cursor.own_closers)
    if not is_closed and row.closers and "missing_closer" not in last.repairs:
        last.repairs += ("missing_closer",)
    return CallBlock(row.name, cursor.calls)


def _read_stopped_name(cursor: Cursor, openers: str) -> CallBlock | None:
    """Read a call that is only a name, where a stop sequence took the closer that would have shown it."""
    start = cursor.pos
    if cursor.stop and openers and (name := cursor.take(_WORD)):
        for row, only_if in _rank_dialects(openers):
            fits = row.grammar.name_alone and only_if.match(cursor.text, start)
            if fits and cursor.take_stop(row.closers.splitlines()):
                cursor.add_call(cursor.resolve_name(name[0]), {})
                return CallBlock(row.name, cursor.calls)
    cursor.pos = start
    return None


def _read_bodies(cursor: Cursor, row: Dialect, lead: re.Match[str], wrapped: bool) -> None:
    grammar = row.grammar
    grammar.read(cursor, lead)
    cursor.marked = wrapped or bool(grammar.mark)
    while True:
        end = cursor.pos
        cursor.take(_SEPARATOR)
        following = cursor.peek(grammar.lead)
        if not following:
            break
        cursor.spend(_STEPS_PER_BODY)
        try:
            grammar.read(cursor, following)
        except NotACall:
            break
    cursor.pos = end


def read_marked(cursor: Cursor) -> CallBlock | None:
    """Read from a run of openers, or from a body that shows a call by itself."""
    text, start = cursor.text, cursor.pos
    openers = cursor.take(_OPENERS)
    in_sentence = cursor.in_sentence(start)
    if openers and cursor.sentence_continues() and (in_sentence or not cursor.peek(_CLOSED_LINE)):
        return None
    body_start = cursor.pos
    block = _read_block(cursor, openers[0] if openers else "", marked=True)
    if block and not block.fault:
        is_example = in_sentence and cursor.peek(_SENTENCE_GOES_ON) and cursor.is_example(start)
        return None if is_example else block
    if block and block.fault and block.fault.cut:
        return None if in_sentence and not openers and cursor.sentence_continues() else block
    if not block and not openers and in_sentence:
        return None
    unread = cursor.pos  # no call could be read: skip to the next marker, and decide whether one was meant
    cursor.pos = max(unread, start + 1)
    boundary = cursor.find(_BOUNDARY)
    cursor.pos = len(text)
    if boundary:
        cursor.pos = boundary.end() if boundary["closer"] else boundary.start()
    if in_sentence and cursor.peek(_SENTENCE_GOES_ON) and not _names_a_tool(cursor, body_start):
        return None
    cut = not boundary and bool(_UNFINISHED_HEAD.fullmatch(text, unread))
    is_empty = not text[body_start : boundary.start() if boundary else None].strip()
    return block or CallBlock(None, [], BrokenText("no call follows the marker", cut, outside_call=is_empty))


def _names_a_tool(cursor: Cursor, start: int) -> bool:
    words = _WORD.findall(cursor.text, start, min(cursor.pos, start + _MAX_HEAD_LENGTH))
    return any(word in cursor.tools for word in words)


def read_unmarked(cursor: Cursor, opens_answer: bool) -> CallBlock | None:
    """Read from JSON, a Python list, a tag, a cue, or an offered name."""
    text, start = cursor.text, cursor.pos
    block = _read_block(cursor, "", marked=False)
    if block is None and opens_answer and cursor.pos == start and text[start] == "[":
        return _read_whole_list(cursor)
    if block is None or cursor.is_example(start):
        return None
    if block.dialect == "pythonic" and text[start] != "[":
        alone = block.fault.cut if block.fault else cursor.peek(_LINE_END)
        return block if alone and not cursor.follows_code(start) else None
    known = not block.calls or any(call.name in cursor.tools for call in block.calls)
    spoken_of = cursor.in_sentence(start) and cursor.peek(_SENTENCE_GOES_ON)
    return None if spoken_of and not known else block


def _read_whole_list(cursor: Cursor) -> CallBlock | None:
    """Read a Python list that is the whole answer. If it passes keywords, it holds calls whatever they name."""
    start = cursor.pos
    block = _read_block(cursor, "", marked=True)
    if block is None:
        return None
    if block.fault:
        return block if block.fault.cut and "=" in cursor.text[start : cursor.pos] else None
    return block if cursor.peek(_LINE_END) and all(c.arguments is not None for c in block.calls) else None


def read_fenced(cursor: Cursor, start: int, language: str, opens_answer: bool) -> CallBlock | None:
    """Read from just inside a fence. It counts only if it holds calls and nothing else."""
    inside = cursor.pos
    block = _read_fence_content(cursor, language, opens_answer)
    if block and cursor.is_example(start):
        block = None
    if block and block.fault and block.fault.cut:
        return block
    if block and not block.fault and (cursor.take(FENCE_CLOSE) or cursor.take(_UNFINISHED_FENCE)):
        return block if language in _NOT_CODE or cursor.is_at_end() else None
    cursor.spend_on_text(cursor.pos - inside)
    cursor.pos = inside
    if end := cursor.find(_FENCE_END):
        cursor.pos = end.end()
    return block if block and block.fault and language in _NOT_CODE else None


def read_in_backticks(cursor: Cursor, end: int) -> CallBlock | None:
    """Read from just inside backticks that close at `end` and hold the whole answer."""
    block = _read_block(cursor, "", marked=False)
    whole = cursor.pos == end - 1
    cursor.pos = end
    return _note_fence(block) if block and whole and not block.fault else None


def _note_fence(block: CallBlock) -> CallBlock:
    for call in block.calls:
        call.repairs += ("fence",)
    return block


def _read_fence_content(cursor: Cursor, language: str, opens_answer: bool) -> CallBlock | None:
    cursor.skip_space()
    if cursor.peek(_OPENERS) or cursor.peek(_MARK):
        block = read_marked(cursor) if language in _NOT_CODE else None
        if block and (opens_answer or any(call.name in cursor.tools for call in block.calls)):
            return _note_fence(block)
        return None
    if language in CALL_FENCES:
        block = _read_block(cursor, "```tool_code```json", marked=True)
        return block or CallBlock(None, [], cursor.expected("a call"))
    python_list = language == "python" and cursor.text.startswith("[", cursor.pos)
    if language not in _DATA_FENCES and not (opens_answer or python_list):
        return None
    return _read_block(cursor, "```json", marked=False)
