"""OpenAI's Responses: /v1/responses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from turntap.wire.apis.chat import turntap_error
from turntap.wire.apis.reply_builder import CallBuilder, ReplyBuilder, is_error
from turntap.wire.apis.request_fields import (
    part_separator,
    read_content,
    read_role,
    read_system_prompt,
    unread_entries,
)
from turntap.wire.apis.responses_writer import ResponsesWriter
from turntap.wire.apis.spec import ApiSpec
from turntap.wire.apis.timings import read_timings
from turntap.wire.apis.translation import ChatTranslator, Translation, set_response_format
from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.tools import merge_tools, read_call, read_tools
from turntap.wire.types import Api, Json, Message, Reply, Request, Tool, ToolCall

_BUILT_IN_CALLS = {  # those that the client runs: the tool's type, and the field with its arguments
    "local_shell_call": ("local_shell", "action"),
    "shell_call": ("shell", "action"),
    "apply_patch_call": ("apply_patch", "operation"),
    "computer_call": ("computer_use_preview", "action"),
    "tool_search_call": ("tool_search", "arguments"),
}
_ITEMS_WITH_TOOLS = ("additional_tools", "tool_search_output")
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_DELTAS = {f"response.reasoning{suffix}.delta" for suffix in ("", "_text", "_summary_text")}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_TRANSLATED_FIELDS = ("input", "instructions", "max_output_tokens", "text", "reasoning", "top_logprobs")
_IGNORED_FIELDS = ("previous_response_id", "store", "include", "metadata", "client_metadata", "service_tier")
_LOST_FIELDS = ("conversation", "prompt", "background", "truncation", "max_tool_calls", "context_management")


class _CallItem(NamedTuple):
    name: Any
    arguments: Any
    id: Any


def _read_call_item(item: Json) -> _CallItem | None:
    kind, call_id = as_text(item.get("type")), item.get("call_id") or item.get("id")
    if kind == "function_call":
        return _CallItem(item.get("name"), item.get("arguments"), call_id)
    if kind == "custom_tool_call":
        return _CallItem(item.get("name"), {"input": item.get("input")}, call_id)
    if kind == "computer_call" and "actions" in item and not item.get("action"):
        return _CallItem("computer", {"actions": item["actions"]}, call_id)
    if kind in _BUILT_IN_CALLS and item.get("execution") != "server":
        name, field = _BUILT_IN_CALLS[kind]
        return _CallItem(name, item.get(field), call_id)
    return None


def _read_reasoning_item(item: Json) -> str:
    return _join_text(item.get("content")) or _join_text(item.get("summary"))


def _join_text(parts: Any) -> str:
    texts = (as_text(part.get("text") or part.get("refusal")) for part in as_objects(parts))
    return as_text(parts) or "".join(texts)


def _read_request(body: Json, request: Request) -> None:
    known = list(request.messages)
    while known and known[-1].role == "assistant":  # a later item may add to it
        known.pop()
    messages = read_system_prompt(body, "instructions") + known
    items = body.get("input")
    if type(items) is str:
        messages.append(Message("user", items, path=("input",)))
    added: list[Tool] = []
    for index, item in unread_entries(items, known):
        if "tools" in item and item.get("type") in _ITEMS_WITH_TOOLS:
            added += _read_tools_item(item, index, messages)
        else:
            _add_input_item(item, messages)
        if messages and not messages[-1].path:
            messages[-1].path = ("input", index)
    request.messages = messages
    if added:
        request.tools = merge_tools([*request.tools, *added])
        request.history_changes_tools = True
    request.previous_response_id = as_text(body.get("previous_response_id")) or None


def _read_tools_item(item: Json, index: int, messages: list[Message]) -> list[Tool]:
    """Return the tools that an item declares. If it answers the model's search, add that result to the history."""
    tools = read_tools(item["tools"], ("input", index, "tools"))
    if item["type"] == "tool_search_output":
        for tool in tools:
            tool.deferred = False
        if item.get("execution") != "server":
            names = orjson.dumps({"tools": [tool.name for tool in tools]}).decode()
            messages.append(Message("tool", names, call_id=as_text(item.get("call_id"))))
    return tools


def _add_input_item(item: Json, messages: list[Message]) -> None:
    """Add an item to the history. The items of one reply (reasoning, text, calls) make one message."""
    kind, role = as_text(item.get("type")), read_role(item)
    if kind.endswith("_call_output"):
        text, images = read_content(item.get("output"))
        messages.append(Message("tool", text, call_id=as_text(item.get("call_id")), images=images or ()))
    elif call := _read_call_item(item):
        message = _assistant_message(messages)
        calls: list[ToolCall] = message.calls if isinstance(message.calls, list) else []
        calls.append(read_call(call.name, call.arguments, call.id))
        message.calls = calls
    elif kind == "reasoning":
        _assistant_message(messages, needs_empty="reasoning").reasoning = _read_reasoning_item(item)
    elif kind in ("message", ""):
        text, images = read_content(item.get("content"), part_separator(role))
        if role == "assistant":
            _assistant_message(messages, needs_empty="text").text = text
        else:
            messages.append(Message(role, text, images=images or ()))


def _assistant_message(messages: list[Message], needs_empty: str = "") -> Message:
    """Return the assistant message in progress, or start one if its field `needs_empty` is filled."""
    in_progress = messages and messages[-1].role == "assistant"
    if not in_progress or (needs_empty and getattr(messages[-1], needs_empty)):
        messages.append(Message("assistant"))
    return messages[-1]


