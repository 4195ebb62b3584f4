"""A harness and a server for tests of `turntap study`."""

import json
import os
import sys
from pathlib import Path

from tests.support.replies import answering, encoded, tool_call
from tests.support.sockets import response
from turntap.index.open_store import open_store

# It sends its task as the prompt, runs any call, and succeeds if the answer is "right".
HARNESS = """
import http.client, json, os, sys
task = os.environ["TURNTAP_TASK"]
print(task, os.environ["TURNTAP_REPEAT"], os.environ.get("TURNTAP_MODEL"))
tools = [{"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}]
messages = [{"role": "user", "content": task}]
while True:
    connection = http.client.HTTPConnection(os.environ["OLLAMA_HOST"][7:])
    body = json.dumps({"model": "own", "messages": messages, "tools": tools})
    connection.request("POST", "/v1/chat/completions", body, {"X-Turntap-Run": "elsewhere"})
    message = json.load(connection.getresponse())["choices"][0]["message"]
    if not message.get("tool_calls") or task == "quit":
        sys.exit(message["content"] != "right")
    messages += [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "21"}]
"""
PYTHON = [sys.executable, "-I", "-S", "-u", "-X", "utf8"]
COMMAND = [*PYTHON, "-c", HARNESS]


def asked_task(request):
    return next(each["content"] for each in json.loads(request.body)["messages"] if each["role"] == "user")


def answer_by_task(request, peer):
    """Do as the task says. Any other task is answered rightly."""
    if request.path.endswith("/models"):
        return peer.send(response(encoded({"data": [{"id": "only"}]})))
    if not request.path.endswith("/chat/completions"):
        return peer.send(response(b"{}", "404 Not Found"))
    task = asked_task(request)
    if task == "hang":
        return peer.wait_closed()
    if task == "refuse":
        return peer.send(response(encoded({"error": {"message": "No."}}), "400 Bad Request"))
    if task in ("loop", "quit"):
        return peer.send(response(encoded(answering(None, tool_call()))))
    return peer.send(response(encoded(answering("wrong" if task == "wrong" else "right"))))


def task_flags(*tasks):
    return [word for task in tasks for word in ("--task", task)]


def stored_results(db):
    with open_store(db, print) as store:
        return store.task_results([], with_output=True)


def is_running(pid):
    """Whether a process exists, and is no zombie."""
    try:
        os.kill(pid, 0)
        return sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False
