"""Compare wordings for the text channel on a real model.

Usage: python benchmarks/wordings.py http://127.0.0.1:8080 MODEL [WORDING...]

A case passes when the reply holds exactly the expected calls or, where none is expected, prose with the
expected word in it. Every case offers the same tools, so that the server can reuse the prompt's start.
"""

import json
import sys
from dataclasses import replace
from urllib.request import Request, urlopen

from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import TextChannel
from turntap.channels.rewriting import rewrite_request
from turntap.channels.wording import Wording
from turntap.wire.apis import read_reply, read_request
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.types import Api

OURS = Wording()
WORDINGS = {
    "ours": OURS,
    "next_step": replace(
        OURS,
        after_results="If a step of my request is still left, call its tool. "
        "If not, tell me the answer in plain words.",
    ),
    "schemas": replace(OURS, tools=OURS.tools.replace("{tools}", "{schemas}")),
    "untagged": replace(
        OURS,
        tools="You answer by calling functions. These are your tools:\n\n{tools}",
        text_calls="If a tool fits the request, reply with the call and no other text, in exactly this form:\n"
        '<tool_call>[{"name": "tool_name", "arguments": {"argument_name": "value"}}]</tool_call>',
        text_answer="If no tool fits, answer in plain words.",
    ),
}


def tool(name, description, required, **properties):
    parameters = {"type": "object", "properties": properties, "required": required}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOLS = [
    tool(
        "get_weather",
        "Get the current weather in a city.",
        ["city"],
        city={"type": "string", "description": "The city's name"},
    ),
    tool(
        "convert",
        "Convert money between currencies.",
        ["amount", "to"],
        amount={"type": "number", "description": "The sum in US dollars"},
        to={"type": "string", "enum": ["EUR", "JPY"]},
    ),
    tool("read_file", "Read a text file.", ["path"], path={"type": "string"}),
]


def asks(question):
    return [{"role": "user", "content": question}]


def after(question, name, arguments, result):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    answer = {"role": "tool", "tool_call_id": "1", "content": result}
    return [*asks(question), {"role": "assistant", "tool_calls": [call]}, answer]


OSLO, LIMA = ("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Lima"})
EUROS, NOTES = ("convert", {"amount": 40, "to": "EUR"}), ("read_file", {"path": "notes.txt"})
CASES = [
    (asks("What is the weather in Oslo?"), [OSLO]),
    (after("What is the weather in Oslo?", *OSLO, '{"celsius": 7, "sky": "rain"}'), "7"),
    (asks("How much is 40 dollars in euros?"), [EUROS]),
    (after("How much is 40 dollars in euros?", *EUROS, "36.8"), "36.8"),
    (asks("Show me what is in notes.txt"), [NOTES]),
    (after("Show me what is in notes.txt", *NOTES, "Buy oat milk."), "oat milk"),
    (asks("Do I need an umbrella in Lima today?"), [LIMA]),
    (asks("Get the weather in Oslo and in Lima."), [OSLO, LIMA]),
    (asks("Change $15 to yen."), [("convert", {"amount": 15, "to": "JPY"})]),
    (
        after("Read notes.txt, then get the weather in the city that it names.", *NOTES, "Next stop: Lima"),
        [LIMA],
    ),
    (asks("Who wrote Hamlet?"), "Shakespeare"),
]


def reply_to(url, model, wording, messages):
    body = {"model": model, "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 64}
    sent = rewrite_request(
        read_request(Api.CHAT, json.dumps(body).encode()), TextChannel(), RewriteOptions(wording=wording)
    )
    with urlopen(
        Request(f"{url}/v1/chat/completions", sent.body, {"Content-Type": "application/json"})
    ) as got:
        return read_reply(Api.CHAT, got.read())


def passes(text, expected):
    found = read_text_calls(
        text, {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
    )
    if isinstance(expected, str):
        return not (found.calls or found.broken) and expected in found.prose
    return [(call.name, call.arguments) for call in found.calls] == expected


def main(url, model, *names):
    for name in names or WORDINGS:
        calls, answers, tokens = [], [], None
        for messages, expected in CASES:
            reply = reply_to(url, model, WORDINGS[name], messages)
            passed, tokens = passes(reply.text, expected), tokens or reply.prompt_tokens
            (answers if isinstance(expected, str) else calls).append(passed)
            print(f"  {'pass' if passed else 'FAIL'} {reply.text!r}", file=sys.stderr, flush=True)
        print(
            f"{name}: calls {sum(calls)}/{len(calls)}, answers {sum(answers)}/{len(answers)}, "
            f"{tokens} prompt tokens",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