def _translate_settings(fields: Json, chat: Translation) -> None:
    text, reasoning = as_object(fields.get("text")), as_object(fields.get("reasoning"))
    set_response_format(as_object(text.get("format")), chat)
    if text.get("verbosity"):
        chat.body["verbosity"] = text["verbosity"]
    if reasoning.get("effort"):
        chat.body["reasoning_effort"] = reasoning["effort"]
    if fields.get("top_logprobs"):
        chat.body.update(logprobs=True, top_logprobs=fields["top_logprobs"])


def _merge_reply(events: Sequence[Json], builder: ReplyBuilder) -> None:
    """Merge a stream that says everything up to three times: in deltas, in finished items and at its end."""
    calls = _CallEventMerger(builder)
    finished_items: list[Json] = []
    final_items: list[Json] = []
    for event in events:
        kind = as_text(event.get("type"))
        if kind in _TEXT_DELTAS:
            builder.text.append(as_text(event.get("delta")))
        elif kind in _REASONING_DELTAS:
            builder.reasoning.append(as_text(event.get("delta")))
        elif kind.startswith(("response.output_item.", "response.function_call_arguments.")):
            calls.add(kind, event)
            if kind == "response.output_item.done":
                finished_items.append(as_object(event.get("item")))
        elif as_object(event.get("response")) or "output" in event:
            response = as_object(event.get("response")) or event  # a whole document is the response itself
            builder.read_id_and_model(response)
            if kind in _LAST_EVENTS or response is event:
                final_items = as_objects(response.get("output"))
                _read_ending(response, kind.removeprefix("response."), builder)
        elif kind in _LAST_EVENTS:
            _read_ending(event, kind.removeprefix("response."), builder)
        elif is_error(event):
            builder.set_error(event)
    for event in events[-1:]:  # llama.cpp puts them beside the last event's response
        read_timings(event, builder)
    _merge_whole_items(final_items or finished_items, builder, final=bool(final_items))
    builder.infer_calls_finish()


class _CallEventMerger:
    """Decides which call an event belongs to. It names its item by id, by position, or not at all."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._open_calls: dict[str | int | None, CallBuilder] = {}  # under None, the latest

    def add(self, kind: str, event: Json) -> None:
        item = as_object(event.get("item"))
        ids = (as_text(event.get("item_id") or item.get("id")), as_text(item.get("call_id")))
        keys = [key for key in (*ids, as_count(event.get("output_index"))) if key not in ("", None)]
        call = next((self._open_calls[key] for key in keys if key in self._open_calls), None)
        is_start = kind.endswith(".added")
        if not (item and is_start):
            call = call or self._open_calls.get(None)
        if not item:
            if call:
                all_arguments = as_text(event.get("arguments"))
                if all_arguments:
                    call.pieces.clear()
                call.add_arguments(all_arguments or event.get("delta"))
        elif given := _read_call_item(item):
            if call is None or (is_start and not call.is_repeated_start(given.id)):
                call = self._builder.begin_call(given.name, given.id)
            call.name = as_text(given.name) or call.name
            call.namespace = as_text(item.get("namespace")) or call.namespace
            if given.arguments:
                call.pieces.clear()
                call.add_arguments(given.arguments)
            for key in (*keys, None):
                if is_start:
                    self._open_calls[key] = call
                else:
                    self._open_calls.pop(key, None)


def _read_ending(response: Json, event_status: str, builder: ReplyBuilder) -> None:
    builder.recognised = True
    status = as_text(response.get("status")) or event_status
    reason = as_object(response.get("incomplete_details")).get("reason")
    builder.set_finish(reason or ("length" if status == "incomplete" else status or "completed"))
    if response.get("error") or "failed" in (status, event_status):
        builder.set_error(response.get("error") or "the response failed")
    usage = as_object(response.get("usage"))
    reasoning = as_object(usage.get("output_tokens_details")).get("reasoning_tokens")
    builder.set_token_counts(usage.get("input_tokens"), usage.get("output_tokens"), reasoning)
    builder.set_cached_tokens(as_object(usage.get("input_tokens_details")).get("cached_tokens"))
    read_timings(response, builder)


def _merge_whole_items(items: list[Json], builder: ReplyBuilder, *, final: bool) -> None:
    """Let the last event's items replace what was streamed. Items finished earlier only fill its gaps."""
    whole = ReplyBuilder(Reply())
    for item in items:
        if call := _read_call_item(item):
            whole.begin_call(call.name, call.id, call.arguments).namespace = as_text(item.get("namespace"))
        elif item.get("type") == "reasoning":
            whole.reasoning.append(_read_reasoning_item(item))
        elif item.get("type", "message") == "message":
            whole.text.append(_join_text(item.get("content")))
    if any(whole.text) if final else not any(builder.text):
        builder.text = whole.text
    if any(whole.reasoning) if final else not any(builder.reasoning):
        builder.reasoning = whole.reasoning
    if final and whole.calls:
        for last, streamed in zip(whole.calls, builder.calls, strict=False):
            if last.name == streamed.name and not last.pieces and last.value is None:
                last.pieces = streamed.pieces
        builder.calls = whole.calls


SPEC = ApiSpec(
    api=Api.RESPONSES,
    path="/v1/responses",
    last_event_marks=tuple(name.encode() for name in _LAST_EVENTS),
    read_request=_read_request,
    merge_reply=_merge_reply,
    error=turntap_error,
    writer=ResponsesWriter,
    to_chat=ChatTranslator(_translate_settings, _TRANSLATED_FIELDS + _IGNORED_FIELDS, _LOST_FIELDS),
    bare_prompt=False,
    plain_completion=False,
    stores_responses=True,
    ollama_native=False,
    has_stream_options=False,
)
