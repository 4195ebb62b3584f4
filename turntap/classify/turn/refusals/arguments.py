"""Finds the earlier call whose arguments are not what the API takes: broken, encoded twice, or of the wrong type."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.refusals.complaint import Complaint
from turntap.classify.verdict import Explanation, Finding, Outcome
from turntap.text import json_text, one_line
from turntap.wire.apis import APIS
from turntap.wire.json_values import UnreadableError, as_object, as_text, parse_json
from turntap.wire.types import Api, JsonPath, Request, format_path

_BROKEN = RefusalReason.BROKEN_CALL_IN_HISTORY
_DOUBLE = RefusalReason.HISTORY_ARGUMENTS_DOUBLE_ENCODED
_WRONG_TYPE = RefusalReason.HISTORY_ARGUMENTS_WRONG_TYPE

_NAMES_ARGUMENTS = re.compile(
    r"(?<!positional )(?<!keyword )arguments\b|tool_use\.input|content\W+\d+\W+input\b"
)
_CANNOT_READ = re.compile(
    r"json|unterminated string|expecting (?:value|property|'.')|extra data|invalid (?:\w+ )?character"
    r"|unexpected (?:eof|end)|line \d+ column \d+|value looks like|mapping|\bdict|string indices|\bitems\b"
    r"|'str' object|concatenate str|type of 'item'|expected (?:an? )?(?:string|object|map)\b"
)
_WANTS_OTHER_TYPE = re.compile(
    r"unmarshal object|wrong type|(?:be|expected) (?:an? )?str|not dict|type of 'item'"
)
_NOTHING_TO_READ = re.compile(r"empty input|\(char 0\)|zero-length")
_OTHER_SUBJECT = re.compile(
    r"schema|grammar|response_format|tool_choice|temperature|top_[pk]|tokens?\b|stream|param|\brole|image|_id\b"
    r"|\bids?\b|reasoning|thinking|content|\bmodel\b|\btools\b|\bkey\b|quota|policy|struct field|\bbody\b"
)
_UNHANDLED_EXCEPTION = re.compile(r"internal server error\W*")  # all that a web framework says of one
_FAILED_RESULT = re.compile(r"error|invalid|fail", re.IGNORECASE)
_RECENT_MESSAGES = 16
_QUOTE_WIDTH = 60


class BadArguments(NamedTuple):
    """The arguments of an earlier call that are not in the API's form."""

    reason: RefusalReason
    path: JsonPath
    tool: str
    value: Any

    @property
    def is_absent(self) -> bool:
        """Whether they are left empty, which many servers take."""
        return self.value is None or self.value == ""

    def describe(self) -> str:
        if self.reason is _WRONG_TYPE:
            kinds = ("text", "an object") if type(self.value) is str else ("an object", "JSON text")
            fault = "is {}, where this API takes {}".format(*kinds)
        else:
            fault = "is JSON inside a JSON string" if self.reason is _DOUBLE else "is not a JSON object"
        value = self.value[:_QUOTE_WIDTH] if type(self.value) is str else self.value
        quote = one_line(json_text(value), _QUOTE_WIDTH)
        return f"{format_path(self.path)}, in a call of {one_line(self.tool, 60)}, {fault}: {quote}"


