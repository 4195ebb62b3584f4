"""One question with one tool, in the words of each API."""

import json

from tests.support import sdks

PLAIN, WITH_TOOLS = "smol-135m", "smol-135m-tools"
GRANITE, GRANITE_WITH_TOOLS = "granite-350m", "granite-350m-tools"
CALL = ("get_weather", {"city": "Paris"})
# The smallest model makes no call unaided, but it surely continues a pattern.
EXAMPLES = ("Rome", "Oslo", "Lima", "Cairo", "Tokyo", "Madrid")

_NAME = {"name": "get_weather", "description": "Current weather in a city."}
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_FUNCTION = _NAME | {"parameters": _SCHEMA}
_TOOLS = [{"type": "function", "function": _FUNCTION}]


def _history(examples, answer):
    def question(city):
        return {"role": "user", "content": f"What is the weather in {city}?"}

    pairs = ((question(city), answer(f"call_{city}", {"city": city})) for city in examples)
    return [*(message for pair in pairs for message in pair), question("Paris")]


def _chat(examples, limit):
    def answer(call_id, arguments):
        function = {"name": "get_weather", "arguments": json.dumps(arguments)}
        return {
            "role": "assistant",
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        }

    return {"messages": _history(examples, answer), "tools": _TOOLS, "temperature": 0, "max_tokens": limit}


def _responses(examples, limit):
    def answer(call_id, arguments):
        return {
            "type": "function_call",
            "call_id": call_id,
            "name": "get_weather",
            "arguments": json.dumps(arguments),
        }

    tools = [{"type": "function"} | _FUNCTION]
    return {"input": _history(examples, answer), "tools": tools, "temperature": 0, "max_output_tokens": limit}


def _messages(examples, limit):
    def answer(call_id, arguments):
        block = {"type": "tool_use", "id": call_id, "name": "get_weather", "input": arguments}
        return {"role": "assistant", "content": [block]}

    tools = [_NAME | {"input_schema": _SCHEMA}]
    return {"messages": _history(examples, answer), "tools": tools, "temperature": 0, "max_tokens": limit}


def _ollama_chat(examples, limit):
    def answer(_, arguments):
        return {
            "role": "assistant",
            "tool_calls": [{"function": {"name": "get_weather", "arguments": arguments}}],
        }

    options = {"temperature": 0, "num_predict": limit}
    return {"messages": _history(examples, answer), "tools": _TOOLS, "options": options}


_BODIES = {
    sdks.chat: _chat,
    sdks.responses: _responses,
    sdks.messages: _messages,
    sdks.ollama_chat: _ollama_chat,
}
OLLAMA_SDKS = list(_BODIES)
LLAMA_CPP_SDKS = [sdks.chat, sdks.responses, sdks.messages]


def body_for(sdk, model=PLAIN, *, stream=False, examples=()):
    return {"model": model, "stream": stream} | _BODIES[sdk](examples, 48 if examples else 8)


def ask_weather(sdk, url, model=PLAIN, **options):
    return sdk(url, body_for(sdk, model, **options))
