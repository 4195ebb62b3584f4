"""What each proxy adds to a turn, in processor time and in latency: python -m benchmarks.proxy

benchmarks/proxy_peers.sh installs the other proxies. One client sends one turn at a time on a kept connection.
Each round takes the proxies in a new order, and a figure is the median over rounds; p99 is over all turns.
Processor time is that of the whole process tree until it falls quiet, plus an even share of its shutdown.
With --repair, it measures what that flag costs instead: see benchmarks/repair.py.
"""

import argparse
import math
import random
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks import repair, traffic
from benchmarks.contenders import BASELINE, PROGRAMS, Contender, print_table, started
from tests.support.sockets import connect
from turntap.index.open_store import open_store

LOADS = {  # the shape, and the episodes in a round
    "Small: a 1 KB request and a JSON reply": (traffic.SMALL, 1500),
    "Agent: a history of about 100 KB, and 200 events with no pause": (traffic.AGENT, 4),
    "Paced: the same with pauses, so that each event is read alone": (
        traffic.AGENT._replace(manner="paced"),
        1,
    ),
}
ROUND_LIMIT = 2.5  # seconds, after which a slow proxy is sent no more of the load


class Round(NamedTuple):
    processor: float  # seconds a turn, as are the others
    latencies: list[float]
    first_bytes: list[float]


def measure(port: int, contender: Contender | None, requests: list[bytes], limit: float) -> Round:
    latencies, first_bytes = [], []
    before = contender.processor_time() if contender else 0.0
    deadline = time.perf_counter() + limit
    with connect(port) as client:
        for request in requests:
            if (sent := time.perf_counter()) > deadline:
                break
            client.send(request)
            first_bytes.append(traffic.read_reply(client)[1] - sent)
            latencies.append(time.perf_counter() - sent)
    if contender is None:
        return Round(0.0, latencies, first_bytes)
    contender.settle()
    return Round((contender.processor_time() - before) / len(latencies), latencies, first_bytes)


def row(name: str, rounds: list[Round], direct: list[Round], shutdown: float) -> list[str]:
    pairs = list(zip(rounds, direct, strict=True))
    latencies = [latency for each in rounds for latency in each.latencies]
    processor = sorted(each.processor + shutdown for each in rounds)
    figures = (
        median(median(each.latencies) for each in rounds),
        median(median(ours.latencies) - median(base.latencies) for ours, base in pairs),
        median(median(each.first_bytes) for each in rounds),
        quantiles(latencies, n=100, method="inclusive")[98],
    )
    spread = f"{median(processor) * 1000:.2f} ({processor[0] * 1000:.2f} to {processor[-1] * 1000:.2f})"
    used = "" if name == "direct" else spread
    return [name, used, *(f"{figure * 1000:.2f}" for figure in figures), f"{len(latencies):,}"]


def check_recording(turntap: Contender, sent: int) -> None:
    """The figures count only if every turn was classified and stored by turntap's own processes."""
    if list(turntap.database.parent.glob("*-spool")):
        raise RuntimeError("turntap left work undone.")
    with open_store(turntap.database, print) as store:
        if (stored := sum(turn.valid is True for turn in store.turns())) != sent:
            raise RuntimeError(f"turntap stored {stored} valid calls of {sent}.")


def compare(names: list[str], rounds: int, baseline: Path | None) -> None:
    noise = random.Random(0)
    results: dict[tuple[str, str], list[Round]] = defaultdict(list)
    turns: dict[str, int] = defaultdict(int)
    with ExitStack() as stack:
        upstream = stack.enter_context(traffic.upstream())
        contenders = {name: stack.enter_context(started(name, upstream)) for name in names}
        if baseline:
            contenders[BASELINE] = stack.enter_context(started("turntap", upstream, baseline.absolute()))
            names = list(contenders)
        warm_up = [*traffic.episode(traffic.SMALL, 0), *traffic.episode(traffic.AGENT._replace(turns=3), 0)]
        for each in contenders.values():
            measure(each.port, each, warm_up, math.inf)
        for number in range(rounds):
            print(f"Round {number + 1} of {rounds}", file=sys.stderr)
            for title, (shape, count) in LOADS.items():
                seeds = [noise.getrandbits(60) for _ in range(count)]
                requests = [request for seed in seeds for request in traffic.episode(shape, seed)]
                for name in noise.sample(["direct", *names], len(names) + 1):
                    contender = contenders.get(name)
                    result = measure(
                        contender.port if contender else upstream, contender, requests, ROUND_LIMIT
                    )
                    results[title, name].append(result)
                    turns[name] += len(result.latencies)
        shutdown = {name: each.stop() / turns[name] for name, each in contenders.items()}
        for name in contenders.keys() & {"turntap", "turntap --repair"}:
            check_recording(contenders[name], turns[name] + len(warm_up))

    headings = ["", "processor time (range)", "median latency", "added", "first byte", "p99", "turns"]
    for title in LOADS:
        direct = results[title, "direct"]
        rows = [
            row(name, results[title, name], direct, shutdown.get(name, 0.0)) for name in ["direct", *names]
        ]
        print_table(f"{title}. Milliseconds a turn.", headings, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=list(PROGRAMS), default=list(PROGRAMS))
    parser.add_argument(
        "--baseline", type=Path, help="another checkout of turntap, to measure in the same run"
    )
    parser.add_argument("--repair", action="store_true", help="measure only what --repair costs")
    options = parser.parse_args()
    if options.repair:
        repair.measure(options.rounds)
        return
    if options.baseline and not (options.baseline / "turntap" / "__main__.py").is_file():
        parser.error(f"{options.baseline} is not a checkout of turntap")
    for name in options.only:
        if not PROGRAMS[name]:
            print(f"{name} is not installed, and is left out. See benchmarks/proxy_peers.sh.")
    compare([name for name in options.only if PROGRAMS[name]], options.rounds, options.baseline)


if __name__ == "__main__":
    main()
