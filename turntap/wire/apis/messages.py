"""Anthropic's Messages: /v1/messages."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from turntap.wire.apis.reply_builder import CallBuilder, ReplyBuilder, is_error
from turntap.wire.apis.request_fields import (
    part_separator,
    read_content,
    read_role,
    read_system_prompt,
    unread_entries,
)
from turntap.wire.apis.spec import ApiSpec, ReplyWriter, TextKind, TextPiece, cached_tokens, text_pieces
from turntap.wire.apis.timings import read_timings
from turntap.wire.apis.translation import ChatTranslator, Translation, set_response_format, set_thinking
from turntap.wire.events import named_event
from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.tools import add_definition, arguments_text, merge_tools, read_call
from turntap.wire.types import Api, Finish, Json, JsonPath, Message, Reply, Request, Tool, ToolCall

_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_FINISH_NAMES = {Finish.CALLS: "tool_use", Finish.LENGTH: "max_tokens", Finish.FILTERED: "refusal"}
_BLOCK_TYPES = {TextKind.TEXT: "text", TextKind.REASONING: "thinking"}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error"}
_ERROR_TYPES |= {413: "request_too_large", 429: "rate_limit_error", 503: "overloaded_error"}
_TRANSLATED_FIELDS = ("system", "stop_sequences", "thinking", "output_config", "output_format")
_IGNORED_FIELDS = ("metadata", "service_tier", "cache_control")
_LOST_FIELDS = ("container", "mcp_servers", "context_management")
_BLOCKS_WITH_TOOL_CHANGES = ("tool_addition", "tool_removal", "compaction")


class _ToolChange(NamedTuple):
    target: Json  # a definition, or a reference by name
    path: JsonPath
    is_removal: bool


def _read_request(body: Json, request: Request) -> None:
    messages = [*read_system_prompt(body), *request.messages]
    changes: list[_ToolChange] = []
    for index, entry in unread_entries(body.get("messages"), request.messages):
        role, content = read_role(entry), entry.get("content")
        if type(content) is str:
            messages.append(Message(role, content, path=("messages", index)))
        else:
            for message in _read_blocks(role, content, index, changes):
                message.path = ("messages", index)
                messages.append(message)
    request.messages = messages
    if changes:
        request.tools = _apply_tool_changes(request.tools, changes)
        request.history_changes_tools = True


def _read_blocks(role: str, content: Any, index: int, changes: list[_ToolChange]) -> list[Message]:
    """Read an entry's blocks as a message for each tool result, and one for the rest. Add its tool changes."""
    results, calls, reasoning = [], [], []
    changes_tools = False
    for block in as_objects(content):
        kind = block.get("type")
        if kind == "tool_use":
            calls.append(read_call(block.get("name"), block.get("input"), block.get("id")))
        elif kind == "tool_result":
            text, images = read_content(block.get("content"))
            call_id = as_text(block.get("tool_use_id"))
            is_failure = block.get("is_error") is True
            results.append(Message("tool", text, call_id=call_id, images=images or (), is_error=is_failure))
        elif kind == "thinking":
            reasoning.append(as_text(block.get("thinking")))
        elif kind in _BLOCKS_WITH_TOOL_CHANGES:
            changes_tools = True
    if changes_tools:
        changes += _find_tool_changes(content, ("messages", index, "content"))
    text, images = read_content(content, part_separator(role))
    if (results or (changes_tools and role == "system")) and not (text or images or calls):
        return results
    return [*results, Message(role, text, calls or (), images=images or (), reasoning="".join(reasoning))]


def _find_tool_changes(blocks: Any, path: JsonPath) -> Iterator[_ToolChange]:
    for index, block in enumerate(as_objects(blocks)):
        kind = block.get("type")
        if kind == "compaction":
            yield from _find_tool_changes(block.get("tool_changes"), (*path, index, "tool_changes"))
        elif kind in _BLOCKS_WITH_TOOL_CHANGES:
            yield _ToolChange(as_object(block.get("tool")), (*path, index), is_removal=kind == "tool_removal")


