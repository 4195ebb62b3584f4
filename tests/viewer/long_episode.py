"""Build an agent's long episode, with retries and every outcome."""

import json
import random

from tests.support.replies import answering, asking, exchange, tool_call, user
from turntap.wire.exchange import Ending


def _tool(name, description, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    _tool("read_file", "Read a file of the repository.", path={"type": "string"}),
    _tool("run_tests", "Run the tests under a path.", path={"type": "string"}, timeout={"type": "integer"}),
]
FAILURES = {
    "empty": {"reply": answering("")},
    "rejection": {
        "status": 400,
        "reply": {"error": {"message": "the request exceeds the available context size"}},
    },
    "server_error": {"status": 500, "reply": {"error": {"message": "model runner has unexpectedly stopped"}}},
    "timeout": {"status": None, "ending": Ending.DEADLINE, "fault": "No reply came within 30 s."},
    "cancelled": {"status": None, "ending": Ending.STOPPED, "fault": "The recorder was stopped."},
}
ATTEMPTS_BY_TURN = {
    11: ["text_call"],
    12: ["text_call"],
    19: ["wrong_type"],
    27: ["server_error", "timeout", "native_call"],
    40: ["no_call"],
    52: ["malformed_call"],
    66: ["empty"],
    81: ["server_error"],
    95: ["server_error", "native_call"],
    110: ["timeout"],
    121: ["text_call"],
    133: ["cancelled"],
    150: ["server_error"] * 3,
    171: ["wrong_type"],
    188: ["rejection"],
    199: ["no_call"],
}
"""The outcome of each attempt, for the turns that are not one good call."""


def _reply(kind, number):
    path = f"billing/part_{number}.py"
    call_id = f"call_{number}"
    good = json.dumps({"path": path})
    return {
        "native_call": answering(None, tool_call(good, "read_file", call_id)),
        "text_call": answering(f'<tool_call>\n{{"name": "read_file", "arguments": {good}}}\n</tool_call>'),
        "wrong_type": answering(
            None, tool_call('{"path": "tests", "timeout": "long"}', "run_tests", call_id)
        ),
        "malformed_call": answering(
            '<tool_call>\n{"name": "read_file", "arguments": {"path": \n</tool_call>'
        ),
        "no_call": answering("The totals differ because each line is rounded before the tax is added."),
    }[kind]


def long_episode(turns=200, start=1_700_000_000.0):
    rng, now = random.Random(0), start
    history = [
        {"role": "system", "content": "You are a careful coding agent. Use the tools, one call at a time."},
        user("The invoice totals are a cent off. Find out why, and fix it."),
    ]
    for number in range(turns):
        for attempt, kind in enumerate(ATTEMPTS_BY_TURN.get(number, ["native_call"])):
            fields = FAILURES.get(kind) or {"reply": _reply(kind, number)}
            took = 30 if kind == "timeout" else rng.uniform(2, 9)
            yield exchange(
                asking(*history, tools=TOOLS, model="qwen3:8b"),
                request_headers=[
                    ("Content-Type", "application/json"),
                    ("X-Stainless-Retry-Count", str(attempt)),
                ],
                episode_label="invoices",
                started=now,
                first_byte=now + took / 2 if "reply" in fields else None,
                ended=now + took,
                **fields,
            )
            now += took + 1
        message = {} if kind in FAILURES else fields["reply"]["choices"][0]["message"]
        if message:
            history.append(message)
        if message.get("tool_calls"):
            result = (
                f"def total(lines):\n    return sum(round(line.net, 2) for line in lines)  # part {number}"
            )
            history.append({"role": "tool", "tool_call_id": f"call_{number}", "content": result})
        else:
            history.append(user("Go on."))
