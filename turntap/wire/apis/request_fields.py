"""Read the fields that the APIs' requests have in common: roles, content, images, tools and settings."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.tools import merge_tools, read_chat_call, read_tools
from turntap.wire.types import REASONING_FIELDS, UNTYPED_IMAGE, Json, Message, Request

_ROLES = {"system": "system", "assistant": "assistant", "tool": "tool"}  # any other is a user
_ROLES |= {"developer": "system", "function": "tool"}
_ROLES_WITH_TOOLS = ("system", "developer", "root")  # SGLang 1.0
_REASONING_KEYS = frozenset(REASONING_FIELDS)
_IMAGE_PARTS = ("image", "image_url", "input_image", "computer_screenshot")
GRAMMAR_FIELDS = (  # llama.cpp has the first two, SGLang the next two, and vLLM the rest
    *("grammar", "json_schema", "regex", "ebnf", "structured_outputs"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)
_FORMAT_FIELDS = frozenset({*GRAMMAR_FIELDS, "format", "output_format"})  # with Ollama's and Anthropic's


def read_role(message: Json) -> str:
    return _ROLES.get(as_text(message.get("role")), "user")


def read_content(content: Any, separator: str = "\n") -> tuple[str, list[str]]:
    """Return the text and the image URLs of a string or a list of parts."""
    if type(content) is str:
        return content, []
    if content is None:
        return "", []
    if type(content) is not list:
        if "type" not in as_object(content):
            return orjson.dumps(content).decode(), []
        content = [content]
    texts, images = [], []
    for part in content:
        if type(part) is str:
            texts.append(part)
        elif type(part) is dict:
            if part.get("type") in _IMAGE_PARTS:
                images.append(_image_url(part))
            elif text := as_text(part.get("text") or part.get("refusal")):
                texts.append(text)
    return separator.join(texts), images


def _image_url(part: Json) -> str:
    source = part.get("image_url") or part.get("source")
    if type(source) is not dict:
        return as_text(source)
    if data := as_text(source.get("data")):
        return f"data:{as_text(source.get('media_type'))};base64,{data}"
    return as_text(source.get("url"))


def part_separator(role: str) -> str:
    """Return what joins a message's text parts. A reply's were one text, and must be when it is sent back."""
    return "" if role == "assistant" else "\n"


def read_ollama_images(images: Any) -> list[str]:
    """Return a `data:` URL for each of Ollama's images, which are base64 with no media type."""
    if type(images) is not list:
        return []
    return [UNTYPED_IMAGE + image for image in images if type(image) is str]


def read_reasoning(message: Json) -> str:
    return as_text(message.get("reasoning_content") or message.get("reasoning") or message.get("thinking"))


def read_chat_messages(entries: Any, with_tools: list[int] | None = None) -> list[Message]:
    """Read the `messages` of chat or of Ollama's chat. Helpers are inlined: it runs over every history.

    The index of each message that declares tools is added to `with_tools`.
    """
    messages: list[Message] = []
    for entry in as_objects(entries):
        content, role = entry.get("content") or "", entry.get("role")
        role = _ROLES.get(role, "user") if type(role) is str else "user"
        if type(content) is str:
            message = Message(role, content)
        else:
            text, images = read_content(content, part_separator(role))
            message = Message(role, text, images=images or ())
        if role == "tool":
            call_id = entry.get("tool_call_id")
            message.call_id = call_id if type(call_id) is str else ""
        elif role == "assistant":
            if not _REASONING_KEYS.isdisjoint(entry):
                message.reasoning = read_reasoning(entry)
            calls = entry.get("tool_calls") or entry.get("function_call")
            if calls:
                message.calls = list(map(read_chat_call, as_call_list(calls)))
        elif "tools" in entry and with_tools is not None and entry.get("role") in _ROLES_WITH_TOOLS:
            with_tools.append(len(messages))
        if "images" in entry:
            message.images = [*message.images, *read_ollama_images(entry["images"])]
        messages.append(message)
    return messages


def read_chat_history(body: Json, request: Request) -> None:
    """Complete the messages of chat or of Ollama's chat, and add the tools that system messages declare."""
    with_tools: list[int] = []
    entries, known = as_objects(body.get("messages")), len(request.messages)
    request.messages = [*request.messages, *read_chat_messages(entries[known:], with_tools)]
    if with_tools:
        request.history_changes_tools, tools = True, list(request.tools)
        for index in (known + each for each in with_tools):
            tools += read_tools(entries[index]["tools"], ("messages", index, "tools"))
        request.tools = merge_tools(tools) if len(tools) > len(request.tools) else request.tools


def unread_entries(entries: Any, read: Sequence[Message]) -> Iterator[tuple[int, Json]]:
    """Yield a history's entries with their indexes, from the one after those that gave the messages `read`."""
    start = int(read[-1].path[1]) + 1 if read else 0
    return enumerate(as_objects(entries)[start:], start)


def as_call_list(calls: Any) -> list[Json]:
    """Return the entries of `tool_calls`, or the single call of the legacy `function_call`."""
    return [calls] if type(calls) is dict else as_objects(calls)


def read_system_prompt(body: Json, field: str = "system") -> list[Message]:
    """Return the system message, if any, in a list to which the other messages can be added."""
    text, _ = read_content(body.get(field))
    return [Message("system", text, path=(field,))] if text else []


def read_settings(body: Json, request: Request) -> None:
    """Fill in all but the messages. One reader serves, as no two APIs give a field different meanings."""
    request.model = as_text(body.get("model"))
    key = "tools" if body.get("tools") else "functions"
    definitions = body.get(key)
    request.tools = [
        *request.memo.reuse("tools", (key, definitions), lambda: read_tools(definitions, (key,)))
    ]
    request.stream = body.get("stream") is True
    request.max_tokens = read_max_tokens(body)
    if stop := body.get("stop") or body.get("stop_sequences") or as_object(body.get("options")).get("stop"):
        request.stop = tuple(filter(None, map(as_text, stop if type(stop) is list else [stop])))
    request.parallel_calls = body.get("parallel_tool_calls") is not False
    output_config = as_object(body.get("text") or body.get("output_config"))
    output_type = as_object(body.get("response_format") or output_config.get("format")).get("type", "text")
    request.constrained = output_type != "text" or any(map(body.get, _FORMAT_FIELDS.intersection(body)))
    choice = body.get("tool_choice") or body.get("function_call")
    if choice:
        _read_tool_choice(choice, request)


def read_max_tokens(body: Json) -> int | None:
    limit = body.get("max_completion_tokens") or body.get("max_tokens") or body.get("max_output_tokens")
    return as_count(limit or as_object(body.get("options")).get("num_predict"))


def _read_tool_choice(choice: Any, request: Request) -> None:
    fields = as_object(choice)
    kind = fields.get("type", choice)
    if kind == "allowed_tools":
        kind = (as_object(fields.get("allowed_tools")) or fields).get("mode")
    if fields.get("disable_parallel_tool_use") is True:
        request.parallel_calls = False
    if kind == "none":
        request.tool_choice = "none"
    elif kind in ("required", "any"):
        request.tool_choice = "required"
    elif kind not in ("auto", None) and (named := read_tools([fields])):
        request.tool_choice, request.chosen_tool = "required", named[0].name
