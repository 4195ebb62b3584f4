"""Replay through Ray against the local engine, with an upstream that answers at once.

Usage: python -m benchmarks.cluster [TURNS]

The nodes share this machine, so the rate is a floor. The driver's processor time says what it could feed.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.classify import small_turns
from benchmarks.contenders import print_table
from benchmarks.replay import instant_upstream, recorded, replay
from tests.replay.engines.ray.nodes import LOOPBACK, ray_cluster
from tests.support.episodes import episode
from turntap.wire.exchange import Exchange

TURNS = 12_000
NODES = 2
ON_EACH_NODE = 2
LONG = 100


def long_turns(turns: int) -> Iterator[Exchange]:
    for number in range(turns // LONG):
        yield from episode("bench", LONG, seed=number)


LOADS = {"3 turns of 1 KB": small_turns, f"{LONG} turns, growing 1 KB a turn": long_turns}


def measure(url: str, address: str, folder: Path, turns: int) -> Iterator[list[str]]:
    engines = {"local": ((), NODES * ON_EACH_NODE), "Ray": (("--ray", address), ON_EACH_NODE)}
    for load, exchanges in LOADS.items():
        for size in (turns // 4, turns):
            db = recorded(folder / f"{exchanges.__name__}-{size}.db", exchanges(size))
            for engine, (flags, concurrency) in engines.items():
                cost = replay(db, url, engine, *flags, concurrency=concurrency)
                rate, each = size / cost.seconds, 1000 * cost.processor_seconds / size
                yield [load, f"{size:,}", engine, f"{rate:,.0f}", f"{each:.2f}", f"{cost.peak_mb:.0f}"]


def main() -> None:
    turns = int(sys.argv[1]) if sys.argv[1:] else TURNS
    if turns <= 0 or turns % (4 * 3 * LONG):
        sys.exit(f"Give a multiple of {4 * 3 * LONG}, so that every episode is whole.")
    os.environ.update(LOOPBACK)
    with instant_upstream() as url, ray_cluster() as cluster, TemporaryDirectory() as folder:
        for node in [cluster.add() for _ in range(NODES)]:
            node.wait_until_up()
        rows = list(measure(url, cluster.head.address, Path(folder), turns))
    headings = ["episodes", "turns", "engine", "turns a second", "driver's ms a turn", "driver's MB"]
    print_table(f"{NODES * ON_EACH_NODE} in flight, start-up included", headings, rows)


if __name__ == "__main__":
    main()
