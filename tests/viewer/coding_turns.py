"""Build turns of a coding agent that are hard to show: parallel results, logs, patches and invalid calls."""

import json

from tests.support.replies import answering, asking, encoded, exchange, tool_call, user

MARKUP = "<img class=injected src=x onerror=alert(1)>"
SYSTEM = "You are a careful coding agent.\n" + "Read a file before you change it.\n" * 300
PATCH = """*** Begin Patch
*** Update File: tax.py
@@ def total(lines):
-    return round(net)
+    return net
*** End Patch"""
_PASSED = (f"tests/test_tax.py::test_{number} \x1b[32mPASSED\x1b[0m\n" for number in range(3000))
LOG = f"{''.join(_PASSED)}\x1b[1;31m1 failed {MARKUP}\x1b[0m"
_EDIT = {
    "type": "object",
    "properties": {"line": {"type": "integer", "description": MARKUP}, "text": {"type": "string"}},
}
_SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "edits": {"type": "array", "items": _EDIT}},
}
EDIT_TOOL = {
    "type": "function",
    "function": {"name": "edit", "description": "Edit lines.", "parameters": _SCHEMA},
}
_BAD_EDIT = {
    "path": "tax.py",
    "edits": [{"line": 3, "text": "if net:\n    return net"}, {"line": "7", "text": "pass"}],
}


def parallel_results():
    """Five results in Anthropic's API, of which the last is a long coloured log. The reply is a patch."""
    source = "".join(f"    total += line_{number}\n" for number in range(40))
    outputs = [(f"cat part_{number}.py", source) for number in range(4)] + [("pytest", LOG)]
    calls = [
        {"type": "tool_use", "id": f"t{n}", "name": "shell", "input": {"command": command}}
        for n, (command, _) in enumerate(outputs)
    ]
    results = [
        {"type": "tool_result", "tool_use_id": f"t{n}", "content": text, "is_error": text is LOG}
        for n, (_, text) in enumerate(outputs)
    ]
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("shell", "apply_patch")]
    messages = [user("Fix the totals."), {"role": "assistant", "content": calls}, user(results)]
    patch = {"type": "tool_use", "id": "t5", "name": "apply_patch", "input": {"patch": PATCH}}
    reply = {"type": "message", "role": "assistant", "content": [patch], "stop_reason": "tool_use"}
    return exchange(
        {"model": "m", "system": SYSTEM, "messages": messages, "tools": tools}, reply, path="/v1/messages"
    )


def invalid_text_call():
    """A call in the text, of a tool that only --tools declares."""
    text = f"<tool_call>\n{json.dumps({'name': 'edit', 'arguments': _BAD_EDIT})}\n</tool_call>"
    file = user([{"type": "file", "file": {"filename": MARKUP}}])
    request = asking({"role": "developer", "content": "Be brief."}, file, tools=())
    return exchange(request, answering(text), declared_tools=encoded([EDIT_TOOL]))


def resent_after_invalid_call():
    """Two attempts of one turn: an invalid call of `edit`, then a good one of `get_weather`."""
    request = asking(user("Edit, or look outside."))
    request["tools"].append(EDIT_TOOL)
    calls = [tool_call(json.dumps(_BAD_EDIT), "edit"), tool_call()]
    return [
        exchange(request, answering(None, call), request_headers=[("X-Stainless-Retry-Count", str(number))])
        for number, call in enumerate(calls)
    ]
