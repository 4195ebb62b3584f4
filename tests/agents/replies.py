"""Writes a reply in each of the three APIs, whole and as a stream."""

import json
import uuid

from tests.agents.prompt import CHAT, MESSAGES, RESPONSES

PIECE = 16  # characters in an event


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:24]


def pieces(text):
    return [text[start : start + PIECE] for start in range(0, len(text), PIECE)]


def event(fields):
    name = f"event: {fields['type']}\n" if "type" in fields else ""
    return f"{name}data: {json.dumps(fields)}\n\n"


def write_chat(request, output, tokens_in, tokens_out):
    head = {"id": new_id("chatcmpl-"), "created": 1, "model": request["model"]}
    usage = {
        "prompt_tokens": tokens_in,
        "completion_tokens": tokens_out,
        "total_tokens": tokens_in + tokens_out,
    }
    finish = "tool_calls" if output.calls else "stop"
    message = {"role": "assistant", "content": output.text}
    deltas = [{"role": "assistant", "content": None}]
    if output.reasoning:
        message["reasoning_content"] = output.reasoning
    deltas += [{"reasoning_content": piece} for piece in pieces(output.reasoning)]
    deltas += [{"content": piece} for piece in pieces(output.text)]
    for index, call in enumerate(output.calls):
        entry = {"id": new_id("call_"), "type": "function", "function": {"name": call.name, "arguments": ""}}
        parts = [entry, *({"function": {"arguments": piece}} for piece in pieces(call.arguments))]
        deltas += [{"tool_calls": [{"index": index} | part]} for part in parts]
        whole_call = entry | {"function": {"name": call.name, "arguments": call.arguments}}
        message.setdefault("tool_calls", []).append(whole_call)
    choices = [
        {"index": 0, "delta": delta, "finish_reason": None if delta else finish} for delta in [*deltas, {}]
    ]
    chunks = [{"choices": [choice]} for choice in choices]
    if request.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = [event(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [
        *events,
        "data: [DONE]\n\n",
    ]


def write_messages(request, output, tokens_in, tokens_out):
    parts = []  # each block whole, what it lacks at its start, and its deltas
    for kind, text, more in (("thinking", output.reasoning, {"signature": ""}), ("text", output.text, {})):
        if text:
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(text)]
            parts.append(({"type": kind, kind: text} | more, {kind: ""}, deltas))
    for call in output.calls:
        block = {
            "type": "tool_use",
            "id": new_id("toolu_"),
            "name": call.name,
            "input": _loads(call.arguments),
        }
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(call.arguments)]
        parts.append((block, {"input": {}}, deltas))
    stop = {"stop_reason": "tool_use" if output.calls else "end_turn", "stop_sequence": None}
    start = {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
    }
    start |= dict.fromkeys(stop) | {"usage": {"input_tokens": tokens_in, "output_tokens": 0}}
    events = [{"type": "message_start", "message": start}]
    for index, (block, blank, deltas) in enumerate(parts):
        events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": tokens_out}},
        {"type": "message_stop"},
    ]
    usage = {"input_tokens": tokens_in, "output_tokens": tokens_out}
    return start | stop | {"content": [part[0] for part in parts], "usage": usage}, list(map(event, events))


def _loads(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return {}


def write_responses(request, output, tokens_in, tokens_out):
    parts = []  # each item whole, what it lacks at its start, the name of its deltas, and their text
    if output.reasoning:
        content = [{"type": "reasoning_text", "text": output.reasoning}]
        item = {
            "type": "reasoning",
            "id": new_id("rs_"),
            "summary": [],
            "content": content,
            "encrypted_content": "",
        }
        parts.append((item, {"content": []}, "reasoning_text", output.reasoning))
    if output.text:
        content = [{"type": "output_text", "text": output.text, "annotations": []}]
        item = {"type": "message", "id": new_id("msg_"), "role": "assistant", "content": content}
        parts.append((item, {"content": []}, "output_text", output.text))
    for call in output.calls:
        item = {"type": "function_call", "id": new_id("fc_"), "call_id": new_id("call_"), "name": call.name}
        item |= {"arguments": call.arguments} | ({"namespace": call.namespace} if call.namespace else {})
        parts.append((item, {"arguments": ""}, "function_call_arguments", call.arguments))
    start = {"id": new_id("resp_"), "object": "response", "model": request["model"], "status": "in_progress"}
    events, items = [{"type": "response.created", "response": start | {"output": []}}], []
    for index, (item, blank, name, text) in enumerate(parts):
        items.append(item | {"status": "completed"})
        place = {"output_index": index, "item_id": item["id"]} | (
            {"content_index": 0} if "content" in item else {}
        )
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | blank})
        events += [{"type": f"response.{name}.delta", "delta": piece} | place for piece in pieces(text)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": items[-1]})
    usage = {"input_tokens": tokens_in, "output_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
    whole = start | {"status": "completed", "output": items, "usage": usage}
    return whole, list(map(event, [*events, {"type": "response.completed", "response": whole}]))


WRITERS = {CHAT: write_chat, MESSAGES: write_messages, RESPONSES: write_responses}
"""Each returns the whole reply, and the events of the same reply streamed."""
