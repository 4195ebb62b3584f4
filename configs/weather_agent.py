"""A small agent with one tool, for the manual's walk-through: python configs/weather_agent.py MODEL

It needs `pip install openai`. It takes its base URL from OPENAI_BASE_URL, which `turntap run` sets.
"""

import json
import sys

import openai

CITIES = ("Oslo", "Lima", "Cairo", "Tokyo", "Paris", "Nairobi", "Sydney", "Toronto")
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
GET_WEATHER = {
    "name": "get_weather",
    "description": "Get the current weather in a city.",
    "parameters": PARAMETERS,
}
MAX_TURNS = 3


def answer(client: openai.OpenAI, model: str, question: str) -> str:
    """Ask the model, run the tools that it calls, and return its answer."""
    messages = [{"role": "user", "content": question}]
    for _ in range(MAX_TURNS):
        completion = client.chat.completions.create(
            model=model,
            messages=messages,
            tools=[{"type": "function", "function": GET_WEATHER}],
            temperature=0,
            max_tokens=100,
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content or "(no answer)"
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            weather = json.dumps({"sky": "sunny", "celsius": 21})
            messages.append({"role": "tool", "tool_call_id": call.id, "content": weather})
    return "(no answer)"


def main(model: str) -> None:
    with openai.OpenAI(api_key="none") as client:
        for city in CITIES:
            try:
                print(f"{city}: {answer(client, model, f'What is the weather in {city}?')}", flush=True)
            except openai.APIError:  # as many harnesses do, it hides why
                print(f"{city}: (no answer)", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
