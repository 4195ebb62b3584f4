"""Replay against an asyncio loop over the openai SDK, with an upstream that answers at once.

Usage: python -m benchmarks.replay
"""

import asyncio
import multiprocessing
import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import openai
import orjson
import uvloop

from benchmarks.classify import small_turns
from benchmarks.contenders import print_table
from tests.support.servers import TURNTAP
from turntap.http.server import Server, ServerRequest
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder
from turntap.store.store import prepare_database
from turntap.wire.exchange import Exchange

TURNS = 12_000
LARGER = (60_000, 180_000)
CONCURRENCY = 32
ROUNDS = 3
REPLY = next(small_turns(3)).response_body


class Answering:
    def __init__(self, visit: ServerRequest) -> None:
        self.visit = visit

    def on_upload(self, data: bytes, *, last: bool) -> None:
        if last:
            self.visit.answer(200, [("Content-Type", "application/json")], REPLY)

    def on_disconnect(self, *, stopped: bool) -> None:
        pass


def serve(ports: "multiprocessing.SimpleQueue[int]") -> None:
    async def forever() -> None:
        ports.put(await Server(Answering).listen("127.0.0.1", 0))
        await asyncio.Event().wait()

    uvloop.run(forever())


@contextmanager
def instant_upstream() -> Iterator[str]:
    ports = multiprocessing.SimpleQueue()
    upstream = multiprocessing.Process(target=serve, args=(ports,))
    upstream.start()
    try:
        yield f"http://127.0.0.1:{ports.get()}"
    finally:
        upstream.kill()


def recorded(db: Path, exchanges: Iterable[Exchange]) -> Path:
    prepare_database(db)
    with Recorder(db, print) as recorder:
        for exchange in exchanges:
            recorder.write_exchange(exchange)
    with open_store(db, print):
        return db


class Cost(NamedTuple):
    seconds: float  # from the command's start until all is stored and summarised
    processor_seconds: float  # these two are of the command's own process
    peak_mb: float


def replay(db: Path, url: str, name: str, *flags: str, concurrency: int = CONCURRENCY) -> Cost:
    command = [*TURNTAP, "replay", "bench", "--to", url, "--as", name, "--concurrency", str(concurrency)]
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--db", db, *flags], stderr=subprocess.DEVNULL)
    peak = ticks = 0
    while process.poll() is None:  # getrusage would count what this process held when it forked
        with suppress(OSError, IndexError):
            peak = int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
            ticks = sum(
                map(int, Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13])
            )
        time.sleep(0.02)
    took = time.perf_counter() - start
    with open_store(db, print) as store:
        assert store.totals(name).turns == store.totals("bench").turns
    return Cost(took, ticks / os.sysconf("SC_CLK_TCK"), peak * 1024 / 1e6)


async def sdk_loop(url: str, bodies: list[dict]) -> float:
    """It stores nothing, and its start-up is not counted."""
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
        waiting = iter(bodies)

        async def work() -> None:
            for body in waiting:
                await client.chat.completions.create(**body)

        start = time.perf_counter()
        await asyncio.gather(*(work() for _ in range(CONCURRENCY)))
        return time.perf_counter() - start


def measure(url: str, folder: Path) -> None:
    db = recorded(folder / "small.db", small_turns(TURNS))
    bodies = [orjson.loads(exchange.request_body) for exchange in small_turns(TURNS // 5)]
    ours, theirs = [], []
    for number in range(ROUNDS):
        ours.append(replay(db, url, f"round{number}"))
        theirs.append(len(bodies) / asyncio.run(sdk_loop(url, bodies)))
    rate, sdk_rate = TURNS / median(cost.seconds for cost in ours), median(theirs)
    rows = [
        ["openai SDK loop", f"{sdk_rate:,.0f}", "1.0"],
        ["turntap replay", f"{rate:,.0f}", f"{rate / sdk_rate:.1f}"],
    ]
    print_table(
        f"{CONCURRENCY} in flight, median of {ROUNDS} rounds", ["", "requests a second", "ratio"], rows
    )
    peaks = {TURNS: ours[0].peak_mb} | {
        n: replay(recorded(folder / f"{n}.db", small_turns(n)), url, "large").peak_mb for n in LARGER
    }
    print_table("Peak memory", ["turns", "MB"], [[f"{n:,}", f"{peak:.0f}"] for n, peak in peaks.items()])


def main() -> None:
    with instant_upstream() as url, TemporaryDirectory() as folder:
        measure(url, Path(folder))


if __name__ == "__main__":
    main()
