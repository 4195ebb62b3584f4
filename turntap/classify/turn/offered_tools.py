"""Which tools a turn offered: in the `tools` field, by --tools, or in the prompt's own words."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from turntap.classify.turn.validation import Schemas, schemas_of
from turntap.wire.dialects import value_at
from turntap.wire.neutral import Json, Request, Tool
from turntap.wire.tools import SCHEMA_KEYS, read_tools
from turntap.wire.values import UnreadableError, as_object, as_objects, parse, writable

MAX_PROMPT = 2**18  # characters searched in each opening message
_OPENING_MESSAGES = 4
_MAX_FALSE_STARTS = 64
_OPENER = re.compile(r"""\{\s{0,80}["'](?:type|name|description|function|parameters)["']\s?:\s{0,80}["'{]""")
_HAS_SCHEMA = re.compile(f"""(?:{"|".join(SCHEMA_KEYS)})["']""")
_HAS_DESCRIPTION = re.compile(r"""description["']""")
_HEADING = re.compile(r"\n#{1,4} ([\w.-]++)\n")
_TAG = re.compile(r"\n<([\w.-]++)>")
_LISTED = re.compile(
    r"\n(?:- (\w++): [^\n]*+\s++Takes inputs:"  # smolagents
    r"|(?:[-*] )?([\w.]++)\([^()\n]*+\)(?::| ->?) )"  # a signature, as LangChain lists tools
)
_CALL_FORMS = (
    "<tool_call>",
    "<tools>",
    "[available_tools]",
    "<function=",
    "<function_calls>",
    "action input:",
)
_INVITATION = re.compile(
    r"(?:access to|use|call|invoke|given|provided with) "
    r"(?:the following|these|one or more|a (?:set|list) of(?: possible)?) (?:tools|functions)\b"
    r"|(?:available tools|tools available|available functions):|list of functions in json"
)


class Offer(NamedTuple):
    schemas: Schemas | None  # None: the tools are unknown, if there are any
    described: bool = False  # the prompt tells the model how to call tools
    named: Schemas | None = (
        None  # tools that the prompt lists in prose: enough to spot a call, not to check it
    )


def offer_of(request: Request, declared: bytes | None) -> Offer:
    if request.tools:
        return Offer(schemas_of(request.tools))
    if declared and (schemas := _declared(declared)):
        return Offer(schemas)
    tools: list[Tool] = []
    names: list[str] = []
    described = False
    for message in request.messages[:_OPENING_MESSAGES]:
        if message.role not in ("system", "user"):
            break
        found, listed, invites = _read_prompt(message.text[:MAX_PROMPT])
        described = described or invites
        names += listed
        # A user may just be asking about some JSON, and a system prompt may hold a catalogue.
        if described or (message.role == "system" and any(tool.parameters for tool in found)):
            tools += found
    return Offer(schemas_of(tools) or None, described, {name: {} for name in names})


@lru_cache(maxsize=16)
def _declared(written: bytes) -> Schemas:
    try:
        return schemas_of(read_tools(writable(parse(written))))
    except UnreadableError:
        return {}


@lru_cache(maxsize=64)
def _read_prompt(text: str) -> tuple[list[Tool], list[str], bool]:
    """The tools that it defines, those that it only names, and whether it invites calls."""
    lower = text.lower()
    invites = any(form in lower for form in _CALL_FORMS) or _invites(lower)
    # Of a prompt that was searched only in part, some definitions may be missing.
    complete = len(text) < MAX_PROMPT or not _OPENER.search(text, MAX_PROMPT // 2)
    tools = read_tools(_definitions(text)) if complete and _HAS_SCHEMA.search(text) else []
    return tools, _names(text) if invites and not tools else [], invites


def _names(text: str) -> list[str]:
    tagged = set(_HEADING.findall(text)).intersection(_TAG.findall(text))  # Cline shows each tool's tag
    return [*tagged, *map("".join, _LISTED.findall(text))]


def _invites(lower: str) -> bool:
    """The pattern is tried only around the words that it needs, which is much faster than a search."""
    for word in ("tools", "functions"):
        at = lower.find(word)
        while at >= 0:
            if _INVITATION.search(lower, max(at - 40, 0), at + 20):
                return True
            at = lower.find(word, at + 1)
    return False


def _definitions(text: str) -> list[Json]:
    """All of them or none: with only some, a call of another would pass for a hallucination."""
    definitions: list[Json] = []
    position = false_starts = 0
    while opener := _OPENER.search(text, position):
        value, end = value_at(text, opener.start())
        if value is None:
            false_starts += 1
            if false_starts > _MAX_FALSE_STARTS or _HAS_DESCRIPTION.search(text, opener.start(), end):
                return []
        definitions += _definitions_in(as_object(value))
        position = max(end, opener.end())
    return definitions


def _definitions_in(value: Json) -> list[Json]:
    inner = as_object(value.get("function")) or value
    schema: Any = next((inner[key] for key in SCHEMA_KEYS if key in inner), None)
    is_schema = "properties" in as_object(schema)
    if type(inner.get("name")) is str and (
        is_schema or ("description" in inner and "arguments" not in inner)
    ):
        # Without `properties`, this is some harness's own way to list parameters.
        return [inner if is_schema else {"name": inner["name"]}]
    return [found for member in as_objects(value.get("tools")) for found in _definitions_in(member)]
