"""Each API's requests as chat completions, and what the translation loses."""

from tests.support.replies import WEATHER, encoded, tool_call, user
from turntap.wire.apis import APIS, read_request
from turntap.wire.types import Api

SCHEMA = {"type": "object"}
FUNCTION = WEATHER["function"]
SYSTEM = {"role": "system", "content": "Be brief."}
CALLED = {"role": "assistant", "content": "", "tool_calls": [tool_call()]}
RESULT = {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"}


def translated(api, **body):
    return APIS[api].to_chat(read_request(api, encoded(body)))


def image_part(url):
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}


def test_a_responses_request_is_translated():
    body, lost = translated(
        Api.RESPONSES,
        instructions="Be brief.",
        input=[
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}, {"type": "input_file"}]},
            {"type": "function_call", "call_id": "call_1", **tool_call()["function"]},
            {"type": "function_call_output", "call_id": "call_1", "output": "Sunny"},
        ],
        tools=[{"type": "function", "strict": True, **FUNCTION}, {"type": "web_search"}],
        tool_choice={"type": "function", "name": "get_weather"},
        text={"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}},
        reasoning={"effort": "low"},
        max_output_tokens=9,
        top_k=3,
        store=False,
        truncation="auto",
        stream=True,
    )
    assert body == {
        "messages": [SYSTEM, user("Hi"), CALLED, RESULT],
        "tools": [{"type": "function", "function": FUNCTION | {"strict": True}}],
        "tool_choice": {"type": "function", "function": {"name": "get_weather"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        "reasoning_effort": "low",
        "max_tokens": 9,
        "top_k": 3,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert lost == ["truncation", "the built-in tool web_search", "input_file content"]


def test_a_messages_request_is_translated():
    image = {"type": "image", "source": {"media_type": "image/png", "data": "AA"}}
    result = {
        "type": "tool_result",
        "tool_use_id": "call_1",
        "content": [{"type": "text", "text": "Sunny"}, image],
    }
    use = {"type": "tool_use", "id": "call_1", "name": "get_weather", "input": {"city": "Paris"}}
    body, lost = translated(
        Api.MESSAGES,
        system="Be brief.",
        messages=[user("Hi"), {"role": "assistant", "content": [use]}, user([result, {"type": "document"}])],
        tools=[
            {
                "name": "get_weather",
                "description": FUNCTION["description"],
                "input_schema": FUNCTION["parameters"],
            }
        ],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        thinking={"type": "enabled", "budget_tokens": 1024},
        stop_sequences=["END"],
        max_tokens=9,
    )
    assert body == {
        "messages": [SYSTEM, user("Hi"), CALLED, RESULT, image_part("data:image/png;base64,AA")],
        "tools": [WEATHER],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "chat_template_kwargs": {"enable_thinking": True},
        "stop": ["END"],
        "max_tokens": 9,
        "stream": False,
    }
    assert lost == ["thinking.budget_tokens", "document content"]


def test_an_ollama_chat_request_is_translated():
    call = {"function": {"name": "get_weather", "arguments": {}}}
    results = [{"role": "tool", "content": "Sunny"}] * 2
    body, lost = translated(
        Api.OLLAMA_CHAT,
        messages=[
            {"role": "user", "images": ["/9j/AA"]},
            {"role": "assistant", "tool_calls": [call] * 2},
            *results,
        ],
        options={"temperature": 0, "num_predict": -1, "num_ctx": 9, "stop": ["x"], "repeat_penalty": 1.1},
        format="json",
        keep_alive=0,
        stream=False,
    )
    shown, called, *answers = body.pop("messages")
    assert shown == image_part("data:image/jpeg;base64,/9j/AA")
    ids = [each["id"] for each in called["tool_calls"]]
    assert ids == [each["tool_call_id"] for each in answers] == ["call00000", "call00001"]
    assert body == {
        "temperature": 0,
        "stop": ["x"],
        "repetition_penalty": 1.1,
        "repeat_penalty": 1.1,
        "response_format": {"type": "json_object"},
        "stream": False,
    }
    assert lost == ["options.num_ctx"]


def test_an_ollama_generate_request_is_translated():
    body, lost = translated(Api.OLLAMA_GENERATE, system="Be brief.", prompt="Hi", raw=True, stream=False)
    assert (body, lost) == ({"messages": [SYSTEM, user("Hi")], "stream": False}, ["raw"])
