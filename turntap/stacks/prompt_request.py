"""Writes the body with which a stack is asked for a prompt, translating a request as that stack itself would."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from turntap.classify.skipped_tools import skipped_tools
from turntap.stacks.definition import Stack
from turntap.stacks.rendering import Conversion
from turntap.wire.apis import APIS, PATHS
from turntap.wire.apis.request_fields import read_content
from turntap.wire.body_paths import reasoning_path, value_at
from turntap.wire.json_values import as_object, as_text
from turntap.wire.tools import chat_tool
from turntap.wire.types import Api, Json, Message, Request, Tool


class PromptRequest(NamedTuple):
    """A body for one of a stack's routes that render."""

    api: Api
    body: Json
    inexact: str | None = None  # why its prompt may differ from the original request's


def write_prompt_request(request: Request, stack: Stack, version: str | None) -> PromptRequest:
    assert stack.rendering
    routes = stack.rendering.routes
    if request.api in routes:
        return PromptRequest(request.api, request.body)
    # It renders what it does not take raw.
    if APIS[request.api].bare_prompt and stack.raw_prompt_api in routes:
        body = {"prompt": request.messages[-1].text, "suffix": request.body.get("suffix")}
        return PromptRequest(stack.raw_prompt_api, body)
    conversion = stack.rendering.conversions.get(request.api, Conversion())
    messages = _convert_messages(request, conversion)
    converted = replace(request, messages=messages, tools=_convert_tools(request, stack, version, conversion))
    api, to_chat = next(iter(routes)), APIS[request.api].to_chat
    assert to_chat, "a plain completion is its own prompt"
    chat = to_chat(converted).body
    inexact = (
        f"{stack.title} shows no prompt for {PATHS[request.api]}, so turntap translated the request to "
        f"{PATHS[api]}. The model's own prompt may differ a little."
    )
    return PromptRequest(api, _to_ollama_chat(converted, chat) if APIS[api].ollama_native else chat, inexact)


def _convert_tools(request: Request, stack: Stack, version: str | None, conversion: Conversion) -> list[Tool]:
    if request.api in stack.ignores_tools_on:
        return []
    skipped = {tool.path for tool in skipped_tools(stack, version, request)}
    tools = [tool for tool in request.tools if tool.path not in skipped]
    separator = conversion.namespace_separator
    return [
        replace(tool, name=f"{tool.namespace}{separator}{tool.name}")
        if separator and tool.namespace
        else tool
        for tool in tools
    ]


def _convert_messages(request: Request, conversion: Conversion) -> list[Message]:
    joined = dict(_joined_texts(request.body)) if conversion.joined_roles else {}
    messages = []
    for position, original in enumerate(request.messages):
        message = replace(original)
        if message.role in conversion.joined_roles:
            message.text = joined.get(message.text, message.text)
        if message.role == "system" and conversion.edits_system:
            pattern, replacement = conversion.edits_system
            message.text = re.sub(pattern, replacement, message.text)
        if conversion.keeps_developer_role and value_at(request.body, (*message.path, "role")) == "developer":
            message.role = "developer"
        if conversion.reasoning_field and message.path[:1] == ("input",) and message.role == "assistant":
            path = (*reasoning_path(request, position), conversion.reasoning_field)
            message.reasoning = as_text(value_at(request.body, path))
        messages.append(message)
    if not conversion.text_before_results:
        return messages
    entries = groupby(messages, lambda message: message.path)
    return [
        message for _, entry in entries for message in sorted(entry, key=lambda each: each.role == "tool")
    ]


def _joined_texts(value: Any) -> Iterator[tuple[str, str]]:
    """Yield each list of parts as turntap joins it, and joined with nothing between."""
    if type(value) is list:
        if len(value) > 1:
            yield read_content(value)[0], read_content(value, "")[0]
        for member in value:
            yield from _joined_texts(member)
    elif type(value) is dict:
        for key in ("system", "messages", "input", "content", "output"):
            yield from _joined_texts(value.get(key))


def _to_ollama_chat(request: Request, chat: Json) -> Json:
    """Write /api/chat, to which Ollama converts every API. It thinks where it can, unless told not to."""
    body: Json = {"messages": list(_ollama_messages(request.messages))}
    body["tools"] = [chat_tool(tool) for tool in request.tools if tool.parameters or tool.kind == "function"]
    may_think = as_object(chat.get("chat_template_kwargs")).get("enable_thinking") is not False
    return body if may_think and chat.get("reasoning_effort") != "none" else body | {"think": False}


def _ollama_messages(messages: Sequence[Message]) -> Iterator[Json]:
    for message in messages:
        calls = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments or {}}}
            for call in message.calls
        ]
        images = [url.partition(",")[2] for url in message.images if url.startswith("data:")]
        extras = {"thinking": message.reasoning, "tool_calls": calls, "images": images}
        extras["tool_call_id"] = message.call_id
        yield {"role": message.role, "content": message.text} | {k: v for k, v in extras.items() if v}
