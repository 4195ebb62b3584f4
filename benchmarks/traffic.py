"""An agent's traffic, and a server that answers it at once.

Prose comes from Python's reference manual and tool results from its library's source, so that nothing
compresses better than real text does. A reply is a function of the mark that ends the request's last message.
"""

import itertools
import multiprocessing
import random
import re
import secrets
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import formatdate
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import orjson

from tests.support.servers import ScriptedUpstream
from tests.support.sockets import Message, Peer, chunk, request, response

STREAMS_AT_ONCE = 1000
PREFILL = 0.02  # seconds. No model reads an agent's request that fast
API_KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM insists on a strong one

_WORDS = [f" {word}" for word in " ".join(topics.values()).split()]
_SOURCE = "".join(
    path.read_text("utf-8", "replace") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
)
_MARK = re.compile(rb"<step (\d+) (\d+) (\w+)>")
_PAUSE = 0.0003
_TOOL_NAMES = ("read_file", "write_file", "search", "list_folder", "run_tests", "shell")
_SDK_HEADERS = (
    *("Accept: application/json", "Content-Type: application/json", "User-Agent: OpenAI/Python 2.0.0"),
    *(
        "X-Stainless-Lang: python",
        "X-Stainless-OS: Linux",
        "X-Stainless-Arch: x64",
        "X-Stainless-Async: false",
    ),
    *(
        "X-Stainless-Retry-Count: 0",
        "X-Stainless-Read-Timeout: 600",
        f"Authorization: Bearer {API_KEY}",
    ),
)
_STREAM_HEADERS = ("Content-Type: text/event-stream", "Transfer-Encoding: chunked")
_clock = itertools.count(int(time.time()), 3)  # no two replies of a real episode bear the same time
_all_streaming = threading.Barrier(STREAMS_AT_ONCE)

Handler = Callable[[Message, Peer], None]


class Shape(NamedTuple):
    turns: int
    tools: int
    words: int  # in each reply; a stream has an event for each, and four more
    result: int  # characters in each tool result
    # whole; burst, an event a write; paced, with pauses; prefill, paced and late to begin; or together, waiting for
    # other streams
    manner: str
    earlier: int = 0  # steps in the history before the first turn


SMALL = Shape(turns=1, tools=1, words=20, result=0, manner="whole")
AGENT = Shape(turns=40, tools=6, words=196, result=300, manner="burst", earlier=38)


def words_of(noise: random.Random, count: int) -> list[str]:
    start = noise.randrange(len(_WORDS) - count)
    return _WORDS[start : start + count]


def source_of(noise: random.Random, length: int) -> str:
    start = noise.randrange(len(_SOURCE) - length)
    return _SOURCE[start : start + length]


@cache
def tool_named(name: str) -> dict[str, Any]:
    noise = random.Random(name)
    properties = {
        field: {"type": kind, "description": "".join(words_of(noise, 6))}
        for field, kind in (("path", "string"), ("line", "integer"))
    }
    parameters = {"type": "object", "properties": properties, "required": ["path"]}
    function = {"name": name, "description": "".join(words_of(noise, 15)), "parameters": parameters}
    return {"type": "function", "function": function}


def _answer(step: int, words: int) -> tuple[list[str], dict[str, Any]]:
    noise = random.Random(step)
    arguments = orjson.dumps(
        {"path": f"src/{noise.randrange(999)}.py", "line": noise.randrange(999)}
    ).decode()
    function = {"name": _TOOL_NAMES[0], "arguments": arguments}
    return words_of(noise, words), {
        "id": f"call_{noise.randbytes(12).hex()}",
        "type": "function",
        "function": function,
    }


def episode(shape: Shape, seed: int) -> Iterator[bytes]:
    """Its requests, ready to send."""
    noise, tools = random.Random(seed), [tool_named(name) for name in _TOOL_NAMES[: shape.tools]]
    history: list[dict[str, Any]] = [
        {"role": "system", "content": "".join(words_of(random.Random(0), 20 * shape.tools))}
    ]
    latest = {"role": "user", "content": "".join(words_of(noise, 40))}
    for number in range(shape.earlier + shape.turns):
        step = noise.getrandbits(40)
        latest["content"] += f"<step {step} {shape.words} {shape.manner}>"
        history.append(latest)
        if number >= shape.earlier:
            body = {"messages": history, "model": "m", "stream": shape.manner != "whole", "tools": tools}
            yield request(orjson.dumps(body), headers=_SDK_HEADERS)
        words, call = _answer(step, shape.words)
        history.append({"role": "assistant", "content": "".join(words), "tool_calls": [call]})
        latest = {"role": "tool", "tool_call_id": call["id"], "content": source_of(noise, shape.result)}


def answer_step(sent: Message, peer: Peer) -> None:
    mark = _MARK.match(sent.body, max(sent.body.rfind(b"<step "), 0))
    if not mark:
        return peer.send(response(b"{}", "404 Not Found"))
    words, call = _answer(int(mark[1]), int(mark[2]))
    usage = {"prompt_tokens": len(sent.body) // 4, "completion_tokens": len(words)}
    now = next(_clock)
    common = {"id": f"chatcmpl-{random.randbytes(16).hex()}", "created": now, "model": "m"}
    date = f"Date: {formatdate(now, usegmt=True)}"
    if mark[3] == b"whole":
        message = {"role": "assistant", "content": "".join(words), "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        body = orjson.dumps(common | {"object": "chat.completion", "choices": [choice], "usage": usage})
        return peer.send(response(body, headers=["Content-Type: application/json", date]))

    def event(delta: dict[str, Any], finish: str | None = None, **more: Any) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        document = {**common, "object": "chat.completion.chunk", "choices": choices, **more}
        return chunk(b"data: %b\n\n" % orjson.dumps(document))

    opening = response(None, headers=[*_STREAM_HEADERS, date]) + event({"role": "assistant"})
    if mark[3] == b"prefill":  # the stacks send the role with the first token
        time.sleep(PREFILL)
        opening += event({"content": words.pop(0)})
    peer.send(opening)
    for word in words:
        if mark[3] in (b"paced", b"prefill"):
            time.sleep(_PAUSE)
        peer.send(event({"content": word}))
    if mark[3] == b"together":
        _all_streaming.wait(120)
    peer.send(event({"tool_calls": [call | {"index": 0}]}))
    peer.send(event({}, "tool_calls", usage=usage))
    return peer.send(chunk(b"data: [DONE]\n\n") + chunk(b""))


def _serve(ports: Any, reply: Handler) -> None:
    def reply_and_forget(sent: Message, peer: Peer) -> None:
        server.requests.clear()
        reply(sent, peer)
        sent.body = b""

    with ScriptedUpstream(reply_and_forget) as server:
        ports.put(server.port)
        threading.Event().wait()


@contextmanager
def upstream(reply: Handler = answer_step) -> Iterator[int]:
    """Gives the port of a server in a process of its own."""
    ports = multiprocessing.SimpleQueue()
    process = multiprocessing.Process(target=_serve, args=(ports, reply))
    process.start()
    try:
        yield ports.get()
    finally:
        process.kill()
        process.join()


def read_reply(client: Peer) -> tuple[bytes, float]:
    """The body, and when its first piece came. Raises unless it is the call that was expected."""
    reply = client.read_head()
    first = client.read_chunk() if reply.header("transfer-encoding") else b""
    first_at = time.perf_counter()
    body = first + client.read_body(reply).body
    if reply.status != 200 or _TOOL_NAMES[0].encode() not in body:
        raise RuntimeError(f"A wrong reply: {reply.first_line} {body[:300]!r}")
    return body, first_at
