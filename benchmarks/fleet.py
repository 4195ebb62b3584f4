"""An evaluation fleet's traffic, a night at a time: agents are recorded, and then replayed on another server.

Episodes average five turns. Half have one or two, and one in a thousand has over a hundred. 64 run at once, with no
labels, so all their links are inferred. They share 8 system prompts and 3 catalogues, and their SDK retries.
"""

import heapq
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import orjson

from benchmarks.traffic import source_of, tool_named, words_of
from turntap.classify.stack_info import StackInfo
from turntap.store.recorder import Recorder
from turntap.store.runs import arm_name
from turntap.wire.exchange import Exchange

RECORDING, REPLAY = "nightly", "candidate"

_AT_ONCE = 64
_LONGEST = 200
_MODELS = ("qwen3-8b", "qwen3-32b")
_STACKS = {
    "http://old:8000": StackInfo(name="vllm", version="0.10.2", tool_parser="hermes", context_size=32768),
    "http://new:8000": StackInfo(name="vllm", version="0.11.0", tool_parser="hermes", context_size=32768),
}
_OLD, _NEW = _STACKS
_TOOLS = [
    f"{verb}_{noun}" for verb in ("read", "write", "find") for noun in ("file", "test", "note", "issue")
]
_HEADERS = [("Content-Type", "application/json"), ("User-Agent", "OpenAI/Python 2.0.0")]

# By weight. A turn that is not an episode's last must give the agent something to go on with.
_MIDWAY = {"call": 870, "parallel": 60, "missing_argument": 30, "unknown_tool": 10, "text_call": 30}
_LAST = {"prose": 860, "call": 40, "text_call": 30, "empty": 30, "overflow": 25, "crash": 15}
_REPLAYED = _MIDWAY | {"prose": 180, "empty": 5, "crash": 3}
_BUSY = 0.02  # of attempts
_ERRORS = {
    "busy": (503, "The server is overloaded."),
    "crash": (500, "Failed to parse tool call arguments as JSON: parse error at line 1"),
    "overflow": (
        400,
        "This model's maximum context length is 32768 tokens. However, you requested {} tokens.",
    ),
}


@dataclass
class _Agent:
    name: int
    model: str
    tools: int
    stream: bool
    history: bytes
    turns_left: int
    episode: str = ""


