"""Translate a request into a chat completion: the part of the work that is the same for every API."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from turntap.wire.apis.namespaces import qualify_shared_names
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.tools import chat_call, chat_tool, read_tools
from turntap.wire.types import UNTYPED_IMAGE, Json, Message, Request, Tool

_COMMON_FIELDS = {"messages", "tools", "tool_choice", "parallel_tool_calls", "stream", "stream_options"}
_CARRIED_PARTS = frozenset(
    {"", "message", "text", "input_text", "output_text", "refusal", "reasoning_text", "thinking", "reasoning"}
    | {"image", "image_url", "input_image", "tool_use", "tool_result", "function_call", "custom_tool_call"}
    | {"local_shell_call", "shell_call", "apply_patch_call", "computer_call", "tool_search_call"}
    | {"additional_tools", "tool_search_output", "tool_addition", "tool_removal"}
)
_UNSET_VALUES: tuple[object, ...] = (None, False, "", [], {}, "disabled")
THINKING_FIELDS = frozenset({"reasoning_effort", "reasoning", "chat_template_kwargs", "think"})
# Without any of these, a request still asks for the same thing.
OPTIONAL_FIELDS = THINKING_FIELDS | {"stream_options", "parallel_tool_calls", "verbosity", "top_k", "min_p"}
OPTIONAL_FIELDS |= {"prompt_cache_key", "prompt_cache_retention", "safety_identifier", "user"}
OPTIONAL_FIELDS |= {"repeat_penalty", "repetition_penalty", "typical_p"}
_IMAGE_TYPES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}  # by their first bytes, in base64


class Translation(NamedTuple):
    """A chat completion's body, and the names of what it could not carry of the original request."""

    body: Json
    lost: list[str]


@dataclass(frozen=True)
class ChatTranslator:
    """Translates one API's requests.

    Fields that it does not list are carried over, since servers take the same extensions on every route.
    """

    translate_settings: Callable[[Json, Translation], None]  # given the request's fields that are not null
    handled_fields: tuple[str, ...]  # translated, or without effect on what the model writes
    lost_fields: tuple[str, ...]

    def __call__(self, request: Request) -> Translation:
        request = qualify_shared_names(request)
        known = _COMMON_FIELDS.union(self.handled_fields, self.lost_fields)
        fields = {key: value for key, value in request.body.items() if value is not None}
        lost = [key for key in self.lost_fields if fields.get(key) not in _UNSET_VALUES]
        chat = Translation({key: value for key, value in fields.items() if key not in known}, lost)
        chat.body.update(messages=chat_messages(request.messages), stream=request.stream)
        if request.stream:  # the other APIs' streams always give their usage
            chat.body["stream_options"] = {"include_usage": True}
        if request.max_tokens:
            chat.body["max_tokens"] = request.max_tokens
        _translate_tools(request, chat)
        self.translate_settings(fields, chat)
        for kind in dict.fromkeys(_part_types(fields.get("input") or fields.get("messages"))):
            if kind not in _CARRIED_PARTS and not kind.endswith("_call_output"):
                chat.lost.append(f"{kind} content")
        return chat


def chat_messages(messages: Sequence[Message]) -> list[Json]:
    """Write messages as chat has them. Calls without ids get one, and results without ids answer them in order."""
    entries: list[Json] = []
    unanswered: deque[str] = deque()
    images: list[str] = []  # only a user message may hold these, and none may come between results
    call_count = 0
    for message in messages:
        if message.role == "tool":
            next_id = unanswered.popleft() if unanswered else ""
            call_id = message.call_id or next_id
            entries.append({"role": "tool", "tool_call_id": call_id, "content": message.text})
            images += message.images
            continue
        if images:
            entries.append({"role": "user", "content": _chat_content("", images)})
            images = []
        entry: Json = {"role": message.role, "content": _chat_content(message.text, message.images)}
        if message.reasoning:
            entry["reasoning_content"] = message.reasoning
        if message.calls:
            # Mistral's templates take only ids of nine letters and digits.
            ids = [call.id or f"call{number:05}" for number, call in enumerate(message.calls, call_count)]
            entry["tool_calls"] = list(map(chat_call, message.calls, ids))
            unanswered = deque(ids)
            call_count += len(ids)
        entries.append(entry)
    if images:
        entries.append({"role": "user", "content": _chat_content("", images)})
    return entries


