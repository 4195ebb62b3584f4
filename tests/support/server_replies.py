"""Replies as a server writes them in each API, with ids and extra fields of its own, and their way through repair."""

import json
from dataclasses import dataclass

from tests.support.replies import WEATHER, encoded, named_sse, sse, user
from turntap.channels.repair.reply import ReplyRepairer
from turntap.wire.apis import read_request
from turntap.wire.types import Api

EDITED_APIS = [Api.CHAT, Api.MESSAGES, Api.RESPONSES, Api.OLLAMA_CHAT]


@dataclass
class Output:
    """What a model wrote. `calls` are pairs of a name and JSON text, and `step` is the size of a piece."""

    text: str = ""
    calls: tuple = ()
    reasoning: str = ""
    is_cut: bool = False
    step: int = 4

    def split(self, text):
        return [text[start : start + self.step] for start in range(0, len(text), self.step)]


def request_body(api, tools=(WEATHER,), **fields):
    functions = [tool["function"] for tool in tools]
    if api is Api.RESPONSES:
        offer = {"input": [user("Go")], "tools": [{"type": "function", **each} for each in functions]}
    elif api is Api.MESSAGES:
        listed = [{"name": each["name"], "input_schema": each["parameters"]} for each in functions]
        offer = {"messages": [user("Go")], "tools": listed, "max_tokens": 99}
    else:
        offer = {"messages": [user("Go")], "tools": list(tools)}
    return {"model": "m"} | offer | fields


def server_reply(api, output, stream=True):
    writers = {Api.CHAT: _chat, Api.MESSAGES: _messages, Api.RESPONSES: _responses, Api.OLLAMA_CHAT: _ollama}
    document, events = writers[api](output)
    return events if stream else encoded(document)


def start_repairer(api, body=None, headers=(), status=200, **options):
    request = read_request(api, encoded(request_body(api) if body is None else body))
    repairer = ReplyRepairer(api, lambda: request, "s1", **options)
    repairer.begin(status, list(headers))
    return repairer


def repaired(api, reply, body=None, random=None, whole=True, **options):
    """Return the repairer and all that it gave. With `random`, the reply comes in pieces cut anywhere."""
    repairer, sent, start = start_repairer(api, body, **options), [], 0
    while start < len(reply):
        size = random.choice((1, 2, 7, 60, 300, 2000)) if random else len(reply)
        sent.append(repairer.feed(reply[start : start + size]))
        start += size
    return repairer, b"".join(sent) + repairer.end(whole=whole)


def _chat(output):
    head = {"id": "own_id", "created": 1, "model": "own_model", "system_fingerprint": "own_extra"}
    usage = {"usage": {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}}
    finish = "length" if output.is_cut else "tool_calls" if output.calls else "stop"
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in output.split(output.reasoning)]
    deltas += [{"content": piece} for piece in output.split(output.text)]
    message = {"role": "assistant", "content": output.text, "reasoning_content": output.reasoning}
    for index, (name, arguments) in enumerate(output.calls):
        call = {"id": f"own_{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(call)
        deltas.append({"tool_calls": [call | {"index": index, "function": {"name": name, "arguments": ""}}]})
        for piece in output.split(arguments):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunk = head | {"object": "chat.completion.chunk"}
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    events = sse(*(chunk | {"choices": [choice]} for choice in choices), chunk | {"choices": []} | usage)
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice]} | usage, events


def _ollama(output):
    def line(**message):
        head = {"model": "own_model", "created_at": "2026-01-01T00:00:00Z", "done": False}
        return head | {"message": {"role": "assistant", "content": ""} | message}

    ending = {"done": True, "done_reason": "length" if output.is_cut else "stop", "own_extra": 1}
    ending |= {"prompt_eval_count": 11, "eval_count": 7}
    calls = [{"function": {"name": name, "arguments": json.loads(raw)}} for name, raw in output.calls]
    lines = [line(thinking=piece) for piece in output.split(output.reasoning)]
    lines += [line(content=piece) for piece in output.split(output.text)]
    lines += [*(line(tool_calls=[call]) for call in calls), line() | ending]
    document = line(content=output.text, thinking=output.reasoning, tool_calls=calls) | ending
    return document, b"".join(encoded(each) + b"\n" for each in lines)