class Fleet:
    def __init__(self, seed: int = 0) -> None:
        self.turns = self.episodes = self.retries = 0  # of the recording
        self._noise = random.Random(seed)
        self._clock = 1.79e9

    def introduce(self, recorder: Recorder) -> None:
        recorder.start_run(RECORDING)
        recorder.start_run(REPLAY, "replay")
        for upstream, stack in _STACKS.items():
            for model in _MODELS:
                recorder.write_lookup(f"{upstream} {model}", upstream, model, self._clock, stack)

    def night(self, turns: int) -> Iterator[Exchange]:
        """That many turns, and their replay, in the order in which they end."""
        recorded, sources = [], []
        free = [(self._clock, name) for name in range(_AT_ONCE)]
        while turns:
            now, name = heapq.heappop(free)
            agent = self._new_agent(name, turns)
            turns -= agent.turns_left
            while agent.turns_left:
                attempts = self._turn(agent, now)
                recorded += attempts
                sources.append((attempts[0], replace(agent)))
                now = attempts[-1].ended + self._noise.uniform(0.05, 2)
            heapq.heappush(free, (now, name))
        yield from sorted(recorded, key=lambda exchange: exchange.ended)
        self._clock = max(free)[0]
        replayed = [self._replay(*source) for source in sorted(sources, key=lambda source: source[0].started)]
        yield from sorted(replayed, key=lambda exchange: exchange.ended)
        self._clock += 3600

    def _new_agent(self, name: int, most: int) -> _Agent:
        noise = self._noise
        length = min(1 + int(noise.lognormvariate(0.7, 1.23)), _LONGEST, most)
        self.turns, self.episodes = self.turns + length, self.episodes + 1
        prompt = noise.randrange(8)
        task = orjson.dumps({"role": "user", "content": f"Task {self.episodes}.{self._prose(40)}"})
        history = _system_prompt(prompt) + b"," + task
        return _Agent(name, noise.choice(_MODELS), 4 * (1 + prompt % 3), prompt < 2, history, length)

    def _turn(self, agent: _Agent, now: float) -> list[Exchange]:
        agent.turns_left -= 1
        what = self._draw(_MIDWAY if agent.turns_left else _LAST)
        body = b'{"model":"%b","stream":%b,"messages":[%b],"tools":%b}' % (
            *(agent.model.encode(), orjson.dumps(agent.stream)),
            *(agent.history, _catalogue(agent.tools)),
        )
        busy = sum(self._noise.random() < _BUSY / (1 + 4 * at) for at in range(2))
        attempts: list[Exchange] = []
        for count, happens in enumerate([what] * 3 if what == "crash" else ["busy"] * busy + [what]):
            exchange, message = self._exchange(agent, _OLD, body, happens, now)
            exchange.request_headers = [*_HEADERS, ("X-Stainless-Retry-Count", str(count))]
            attempts.append(exchange)
            now = exchange.ended + 0.5
        self.retries += len(attempts) - 1
        agent.episode = agent.episode or attempts[0].id
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": source_of(self._noise, self._length(250))}
            for call in message.get("tool_calls", ())
        ] or [{"role": "user", "content": "Use the tools' own format, please."}]
        agent.history += b"," + orjson.dumps([message, *results])[1:-1]
        return attempts

    def _replay(self, source: Exchange, agent: _Agent) -> Exchange:
        self._clock += 0.05
        exchange, _ = self._exchange(agent, _NEW, source.request_body, self._draw(_REPLAYED), self._clock)
        exchange.run, exchange.channel, exchange.arm = REPLAY, "native", arm_name(_NEW, agent.model, "native")
        exchange.source_turn, exchange.episode_label, exchange.repeat = source.id, agent.episode, 1
        return exchange

    def _exchange(
        self, agent: _Agent, upstream: str, body: bytes, what: str, now: float
    ) -> tuple[Exchange, dict[str, Any]]:
        noise, message = self._noise, self._message(agent, what)
        status, kind, took = 200, "application/json", noise.lognormvariate(0.7, 0.6)
        if what in _ERRORS:
            status, error = _ERRORS[what]
            reply, took = (
                orjson.dumps({"error": {"message": error.format(noise.randrange(32769, 40000))}}),
                0.02,
            )
        elif agent.stream:
            reply, kind = self._stream(agent, message, len(body) // 4), "text/event-stream"
        else:
            reply = self._document(agent, "message", message, _finish(message), len(body) // 4)
        exchange = Exchange(
            id=noise.randbytes(10).hex(),
            run=RECORDING,
            upstream=upstream,
            lookup=f"{upstream} {agent.model}",
            connection=f"fleet.{agent.name}",
            path="/v1/chat/completions",
            request_headers=_HEADERS,
            request_body=body,
            status=status,
            response_headers=[("server", "uvicorn"), ("content-type", kind)],
            response_body=reply,
            started=now,
            first_byte=now + (took / 8 if agent.stream else took),
            last_byte=now + took,
            ended=now + took,
        )
        return exchange, message

    def _message(self, agent: _Agent, what: str) -> dict[str, Any]:
        noise = self._noise
        if what in ("prose", "empty", *_ERRORS):
            return {"role": "assistant", "content": f"Done.{self._prose(40)}" if what == "prose" else ""}
        calls = []
        for _ in range(noise.randint(2, 4) if what == "parallel" else 1):
            name = (
                f"run_{noise.randrange(5000)}"
                if what == "unknown_tool"
                else noise.choice(_TOOLS[: agent.tools])
            )
            path = {} if what == "missing_argument" else {"path": f"src/{noise.randrange(9999)}.py"}
            calls.append({"name": name, "arguments": path | {"line": noise.randrange(999)}})
        if what == "text_call":
            return {
                "role": "assistant",
                "content": f"<tool_call>{orjson.dumps(calls[0]).decode()}</tool_call>",
            }
        functions = [call | {"arguments": orjson.dumps(call["arguments"]).decode()} for call in calls]
        listed = [
            {"index": at, "id": f"call_{noise.randbytes(12).hex()}", "type": "function", "function": function}
            for at, function in enumerate(functions)
        ]
        return {"role": "assistant", "content": None, "tool_calls": listed}

    def _stream(self, agent: _Agent, message: dict[str, Any], prompt_tokens: int) -> bytes:
        text = message["content"] or ""
        deltas = [{"role": "assistant"}, *({"content": text[at : at + 16]} for at in range(0, len(text), 16))]
        deltas += [{"tool_calls": [call]} for call in message.get("tool_calls", ())]
        events = [self._document(agent, "delta", delta, None, 0) for delta in deltas]
        events += [self._document(agent, "delta", {}, _finish(message), prompt_tokens), b"[DONE]"]
        return b"".join(b"data: %b\n\n" % event for event in events)

    def _document(
        self, agent: _Agent, field: str, said: dict[str, Any], finish: str | None, prompt: int
    ) -> bytes:
        usage = {"usage": {"prompt_tokens": prompt, "completion_tokens": self._length(30)}} if finish else {}
        choices = [{"index": 0, field: said, "finish_reason": finish}]
        return orjson.dumps(
            {"id": f"chatcmpl-{self.turns:032x}", "model": agent.model, "choices": choices} | usage
        )

    def _draw(self, weights: dict[str, int]) -> str:
        return self._noise.choices(list(weights), list(weights.values()))[0]

    def _length(self, median: int) -> int:
        return 1 + int(median * self._noise.lognormvariate(0, 0.8))

    def _prose(self, words: int) -> str:
        return "".join(words_of(self._noise, self._length(words)))


def _finish(message: dict[str, Any]) -> str:
    return "tool_calls" if "tool_calls" in message else "stop"


@cache
def _system_prompt(number: int) -> bytes:
    text = "".join(words_of(random.Random(number), 100 + 60 * number))
    return orjson.dumps({"role": "system", "content": text})


@cache
def _catalogue(size: int) -> bytes:
    return orjson.dumps([tool_named(name) for name in _TOOLS[:size]])
