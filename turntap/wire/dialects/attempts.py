"""Decides whether a call is attempted at a place: after markers, in a fence, or with nothing to mark it.

Each function gives None where there is no attempt, and leaves the cursor where the search should go on.
"""

import re

from turntap.wire.dialects import setting
from turntap.wire.dialects.blocks import Block, read_block
from turntap.wire.dialects.cursor import FENCE_CLOSE, NAME, SPACE, THE_END, Cursor, Unreadable
from turntap.wire.dialects.markers import AHEAD, CLOSER, MARK, OPENER

_OPENERS = re.compile(rf"(?:(?:{OPENER})\s*+){{0,3}}(?:{OPENER})")
_MARK = re.compile(MARK)
_BOUNDARY = re.compile(rf"{AHEAD}(?:(?P<closer>{CLOSER})|{OPENER})")
_CLOSED_LINE = re.compile(rf"[^\n<]{{0,500}}+(?:{CLOSER})[ \t]*+(?:\n|\Z)")
_SENTENCE_GOES_ON = re.compile(r"[.,;)\"']|[ ]++\w")
_WORD = re.compile(NAME)
_LINE_END = re.compile(r"[ \t]*+(?:\n|\Z)")
_FENCE_END = re.compile(r"`{3,}+[ \t]*+(?:\r?\n|\Z)")
_FENCE_BEGUN = re.compile(r"\s*+`{0,2}\Z")
_CALL_FENCES = ("tool_code", "tool_call", "tool_calls", "tool", "tool_use", "function_call")
_DATA_FENCES = ("", "json", "jsonc", "json5", "jsonl", "xml", "text", "plaintext")
_NOT_CODE = _CALL_FENCES + _DATA_FENCES
_LONGEST_HEAD = 400
_BEGUN_HEAD = re.compile(rf"(?:\s*+\S{{1,{_LONGEST_HEAD}}}+){{0,3}}+\s*+")


def marked(cursor: Cursor) -> Block | None:
    """At a run of openers, or at a body that shows a call by itself."""
    text, start = cursor.text, cursor.pos
    openers = cursor.take(_OPENERS)
    in_sentence = setting.in_sentence(text, start)
    if openers and setting.words_follow(cursor) and (in_sentence or not cursor.sees(_CLOSED_LINE)):
        return None
    body = cursor.pos
    block = read_block(cursor, openers[0] if openers else "", marked=True)
    if block and not block.fault:
        return None if in_sentence and _is_shown(cursor, start) else block
    if block and block.fault and block.fault.cut:
        return None if in_sentence and not openers and setting.words_follow(cursor) else block
    if not block and not openers and in_sentence:
        return None
    unread = cursor.pos
    cursor.pos = max(unread, start + 1)
    boundary = cursor.find(_BOUNDARY)
    cursor.pos = len(text) if not boundary else boundary.end() if boundary["closer"] else boundary.start()
    if in_sentence and cursor.sees(_SENTENCE_GOES_ON) and not _names_a_tool(cursor, body):
        return None
    cut = not boundary and bool(_BEGUN_HEAD.fullmatch(text, unread))
    return block or Block(None, [], Unreadable("no call follows the marker", cut))


def _names_a_tool(cursor: Cursor, body: int) -> bool:
    words = _WORD.findall(cursor.text, body, min(cursor.pos, body + _LONGEST_HEAD))
    return any(word in cursor.tools for word in words)


def _is_shown(cursor: Cursor, start: int) -> bool:
    return bool(cursor.sees(_SENTENCE_GOES_ON)) and setting.is_illustration(cursor.text, start)


def unmarked(cursor: Cursor, opens_answer: bool) -> Block | None:
    """At JSON, a Python list, a tag, a cue, or an offered name."""
    text, start = cursor.text, cursor.pos
    block = read_block(cursor, "", marked=False)
    if block is None and opens_answer and cursor.pos == start and text[start] == "[":
        return _whole_list(cursor)
    if block is None or setting.is_illustration(text, start):
        return None
    if block.dialect == "pythonic" and text[start] != "[":
        alone = block.fault.cut if block.fault else cursor.sees(_LINE_END)
        return block if alone and not setting.follows_code(text, start) else None
    known = not block.calls or any(call.name in cursor.tools for call in block.calls)
    spoken_of = setting.in_sentence(text, start) and cursor.sees(_SENTENCE_GOES_ON)
    return None if spoken_of and not known else block


def _whole_list(cursor: Cursor) -> Block | None:
    """A Python list that is the whole answer holds calls whatever they name, if it passes keywords."""
    start = cursor.pos
    block = read_block(cursor, "", marked=True)
    if block is None:
        return None
    if block.fault:
        return block if block.fault.cut and "=" in cursor.text[start : cursor.pos] else None
    return block if cursor.sees(_LINE_END) and all(c.arguments is not None for c in block.calls) else None


def fenced(cursor: Cursor, start: int, language: str, opens_answer: bool) -> Block | None:
    """Just inside a fence. It counts only if it holds calls and nothing else."""
    inside = cursor.pos
    block = _in_fence(cursor, language, opens_answer)
    if block and setting.is_illustration(cursor.text, start):
        block = None
    if block and block.fault and block.fault.cut:
        return block
    if block and not block.fault and (cursor.take(FENCE_CLOSE) or cursor.take(_FENCE_BEGUN)):
        is_code = language not in _NOT_CODE
        return None if is_code and not cursor.sees(THE_END) else block
    cursor.looked_at(cursor.pos - inside)
    cursor.pos = inside
    if end := cursor.find(_FENCE_END):
        cursor.pos = end.end()
    return block if block and block.fault and language in _NOT_CODE else None


def quoted(cursor: Cursor, end: int) -> Block | None:
    """Just inside backticks that close at `end`, around the whole answer."""
    block = read_block(cursor, "", marked=False)
    whole = cursor.pos == end - 1
    cursor.pos = end
    return _was_fenced(block) if block and whole and not block.fault else None


def _was_fenced(block: Block) -> Block:
    for call in block.calls:
        call.repairs += ("fence",)
    return block


def _in_fence(cursor: Cursor, language: str, opens_answer: bool) -> Block | None:
    cursor.take(SPACE)
    if cursor.sees(_OPENERS) or cursor.sees(_MARK):
        block = marked(cursor) if language in _NOT_CODE else None
        if block and (opens_answer or any(call.name in cursor.tools for call in block.calls)):
            return _was_fenced(block)
        return None
    if language in _CALL_FENCES:
        block = read_block(cursor, "```tool_code```json", marked=True)
        return block or Block(None, [], cursor.expected("a call"))
    python_list = language == "python" and cursor.text.startswith("[", cursor.pos)
    if language not in _DATA_FENCES and not (opens_answer or python_list):
        return None
    return read_block(cursor, "```json", marked=False)
