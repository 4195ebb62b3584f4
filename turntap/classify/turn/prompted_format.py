"""Detects `call_not_in_prompted_format`: the prompt shows how to write a call, and the model writes it another way."""

import re
from functools import lru_cache

from turntap.classify.catalogue import FindingCode
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.offered_tools import MAX_PROMPT
from turntap.classify.turn.rounds import History
from turntap.classify.turn.stuck.results import is_about_format, is_labelled_result, is_nudge, read_failure
from turntap.classify.verdict import Finding, Outcome
from turntap.text import one_line
from turntap.wire.apis import APIS
from turntap.wire.dialects import grammars
from turntap.wire.dialects.grammars.base import Grammar
from turntap.wire.dialects.table import DIALECTS, TITLES, Dialect
from turntap.wire.types import Message, format_path

_OPENING_MESSAGES = 2
_DIALECTS = {row.name: row for row in DIALECTS}
_JSON_CALL = (
    r"""["'](?:name|tool|tool_name|action|function)["']\s?:[^{}]{1,200}?["'](?:arg(?:ument)?s|\w*input)["']"""
)

# The formats that harnesses ask for. A prompt shows them with placeholders, which the reader of calls would refuse.
_TAGGED_JSON, _PLAIN_JSON = "JSON in <tool_call> tags", "a JSON object"
_FORMATS = {
    _TAGGED_JSON: re.compile(r"<tool_call>\s*+\{"),
    "<function=NAME> tags": re.compile(r"<function="),
    "<invoke> tags": re.compile(r"<invoke name="),
    "Action and Action Input lines": re.compile(r"Action Input:"),
    _PLAIN_JSON: re.compile(_JSON_CALL),
}
_TOOL_TAG = "a tag named after the tool"
_FORMAT_OF_GRAMMAR: dict[Grammar, str] = {
    grammars.FUNCTION: "<function=NAME> tags",
    grammars.INVOKE: "<invoke> tags",
    grammars.REACT: "Action and Action Input lines",
    grammars.TOOL_TAG: _TOOL_TAG,
}


def detect_call_not_in_prompted_format(answer: Answer) -> Finding | None:
    sent = answer.sent
    # A server's parser decides the format where tools are sent, and a channel reads every format.
    if answer.outcome is not Outcome.TEXT_CALL or sent.tools or answer.via_channel or answer.call_in_thinking:
        return None
    dialect = _DIALECTS.get(answer.dialect or "")
    if dialect is None or APIS[sent.api].plain_completion:
        return None
    name = answer.calls[0].name
    shown: dict[str, int] = {}  # each format, and the message that shows it
    for position, message in enumerate(sent.messages[:_OPENING_MESSAGES]):
        if message.role in ("system", "user"):
            prompt = message.text[:MAX_PROMPT]
            if _shows_markers(prompt, dialect):
                return None
            shown = dict.fromkeys(_find_formats(prompt, name), position) | shown
    if not shown or _name_format(dialect) in shown or _was_accepted_before(answer.history, dialect):
        return None
    wanted, position = next(iter(shown.items()))
    written = f"The reply writes its call of {one_line(name)} in another format: {TITLES[dialect.name]}."
    evidence = f"The prompt shows a call as {wanted}. {written}"
    where = format_path(sent.message_path(position))
    is_guess = not any(map(is_complaint, sent.messages[_OPENING_MESSAGES:][-1:]))
    return Finding.new(FindingCode.CALL_NOT_IN_PROMPTED_FORMAT, evidence, guess=is_guess, where=where)


@lru_cache(maxsize=64)
def _find_formats(prompt: str, tool: str) -> list[str]:
    formats = [title for title, pattern in _FORMATS.items() if pattern.search(prompt)]
    if _TAGGED_JSON in formats and _PLAIN_JSON in formats:  # it is the JSON within the tags
        formats.remove(_PLAIN_JSON)
    return [_TOOL_TAG, *formats] if f"<{tool}>" in prompt and f"</{tool}>" in prompt else formats


def _name_format(dialect: Dialect) -> str | None:
    if dialect.grammar not in (grammars.OBJECT, grammars.ARRAY):
        return _FORMAT_OF_GRAMMAR.get(dialect.grammar)
    if dialect.openers == "<tool_call>":
        return _TAGGED_JSON
    return _PLAIN_JSON if dialect.openers in ("", "```json") else None


def _shows_markers(prompt: str, dialect: Dialect) -> bool:
    """Return whether a prompt names the markers of a dialect that is none of the usual formats."""
    return (
        _name_format(dialect) is None and bool(dialect.openers) and dialect.openers.split("\n")[0] in prompt
    )


def _was_accepted_before(history: History, dialect: Dialect) -> bool:
    rounds = history.latest(1)
    return bool(rounds) and history.text_calls(rounds[0]).dialect == dialect.name and was_call_run(history)


def was_call_run(history: History) -> bool:
    """Return whether the harness answered the latest reply with a result, and not with a complaint."""
    rounds = history.latest(1)
    return bool(rounds and rounds[0].results) and not any(map(is_complaint, rounds[0].results))


def is_complaint(message: Message) -> bool:
    if message.role not in ("user", "system"):
        return False
    signs = (is_about_format(message), read_failure(message))
    return all(signs) if is_labelled_result(message) else is_nudge(message) or any(signs)