def _chat_content(text: str, images: Sequence[str]) -> str | list[Json]:
    if not images:
        return text
    parts: list[Json] = [{"type": "text", "text": text}] if text else []
    urls = [_add_media_type(url) for url in images if url]
    return parts + [{"type": "image_url", "image_url": {"url": url}} for url in urls]


def _add_media_type(url: str) -> str:
    if not url.startswith(UNTYPED_IMAGE):
        return url
    data = url.removeprefix(UNTYPED_IMAGE)
    return f"data:image/{_IMAGE_TYPES.get(data[:4], 'png')};base64,{data}"


def _part_types(parts: Any) -> Iterator[str]:
    for part in as_objects(parts):
        kind = as_text(part.get("type"))
        yield "uploaded image" if kind == "input_image" and not part.get("image_url") else kind
        yield from _part_types(part.get("content") or part.get("output"))


def allowed_names(request: Request) -> set[str] | None:
    """Return the tools that an `allowed_tools` choice leaves, or None if there is no such choice."""
    choice = as_object(request.body.get("tool_choice"))
    if choice.get("type") != "allowed_tools":
        return None
    return {tool.name for tool in read_tools((as_object(choice.get("allowed_tools")) or choice).get("tools"))}


def is_carried(tool: Tool) -> bool:
    """Return whether chat can offer this tool. A built-in one has no schema to describe it by."""
    return bool(tool.parameters) or tool.kind == "function"


def _translate_tools(request: Request, chat: Translation) -> None:
    tools, allowed = [], allowed_names(request)
    for tool in request.tools:
        if not is_carried(tool):
            chat.lost.append(f"the built-in tool {tool.name}")
        elif allowed is None or tool.name in allowed:
            tools.append(chat_tool(tool))
            if tool.strict:
                tools[-1]["function"]["strict"] = True
    if not tools:
        return
    chat.body["tools"] = tools
    if request.chosen_tool:
        chat.body["tool_choice"] = {"type": "function", "function": {"name": request.chosen_tool}}
    elif request.tool_choice != "auto":
        chat.body["tool_choice"] = request.tool_choice
    if not request.parallel_calls:
        chat.body["parallel_tool_calls"] = False


def hoist_message_tools(request: Request, body: Json) -> None:
    """Move the tools that a chat request's messages declare into `tools`, where every server reads them."""
    if not any(tool.in_history for tool in request.tools):
        return
    listed = body.get("tools")
    body["tools"] = [
        listed[tool.path[1]] if listed and tool.path[:-1] == ("tools",) else chat_tool(tool)
        for tool in request.tools
    ]
    body["messages"] = [
        {key: value for key, value in entry.items() if key != "tools"}
        for entry in as_objects(body.get("messages"))
        if "tools" not in entry or entry.get("content") or entry.get("role") in ("assistant", "tool")
    ]


def schema_format(schema: Json, name: str = "response") -> Json:
    """Return the `response_format` that binds a reply to a JSON Schema."""
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}


def answer_schema(body: Json) -> Json | None:
    """Return the schema that the harness's own response format asks for, in chat or in Ollama's chat."""
    shape = as_object(body.get("response_format"))
    schema = as_object(as_object(shape.get("json_schema")).get("schema") or body.get("format"))
    if schema:
        return schema
    return {"type": "object"} if body.get("format") or shape.get("type", "text") != "text" else None


def set_response_format(shape: Json, chat: Translation) -> None:
    """Translate a format of Responses or Messages, which put the schema beside the type."""
    if shape.get("type") == "json_schema":
        described = {"name": "response"} | {key: value for key, value in shape.items() if key != "type"}
        chat.body["response_format"] = {"type": "json_schema", "json_schema": described}
    elif shape.get("type") == "json_object":
        chat.body["response_format"] = shape


def set_thinking(enabled: bool, chat: Translation) -> None:
    """Tell the chat template whether to think, unless the request has told it already."""
    given = as_object(chat.body.get("chat_template_kwargs"))
    chat.body["chat_template_kwargs"] = {"enable_thinking": enabled} | given
