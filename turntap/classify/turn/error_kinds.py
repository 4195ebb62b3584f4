"""Decides what kind of error a server's message is. Some messages have two meanings, and the request tells which."""

import re

from turntap.classify.catalogue import Cause
from turntap.classify.stack_rules import ErrorKind, StackRules
from turntap.wire.apis import APIS
from turntap.wire.json_values import as_objects
from turntap.wire.types import Reply, Request

_MAX_MESSAGE = 1500  # a server's own words come first; the rest is echoed input or a traceback
# This says little alone: the broken JSON may be the request, a call in its history, or the model's output.
_JSON_COMPLAINT = re.compile(
    r"json|unterminated string|expecting (?:value|property|'.')|extra data|invalid character|unexpected eof"
    r"|line \d+ column \d+|value looks like"
)
# A template that loops over a call's arguments says this when they are not an object.
_NOT_A_MAPPING = re.compile(
    r"item pairs from a mapping|object'? has no attribute '(?:items|keys|get)'"
    r"|filter '?items|'items' for type|must be a (?:mapping|dict)"
)
_ROLE_COMPLAINT = re.compile(r"(?:unexpected|unknown|invalid) (?:message )?role\b(?!.{0,30} after )")
MISSES_USER_MESSAGE = re.compile(
    r"no user (?:query|message|turn)s? (?:was |were )?found|(?:not|cannot) find (?:a|any) user (?:query|message)"
    r"|(?:contain|have|include) at least one user (?:query|message)"
)
_UNKNOWN_RESPONSE = re.compile(r"previous.response|response with id")
_VAGUE_CAUSES = (Cause.BAD_REQUEST, Cause.PARSER_CRASH)


def find_error_kind(sent: Request, reply: Reply, status: int | None, rules: StackRules) -> ErrorKind | None:
    """Return the kind of the reply's error, or None if nothing is known about it."""
    message = f"{(reply.error or '')[:_MAX_MESSAGE]} {reply.stack_hints.get('error_type', '')[:100]}"
    if sent.model and not sent.model.isalpha():  # a name such as busy-bee:7b may hold any word
        message = message.replace(sent.model, "m")
    message = message.lower().strip()
    kind = rules.error_kind(message)
    is_vague = kind is None or (kind.value.cause in _VAGUE_CAUSES and kind is not ErrorKind.UNPARSABLE_OUTPUT)
    if is_vague and _JSON_COMPLAINT.search(message):
        if sent.read_error and not sent.too_big:
            return ErrorKind.BAD_REQUEST
        quotes_output = "raw=" in message or "at pos" in message
        if not quotes_output and _has_broken_call(sent):
            return ErrorKind.UNPARSABLE_HISTORY
    if status == 404 and sent.previous_response_id and _UNKNOWN_RESPONSE.search(message):
        return ErrorKind.UNSUPPORTED_FEATURE  # the route is there, and the server keeps no responses
    if kind is not ErrorKind.UNPARSABLE_OUTPUT and _NOT_A_MAPPING.search(message) and _has_broken_call(sent):
        return ErrorKind.UNPARSABLE_HISTORY
    if kind is ErrorKind.DECODER_ERROR:
        is_refusal = status is not None and 400 <= status < 500
        return None if is_refusal or not _invites_calls(sent) else kind
    if kind in (None, ErrorKind.HISTORY_REFUSED, ErrorKind.BAD_REQUEST):
        if MISSES_USER_MESSAGE.search(message) and _has_user_query(sent):
            return ErrorKind.PROMPT_TOO_LONG  # the server dropped that message to fit its context
        if _is_about_developer_message(message, sent):
            return ErrorKind.TEMPLATE_ERROR  # the API allows that role
    return kind


def _has_broken_call(sent: Request) -> bool:
    """Return whether the history has a call whose arguments are not the object that the API wants."""
    refuses_text = APIS[sent.api].ollama_native
    calls = (call for message in sent.messages for call in message.calls)
    return any(call.arguments is None or (refuses_text and call.raw) for call in calls)


def _invites_calls(sent: Request) -> bool:
    """Return whether the model had a reason to write what a tool parser reads."""
    return bool(sent.tools) or any("tool_call" in message.text for message in sent.messages)


def _has_user_query(sent: Request) -> bool:
    """Apply the test of Qwen's templates, to which a user's message that wraps a result is no query."""
    texts = (message.text.strip() for message in sent.messages if message.role == "user")
    return any(text and not text.startswith("<tool_response>") for text in texts)


def _is_about_developer_message(message: str, sent: Request) -> bool:
    roles = [entry.get("role") for entry in as_objects(sent.body.get("messages") or sent.body.get("input"))]
    if "system message must be" in message:  # the server has made a second system message of it
        later = roles if sent.body.get("instructions") else roles[1:]
        return "developer" in later and "system" not in later
    return "developer" in roles and bool(_ROLE_COMPLAINT.search(message))
