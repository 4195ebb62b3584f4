"""Finds the tools that a turn offered: in the `tools` field, by --tools, or in the prompt's own words."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from turntap.classify.turn.validation import Schemas, schemas_by_name
from turntap.wire.dialects.literals import scan_value
from turntap.wire.json_values import UnreadableError, as_object, as_objects, make_writable, parse_json
from turntap.wire.tools import SCHEMA_KEYS, read_tools, with_aliases
from turntap.wire.types import Json, Reply, Request, Tool

MAX_PROMPT = 2**18  # characters searched in each opening message
_OPENING_MESSAGES = 4
_MAX_FALSE_STARTS = 64  # objects that begin like a definition, and do not parse
_DEFINITION_START = re.compile(
    r"""\{\s{0,80}["'](?:type|name|description|function|parameters)["']\s?:\s{0,80}["'{]"""
)
_HAS_SCHEMA = re.compile(f"""(?:{"|".join(SCHEMA_KEYS)})["']""")
_HAS_DESCRIPTION = re.compile(r"""description["']""")
_HEADING = re.compile(r"\n#{1,4} ([\w.-]++)\n")
_TAG = re.compile(r"\n<([\w.-]++)>")
_LISTED_NAME = re.compile(
    r"\n(?:- (\w++): [^\n]*+\s++Takes inputs:"  # smolagents
    r"|(?:[-*] )?([\w.]++)\([^()\n]*+\)(?::| ->?) )"  # a signature, as LangChain lists tools
)
_MARKERS = ("<tool_call>", "<tools>", "[available_tools]", "<function=", "<function_calls>", "action input:")
_INVITATION = re.compile(
    r"(?:access to|use|call|invoke|given|provided with) "
    r"(?:the following|these|one or more|a (?:set|list) of(?: possible)?) (?:tools|functions)\b"
    r"|(?:available tools|tools available|available functions):|list of functions in json"
)


class OfferedTools(NamedTuple):
    """The tools that the model could call."""

    schemas: Schemas | None  # None: the tools are unknown, if there are any
    invites_calls: bool = False  # the prompt tells the model how to call tools
    names_only: Schemas | None = None  # tools listed in prose: enough to spot a call, not to check it


class _PromptTools(NamedTuple):
    defined: list[Tool]
    names_only: list[str]
    invites_calls: bool


def find_offered_tools(request: Request, declared: bytes | None) -> OfferedTools:
    """Return the request's own tools, or else those `declared` by --tools, or else those in the prompt."""
    if request.tools:
        schemas = schemas_by_name(with_aliases(request.tools))
        if request.previous_response_id and any(tool.kind == "tool_search" for tool in request.tools):
            return OfferedTools(None, True, schemas)  # the server keeps those that earlier searches loaded
        return OfferedTools(schemas)
    if declared and (from_file := _read_declared(declared)):
        return OfferedTools(from_file)
    tools: list[Tool] = []
    names: list[str] = []
    invites_calls = False
    for message in request.messages[:_OPENING_MESSAGES]:
        if message.role not in ("system", "user"):
            break
        prompt = _read_prompt(message.text[:MAX_PROMPT])
        invites_calls = invites_calls or prompt.invites_calls
        names += prompt.names_only
        # A user may just be asking about some JSON, and a system prompt may hold a catalogue.
        if invites_calls or (message.role == "system" and any(tool.parameters for tool in prompt.defined)):
            tools += prompt.defined
    return OfferedTools(schemas_by_name(tools) or None, invites_calls, {name: {} for name in names})


def qualified_names(reply: Reply, tools: Sequence[Tool]) -> Sequence[str]:
    """Return each call's name as `namespace.name` where it gives a namespace, or nothing if none does."""
    if not reply.call_namespaces:
        return ()
    # A server may give a default namespace to a tool that has none, or a name that is qualified already.
    members = {tool.name for tool in tools if tool.namespace}
    plain = {tool.name for tool in tools if not tool.namespace}
    declared = {(tool.namespace, tool.name) for tool in tools}
    names = []
    for call, namespace in zip(reply.calls, reply.call_namespaces, strict=True):
        is_member = (namespace, call.name) in declared or (call.name in members and call.name not in plain)
        names.append(f"{namespace}.{call.name}" if namespace and is_member else call.name)
    return names


def read_declared_tools(declared: bytes) -> Sequence[Tool]:
    """Return the tools in the bytes of a --tools file, or none if they cannot be read."""
    try:
        return read_tools(make_writable(parse_json(declared)))
    except UnreadableError:
        return []


@lru_cache(maxsize=16)
def _read_declared(declared: bytes) -> Schemas:
    return schemas_by_name(with_aliases(read_declared_tools(declared)))


@lru_cache(maxsize=64)
def _read_prompt(text: str) -> _PromptTools:
    lowered = text.lower()
    invites_calls = any(marker in lowered for marker in _MARKERS) or _has_invitation(lowered)
    # Of a prompt that was searched only in part, some definitions may be missing.
    is_complete = len(text) < MAX_PROMPT or not _DEFINITION_START.search(text, MAX_PROMPT // 2)
    tools = read_tools(_find_definitions(text)) if is_complete and _HAS_SCHEMA.search(text) else []
    return _PromptTools(tools, _find_names(text) if invites_calls and not tools else [], invites_calls)


def _find_names(text: str) -> list[str]:
    tagged = set(_HEADING.findall(text)).intersection(_TAG.findall(text))  # Cline shows each tool's tag
    return [*tagged, *map("".join, _LISTED_NAME.findall(text))]


def _has_invitation(lowered: str) -> bool:
    """Try the pattern only around the words that it needs, which is much faster than a search."""
    for word in ("tools", "functions"):
        position = lowered.find(word)
        while position >= 0:
            if _INVITATION.search(lowered, max(position - 40, 0), position + 20):
                return True
            position = lowered.find(word, position + 1)
    return False


def _find_definitions(text: str) -> list[Json]:
    """Return all tool definitions or none: with only some, a call of another would pass for a hallucination."""
    definitions: list[Json] = []
    position = false_starts = 0
    while start := _DEFINITION_START.search(text, position):
        value, end = scan_value(text, start.start())
        if value is None:
            false_starts += 1
            if false_starts > _MAX_FALSE_STARTS or _HAS_DESCRIPTION.search(text, start.start(), end):
                return []
        definitions += _read_definitions(as_object(value))
        position = max(end, start.end())
    return definitions


def _read_definitions(value: Json) -> list[Json]:
    """Return the definition that an object is, or those in its `tools`."""
    function = as_object(value.get("function")) or value
    if type(function.get("name")) is str:
        schema: Any = next((function[key] for key in SCHEMA_KEYS if key in function), None)
        if "properties" in as_object(schema):
            return [function]
        # Without `properties`, this is some harness's own way to list parameters.
        if "description" in function and "arguments" not in function:
            return [{"name": function["name"]}]
    return [found for member in as_objects(value.get("tools")) for found in _read_definitions(member)]