def _apply_tool_changes(declared: Sequence[Tool], changes: Sequence[_ToolChange]) -> list[Tool]:
    """Return the tools that are offered at the conversation's end."""
    tools = list(declared)
    is_removed: dict[str, bool] = {}
    for change in changes:
        count = len(tools)
        add_definition(tools, as_object(change.target.get("definition")), change.path)
        for name in [tool.name for tool in tools[count:]] or [as_text(change.target.get("name"))]:
            is_removed[name] = change.is_removal
    return [tool for tool in merge_tools(tools) if not is_removed.get(tool.name)]


def _translate_settings(fields: Json, chat: Translation) -> None:
    output, thinking = as_object(fields.get("output_config")), as_object(fields.get("thinking"))
    set_response_format(as_object(output.get("format") or fields.get("output_format")), chat)
    if output.get("effort"):
        chat.body["reasoning_effort"] = output["effort"]
    if fields.get("stop_sequences"):
        chat.body["stop"] = fields["stop_sequences"]
    if thinking:
        set_thinking(thinking.get("type") != "disabled", chat)
    if "budget_tokens" in thinking:
        chat.lost.append("thinking.budget_tokens")


def _merge_reply(events: Sequence[Json], builder: ReplyBuilder) -> None:
    calls: dict[int | None, CallBuilder | None] = {}  # by the index of their block; under None, the latest
    usage: dict[str, int] = {}
    for event in events:
        kind = event.get("type")
        if kind == "content_block_delta":
            _add_delta(event, builder, calls)
        elif kind == "content_block_start":
            block, call = as_object(event.get("content_block")), calls.get(None)
            if not (call and call.is_repeated_start(block.get("id"))):
                call = _add_block(block, builder)
            calls[as_count(event.get("index"))] = calls[None] = call
        elif kind == "message_delta":
            ending = as_object(event.get("delta"))
            builder.set_finish(ending.get("stop_reason"))
            builder.set_stop_sequence(ending.get("stop_sequence"))
            _add_usage(event, usage)
        elif kind == "message_stop":
            builder.reply.complete = True
        elif is_error(event):
            builder.set_error(event)
        elif kind in ("message_start", "message") or "content" in event:
            message = as_object(event.get("message")) or event
            builder.recognised = kind != "message_start"
            builder.read_id_and_model(message)
            builder.text.append(as_text(message.get("content")))
            for block in as_objects(message.get("content")):
                _add_block(block, builder)
            builder.set_finish(message.get("stop_reason"))
            builder.set_stop_sequence(message.get("stop_sequence"))
            _add_usage(message, usage)
    prompt_counts = [usage[key] for key in _PROMPT_COUNTS if key in usage]
    prompt = sum(prompt_counts) if prompt_counts else None
    builder.set_token_counts(prompt, usage.get("output_tokens"), usage.get("thinking_tokens"))
    builder.set_cached_tokens(usage.get("cache_read_input_tokens"))
    for event in events[-2:]:
        read_timings(event, builder)


def _add_block(block: Json, builder: ReplyBuilder) -> CallBuilder | None:
    if block.get("type") == "tool_use":
        return builder.begin_call(block.get("name"), block.get("id"), block.get("input"))
    builder.text.append(as_text(block.get("text")))
    builder.reasoning.append(as_text(block.get("thinking")))
    return None


def _add_delta(event: Json, builder: ReplyBuilder, calls: dict[int | None, CallBuilder | None]) -> None:
    delta = as_object(event.get("delta"))
    if text := as_text(delta.get("text")):
        builder.text.append(text)
    elif thinking := as_text(delta.get("thinking")):
        builder.reasoning.append(thinking)
    elif call := calls.get(as_count(event.get("index"))) or calls.get(None):
        call.add_arguments(delta.get("partial_json"))


def _add_usage(document: Json, usage: dict[str, int]) -> None:
    counts = as_object(document.get("usage"))
    for key, value in (as_object(counts.get("output_tokens_details")) | counts).items():
        count = as_count(value)
        if count is not None and (count or key not in usage):
            usage[key] = count


