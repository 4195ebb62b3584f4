"""What --repair costs: python -m benchmarks.proxy --repair

First, the first byte of a healthy agent turn, with and without the flag. The proxies take each turn in a random
order, and "added" is the median of the differences. Second, the longest wait of a healthy stream, whose server
sends an event every millisecond, while the same proxy hands over a call of 1 MB that another reply left in text.
"""

import math
import multiprocessing
import random
import re
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from statistics import median, quantiles

import orjson

from benchmarks import traffic
from benchmarks.contenders import print_table, started
from tests.support.replies import answering, asking, encoded, sse, user
from tests.support.replies import chunk as delta
from tests.support.sockets import STREAM_HEAD, Message, Peer, ask, chunk, connect, request, response

PLAIN, REPAIR = "turntap", "turntap --repair"
HEALTHY_LOADS = {
    f"first token after {traffic.PREFILL * 1000:g} ms": traffic.AGENT._replace(manner="prefill"),
    "the whole reply at once": traffic.AGENT,
}
LARGE_LOADS = {  # the model's name, which tells the server what to do, and whether the reply is streamed
    "call in text, streamed": ("in-text", True),
    "call in text, whole": ("in-text", False),
    "tools in the prompt, streamed": ("no-tools", True),
    "tools in the prompt, whole": ("no-tools", False),
}
_CALL_SIZE = 1 << 20
_TOKEN_SIZE = 16  # characters in each event of the large call
_TICK = 0.001
_MAX_TICKS = 60_000
_SENT_AT = re.compile(rb"at (\d+\.\d+) ")
_WRITE_FILE = {
    "type": "function",
    "function": {"name": "write_file", "parameters": {"properties": {"content": {"type": "string"}}}},
}


@cache
def _large_content() -> str:
    return traffic.source_of(random.Random(0), _CALL_SIZE).replace("tool_call", "")


@cache
def _large_reply(streamed: bool) -> bytes:
    call = orjson.dumps({"name": "write_file", "arguments": {"content": _large_content()}}).decode()
    text = f"<tool_call>\n{call}\n</tool_call>"
    if not streamed:
        return response(encoded(answering(text)))
    events = [delta(content=text[at : at + _TOKEN_SIZE]) for at in range(0, len(text), _TOKEN_SIZE)]
    pieces = [*(sse(event, done=False) for event in events), sse(delta("stop")), b""]
    return STREAM_HEAD + b"".join(map(chunk, pieces))


def _reply(sent: Message, peer: Peer) -> None:
    body = orjson.loads(sent.body) if 0 < len(sent.body) < 10_000 else {}
    if body.get("model") == "ticker":
        peer.send(STREAM_HEAD)
        for _ in range(_MAX_TICKS):  # until the client leaves
            peer.send(chunk(sse(delta(content=f"at {time.monotonic():.6f} "), done=False)))
            time.sleep(_TICK)
    elif body.get("model") == "no-tools" and "tools" in body:
        peer.send(response(encoded({"error": "no-tools does not support tools"}), "400 Bad Request"))
    elif body.get("model") in ("in-text", "no-tools"):
        peer.send(_large_reply(body["stream"]))
    else:
        traffic.answer_step(sent, peer)


def first_bytes(ports: dict[str, int], shape: traffic.Shape, rounds: int) -> dict[str, list[float]]:
    noise, seconds = random.Random(0), defaultdict(list)
    with ExitStack() as stack:
        clients = {name: stack.enter_context(connect(port)) for name, port in ports.items()}
        for seed in range(rounds):
            for turn in traffic.episode(shape, seed):
                for name in noise.sample(list(clients), len(clients)):
                    time.sleep(0.02)  # an agent runs its tool, and the last proxy's indexer finishes
                    began = time.perf_counter()
                    clients[name].send(turn)
                    seconds[name].append(traffic.read_reply(clients[name])[1] - began)
    return seconds


def _ask_for_large_call(port: int, model: str, streamed: bool, repaired: bool) -> None:
    got = ask(
        port, request(encoded(asking(user("Write."), tools=[_WRITE_FILE], model=model, stream=streamed)))
    )
    if repaired and (b'"tool_calls":[{' not in got.body or len(got.body) < _CALL_SIZE):
        raise RuntimeError(f"The call was not handed over: {got.body[:300]!r}")


def longest_wait(port: int, model: str, streamed: bool, *, repaired: bool) -> float:
    """Return the longest that an event of a healthy stream took, from its server to its client."""
    other = multiprocessing.Process(target=_ask_for_large_call, args=(port, model, streamed, repaired))
    longest, until = 0.0, math.inf
    with connect(port) as client:
        client.send(request(encoded(asking(model="ticker", stream=True))))
        client.read_head()
        other.start()
        began = time.monotonic()
        while (now := time.monotonic()) < until:
            sent_at = [float(each) for each in _SENT_AT.findall(client.read_chunk())]
            if sent_at and sent_at[0] > began:  # starting the process paused this one
                longest = max(longest, time.monotonic() - sent_at[0])
            if until == math.inf and not other.is_alive():
                until = now + 0.1  # the proxy may still be at work
    if other.exitcode:
        raise RuntimeError("The large reply failed.")
    return longest


def measure(rounds: int) -> None:
    for streamed in (False, True):
        _large_reply(streamed)  # before the server is forked, which would otherwise pause to write it
    with ExitStack() as stack:
        upstream = stack.enter_context(traffic.upstream(_reply))
        proxies = {name: stack.enter_context(started(name, upstream)) for name in (PLAIN, REPAIR)}
        ports = {name: each.port for name, each in proxies.items()}
        first_bytes(ports, traffic.AGENT._replace(turns=5), 1)
        rows = []
        for title, shape in HEALTHY_LOADS.items():
            seconds = first_bytes(ports, shape, rounds)
            added = [ours - base for ours, base in zip(seconds[REPAIR], seconds[PLAIN], strict=True)]
            figures = (
                median(seconds[PLAIN]),
                median(seconds[REPAIR]),
                median(added),
                quantiles(added, n=10)[8],
            )
            rows.append([title, *(f"{each * 1000:.2f}" for each in figures), str(len(added))])
        headings = ["server", "without", "with `--repair`", "added", "added, p90", "turns"]
        print_table("The first byte of a healthy agent turn. Milliseconds.", headings, rows)

        rows = []
        for title, (model, streamed) in LARGE_LOADS.items():
            waits = defaultdict(list)
            for _ in range(rounds):
                for name, proxy in proxies.items():
                    # Without the flag, the same reply only passes through.
                    asked = model if name == REPAIR else "in-text"
                    waits[name].append(longest_wait(proxy.port, asked, streamed, repaired=name == REPAIR))
                    proxy.settle()
            figures = (max(waits[PLAIN]), median(waits[REPAIR]), max(waits[REPAIR]))
            rows.append([title, *(f"{each * 1000:.1f}" for each in figures)])
        headings = ["reply of 1 MB", "without, worst round", "with `--repair`, median", "worst round"]
        print_table("The longest wait of another stream. Milliseconds.", headings, rows)
