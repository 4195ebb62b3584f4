"""Build a scripted coding session with a title, a subagent, a retry, a repair, a broken cache and a compaction."""

import json

from tests.support.replies import answering, asking, exchange, tool_call, user
from turntap.classify.stack_info import StackInfo
from turntap.store.recorder import Recorder, new_id
from turntap.store.store import prepare_database

TASK = "The invoice totals are a cent off. Find out why, and fix it."
SUBTASK = "Find every caller of round_cents, and say which of them add tax afterwards."
SUMMARY = (
    "Each line is rounded before the tax is added. totals.py is fixed, and the callers are left to check."
)
RETRIED, REPAIRED, SUBAGENT, INVALID, COMPACTION = 6, 9, 12, 17, 27  # turns, from 1
_CLOCK_IN_PROMPT = range(19, 27)  # in these turns the system prompt changes, which breaks the cache
_MODEL, _UPSTREAM = "qwen3-coder", "llama.cpp"
_RULES = "You are a careful coding agent. Read before you edit, and run the tests after each change.\n" * 40
_TOTALS = """def total(lines, tax_rate):
    net = sum(round_cents(line.price * line.count) for line in lines)
    return round_cents(net * (1 + tax_rate))
"""
_FAILED_TESTS = """tests/test_totals.py \x1b[32m....\x1b[31mF\x1b[0m
\x1b[31mE   assert Decimal('119.99') == Decimal('120.00')\x1b[0m
\x1b[31m1 failed\x1b[0m, \x1b[32m4 passed\x1b[0m in 0.21s"""


def _tool(name, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"type": "function", "function": {"name": name, "description": name, "parameters": schema}}


_TOOLS = [
    _tool("read_file", path="string"),
    _tool("edit_file", path="string", old_string="string", new_string="string"),
    _tool("run_tests", path="string", timeout="integer"),
    _tool("ask_subagent", prompt="string"),
]


def _script(number):
    """Return what the model says in a turn, and its calls, each as (name, arguments, result)."""
    if number == 1:
        calls = [("run_tests", {"path": "tests/test_totals.py"}, _FAILED_TESTS)]
        calls.append(("read_file", {"path": "billing/totals.py"}, _TOTALS))
        return "I'll run the tests, and read how a total is made.", calls
    if number == 2:
        old = "    net = sum(round_cents(line.price * line.count) for line in lines)"
        new = "    net = sum(line.price * line.count for line in lines)"
        edit = {"path": "billing/totals.py", "old_string": old, "new_string": new}
        return "Each line is rounded before the tax is added.", [("edit_file", edit, "Edited 1 line.")]
    if number == SUBAGENT:
        return None, [("ask_subagent", {"prompt": SUBTASK}, "Only refunds.py does.")]
    if number == INVALID:
        return None, [("run_tests", {"path": "tests", "timeout": "long"}, "timeout must be a number")]
    source = "".join(f"RATE_{number}_{line} = Decimal('0.{line:02}')  # of the net\n" for line in range(70))
    return None, [("read_file", {"path": f"billing/region_{number}.py"}, source)]


class _Server:
    """Answers as llama.cpp does, with a prompt cache and its own times."""

    def __init__(self):
        self.exchanges, self._now, self._cached = [], 1_700_000_000.0, {}

    def answer(self, messages, text, *calls, tools=_TOOLS, slot=0, **fields):
        prompt, output = json.dumps([tools, messages]), 40 + 25 * (len(self.exchanges) % 4)
        earlier, self._cached[slot] = self._cached.get(slot, ""), prompt
        same = next((at for at, (a, b) in enumerate(zip(earlier, prompt, strict=False)) if a != b), 0)
        tokens, cached = len(prompt) // 3, same // 3
        times = {"prompt_ms": (tokens - cached) * 0.7, "predicted_ms": output * 35}
        reply = answering(text, *calls, tokens=(tokens, output), timings={"cache_n": cached, **times})
        self.add(messages, reply, sum(times.values()) / 1000 + 0.02, tools, **fields)

    def add(self, messages, reply, seconds, tools=_TOOLS, **fields):
        times = {"started": self._now, "ended": self._now + seconds}
        self.exchanges.append(
            exchange(asking(*messages, tools=tools, model=_MODEL), reply, **times, **fields)
        )
        self._now += seconds + 0.6


def _play_subagent(server):
    history = [{"role": "system", "content": "You search a repository."}, user(SUBTASK)]
    call = tool_call('{"path": "billing/refunds.py"}', "read_file", "call_of_subagent")
    server.answer(history, None, call, slot=1)
    history.append({"role": "assistant", "content": None, "tool_calls": [call]})
    history.append({"role": "tool", "tool_call_id": call["id"], "content": "refund = round_cents(net) + tax"})
    server.answer(history, "Only refunds.py does.", slot=1)


def coding_session(turns=40):
    server, history = _Server(), [user(TASK)]
    title = [{"role": "system", "content": "You are a title generator."}, user(f"Give a title for: {TASK}")]
    server.answer(title, "Invoice rounding", tools=(), slot=1)
    for number in range(1, turns + 1):
        clock = f"It is 10:{number}.\n" if number in _CLOCK_IN_PROMPT else ""
        system = {"role": "system", "content": clock + _RULES}
        if number == COMPACTION:
            asked = user("Your task is to create a detailed summary of the conversation so far.")
            server.answer([system, *history, asked], SUMMARY)
            history = [user(TASK), user(f"This is what happened so far.\n{SUMMARY}")]
            continue
        if number == turns:
            server.answer(
                [system, *history], "The totals are now rounded once, after the tax. All tests pass."
            )
            break
        text, steps = _script(number)
        calls = [
            tool_call(json.dumps(arguments), name, f"call_{number:04}{'ab'[index]}")
            for index, (name, arguments, _) in enumerate(steps)
        ]
        if number == RETRIED:
            server.add([system, *history], {"error": {"message": "Loading model"}}, 4, status=503)
        if number == REPAIRED:
            written = json.dumps({"name": steps[0][0], "arguments": steps[0][1]})
            notes = {"live_repairs": ["call_from_text"]}
            server.answer([system, *history], f"<tool_call>\n{written}\n</tool_call>", notes=notes)
        else:
            server.answer([system, *history], text, *calls)
        if number == SUBAGENT:
            _play_subagent(server)
        history.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call, (_, _, result) in zip(calls, steps, strict=True):
            history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return server.exchanges


def record_session(db, run="invoices"):
    """Returns the id of the main episode."""
    exchanges = coding_session()
    prepare_database(db)
    with Recorder(db, print) as recorder:
        stack = StackInfo(name="llama.cpp", version="b9222", takes_tools=True, context_size=32_768)
        recorder.write_lookup("session", _UPSTREAM, _MODEL, exchanges[0].started, stack)
        for each in exchanges:
            each.id, each.run, each.upstream, each.lookup = new_id(), run, _UPSTREAM, "session"
            each.channel = "repair"
            assert recorder.write_exchange(each)
    return exchanges[1].id
