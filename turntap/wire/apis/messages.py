"""Anthropic's messages."""

from collections.abc import Sequence
from typing import Any

from turntap.wire.apis.content import gap_for, read_content, role_of, system_messages
from turntap.wire.apis.draft import CallDraft, Draft, is_error
from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.tools import read_call
from turntap.wire.types import Json, Message, Request

_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def read_prompt(body: Json, request: Request) -> None:
    messages = system_messages(body.get("system"))
    for entry in as_objects(body.get("messages")):
        role, content = role_of(entry), entry.get("content")
        if type(content) is str:
            messages.append(Message(role, content))
        else:
            messages += _read_blocks(role, content)
    request.messages = messages


def _read_blocks(role: str, content: Any) -> list[Message]:
    results, calls, reasoning = [], [], []
    for block in as_objects(content):
        kind = block.get("type")
        if kind == "tool_use":
            calls.append(read_call(block.get("name"), block.get("input"), block.get("id")))
        elif kind == "tool_result":
            text, images = read_content(block.get("content"))
            results.append(Message("tool", text, (), as_text(block.get("tool_use_id")), images or ()))
        elif kind == "thinking":
            reasoning.append(as_text(block.get("thinking")))
    text, images = read_content(content, gap_for(role))
    if results and not (text or images or calls):
        return results
    return [*results, Message(role, text, calls or (), "", images or (), "".join(reasoning))]


def error(message: str) -> Json:
    return {"type": "error", "error": {"type": "turntap_error", "message": message}}


def merge(events: Sequence[Json], draft: Draft) -> None:
    calls: dict[int | None, CallDraft | None] = {}  # by the index of their block
    usage: dict[str, int] = {}
    for event in events:
        kind = event.get("type")
        if kind == "content_block_delta":
            _add_delta(event, draft, calls)
        elif kind == "content_block_start":
            block, call = as_object(event.get("content_block")), calls.get(None)
            if not (call and call.is_resumed_by(block.get("id"))):
                call = _add_block(block, draft)
            calls[as_count(event.get("index"))] = calls[None] = call
        elif kind == "message_delta":
            draft.finish(as_object(event.get("delta")).get("stop_reason"))
            _add_usage(event, usage)
        elif kind == "message_stop":
            draft.reply.complete = True
        elif is_error(event):
            draft.fail(event)
        elif kind in ("message_start", "message") or "content" in event:
            message = as_object(event.get("message")) or event
            draft.recognised = kind != "message_start"
            _add_message(message, draft)
            _add_usage(message, usage)
    prompt = [usage[key] for key in _PROMPT_COUNTS if key in usage]
    draft.count(sum(prompt) if prompt else None, usage.get("output_tokens"))


def _add_message(message: Json, draft: Draft) -> None:
    draft.identify(message)
    draft.text.append(as_text(message.get("content")))
    for block in as_objects(message.get("content")):
        _add_block(block, draft)
    draft.finish(message.get("stop_reason"))


def _add_block(block: Json, draft: Draft) -> CallDraft | None:
    if block.get("type") == "tool_use":
        return draft.begin_call(block.get("name"), block.get("id"), block.get("input"))
    draft.text.append(as_text(block.get("text")))
    draft.reasoning.append(as_text(block.get("thinking")))
    return None


def _add_delta(event: Json, draft: Draft, calls: dict[int | None, CallDraft | None]) -> None:
    delta = as_object(event.get("delta"))
    if text := as_text(delta.get("text")):
        draft.text.append(text)
    elif thinking := as_text(delta.get("thinking")):
        draft.reasoning.append(thinking)
    elif call := calls.get(as_count(event.get("index"))) or calls.get(None):
        call.add(delta.get("partial_json"))


def _add_usage(holder: Json, usage: dict[str, int]) -> None:
    for key, value in as_object(holder.get("usage")).items():
        if (count := as_count(value)) is not None and (count or key not in usage):
            usage[key] = count
