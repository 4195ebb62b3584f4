"""Small builders of requests, replies and exchanges, in the chat completions shape unless told otherwise."""

import json

from turntap.wire.exchange import Exchange

WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the weather forecast for a city",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
            "required": ["city"],
        },
    },
}
TAGGED_CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n</tool_call>'


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def user(text):
    return {"role": "user", "content": text}


def asking(*messages, tools=(WEATHER,), **fields):
    body = {"model": "m", "messages": list(messages) or [user("What is the weather in Paris?")], **fields}
    return {**body, "tools": list(tools)} if tools else body


def tool_call(arguments='{"city": "Paris"}', name="get_weather", call_id="call_1"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def answering(text=None, *calls, finish=None, tokens=None, reasoning=None, **fields):
    """`tokens` are those of the prompt and of the output."""
    message = {"role": "assistant", "content": text, "tool_calls": list(calls), "reasoning": reasoning}
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    usage = tokens and {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return {"id": "chatcmpl-1", "model": "m", "choices": [choice], "usage": usage, **fields}


def chunk(finish=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def sse(*events, done=True):
    return b"".join(b"data: %b\n\n" % encoded(event) for event in (*events, *[b"[DONE]"] * done))


def named_sse(*events):
    return b"".join(b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encoded(event)) for event in events)


def exchange(request=None, reply=b"", *, path="/v1/chat/completions", status=200, **fields):
    body = encoded(asking() if request is None else request)
    return Exchange(path=path, request_body=body, status=status, response_body=encoded(reply), **fields)
