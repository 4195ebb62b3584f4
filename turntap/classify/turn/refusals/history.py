"""Explains a refusal whose message is about reasoning, calls, results, ids, a call's name or a namespace.

The message only says where to look. A reason is given if the request really has that fault.
"""

import re
from collections.abc import Callable

from turntap.classify.catalogue import Blame, Cause, FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.history.gaps import describe_missing_call, describe_missing_result
from turntap.classify.turn.history.places import call_place, message_place, quoted
from turntap.classify.turn.history.reasoning import find_reasoning_fields, has_reasoning
from turntap.classify.turn.history.tool_names import find_meant_tool
from turntap.classify.turn.rounds import Round, is_partial, rounds_latest_first
from turntap.classify.verdict import Explanation
from turntap.wire.types import Request, ToolCall, format_path

_MAX_MESSAGE = 1000
_MIN_NAMED_ID = 4  # a shorter one may be a number in the message
_MAX_ODD_NAMES = 16
_CAUSES = frozenset(
    {Cause.BAD_HISTORY, Cause.BAD_REQUEST, Cause.BAD_SCHEMA, Cause.TEMPLATE_ERROR, Cause.UNSUPPORTED_FEATURE}
    | {Cause.TOOLS_UNSUPPORTED, Cause.REFUSED, Cause.UNKNOWN_ROUTE, Cause.INTERNAL_ERROR}
)

_REASONING = r"(?:reasoning|thinking|thought)"
_WANTS_REASONING = re.compile(
    rf"{_REASONING}(?:_content|_signature|\W{{0,3}}(?:content|block|item|field))\b.{{0,80}}"
    r"(?:missing|required|must be (?:pass|sent|provided|included|preserved|returned))"
    rf"|(?:missing|without|required|requires|expected|must (?:start with|include|contain))\b.{{0,24}}{_REASONING}"
    rf"|{_REASONING}.{{0,60}}(?:passed back|is missing)",
    re.DOTALL,
)
_REFUSES_FIELD = re.compile(
    r"extra (?:inputs|fields)|extra_forbidden|not permitted|unsupported|not (?:supported|allowed)"
    r"|(?:unknown|unrecognized|unexpected|additional) (?:field|param|propert|key)"
)
_ID = r"(?:\b|_)ids?\b"
_ID_REPEATED = re.compile(
    rf"duplicate.{{0,60}}{_ID}|{_ID}.{{0,80}}(?:unique|duplicate|already (?:been )?used)"
)
_ID_FORM = re.compile(
    rf"(?:call|tool.use|tool_calls\W{{1,2}}\d+\W{{1,2}}).?{_ID}.{{0,120}}"
    r"(?:alphanumeric|length|a-z|pattern|too (?:long|short)|characters|format|begins? with|starts? with)"
    rf"|invalid (?:tool.)?call.{_ID}(?!.{{0,80}}(?:not found|no match|previous|preceding))",
    re.DOTALL,
)
_PAIRING = re.compile(
    r"tool_(?:call|use)_id|tool.(?:result|output|response|message)|function.(?:call|response)|tool.use\b"
    r"|tool.calls?\b.{0,80}(?:follow|found|respon|result|without)|role\W{1,3}tool\b|tool\W{1,2}role"
)
_ENDS_WITH_REPLY = re.compile(r"last (?:role|message)|prefill|assistant messages? at the end|end with")
_NAME_FORM = re.compile(r"name\b.{0,120}(?:pattern|a-z|invalid|must)|invalid.{0,60}name\b", re.DOTALL)
_TOOL_TYPE = re.compile(
    r"(?:unsupported|unknown|invalid|unrecognized)[ _](?:tool[ _]?type|variant)|\btools\W{1,2}\d+\W{1,2}type\b"
    r"|type\W{1,2}of tool|tool type|should be .function.|only\W{1,3}function|namespace.{0,40}(?:not |un)supported"
    r"|(?:unsupported|invalid|support) (?:value\W{1,3})?namespace"
)


def explain_history_refusal(attempt: FailedAttempt) -> Explanation | None:
    if not (message := _refusal_message(attempt.failure.cause, attempt.reply.error)):
        return None
    found = (explain(attempt.sent, message) for explain in _EXPLAINERS)
    return next(filter(None, found), None)


def _refusal_message(cause: str | None, error: str | None) -> str:
    """Return the start of the server's message, in lower case, unless the cause rules the history out."""
    if not error or cause not in _CAUSES:
        return ""
    # A template's own words may come after a quote of its source, which can mention anything.
    return error.rpartition("Jinja Exception:")[2][:_MAX_MESSAGE].lower()


def _refuses_id_form(message: str) -> bool:
    return bool(_ID_FORM.search(message)) and not _ID_REPEATED.search(message)


def _explain_namespace(sent: Request, message: str) -> Explanation | None:
    tool = next((tool for tool in sent.tools if tool.namespace), None)
    if tool is None or not _TOOL_TYPE.search(message):
        return None
    others = {each.kind for each in sent.tools} - {"function"}
    is_named = "namespace" in message.partition("expected")[0]  # what follows lists the types that it takes
    if not is_named and ("namespace" in message or any(kind in message for kind in others)):
        return None
    place = format_path(tool.path[:-2])
    evidence = f"{place} is the namespace {quoted(tool.namespace)}."
    return Explanation(
        HistoryReason.NAMESPACE_TOOLS_UNSUPPORTED, evidence, place, guess=bool(others) and not is_named
    )


