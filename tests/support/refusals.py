"""Small histories in each API's shape, for tests of refused requests."""

from tests.support.replies import exchange, tool_call, user
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

CHAT, MESSAGES, RESPONSES, OLLAMA = "/v1/chat/completions", "/v1/messages", "/v1/responses", "/api/chat"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
_ROLES = {"s": "system", "d": "developer", "u": "user", "a": "assistant", "r": "robot"}


def body(path, entries, **fields):
    return {"model": "m", "input" if path == RESPONSES else "messages": entries, **fields}


def call_and_result(path, arguments, result="sunny", call_id="call_1"):
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": call_id, "name": "get_weather", "arguments": arguments}
        return [call, {"type": "function_call_output", "call_id": call_id, "output": result}]
    if path == MESSAGES:
        call = {"type": "tool_use", "id": call_id, "name": "get_weather", "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
    call = {"role": "assistant", "content": "", "tool_calls": [tool_call(arguments, call_id=call_id)]}
    return [call, {"role": "tool", "tool_call_id": call_id, "content": result}]


def after_call(path, arguments, result="sunny"):
    return body(path, [user("Weather?"), *call_and_result(path, arguments, result)])


def with_roles(path, letters):
    """Each letter is a role's first, and `c` is a good call with its result."""
    arguments = {"city": "Oslo"} if path in (MESSAGES, OLLAMA) else '{"city": "Oslo"}'
    entries = []
    for index, letter in enumerate(letters):
        if letter == "c":
            entries += call_and_result(path, arguments, call_id=f"call_{index}")
        else:
            entries.append({"role": _ROLES[letter], "content": "Hello."})
    return body(path, entries)


def with_schema(path, schema):
    """The second of two tools has this schema for its argument `x`."""
    schemas = {"first": {"type": "string", "pattern": "^a$"}, "second": schema}
    key = "input_schema" if path == MESSAGES else "parameters"
    tools = [{"name": name, key: {"type": "object", "properties": {"x": x}}} for name, x in schemas.items()]
    if path == RESPONSES:
        tools = [{"type": "function", **tool} for tool in tools]
    elif path != MESSAGES:
        tools = [{"type": "function", "function": tool} for tool in tools]
    return body(path, [user("Hello.")], tools=tools)


def refused(path, request, message, status=400, stack=None, **fields):
    made = exchange(request, {"error": {"message": message}}, path=path, status=status, **fields)
    return classify_exchange(made, STACK_RULES, stack).verdict
