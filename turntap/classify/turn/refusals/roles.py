"""Finds the message whose role, or place in the order, a chat template refuses."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from turntap.classify.catalogue import Blame
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.history.places import message_entry
from turntap.classify.turn.refusals.complaint import Complaint
from turntap.classify.verdict import Explanation
from turntap.text import one_line
from turntap.wire.json_values import as_text
from turntap.wire.types import Request, format_path

_ROLE = r"\W{0,2}\b(system|developer|user|assistant|tool|function)\b\W{0,2}"
_ABOUT_ROLES = re.compile(
    r"\broles?\b|alternat|consecutive|successive|in a row|(?:message|turn)s? (?:order|sequence)|developer|prefill"
    r"|(?:order|sequence) of (?:the )?(?:message|turn)|user quer|(?:last|final|first) (?:message|turn)"
    rf"|{_ROLE} ?(?:message|turn|prompt|instruction)|(?:start|begin|end) with (?:an? |the )?{_ROLE}"
)
_ABOUT_OTHER_FIELDS = re.compile(r"content|_id\b|\bids?\b|reasoning|thinking|\bempty|image|chunk|arguments")
_PAIR = re.compile(rf"{_ROLE} ?(?:message )?(?:after|cannot follow|can't follow) (?:role |an? )?{_ROLE}")
_ABOUT_THE_END = re.compile(
    r"prefill|\b(?:last|final|trailing) (?:\w+ )?(?:message|role|turn)|\bends? (?:with|in|on)\b|at the end|\bcontinue"
)
_ROLE_REFUSED = re.compile(
    r"(?:unexpected|unknown|invalid|unsupported|unrecogni[sz]ed) (?:\w+ )?(?:role|variant|value)|not (?:\w+ )?"
    r"(?:support|allow|accept|recogni[sz]|valid|one of)|roles are (?:supported|allowed)|be one of|roles? must be"
)
_NAMED_ROLE = re.compile(
    rf"(?:got|role|variant|value|support(?: the| an?)?):? {_ROLE}|{_ROLE} ?(?:role|message|prompt)s? (?:is |are )?not"
)
_ODD_ROLE = re.compile(r"""role:? ['"`](?!system|developer|user|assistant|tool)\w""")
_NO_SYSTEM_ROLE = re.compile(
    r"(?<!multiple )system \w+ (?:is |are )?not supported\W*$|not support (?:the )?system \w+\W*$"
)
_ALLOWED_ROLES = re.compile(
    r"only ([\w, ]+) roles|one of:? ([^.]+)|supported values are([^.]+)|roles? must be ([^.]+)"
)
_ALTERNATION = re.compile(r"alternat|consecutive|successive|in a row|two (?:user|assistant)")
_GOT_ROLE = re.compile(rf"\bgot (?:role )?{_ROLE}")
_ABOUT_THE_START = re.compile(r"\bfirst (?:\w+ )?(?:message|turn|role)|(?:start|begin) with")
_ANY_ORDER = re.compile(r"\border\b|sequence|follow|preced|\bafter\b|\bbefore\b|previous|position")
_USUAL_ROLES = ("system", "developer", "user", "assistant", "tool")


class _Entry(NamedTuple):
    """A message of the history."""

    role: str  # as written. A tool's result is `tool` on every API.
    where: str
    has_calls: bool


def explain_roles(attempt: FailedAttempt, complaint: Complaint) -> Explanation | None:
    return find_role_fault(attempt.sent, complaint)


def find_role_fault(sent: Request, complaint: Complaint) -> Explanation | None:
    words = complaint.words
    if not (_ABOUT_ROLES.search(words) and sent.messages):
        return None
    entries = _read_entries(sent)
    last = entries[-1]
    if _ABOUT_THE_END.search(words) and last.role == "assistant":
        evidence = f"The last message, {last.where}, is the assistant's."
        return Explanation(RefusalReason.TRAILING_ASSISTANT_MESSAGE, evidence, last.where)
    if _ABOUT_OTHER_FIELDS.search(words):
        return None
    if pair := _PAIR.search(words):
        got = _GOT_ROLE.search(words)  # as in "expected assistant after tool, got user"
        return _explain_pair(entries, earlier=pair[2], later=(got or pair)[1])
    return next(_find_faults(entries, words), None)


def _read_entries(request: Request) -> list[_Entry]:
    entries = []
    for position, message in enumerate(request.messages):
        path, role = request.message_path(position), message.role
        if role in ("system", "user"):
            role = as_text(message_entry(request, position).get("role")) or role
        entries.append(_Entry(role, format_path(path), bool(message.calls)))
    return entries


def _find_faults(entries: Sequence[_Entry], words: str) -> Iterator[Explanation]:
    """Yield what the history has of the things that the words forbid, the likeliest first."""
    if _ALTERNATION.search(words):
        yield from _breaks_in_alternation(entries, words)
    elif "user quer" in words:
        if not any(each.role == "user" for each in entries):
            yield _order(entries[-1], "ends a history with no user message: keep the user's task in it")
    elif _ROLE_REFUSED.search(words) and (refused := _find_refused(entries, words)):
        if refused[0].role == "system" and not _NO_SYSTEM_ROLE.search(words):
            yield from _late_system_messages(entries)
        yield from _refused_roles(refused)
    elif (
        "system" in words
        and not _ABOUT_THE_END.search(words)
        and (late := list(_late_system_messages(entries)))
    ):
        yield from late
    elif _ABOUT_THE_START.search(words):
        yield from _wrong_start(entries)
    elif _ABOUT_THE_END.search(words):
        yield from _wrong_end(entries[-1], words)
    elif "developer" in words and not _ODD_ROLE.search(words):
        yield from _refused_roles([each for each in entries if each.role == "developer"])
    elif _ANY_ORDER.search(words):
        yield from _results_without_calls(entries)
        for find in (_late_system_messages, _repeated_roles, _wrong_start, _users_after_results):
            yield from (each._replace(guess=True) for each in find(entries))


def _breaks_in_alternation(entries: Sequence[_Entry], words: str) -> Iterator[Explanation]:
    yield from _late_system_messages(entries)
    yield from _repeated_roles(entries)
    yield from _wrong_start(entries)
    yield from _users_after_results(entries)
    if "tool" not in words:  # such a template knows only user and assistant
        yield from _refused_roles([each for each in entries if each.role in ("tool", "developer")])


def _find_refused(entries: Sequence[_Entry], words: str) -> list[_Entry]:
    """Return the messages of the role that the words name, or else of one that they or most templates leave out."""
    if named := _NAMED_ROLE.search(words):
        role = named[1] or named[2]
        if role in ("user", "assistant") or _ANY_ORDER.search(words):
            return []
        found = [each for each in entries if each.role == role]
        # A server may pass a developer message on as a system message.
        return found or [each for each in entries if (each.role, role) == ("developer", "system")]
    if odd := [each for each in entries if each.role not in _USUAL_ROLES]:
        return odd
    if _ODD_ROLE.search(words):
        return []
    listed = _ALLOWED_ROLES.search(words)
    allowed = listed[0] + " user assistant" if listed else "system user assistant tool"
    if "initial" in words:  # "with the exception of an initial optional system message"
        entries = entries[1:]
    return [each for each in entries if each.role not in allowed]


def _order(entry: _Entry, fault: str, blame: Blame | None = None) -> Explanation:
    return Explanation(RefusalReason.ROLE_ORDER_REFUSED, f"{entry.where} {fault}.", entry.where, blame)


def _developer(entry: _Entry) -> Explanation:
    evidence = f"{entry.where} has the role developer."
    return Explanation(RefusalReason.DEVELOPER_ROLE_REFUSED, evidence, entry.where)


def _refused_roles(entries: Sequence[_Entry]) -> Iterator[Explanation]:
    for entry in entries:
        if entry.role == "developer":
            yield _developer(entry)
        elif entry.role == "system":
            yield _order(entry, "is a system message", Blame.STACK)
        else:
            yield _order(entry, f"has the role {one_line(entry.role, 30)}: send its text as a user message")


def _explain_pair(entries: Sequence[_Entry], earlier: str, later: str) -> Explanation | None:
    for before, entry in pairwise(entries):
        roles = (before.role, entry.role)
        if (earlier, later) not in (roles, tuple(role.replace("developer", "system") for role in roles)):
            continue
        if entry.role == "developer":
            return _developer(entry)
        if entry.role == "system":
            return _late_system(entry)
        if roles == ("tool", "user"):
            return _user_after_result(entry)
        remedy = "join the two" if earlier == later else "put an assistant message between them"
        if later == "tool":
            remedy = "put it right after the assistant message that has its call"
        elif later == "assistant" and earlier != later:
            remedy = "put a user message between them"
        return _order(entry, f"has the role {later}, right after the role {earlier}: {remedy}")
    return None


def _late_system(entry: _Entry) -> Explanation:
    remedy = "add its text to one system prompt at the start, or send it as part of a user message"
    return _order(entry, f"is a system message, and not the first message: {remedy}")


def _late_system_messages(entries: Sequence[_Entry]) -> Iterator[Explanation]:
    yield from (_late_system(each) for each in entries[1:] if each.role == "system")
    yield from (_developer(each) for each in entries[1:] if each.role == "developer")


def _repeated_roles(entries: Sequence[_Entry]) -> Iterator[Explanation]:
    for before, entry in pairwise(entries):
        if before.role == entry.role and entry.role in ("user", "assistant"):
            yield _order(entry, f"is the second {entry.role} message in a row: join the two")


def _wrong_start(entries: Sequence[_Entry]) -> Iterator[Explanation]:
    first = next((each for each in entries if each.role not in ("system", "developer")), None)
    if first and first.role != "user":
        yield _order(first, "opens the conversation, and is not the user's: put a user message before it")


def _wrong_end(last: _Entry, words: str) -> Iterator[Explanation]:
    if last.role in ("system", "developer") or (last.role == "tool" and "tool" not in words):
        yield _order(last, "is the last message, and not the user's: end with a user message")


def _user_after_result(entry: _Entry) -> Explanation:
    remedy = "add that text to the result, or put an assistant message between them"
    return _order(entry, f"has a user's text right after a tool's result: {remedy}")


def _users_after_results(entries: Sequence[_Entry]) -> Iterator[Explanation]:
    for before, entry in pairwise(entries):
        if (before.role, entry.role) == ("tool", "user"):
            yield _user_after_result(entry)


def _results_without_calls(entries: Sequence[_Entry]) -> Iterator[Explanation]:
    for before, entry in pairwise(entries):
        if entry.role == "tool" and before.role != "tool" and not before.has_calls:
            yield _order(
                entry, "is a result that follows no call: put it right after the message with its call"
            )
