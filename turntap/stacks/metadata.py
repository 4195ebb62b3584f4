"""Helpers for reading a server's metadata routes, which generate no tokens.

Keep only chosen fields of their replies: these also hold local paths, and SGLang 0.5.9's holds its API key.
"""

import hashlib
import re
from dataclasses import replace
from typing import Any, Protocol

from turntap.classify.stack_info import StackInfo
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Json

_MAX_TEXT = 120

CANARY_NAME = "turntap_canary"
_PARAMETERS = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
_CANARY = {"name": CANARY_NAME, "description": "Sings.", "parameters": _PARAMETERS}
_PLAIN_REQUEST = {"messages": [{"role": "user", "content": "Hello"}]}
_SYSTEM_REQUEST = {"messages": [{"role": "system", "content": CANARY_NAME}, *_PLAIN_REQUEST["messages"]]}
CANARY_REQUEST = _PLAIN_REQUEST | {"tools": [{"type": "function", "function": _CANARY}]}
"""A request with one tool, which shows whether a chat template renders tools."""


class Ask(Protocol):
    """GET a path, or POST a body to it. Returns the JSON object that came with a 200, or else an empty one."""

    async def __call__(self, path: str, body: Json | None = None) -> Json: ...


async def add_template_facts(stack: StackInfo, ask: Ask, listing: Json) -> StackInfo:
    """Learn about a chat template from /tokenize, on a server that does not give the template out."""
    model = {"model": listing.get("id")}
    plain = (await ask("/tokenize", model | _PLAIN_REQUEST)).get("tokens")
    with_tool = (await ask("/tokenize", model | CANARY_REQUEST)).get("tokens") if plain else None
    if not (isinstance(plain, list) and isinstance(with_tool, list) and with_tool):
        return stack
    evidence = f"/tokenize counts {len(with_tool)} tokens for a request with a tool and {len(plain)} without"
    takes_tools = len(with_tool) > len(plain)  # not any difference: a template may print the time
    digest = short_hash(str(with_tool))
    stack = replace(stack, template_hash=digest, takes_tools=takes_tools, takes_tools_evidence=evidence)
    if takes_tools:
        return stack
    with_system = (await ask("/tokenize", model | _SYSTEM_REQUEST)).get("tokens")
    return replace(stack, drops_system=True) if with_system == plain else stack


def read_template(sources: Any, config: Json) -> ChatTemplate | None:
    """Return the template of a tokenizer's config, given as one source or several named ones. None: it has none."""
    if type(sources) is str:
        named = {"default": sources}
    else:
        listed = {as_text(entry.get("name")): entry.get("template") for entry in as_objects(sources)}
        named = {name: as_text(source) for name, source in (listed or as_object(sources)).items()}
    source = named.get("default") or named.get("tool_use") or ""
    if "{{" not in source and "{%" not in source:
        return None
    adds_bos = config["add_bos_token"] if type(config.get("add_bos_token")) is bool else None
    return ChatTemplate(source, named.get("tool_use"), special_tokens(config), adds_bos)


def special_tokens(fields: Json) -> dict[str, str]:
    """Return `bos_token` and the like. Each is given as its text, or as an object with `content`."""
    texts = {key: as_text(as_object(value).get("content", value)) for key, value in fields.items()}
    return {key: text for key, text in texts.items() if key.endswith("_token") and text}


def short_text(value: Any) -> str | None:
    return as_text(value)[:_MAX_TEXT] or None


def first_group(pattern: str, value: Any) -> str | None:
    found = re.search(pattern, as_text(value), re.MULTILINE)
    return short_text(found[1]) if found else None


def short_hash(template: Any) -> str | None:
    return hashlib.sha256(template.encode()).hexdigest()[:12] if as_text(template) else None
