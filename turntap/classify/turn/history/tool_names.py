"""Detects a call of an offered tool whose name the server's parser garbled, or left without its namespace."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from turntap.classify.catalogue import CallError, FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.history.places import body_entries, call_place, quoted
from turntap.classify.turn.rounds import Round
from turntap.classify.verdict import Finding
from turntap.wire.tools import find_tool
from turntap.wire.types import Request, Tool

_MAX_NAME = 400
_MAX_CALLS = 16  # a parser that garbles names does so among the first
_MARKER = r"<\w{1,20}=|<[^<>]{1,40}>|\[/?[A-Z_]{3,20}\]"
_WRAPPED = re.compile(
    rf"""(?P<before>(?:\s|{_MARKER}|["'`]|(?:to|name|function)=|call:|functions[.:])*+)"""
    rf"""(?P<name>[\w.-]++)(?P<after>(?::\d++)?\s*+(?:(?:[<>\n"'`{{(]|\[/?[A-Z_]{{3}}).*)?)""",
    re.DOTALL,
)
_ONLY_PARSER_DEBRIS = re.compile(rf"{_MARKER}|[<>\n]")  # a model may write the rest into a name by itself
# Harmony's, with its special tokens stripped.
_HEADER_WORDS = re.compile(r"(?:commentary|analysis|json){1,3}\Z")
_NOT_ROUTED = re.compile(
    r"unsupported (?:\w+ ){0,2}call|(?:unknown|no such|unrecogni[sz]ed|invalid) (?:tool|function)\b"
    r"|\b(?:tool|function)\b.{0,100}(?:not (?:found|registered|available|exist)|unknown)",
    re.IGNORECASE,
)
_MAX_ROUTING_ERROR = 300


class MangledName(NamedTuple):
    """The offered tool that a garbled name stands for."""

    meant: str
    guess: bool  # the model may have written the name that way


def find_meant_tool(name: str, tools: Sequence[Tool]) -> MangledName | None:
    """Return what a name was before a parser garbled it. None: it is a tool's name, or one that the model made up."""
    name = name[:_MAX_NAME]
    if not name or find_tool(tools, name):
        return None
    if (parts := _WRAPPED.fullmatch(name)) and find_tool(tools, parts["name"]):
        debris = parts["before"] + parts["after"]
        return MangledName(parts["name"], not (debris.isspace() or _ONLY_PARSER_DEBRIS.search(debris)))
    core = parts["name"] if parts else name
    if find_tool(tools, bare := _HEADER_WORDS.sub("", core)) and core != f"{bare}json":
        return MangledName(bare, guess=True)
    for tool in tools:
        if name == tool.name * (len(name) // len(tool.name)):  # each piece of a stream repeated it
            return MangledName(tool.name, guess=False)
    # A parser whose pattern for a name is \w+ stops at a hyphen.
    cut = [tool.name for tool in tools if tool.name.startswith(f"{name}-")]
    return MangledName(cut[0], guess=True) if len(cut) == 1 else None


def detect_tool_name_mangled(answer: Answer) -> Finding | None:
    sent = answer.sent
    for call in answer.reply.calls[:_MAX_CALLS]:
        if CallError.HALLUCINATED_TOOL not in call.errors:
            continue
        if (member := _find_in_namespace(call.name, sent.tools)) and member.name != call.name:
            evidence = (
                f"The server returned the name {quoted(call.name)}, which joins the namespace "
                f"{quoted(member.namespace)} and its tool {quoted(member.name)}. They belong in two fields."
            )
            reason = HistoryReason.NAMESPACE_TOOLS_UNSUPPORTED
            return Finding.new(FindingCode.TOOL_NAME_MANGLED, evidence, reason=reason, where=member.place)
        if found := find_meant_tool(call.name, sent.tools):
            evidence = (
                f"The server returned the name {quoted(call.name)}, and the tool is {quoted(found.meant)}."
            )
            tool = find_tool(sent.tools, found.meant)
            return Finding.new(
                FindingCode.TOOL_NAME_MANGLED, evidence, guess=found.guess, where=tool.place if tool else None
            )
    if any(tool.namespace for tool in sent.tools) and (latest := answer.history.latest_round):
        return _detect_lost_namespace(sent, latest)
    return None


def _detect_lost_namespace(sent: Request, found: Round) -> Finding | None:
    """Detect a call that came without its `namespace` field. Some harnesses cope, so the result must complain."""
    complaints = {
        result.call_id: result.text
        for result in found.results[:_MAX_CALLS]
        if _NOT_ROUTED.search(result.text[:_MAX_ROUTING_ERROR])
    }
    if not complaints:
        return None
    with_namespace = [
        entry.get("call_id") for _, entry in body_entries(sent, found) if entry.get("namespace")
    ]
    for call in found.calls[:_MAX_CALLS]:
        complaint = complaints.get(call.id, "")
        tool = _find_in_namespace(call.name, sent.tools)
        if tool and tool.name in complaint and call.id not in with_namespace:
            evidence = (
                f"The call at {call_place(sent, found, call)} has the name {quoted(call.name)} and no `namespace` "
                f"field, for the tool {quoted(tool.name)} in the namespace {quoted(tool.namespace)}. The harness "
                f"answered {quoted(complaint)}."
            )
            reason = HistoryReason.NAMESPACE_TOOLS_UNSUPPORTED
            return Finding.new(FindingCode.TOOL_NAME_MANGLED, evidence, reason=reason, where=tool.place)
    return None


def _find_in_namespace(name: str, tools: Sequence[Tool]) -> Tool | None:
    """Return the tool of a namespace that a name means, alone or joined to the namespace in any way."""
    if any(tool.name == name and not tool.namespace for tool in tools):
        return None
    for tool in tools:
        prefix = name.removesuffix(tool.name).rstrip("._:/-")
        if tool.namespace and name.endswith(tool.name) and prefix in ("", tool.namespace.rstrip("_")):
            return tool
    return None
