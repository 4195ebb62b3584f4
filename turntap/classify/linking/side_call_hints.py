"""Reduces one attempt to what shows whether it is a side call, or starts one. `side_calls` decides that."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from turntap.classify.linking import harness_marks
from turntap.classify.linking.conversation import hash_text, strip_thinking
from turntap.classify.linking.link_index import KeyKind
from turntap.classify.purpose import Purpose
from turntap.wire.types import Message, Request, ToolCall

_MAX_SEARCHED = 1500  # characters at the start of a text
_MAX_QUESTIONS = 3  # a harness may put messages of its own beside the user's first
_MAX_KEYS = 24
_QUOTED_LENGTH = 60  # a question is recognised by this much of its first line
_MAX_TITLE_LENGTH = 200
_MIN_TASK_LENGTH, _MIN_TASK_SPACES = 16, 2
_NOT_A_TASK = re.compile(r"(?i)command|cmd|code|content|path|patch|^old|^new")  # names of arguments
_NOTES_END = re.compile(r"</[\w-]{1,40}>\s*+(?=\S)")  # harnesses put their notes first, between tags
_QUOTE_START = re.compile(r"\A|\n|: |>")
_TITLE_WORD = re.compile(r"(?i)\btitle\b|\bname (?:for )?(?:this|the) (?:conversation|chat|session|thread)\b")
_WORDING = re.compile("\n({})".format("|".join(map(re.escape, harness_marks.WORDINGS))))
_MARKING_HEADERS = {*harness_marks.SESSION_HEADERS, *(name for name, _, _ in harness_marks.HEADER_MARKS)}


@dataclass(slots=True)
class SideCallHints:
    """What an attempt shows by itself. Its integers, but for the count, are keys of a `LinkIndex`."""

    messages: int  # how many it has
    declared: Purpose | None = None  # by a header, or a known wording
    session: int | None = None
    parent_session: int | None = None
    asks_about_history: bool = False  # as a request for a summary does
    tasks_given: Sequence[int] = ()  # its calls' arguments that a subagent could get as its task
    tasks: Sequence[int] = ()  # its user messages, if it opens a conversation
    questions: Sequence[int] = ()  # the same, as a request for a title would quote them
    titles: Sequence[int] = ()  # the questions that it may be asking a title for


def read_side_call_hints(
    request: Request, reply_text: str, calls: Sequence[ToolCall], headers: Mapping[str, str], scope: int
) -> SideCallHints:
    """Read an attempt's hints. `headers` have lower-case names, and `scope` seeds every key."""
    messages = request.messages
    latest = [message for message in messages[-4:] if message.role != "system"]
    asked = latest[-1] if latest and latest[-1].role == "user" else None
    has_history = len(latest) > 1
    hints = SideCallHints(len(messages))
    if not _MARKING_HEADERS.isdisjoint(headers):
        marks = harness_marks.HEADER_MARKS
        hints.declared = next(
            (it for name, mark, it in marks if name in headers and mark in headers[name]), None
        )
        hints.session = _session_key(headers, harness_marks.SESSION_HEADERS, scope)
        hints.parent_session = _session_key(headers, harness_marks.PARENT_SESSION_HEADERS, scope)
    if calls:
        hints.tasks_given = [
            _task_key(task, scope) for task in islice(_find_tasks(calls, messages), _MAX_KEYS)
        ]
    if asked is None:  # most turns answer a tool's result
        return hints

    hints.declared = _read_wording(request, asked, has_history) or hints.declared  # a subagent compacts too
    hints.asks_about_history = has_history and (not request.tools or latest[-2].role == "tool")
    is_first = not request.previous_response_id and all(each.role in ("system", "user") for each in messages)
    questions = [_without_notes(each.text) for each in latest if each.role == "user"] if is_first else []
    hints.tasks = [_task_key(text, scope) for text in questions]
    may_be_title = is_first and hints.declared is None and _may_ask_for_title(request, reply_text)
    if may_be_title or hints.declared is Purpose.TITLE:
        quoted = islice(_find_quoted(messages, is_first), _MAX_KEYS)
        hints.titles = [_question_key(text, hints.session or scope) for text in quoted]
    else:
        hints.questions = [_question_key(text, hints.session or scope) for text in questions]
    return hints


def _session_key(headers: Mapping[str, str], names: Sequence[str], scope: int) -> int | None:
    for name in names:
        if headers.get(name):
            return KeyKind.SESSION.key(hash_text(headers[name], scope))
    return None


def _read_wording(request: Request, asked: Message, has_history: bool) -> Purpose | None:
    """Return the purpose that a known wording gives. Of the requests with tools, only a summary is a side call."""
    first = request.messages[0]
    for message in (asked, first) if first.role == "system" and not request.tools else (asked,):
        if found := _WORDING.search(f"\n{message.text[:_MAX_SEARCHED]}"):
            purpose = harness_marks.WORDINGS[found[1]]
            if not request.tools or (purpose is Purpose.COMPACTION and has_history):
                return purpose
    return None


def _find_tasks(calls: Sequence[ToolCall], messages: Sequence[Message]) -> Iterator[str]:
    """Yield the arguments that read like a task. The user's own words are none: another sample would match them."""
    for call in calls[:_MAX_KEYS]:
        for name, value in islice((call.arguments or {}).items(), _MAX_KEYS):
            if type(value) is not str or len(value) < _MIN_TASK_LENGTH or _NOT_A_TASK.search(name):
                continue
            if value.count(" ") < _MIN_TASK_SPACES and value.isascii():
                continue
            task = _without_notes(value)
            if not any(message.role == "user" and task in message.text for message in messages):
                yield task


def _may_ask_for_title(request: Request, reply_text: str) -> bool:
    if request.tools or len(strip_thinking(reply_text)) > _MAX_TITLE_LENGTH:
        return False
    # A lone question about a book's title asks for none: the word must stand apart from what is quoted.
    *instructions, last = [message.text[:_MAX_SEARCHED] for message in request.messages[:_MAX_QUESTIONS]] or [
        ""
    ]
    if quote := _QUOTE_START.search(last.rstrip(), 1):
        instructions.append(last[: quote.start()])
    return any(map(_TITLE_WORD.search, instructions))


def _find_quoted(messages: Sequence[Message], is_first: bool) -> Iterator[str]:
    """Yield each line, or end of a line, that may begin a quoted question."""
    asked = [message.text for message in messages if message.role == "user"]
    for text in reversed(asked[-_MAX_QUESTIONS:] if is_first else asked[:_MAX_QUESTIONS]):
        for part in dict.fromkeys((_without_notes(text), text)):
            for start in _QUOTE_START.finditer(part, 0, _MAX_SEARCHED):
                if line := _first_line(part[start.end() : start.end() + 2 * _QUOTED_LENGTH]):
                    yield line


def _without_notes(text: str) -> str:
    start = 0
    for found in _NOTES_END.finditer(text):
        start = found.end()
    return text[start:].strip()


def _first_line(text: str) -> str:
    line = text[: 2 * _QUOTED_LENGTH].partition("\n")[0].partition("</")[0]
    return line.lstrip("\"' ")[:_QUOTED_LENGTH].rstrip("\"' ")


def _task_key(text: str, scope: int) -> int:
    return KeyKind.TASK.key(hash_text(text, scope))


def _question_key(text: str, scope: int) -> int:
    return KeyKind.QUESTION.key(hash_text(_first_line(text), scope))
