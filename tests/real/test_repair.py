"""--repair on real Ollama, with a model for which it refuses tools."""

import json

import anthropic
import openai
import pytest

from tests.real.weather import GRANITE
from tests.support.servers import serving

pytestmark = pytest.mark.stacks

TASK = "Read notes.txt, then get the weather in the city that it names."
TOOLS = {  # the description, the one parameter, and the result
    "read_file": ("Read a text file.", "path", "Next stop: Lima"),
    "get_weather": ("Get the current weather in a city.", "city", "It is foggy, at 17 degrees."),
}
MAX_TURNS = 4


def schema_of(parameter):
    return {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}


def solve_with_openai(url):
    tools = [
        {
            "type": "function",
            "function": {"name": name, "description": text, "parameters": schema_of(parameter)},
        }
        for name, (text, parameter, _) in TOOLS.items()
    ]
    history, calls = [{"role": "user", "content": TASK}], []
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0) as client:
        for _ in range(MAX_TURNS):
            reply = client.chat.completions.create(
                model=GRANITE, messages=history, tools=tools, temperature=0, max_tokens=64
            )
            history.append(message := reply.choices[0].message)
            if not message.tool_calls:
                break
            for call in message.tool_calls:
                calls.append((call.function.name, json.loads(call.function.arguments)))
                history.append({"role": "tool", "tool_call_id": call.id, "content": TOOLS[calls[-1][0]][2]})
    return calls, message.content or ""


def solve_with_anthropic(url):
    tools = [
        {"name": name, "description": text, "input_schema": schema_of(parameter)}
        for name, (text, parameter, _) in TOOLS.items()
    ]
    history, calls = [{"role": "user", "content": TASK}], []
    with anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0) as client:
        for _ in range(MAX_TURNS):
            with client.messages.stream(
                model=GRANITE, messages=history, tools=tools, max_tokens=64, extra_body={"temperature": 0}
            ) as stream:
                blocks = stream.get_final_message().content
            if not (made := [block for block in blocks if block.type == "tool_use"]):
                break
            calls += [(call.name, call.input) for call in made]
            results = [
                {"type": "tool_result", "tool_use_id": call.id, "content": TOOLS[call.name][2]}
                for call in made
            ]
            history += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    return calls, "".join(block.text for block in blocks if block.type == "text")


@pytest.mark.parametrize(("solve", "identify"), [(solve_with_openai, True), (solve_with_anthropic, False)])
def test_a_task_of_two_steps_completes(granite_ollama, db, turns, solve, identify):
    with serving(granite_ollama, db, "--repair", identify=identify) as proxy:
        calls, answer = solve(proxy.url)
    assert calls == [("read_file", {"path": "notes.txt"}), ("get_weather", {"city": "Lima"})]
    assert "17" in answer
    found = turns()
    assert all("tools_in_prompt" in turn["live_repairs"] for turn in found)
    # The refusal is remembered. On a busy machine the second turn may still take one more request.
    assert [turn["attempts"] for turn in found] in ([2, 1, 1], [2, 2, 1])
