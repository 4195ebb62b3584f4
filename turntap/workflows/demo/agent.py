"""The harness of the demo: a small assistant that sends `tools`, as any OpenAI client does."""

import orjson

from turntap.http.client import Client
from turntap.stacks.send import send_exchange
from turntap.stacks.upstream import parse_url
from turntap.wire.apis import PATHS
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Json

MODEL = "smol-1.7b"
TASKS = (
    "What is the weather in Lisbon?",
    "Do I need an umbrella in Bergen today?",
    "How warm is it in Nairobi right now?",
    "Set a timer for 12 minutes.",
    "The pasta needs 9 minutes. Time it for me.",
    "Start a timer for half an hour.",
    "Convert 250 USD to EUR.",
    "How much is 80 GBP in JPY?",
    "Add oat milk to my shopping list.",
    "We are out of coffee, put it on the list.",
)
_DEADLINE = 600.0


def _tool(name: str, description: str, **types: str) -> Json:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOLS = (
    _tool("get_weather", "Get the current weather in a city.", city="string"),
    _tool("set_timer", "Start a kitchen timer.", minutes="integer"),
    _tool(
        "convert_currency",
        "Convert money between currencies.",
        amount="number",
        source="string",
        target="string",
    ),
    _tool("add_to_list", "Add an item to the shopping list.", item="string"),
)


async def attempt_tasks(base_url: str) -> None:
    """An episode for each task. Each ends at its first reply, since a refusal leaves nothing to go on from."""
    client = Client(parse_url(base_url))
    try:
        for task in TASKS:
            messages = [{"role": "user", "content": task}]
            body = {"model": MODEL, "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 80}
            headers = [("Content-Type", "application/json")]
            asked = Exchange(path=PATHS[Api.CHAT], request_headers=headers, request_body=orjson.dumps(body))
            await send_exchange(client, asked, _DEADLINE)
    finally:
        client.close()