def _messages(output):
    blocks, events = [], []

    def add(block, empty, delta_type, key, text):
        at = {"index": len(blocks)}
        blocks.append(block)
        events.append({"type": "content_block_start", **at, "content_block": block | empty})
        for piece in output.split(text):
            events.append({"type": "content_block_delta", **at, "delta": {"type": delta_type, key: piece}})
        events.append({"type": "content_block_stop", **at})

    if thinking := output.reasoning:
        block = {"type": "thinking", "thinking": thinking, "signature": "x"}
        add(block, {"thinking": ""}, "thinking_delta", "thinking", thinking)
    if output.text:
        add({"type": "text", "text": output.text}, {"text": ""}, "text_delta", "text", output.text)
    for index, (name, raw) in enumerate(output.calls):
        block = {"type": "tool_use", "id": f"own_{index}", "name": name, "input": json.loads(raw)}
        add(block, {"input": {}}, "input_json_delta", "partial_json", raw)
    reason = "max_tokens" if output.is_cut else "tool_use" if output.calls else "end_turn"
    stop, usage = {"stop_reason": reason, "stop_sequence": None}, {"input_tokens": 11, "output_tokens": 7}
    head = {"id": "own_id", "type": "message", "role": "assistant", "model": "own_model", "usage": usage}
    events.insert(0, {"type": "message_start", "message": head | {"content": []}})
    events += [
        {"type": "message_delta", "delta": stop, "usage": usage, "own_extra": 1},
        {"type": "message_stop"},
    ]
    return head | {"content": blocks, "own_extra": 1} | stop, named_sse(*events)


def _responses(output):
    items, events = [], []

    def add(item, empty, inner):
        at = {"output_index": len(items)}
        items.append(item := item | {"id": f"own_item_{len(items)}", "status": "completed"})
        events.append(("output_item.added", at | {"item": item | empty}))
        events.extend((kind, at | {"item_id": item["id"]} | fields) for kind, fields in inner)
        events.append(("output_item.done", at | {"item": item}))

    def add_text(item, kind, text):
        part, at = {"type": kind, "text": text, "annotations": []}, {"content_index": 0, "logprobs": []}
        inner = [("content_part.added", at | {"part": part | {"text": ""}})]
        inner += [(f"{kind}.delta", at | {"delta": piece}) for piece in output.split(text)]
        inner += [(f"{kind}.done", at | {"text": text}), ("content_part.done", at | {"part": part})]
        add(item | {"content": [part]}, {"content": []}, inner)

    if output.reasoning:
        add_text({"type": "reasoning", "summary": []}, "reasoning_text", output.reasoning)
    if output.text:
        add_text({"type": "message", "role": "assistant"}, "output_text", output.text)
    for index, (name, raw) in enumerate(output.calls):
        inner = [("function_call_arguments.delta", {"delta": piece}) for piece in output.split(raw)]
        inner.append(("function_call_arguments.done", {"name": name, "arguments": raw}))
        item = {"type": "function_call", "call_id": f"own_{index}", "name": name, "arguments": raw}
        add(item, {"arguments": ""}, inner)
    head = {"id": "own_id", "object": "response", "created_at": 1, "model": "own_model", "own_extra": 1}
    head |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    status = "incomplete" if output.is_cut else "completed"
    document = head | {"status": status, "output": items, "usage": usage}
    events.insert(0, ("created", {"response": head | {"status": "in_progress", "output": []}}))
    events.append((status, {"response": document}))
    numbered = (
        {"type": f"response.{kind}", "sequence_number": number} | fields
        for number, (kind, fields) in enumerate(events)
    )
    return document, named_sse(*numbered)
