"""Writes one conversation in any API, as an episode for `labelled.diagnose_episode`."""

import json
from typing import NamedTuple

from tests.support.labelled import EPISODES
from tests.support.replies import tool_call, user

PATHS = {
    "chat": "/v1/chat/completions",
    "ollama": "/api/chat",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
}
LOOKUPS = {episode["stack"]: episode["lookups"] for episode in EPISODES.values()}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TASK = "Compare the two files."


class Call(NamedTuple):
    id: str
    path: str = "a.txt"
    name: str = "read"
    given: dict | None = None  # its arguments, if not just the path

    @property
    def arguments(self):
        return {"path": self.path} if self.given is None else self.given


class Said(NamedTuple):
    """A reply, or the assistant message that returns it."""

    calls: tuple = ()
    text: str = ""
    reasoning: str = ""
    field: str = ""  # that of the reasoning, if not the API's usual one
    prompt_tokens: int | None = None


class Result(NamedTuple):
    id: str
    text: str = "42"
    is_error: bool = False


class Refusal(NamedTuple):
    message: str
    status: int = 400


def calling(*calls, **fields):
    return Said(calls, **fields)


def episode(api, *turns, model="m", stack="other", tools=None):
    """Each turn is the history after the task, and then the reply. A string in a history is the user's."""
    exchanges = []
    for *history, reply in turns:
        entries = [entry for each in (TASK, *history) for entry in write_entries(api, each)]
        request = {
            "model": model,
            "stream": False,
            "tools": tools or [write_tool(api, "read"), write_tool(api, "git-log")],
        }
        request["input" if api == "responses" else "messages"] = entries
        is_refused = isinstance(reply, Refusal)
        body = {"error": {"message": reply.message}} if is_refused else write_reply(api, reply)
        exchange = {"path": PATHS[api], "request": request, "status": reply.status if is_refused else 200}
        exchanges.append(exchange | {"content_type": "application/json", "response": json.dumps(body)})
    return {"name": "run", "lookups": LOOKUPS[stack], "exchanges": exchanges}


def write_tool(api, name, schema=SCHEMA):
    if api == "messages":
        return {"name": name, "input_schema": schema}
    function = {"name": name, "parameters": schema}
    return {"type": "function", **(function if api == "responses" else {"function": function})}


def write_entries(api, each):
    if isinstance(each, str):
        return [user(each)]
    if isinstance(each, Said):
        return _items(each) if api == "responses" else [_message(api, each)]
    if api == "messages":
        block = {"type": "tool_result", "tool_use_id": each.id, "content": each.text}
        return [user([block | {"is_error": True} if each.is_error else block])]
    if api == "responses":
        return [{"type": "function_call_output", "call_id": each.id, "output": each.text}]
    return [{"role": "tool", "tool_call_id": each.id, "content": each.text}]


def _message(api, said):
    if api == "messages":
        blocks = [{"type": "thinking", "thinking": said.reasoning}] * bool(said.reasoning)
        blocks += [{"type": "text", "text": said.text}] * bool(said.text)
        blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in said.calls]
        return {"role": "assistant", "content": blocks}
    encode, field = (dict, "thinking") if api == "ollama" else (json.dumps, "reasoning")
    calls = [tool_call(encode(call.arguments), call.name, call.id) for call in said.calls]
    optional = {"tool_calls": calls, said.field or field: said.reasoning}
    return {"role": "assistant", "content": said.text} | {
        key: value for key, value in optional.items() if value
    }


def _items(said):
    items = [{"type": "reasoning", "summary": [{"text": said.reasoning}]}] * bool(said.reasoning)
    if said.text or not said.calls:
        items.append(
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said.text}]}
        )
    for call in said.calls:
        arguments = json.dumps(call.arguments)
        items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    return items


def write_reply(api, said):
    if api == "responses":
        return {"object": "response", "status": "completed", "output": _items(said)}
    message = _message(api, said)
    if api == "messages":
        return {"type": "message", **message, "stop_reason": "tool_use" if said.calls else "end_turn"}
    if api == "ollama":
        return {"message": message, "done": True, "done_reason": "stop"}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if said.calls else "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": said.prompt_tokens}}
