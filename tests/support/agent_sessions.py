"""Writes an agent's session, given as replies and their results, in the shape of any API."""

import json
from typing import NamedTuple

from tests.support import histories
from tests.support.histories import Call, Result, Said, write_entries, write_reply, write_tool
from tests.support.replies import exchange, user
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

PATHS = histories.PATHS | {"text": histories.PATHS["chat"]}  # `text` has its tools in the prompt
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


def _as_history(form, step, number):
    """Return a step's reply and what follows it, in the terms of `histories`."""
    if step.calls and form != "text":
        calls = [
            Call(f"call_{number}_{at}", name=name, given=given) for at, (name, given) in enumerate(step.calls)
        ]
        return [Said(calls), *(Result(each.id, step.result, step.is_error) for each in calls)]
    tags = [f"<tool_call>{json.dumps({'name': n, 'arguments': a})}</tool_call>" for n, a in step.calls]
    text = "\n".join([f"Step {number}.", *tags]) if tags else step.text
    result = f"<tool_response>\n{step.result}\n</tool_response>" if tags else step.result
    return [Said(text=text)] + ([] if result is None else [result])


def session(form, steps, task="Fix the bug."):
    """Return the episode, in the form of episodes.jsonl."""
    api = "chat" if form == "text" else form
    history, exchanges = [user(task)], []
    request = {"model": "m"}
    if form == "text":
        history.insert(0, {"role": "system", "content": PROMPT})
    else:
        request["tools"] = [write_tool(api, name, SCHEMA) for name in TOOLS]
    for number, step in enumerate(steps):
        reply, *results = _as_history(form, step, number)
        sent = {
            "path": PATHS[form],
            "request": request | {"input" if api == "responses" else "messages": history},
        }
        response = json.dumps(write_reply(api, reply))
        exchanges.append(sent | {"content_type": "application/json", "status": 200, "response": response})
        history = history + [entry for each in (reply, *results) for entry in write_entries(api, each)]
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
