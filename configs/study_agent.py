"""A small harness for `turntap study`: turntap study --matrix configs/study.toml

It plays the task that $TURNTAP_TASK names, with $TURNTAP_REPEAT as its seed, and exits with 0 only if the task
succeeded. Each task takes two calls, and the second needs the result of the first. It needs no package.
"""

import json
import os
import re
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

ORDERS = {"Ana": 17, "Ben": 42, "Chen": 58, "Dara": 93}
PRICES = {17: 250, 42: 64, 58: 310, 93: 75}
SYSTEM = "Call one tool at a time. Answer in five words or fewer."

# Each task's question, the number that its answer must give, and the orders that must be cancelled afterwards.
TASKS = {
    "price-ana": ("Find Ana's order, then get its price.", 250, set()),
    "price-ben": ("Look up the order of Ben. What is its price?", 64, set()),
    "price-chen": ("What is the price of Chen's order?", 310, set()),
    "price-dara": ("Find the order of Dara, and tell me its price.", 75, set()),
    "cancel-ana": ("Find Ana's order, then cancel it.", None, {17}),
    "cancel-ben": ("Look up the order of Ben, and cancel it.", None, {42}),
    "cancel-chen": ("Cancel Chen's order.", None, {58}),
    "cancel-dara": ("Dara wants to cancel. Find her order first.", None, {93}),
}


def tool(name: str, description: str, argument: str, kind: str) -> dict:
    parameters = {"type": "object", "properties": {argument: {"type": kind}}, "required": [argument]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool("find_order", "Find a customer's order_id.", "customer", "string"),
    tool("get_price", "Get an order's price.", "order_id", "integer"),
    tool("cancel", "Cancel an order.", "order_id", "integer"),
]


def execute(call: dict, cancelled: set[int]) -> dict:
    """Run one call, and return its result for the model."""
    try:
        name, arguments = call["name"], json.loads(call["arguments"])
        if name == "find_order":
            return {"order_id": ORDERS[arguments["customer"]]}
        order = arguments["order_id"]
        if name == "get_price":
            return {"price": PRICES[order]}
        if name == "cancel" and order in PRICES:
            cancelled.add(order)
            return {"cancelled": True}
    except (KeyError, TypeError, ValueError):
        pass
    return {"error": "not found"}


def ask(messages: list[dict]) -> dict:
    """Return the model's next message."""
    body = {
        "model": os.environ.get("TURNTAP_MODEL", "granite-350m"),
        "messages": messages,
        "tools": TOOLS,
        "seed": int(os.environ["TURNTAP_REPEAT"]),
        "temperature": 0.3,
        "max_tokens": 48,
    }
    key = os.environ.get("OPENAI_API_KEY", "none")
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    try:
        with urlopen(Request(url, json.dumps(body).encode(), headers)) as reply:
            return json.load(reply)["choices"][0]["message"]
    except HTTPError as error:  # also how --max-turns ends an episode
        sys.exit(f"Status {error.code}: {error.read().decode()}")


def play(question: str, number: int | None, to_cancel: set[int]) -> bool:
    """Let the model work until it answers. Return whether the task succeeded."""
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    cancelled: set[int] = set()
    while (reply := ask(messages)).get("tool_calls"):
        calls = reply["tool_calls"]
        messages.append({"role": "assistant", "content": reply.get("content") or "", "tool_calls": calls})
        for call in calls:
            result = json.dumps(execute(call["function"], cancelled))
            print(f"{call['function']['name']}({call['function']['arguments']}) -> {result}")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    answer = reply.get("content") or ""
    print(answer)
    return cancelled == to_cancel and (number is None or str(number) in re.findall(r"\d+", answer))


if __name__ == "__main__":
    sys.exit(0 if play(*TASKS[os.environ["TURNTAP_TASK"]]) else 1)
