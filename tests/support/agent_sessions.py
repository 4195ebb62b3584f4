"""Writes an agent's session, given as replies and their results, in the shape of any API."""

import json
from typing import NamedTuple

from tests.support.replies import answering, exchange, tool_call, user
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

PATHS = {
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
    "ollama": "/api/chat",
    "text": "/v1/chat/completions",  # with the tools in the prompt, and the calls in the text
}
TOOLS = ("shell", "read_file", "edit", "grep", "job", "todo_write", "clock", "roll_die", "scroll")
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": True}
DEFINITIONS = [{"name": name, "description": "A tool.", "parameters": SCHEMA} for name in TOOLS]
PROMPT = (
    f"<tools>{json.dumps(DEFINITIONS)}</tools>\n" + '<tool_call>{"name": NAME, "arguments": {}}</tool_call>'
)


class Step(NamedTuple):
    """A reply, and what came back: each call's result, or after prose the user's next message."""

    calls: tuple = ()
    result: str | None = None
    text: str = ""
    is_error: bool = False


def call(name, result="ok", *, is_error=False, **arguments):
    return Step(((name, arguments),), result, is_error=is_error)


def say(text, then=None):
    return Step((), then, text)


def _entries(form, step, number):
    """Return a step's reply and what follows it, each as a list of the API's entries."""
    calls = [(f"call_{number}_{index}", *each) for index, each in enumerate(step.calls)]
    if form == "text" or not calls:
        tags = [f"<tool_call>{json.dumps({'name': n, 'arguments': a})}</tool_call>" for _, n, a in calls]
        text = "\n".join([f"Step {number}.", *tags]) if calls else step.text
        result = f"<tool_response>\n{step.result}\n</tool_response>" if calls else step.result
        return [{"role": "assistant", "content": text}], [] if result is None else [user(result)]
    if form == "messages":
        uses = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        result = {"type": "tool_result", "content": step.result, "is_error": step.is_error}
        return [{"role": "assistant", "content": uses}], [
            user([result | {"tool_use_id": c[0]} for c in calls])
        ]
    if form == "responses":
        uses = [
            {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
            for i, n, a in calls
        ]
        return uses, [{"type": "function_call_output", "call_id": c[0], "output": step.result} for c in calls]
    uses = [tool_call(a if form == "ollama" else json.dumps(a), n, i) for i, n, a in calls]
    results = [{"role": "tool", "tool_call_id": c[0], "content": step.result} for c in calls]
    return [{"role": "assistant", "content": "", "tool_calls": uses}], results


def _request(form, history):
    if form == "text":
        return {"model": "m", "messages": [{"role": "system", "content": PROMPT}, *history]}
    if form == "messages":
        return {
            "model": "m",
            "messages": history,
            "tools": [{"name": n, "input_schema": SCHEMA} for n in TOOLS],
        }
    if form == "responses":
        return {
            "model": "m",
            "input": history,
            "tools": [{"type": "function", **each} for each in DEFINITIONS],
        }
    return {
        "model": "m",
        "messages": history,
        "tools": [{"type": "function", "function": d} for d in DEFINITIONS],
    }


def _response(form, step, entries):
    first = entries[0]
    if form == "messages":
        content = first["content"] if step.calls else [{"type": "text", "text": step.text}]
        return {
            "type": "message",
            "content": content,
            "stop_reason": "tool_use" if step.calls else "end_turn",
        }
    if form == "responses":
        prose = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step.text}],
        }
        return {"object": "response", "status": "completed", "output": entries if step.calls else [prose]}
    if form == "ollama":
        return {"model": "m", "message": first, "done": True, "done_reason": "stop"}
    return answering(first["content"], *first.get("tool_calls", ()))


def session(form, steps, task="Fix the bug."):
    """Return the episode, in the form of episodes.jsonl."""
    history, exchanges = [user(task)], []
    for number, step in enumerate(steps):
        reply, results = _entries(form, step, number)
        sent = {"path": PATHS[form], "request": _request(form, history), "content_type": "application/json"}
        exchanges.append(sent | {"status": 200, "response": json.dumps(_response(form, step, reply))})
        history = [*history, *reply, *results]
    return {"name": "session", "lookups": {}, "exchanges": exchanges}


def classified(form, steps, task="Fix the bug."):
    """Return each of the session's turns, classified by itself."""
    return [
        classify_exchange(
            exchange(each["request"], each["response"].encode(), path=each["path"]), STACK_RULES
        )
        for each in session(form, steps, task)["exchanges"]
    ]


def findings(form, steps, task="Fix the bug."):
    """Return the findings of each turn that has any, by its number and then by their codes."""
    turns = (turn.verdict.findings for turn in classified(form, steps, task))
    return {number: {each.code.value: each for each in found} for number, found in enumerate(turns) if found}