def explain_arguments(attempt: FailedAttempt, complaint: Complaint) -> Explanation | None:
    words, failure = complaint.words, attempt.failure
    is_named = bool(_NAMES_ARGUMENTS.search(complaint.whole))
    settings = attempt.sent.body.keys() - {"messages", "input"}
    if not is_named and (_OTHER_SUBJECT.search(words) or not settings.isdisjoint(re.findall(r"\w+", words))):
        return None
    is_certain = is_named or bool(_CANNOT_READ.search(words))
    is_crash = not is_certain and failure.outcome is not Outcome.REJECTION
    if is_crash and not _UNHANDLED_EXCEPTION.fullmatch(words):
        return None
    found = list(find_bad_arguments(attempt.sent))
    if is_crash:  # a validator would have caught a wrong type, and said so
        found = [each for each in found if each.reason is not _WRONG_TYPE]
    was_empty = _NOTHING_TO_READ.search(words)
    if failure.cause is Cause.PARSER_CRASH:  # the words fit the model's own call as well
        found = [each for each in found if each.is_absent and was_empty]
    elif not (is_named or was_empty or "value looks like" in words):
        found = [each for each in found if not each.is_absent]
    # Some servers take either type, so the words must ask for another, or nothing else may be wrong.
    wants_other_type = bool(_WANTS_OTHER_TYPE.search(words))
    bad = min(
        found,
        key=lambda each: (
            each.is_absent != bool(was_empty),
            (each.reason is _WRONG_TYPE) != wants_other_type,
        ),
        default=None,
    )
    if bad is None:
        return None
    return Explanation(bad.reason, bad.describe(), format_path(bad.path), guess=not is_certain)


def detect_double_encoding(answer: Answer) -> Finding | None:
    """Detect a harness that encodes every call's arguments twice, on a server that takes them all the same."""
    latest = list(islice(reversed(answer.sent.messages), _RECENT_MESSAGES))
    calls = [call for message in latest for call in message.calls]
    if not calls or any(call.arguments is not None or not call.raw.startswith('"') for call in calls):
        return None
    # If the model wrote them so, the harness could not run the call.
    if all(_FAILED_RESULT.search(each.text[:200]) for each in latest if each.role == "tool"):
        return None
    bad = next((each for each in find_bad_arguments(answer.sent) if each.reason is _DOUBLE), None)
    if bad is None:
        return None
    evidence = f"The model is shown its own calls in a form that no tool takes. {bad.describe()}"
    return Finding.new(FindingCode.HISTORY_ALTERED, evidence, reason=_DOUBLE, where=format_path(bad.path))


def takes_object_arguments(api: Api) -> bool:
    """Return whether a call's arguments are an object in this API, and not JSON text."""
    return api is Api.MESSAGES or APIS[api].ollama_native


def find_bad_arguments(request: Request) -> Iterator[BadArguments]:
    takes_object = takes_object_arguments(request.api)
    for path, call, key in _find_calls(request):
        value = call.get(key)
        if reason := _judge(value, takes_object):
            yield BadArguments(reason, (*path, key), as_text(call.get("name")), value)


def _judge(value: Any, takes_object: bool) -> RefusalReason | None:
    if type(value) is dict:
        return None if takes_object else _WRONG_TYPE
    if value is None and takes_object:
        return None
    decoded = _decode(value)
    if type(decoded) is dict or (value == "" and takes_object):
        return _WRONG_TYPE if takes_object else None
    for _ in range(3):  # a harness that encodes on every turn adds a layer each time
        decoded = _decode(decoded)
        if type(decoded) is dict:
            return _DOUBLE
    return _BROKEN


def _decode(value: Any) -> Any:
    try:
        return parse_json(value) if type(value) is str else None
    except UnreadableError:
        return None


def _find_calls(request: Request) -> Iterator[tuple[JsonPath, dict[str, Any], str]]:
    """Yield each call in the history as it was written, with its path and the key of its arguments."""
    field = "input" if request.api is Api.RESPONSES else "messages"
    for index, entry in _enumerate_objects(request.body.get(field)):
        if entry.get("type") == "function_call":
            yield (field, index), entry, "arguments"
        if function := as_object(entry.get("function_call")):
            yield (field, index, "function_call"), function, "arguments"
        for number, call in _enumerate_objects(entry.get("tool_calls")):
            if function := as_object(call.get("function")):
                yield (field, index, "tool_calls", number, "function"), function, "arguments"
        for number, block in _enumerate_objects(entry.get("content")):
            if block.get("type") == "tool_use":
                yield (field, index, "content", number), block, "input"


def _enumerate_objects(items: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    listed = enumerate(items if type(items) is list else ())
    return ((index, item) for index, item in listed if type(item) is dict)