class MessagesWriter(ReplyWriter):
    """Writes a reply as a message of content blocks."""

    id_prefix = "msg_"
    call_prefix = "toolu_"
    takes_broken_arguments = False

    _block_index = -1
    _open_kind: TextKind | None = None  # of the block that is being streamed

    def write_document(self, reply: Reply, extras: Json) -> Json:
        head = {"id": self.id, "type": "message", "role": "assistant", "model": self.request.model}
        content = [
            *map(_text_block, text_pieces(reply.reasoning, reply.text)),
            *map(_call_block, reply.calls),
        ]
        return {**head, "content": content, **_stop_fields(reply), "usage": _usage(reply, extras)}

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return _error(message, kind)

    def start_stream(self) -> bytes:
        return named_event("message_start", message=self.write_document(Reply(), {}) | {"stop_reason": None})

    def stream_text(self, piece: TextPiece) -> bytes:
        events = b""
        if piece.kind is not self._open_kind:
            events = self._stop_open_block() + self._start_block(_text_block(TextPiece(piece.kind, "")))
            self._open_kind = piece.kind
        name = _BLOCK_TYPES[piece.kind]
        return events + self._delta({"type": f"{name}_delta", name: piece.text})

    def keep_alive(self) -> bytes:
        """Send an empty delta. Anthropic's SDKs drop a `ping` before the program that reads the stream sees it."""
        if self._open_kind:
            return self.stream_text(TextPiece(self._open_kind, ""))
        no_stop = dict.fromkeys(("stop_reason", "stop_sequence"))
        return named_event("message_delta", delta=no_stop, usage={"output_tokens": 0})

    def finish_stream(self, reply: Reply, extras: Json) -> bytes:
        events = [self._stop_open_block()]
        for call in reply.calls:
            events.append(self._start_block(_call_block(call) | {"input": {}}))
            events.append(self._delta({"type": "input_json_delta", "partial_json": arguments_text(call)}))
            events.append(named_event("content_block_stop", index=self._block_index))
        events.append(named_event("message_delta", delta=_stop_fields(reply), usage=_usage(reply, extras)))
        return b"".join(events) + named_event("message_stop")

    def fail_stream(self, message: str) -> bytes:
        return named_event("error", error=self.error(500, message)["error"])

    def _start_block(self, block: Json) -> bytes:
        self._block_index += 1
        return named_event("content_block_start", index=self._block_index, content_block=block)

    def _delta(self, delta: Json) -> bytes:
        return named_event("content_block_delta", index=self._block_index, delta=delta)

    def _stop_open_block(self) -> bytes:
        return named_event("content_block_stop", index=self._block_index) if self._open_kind else b""


def _text_block(piece: TextPiece) -> Json:
    if piece.kind is TextKind.REASONING:
        return {"type": "thinking", "thinking": piece.text, "signature": ""}
    return {"type": "text", "text": piece.text}


def _call_block(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _stop_fields(reply: Reply) -> Json:
    return {"stop_reason": _FINISH_NAMES.get(reply.finish or Finish.STOP, "end_turn"), "stop_sequence": None}


def _usage(reply: Reply, extras: Json) -> Json:
    prompt, output = reply.prompt_tokens or 0, reply.output_tokens or 0
    cached = min(cached_tokens(extras), prompt)  # this API counts them apart
    return {"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "output_tokens": output}


def _error(message: str, kind: str = "turntap_error") -> Json:
    return {"type": "error", "error": {"type": kind, "message": message}}


SPEC = ApiSpec(
    api=Api.MESSAGES,
    path="/v1/messages",
    last_event_marks=(b"message_stop",),
    read_request=_read_request,
    merge_reply=_merge_reply,
    error=_error,
    writer=MessagesWriter,
    to_chat=ChatTranslator(_translate_settings, _TRANSLATED_FIELDS + _IGNORED_FIELDS, _LOST_FIELDS),
    bare_prompt=False,
    plain_completion=False,
    stores_responses=False,
    ollama_native=False,
    has_stream_options=False,
)
