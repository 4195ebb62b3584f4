"""How fast turns are read, classified and linked, and that the time is linear in a reply's length.

Usage: python -m benchmarks.classify
"""

import gc
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson

from turntap.classify.linking.link_index import MemoryLinkIndex
from turntap.classify.linking.linker import extract_link_input, link_attempt
from turntap.classify.turn.classifier import classify_exchange
from turntap.index.open_store import open_store
from turntap.stacks.registry import STACK_RULES
from turntap.store.recorder import Recorder, new_id
from turntap.store.store import prepare_database
from turntap.wire.exchange import Exchange

TURNS = 12_000
ROUNDS = 5
WORDS = ["the", "of", "weather", "rain", "plan", "river", "museum", "ticket", "late", "train", "north"]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "get_weather", "description": "The forecast.", "parameters": SCHEMA},
    }
]
JUNK = {
    "unclosed braces": "{",
    "unclosed markers": "<tool_call>",
    "open objects": '{"name": "a", "arguments": ',
}


def exchange_of(messages: list[dict], message: dict, at: float) -> Exchange:
    finish = "tool_calls" if "tool_calls" in message else "stop"
    reply = {"id": new_id(), "choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    return Exchange(
        id=new_id(),
        run="bench",
        path="/v1/chat/completions",
        request_headers=[("Content-Type", "application/json"), ("X-Stainless-Retry-Count", "0")],
        request_body=orjson.dumps({"model": "m", "messages": messages, "tools": TOOLS}),
        status=200,
        response_body=orjson.dumps(reply | {"usage": {"prompt_tokens": 300, "completion_tokens": 20}}),
        started=at,
        ended=at + 0.5,
    )


def small_turns(turns: int) -> Iterator[Exchange]:
    """Episodes of three turns, about 1 KB each: a native call, a call left in text, and an answer."""
    draw = random.Random(0)
    system = {"role": "system", "content": " ".join(draw.choices(WORDS, k=50))}
    for episode in range(turns // 3):
        arguments = orjson.dumps({"city": f"Town {episode}"}).decode()
        call = {
            "id": f"call_{new_id()}",
            "type": "function",
            "function": {"name": "get_weather", "arguments": arguments},
        }
        replies = [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {
                "role": "assistant",
                "content": f'<tool_call>{{"name": "get_weather", "arguments": {arguments}}}</tool_call>',
            },
            {"role": "assistant", "content": " ".join(draw.choices(WORDS, k=20)) + "."},
        ]
        messages = [system, {"role": "user", "content": " ".join(draw.choices(WORDS, k=25)) + "?"}]
        for step, reply in enumerate(replies):
            yield exchange_of(messages, reply, 3 * episode + step)
            messages = [*messages, reply, {"role": "tool", "tool_call_id": call["id"], "content": "Rain."}]


def seconds(work: Callable[[], object]) -> float:
    start = processor_time()
    work()
    return processor_time() - start


def processor_time() -> float:
    """Count the children that have ended too, since the indexer classifies in one."""
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


def in_memory(exchanges: list[Exchange]) -> None:
    index = MemoryLinkIndex()
    link_inputs = (extract_link_input(each, classify_exchange(each, STACK_RULES)) for each in exchanges)
    episodes = {link_attempt(index, seq, each).turn.episode for seq, each in enumerate(link_inputs, 1)}
    assert len(episodes) == len(exchanges) // 3


def into_sqlite(exchanges: list[Exchange]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "turntap.db"
        prepare_database(db)
        with Recorder(db, print) as recorder:
            for each in exchanges:
                recorder.write_exchange(each)
        with open_store(db, print) as store:
            assert store.totals("bench") == (len(exchanges) // 3, len(exchanges))


def only_parse(exchanges: list[Exchange]) -> None:
    for each in exchanges:
        orjson.loads(each.request_body), orjson.loads(each.response_body)


def main() -> None:
    gc.set_threshold(50_000)  # as in the indexing process
    exchanges = list(small_turns(TURNS))
    works = {
        "orjson alone": only_parse,
        "read, classify and link": in_memory,
        "also spool and store": into_sqlite,
    }
    best = dict.fromkeys(works, float("inf"))
    for _ in range(ROUNDS):
        for name, work in works.items():
            best[name] = min(best[name], seconds(lambda work=work: work(exchanges)))
    print("| small turns | a second, on one core | times orjson alone |\n|---|--:|--:|")
    for name, took in best.items():
        print(f"| {name} | {TURNS / took:,.0f} | {took / best['orjson alone']:.0f} |")

    print("\n| a reply of | 1 MB | 5 MB | ratio | outcome |\n|---|--:|--:|--:|---|")
    for name, unit in JUNK.items():
        replies = [
            {"role": "assistant", "content": unit * (size // len(unit))} for size in (10**6, 5 * 10**6)
        ]
        turns = [exchange_of([{"role": "user", "content": "Hi"}], reply, 0) for reply in replies]
        small, large = (
            min(seconds(lambda turn=turn: classify_exchange(turn, STACK_RULES)) for _ in range(3))
            for turn in turns
        )
        verdict = classify_exchange(turns[1], STACK_RULES).verdict
        outcome = verdict.outcome + (f" ({verdict.cause})" if verdict.cause else "")
        print(f"| {name} | {small * 1000:.0f} ms | {large * 1000:.0f} ms | {large / small:.1f} | {outcome} |")


if __name__ == "__main__":
    main()
