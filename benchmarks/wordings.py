"""Compare wordings for the text channel on a real model, by tasks of up to two calls.

Usage: python benchmarks/wordings.py http://127.0.0.1:8080 MODEL [WORDING...] [--tasks held-out]

A task is completed when the model makes each call that it needs, once and no other, and then answers with the
expected word. Requests and replies go through the channel's own code. `native` sends the `tools` field, for reference.
"""

import argparse
import json
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product
from urllib.request import Request, urlopen

from wording_tasks import TASK_SETS

from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import CHANNELS
from turntap.channels.response_translator import ResponseTranslator
from turntap.channels.rewriting import rewrite_request
from turntap.channels.wording import Wording
from turntap.wire.apis import read_reply, read_request
from turntap.wire.tools import chat_call
from turntap.wire.types import Api

LIST = Wording(
    tools="You have access to the following tools:\n<tools>\n{tools}\n</tools>",
    text_calls="To use tools, reply with a JSON list of calls, strictly in this format and with no other text:\n"
    '<tool_call>[{"name": "tool_name", "arguments": {"argument_name": "value"}}]</tool_call>',
    text_answer="If no tool is needed, answer in plain words.",
    calls="<tool_call>[{calls}]</tool_call>",
    result="<tool_response>\n{result}\n</tool_response>",
)
ASKS_FOR_ANSWER = replace(
    LIST,
    result="The tool {name} returned:\n{result}",
    after_results="If that is enough, tell me the answer in plain words.",
)
WORDINGS = {
    "native": None,
    "default": RewriteOptions(),
    "one_call": RewriteOptions(one_call=True),
    "untagged": RewriteOptions(untagged=True),
    "list": RewriteOptions(wording=LIST),
    "asks_for_answer": RewriteOptions(wording=ASKS_FOR_ANSWER),
}


def post(url, body):
    with urlopen(Request(f"{url}/v1/chat/completions", body, {"Content-Type": "application/json"})) as got:
        return got.read()


def reply_to(url, body, wording):
    """Return the reply as a harness would get it."""
    encoded = json.dumps(body).encode()
    if wording is None:
        return read_reply(Api.CHAT, post(url, encoded))
    request, channel = read_request(Api.CHAT, encoded), CHANNELS["text"]
    sent = rewrite_request(request, channel, wording).body
    translator = ResponseTranslator(request, channel, Api.CHAT, sent, str(len(body["messages"])))
    translator.begin(200, [])
    translator.feed(post(url, sent))
    translator.end(whole=True)
    return translator.reply


def play(url, task_set, wording, settings, task):
    """Return whether the model completes the task."""
    messages = [{"role": "system", "content": task_set.system}] if task_set.system else []
    messages.append({"role": "user", "content": task.question})
    left = {identify(step): step.result for step in task.steps}
    while (reply := reply_to(url, settings | {"messages": messages, "tools": task_set.tools}, wording)).calls:
        calls = [chat_call(call, f"call_{len(messages)}_{at}") for at, call in enumerate(reply.calls)]
        messages.append({"role": "assistant", "content": reply.text, "tool_calls": calls})
        for call, written in zip(map(identify, reply.calls), calls, strict=True):
            if call not in left:
                return fail(task, f"called {call}")
            messages.append({"role": "tool", "tool_call_id": written["id"], "content": left.pop(call)})
    is_answer = task.word.lower() in reply.text.lower() and '"arguments"' not in reply.text
    return (is_answer and not left) or fail(task, f"with {len(left)} calls left, answered {reply.text!r}")


def fail(task, why):
    print(f"  {task.question[:30]}: {why}", file=sys.stderr, flush=True)
    return False


def identify(call):
    return f"{call.name}({json.dumps(call.arguments, sort_keys=True).lower()})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("wordings", nargs="*", metavar="WORDING", help=f"of: {', '.join(WORDINGS)}")
    parser.add_argument("--native-model", metavar="MODEL", help="for `native`, where MODEL refuses tools")
    parser.add_argument("--tasks", choices=TASK_SETS, default="choosing")
    parser.add_argument(
        "--samples", type=int, metavar="N", help="play each task N times, at the server's temperature"
    )
    options = parser.parse_args()
    if unknown := set(options.wordings) - set(WORDINGS):
        parser.error(f"there is no wording {min(unknown)}. Use one of: {', '.join(WORDINGS)}.")
    task_set = TASK_SETS[options.tasks]
    samplings = [{"seed": seed + 1} for seed in range(options.samples or 0)] or [{"temperature": 0}]
    for name in options.wordings or WORDINGS:
        model = options.model if WORDINGS[name] else options.native_model or options.model
        by_calls = defaultdict(list)
        for task, sampling in product(task_set.tasks, samplings):
            settings = {"model": model, "max_tokens": 60} | sampling
            by_calls[len(task.steps)].append(play(options.url, task_set, WORDINGS[name], settings, task))
        scores = (f"{calls} calls {sum(each)}/{len(each)}" for calls, each in by_calls.items())
        print(f"{name}: {', '.join(scores)}", flush=True)


if __name__ == "__main__":
    main()