def _explain_reasoning(sent: Request, message: str) -> Explanation | None:
    is_wanted = _WANTS_REASONING.search(message)
    if not is_wanted and not _REFUSES_FIELD.search(message):
        return None
    for found in rounds_latest_first(sent):
        fields = find_reasoning_fields(sent, found) if found.replies else []
        named = [
            each for each in fields if re.search(rf"\b{each.field}['\"`]|[.'\"`]{each.field}\b", message)
        ]
        if not is_wanted:
            # Not the request's setting of that name.
            if named and re.search("message|assistant|propert", message):
                evidence = f"The reasoning is at {named[0].place}."
                return Explanation(HistoryReason.REASONING_WRONG_FIELD, evidence, named[0].place)
        elif (
            fields and "reasoning_content" in message and all(f.field != "reasoning_content" for f in fields)
        ):
            evidence = f"The reasoning is at {fields[0].place}, and not in `reasoning_content`."
            return Explanation(HistoryReason.REASONING_WRONG_FIELD, evidence, fields[0].place)
        elif found.calls and not has_reasoning(sent, found):
            place = message_place(sent, found, found.replies[0])
            return Explanation(HistoryReason.REASONING_DROPPED, f"{place} has calls and no reasoning.", place)
    return None


def _explain_repeated_id(sent: Request, message: str) -> Explanation | None:
    if not _ID_REPEATED.search(message):
        return None
    later: dict[str, tuple[Round, ToolCall]] = {}
    for found in rounds_latest_first(sent):
        for call in reversed(found.calls):
            if call.id in later:
                first = call_place(sent, found, call, of_id=True)
                second = call_place(sent, *later[call.id], of_id=True)
                evidence = f"The id {quoted(call.id)} is both at {first} and at {second}."
                return Explanation(HistoryReason.CALL_ID_REUSED, evidence, second, Blame.UNKNOWN)
            if call.id:
                later[call.id] = found, call
    return None


def _explain_id_form(sent: Request, message: str) -> Explanation | None:
    """Find the id whose form is refused. Only the previous reply can show who made it."""
    if not _refuses_id_form(message):
        return None
    calls = [(found, call) for found in rounds_latest_first(sent) for call in found.calls if call.id]
    if not calls:
        return None
    words = {word.rstrip(".:") for word in re.findall(r"[\w.:-]+", message) if len(word) >= _MIN_NAMED_ID}
    found, call = next((each for each in calls if each[1].id.lower() in words), calls[0])
    place = call_place(sent, found, call, of_id=True)
    evidence = f"{place} has the id {quoted(call.id)}."
    return Explanation(HistoryReason.OWN_CALL_ID_REFUSED, evidence, place, Blame.UNKNOWN, guess=True)


def _explain_pairing(sent: Request, message: str) -> Explanation | None:
    if not _PAIRING.search(message):
        latest = next(rounds_latest_first(sent), None) if _ENDS_WITH_REPLY.search(message) else None
        if latest and latest.calls and not (latest.results or latest.user_messages):
            return describe_missing_result(sent, latest, latest.calls[0])
        return None
    if _refuses_id_form(message):
        return None
    for found in rounds_latest_first(sent):
        if unanswered := found.unanswered_calls():
            return describe_missing_result(sent, found, unanswered[0])
        result = found.unmatched_result()
        if result is None or (not found.replies and is_partial(sent)):
            continue
        if len(found.results) > len(found.calls):
            return describe_missing_call(sent, found, result)
        place = message_place(sent, found, result)
        ids = ", ".join(quoted(call.id) for call in found.calls[:3])
        evidence = (
            f"The result at {place} has the id {quoted(result.call_id)}, and the calls before it have {ids}."
        )
        return Explanation(HistoryReason.CALL_IDS_REWRITTEN, evidence, place)
    return None


def _explain_name(sent: Request, message: str) -> Explanation | None:
    if not _NAME_FORM.search(message):
        return None
    seen = {tool.name for tool in sent.tools}
    limit = len(seen) + _MAX_ODD_NAMES
    for found in rounds_latest_first(sent):
        for call in found.calls:
            if (
                call.name not in seen
                and len(seen) < limit
                and (name := find_meant_tool(call.name, sent.tools))
            ):
                place = call_place(sent, found, call)
                evidence = f"The call at {place} has the name {quoted(call.name)}, for the tool {quoted(name.meant)}."
                return Explanation(FindingCode.TOOL_NAME_MANGLED, evidence, place, guess=name.guess)
            seen.add(call.name)
    return None


_EXPLAINERS: tuple[Callable[[Request, str], Explanation | None], ...] = (
    _explain_namespace,
    _explain_reasoning,
    _explain_repeated_id,
    _explain_name,
    _explain_id_form,
    _explain_pairing,
)
