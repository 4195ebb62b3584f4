"""What indexing costs for each byte sent, in an episode of 200 turns and in one of 2,000.

Usage: python -m benchmarks.long_episode

Each request repeats the whole history, so ten times the turns are about a hundred times the bytes.
"""

import gc
import random
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.contenders import print_table
from benchmarks.traffic import source_of, tool_named, words_of
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder, new_id
from turntap.wire.exchange import Exchange

SIZES = (200, 2000)
BATCH = 50  # turns spooled at a time, which bounds the memory
TOOLS = [tool_named(name) for name in ("read_file", "write_file", "search", "run_tests")]


def episode(turns: int) -> Iterator[Exchange]:
    noise = random.Random(0)
    messages = [{"role": role, "content": "".join(words_of(noise, 200))} for role in ("system", "user")]
    for step in range(turns):
        request = orjson.dumps({"model": "m", "messages": messages, "tools": TOOLS})
        function = {"name": "read_file", "arguments": f'{{"path": "src/{step}.py"}}'}
        call = {"id": f"call_{new_id()}", "type": "function", "function": function}
        message = {"role": "assistant", "content": "".join(words_of(noise, 10)), "tool_calls": [call]}
        reply = {
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": len(request) // 4, "completion_tokens": 31},
        }
        yield Exchange(
            id=new_id(),
            run="long",
            path="/v1/chat/completions",
            request_body=request,
            status=200,
            response_body=orjson.dumps(reply),
            started=step,
            ended=step + 0.5,
        )
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": source_of(noise, 300)}]


def index(turns: int) -> tuple[int, float]:
    """Return the bytes sent, and the seconds taken to read them from the spool, classify, link and store them."""
    sent, seconds, exchanges = 0, 0.0, episode(turns)
    with TemporaryDirectory() as folder:
        db = Path(folder) / "turntap.db"
        with open_store(db, print, create=True) as store, Recorder(db, print) as recorder:
            while batch := list(islice(exchanges, BATCH)):
                sent += sum(len(exchange.request_body) for exchange in batch)
                assert all(map(recorder.write_exchange, batch))
                start = time.perf_counter()  # by the clock, since a child process classifies
                store.catch_up()
                seconds += time.perf_counter() - start
            assert store.totals("long") == (1, turns)
    return sent, seconds


def main() -> None:
    gc.set_threshold(50_000)  # as in the indexing process
    index(BATCH)  # pays for the imports
    results = [min((index(turns) for _ in range(3)), key=lambda result: result[1]) for turns in SIZES]
    costs = [seconds / sent for sent, seconds in results]
    rows = [
        [f"{turns:,}", f"{sent / 1e6:,.0f}", f"{seconds:.2f}", f"{cost * 1e9:.1f}", f"{cost / costs[0]:.2f}"]
        for turns, (sent, seconds), cost in zip(SIZES, results, costs, strict=True)
    ]
    print_table("Indexing one episode", ["turns", "MB sent", "s", "ns a byte", "ratio"], rows)


if __name__ == "__main__":
    main()
