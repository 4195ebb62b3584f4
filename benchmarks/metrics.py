"""What --metrics-port adds to a small turn, also while it is scraped: python -m benchmarks.metrics

Each proxy has first seen 200 model names, so a scrape is as long as labels allow for one verdict. Another process
scrapes. A figure is the median over rounds, which take the proxies in a new order; p99 is over all turns.
"""

import argparse
import math
import multiprocessing
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median, quantiles

from benchmarks import traffic
from benchmarks.contenders import print_table, started
from benchmarks.proxy import ROUND_LIMIT, Round, measure
from tests.support.scraping import scrape
from tests.support.sockets import ask, free_port, request

PLAIN = "without the flag"
PAUSES = {PLAIN: None, "not scraped": None, "scraped each second": 1.0, "scraped with no pause": 0.0}
TURNS = 1500


def scrape_for_a_round(port: int, pause: float) -> None:
    deadline = time.monotonic() + ROUND_LIMIT
    while time.monotonic() < deadline:
        ask(port, request(None, "/metrics", method="GET"))
        time.sleep(pause)


@contextmanager
def scraping(port: int, pause: float | None) -> Iterator[None]:
    if pause is None:
        yield
        return
    process = multiprocessing.Process(target=scrape_for_a_round, args=(port, pause))
    process.start()
    yield
    process.join()


def small_turns(noise: random.Random, count: int) -> list[bytes]:
    return [each for _ in range(count) for each in traffic.episode(traffic.SMALL, noise.getrandbits(60))]


def with_model(turn: bytes, model: str) -> bytes:
    return request(turn.partition(b"\r\n\r\n")[2].replace(b'"model":"m"', f'"model":"{model}"'.encode()))


def figures(rounds: list[Round]) -> list[float]:
    latencies = [latency for each in rounds for latency in each.latencies]
    middle = median(median(each.latencies) for each in rounds)
    return [median(each.processor for each in rounds), middle, quantiles(latencies, n=100)[98]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, noise = parser.parse_args().rounds, random.Random(0)
    results: dict[str, list[Round]] = defaultdict(list)
    with ExitStack() as stack:
        upstream, ports, proxies = stack.enter_context(traffic.upstream()), {}, {}
        names = [with_model(turn, f"model-{number}") for number, turn in enumerate(small_turns(noise, 200))]
        for name in PAUSES:
            ports[name] = free_port()
            flags = ["--quiet"] if name == PLAIN else ["--quiet", "--metrics-port", str(ports[name])]
            proxies[name] = proxy = stack.enter_context(started("turntap", upstream, flags=flags))
            measure(proxy.port, proxy, names, math.inf)
        for _ in range(rounds):
            turns = small_turns(noise, TURNS)
            for name in noise.sample(list(PAUSES), len(PAUSES)):
                with scraping(ports[name], PAUSES[name]):
                    results[name].append(measure(proxies[name].port, proxies[name], turns, ROUND_LIMIT))
        for name in PAUSES.keys() - {PLAIN}:
            proxies[name].settle()
            found = scrape(f"http://127.0.0.1:{ports[name]}")
            sent = len(names) + sum(len(each.latencies) for each in results[name])
            if (counted := found.total("turns_total") + found.total("unsettled_turns")) != sent:
                raise RuntimeError(f"{counted} turns were counted, of {sent}.")

    base, rows = figures(results[PLAIN]), []
    for name in PAUSES:
        pairs = zip(figures(results[name]), base, strict=True)
        rows.append([name, *(f"{ours * 1000:.2f} ({ours / plain:.2f}x)" for ours, plain in pairs)])
    title = f"Milliseconds a turn. A scrape has {len(found.samples):,} samples."
    print_table(title, ["", "processor time", "median latency", "p99"], rows)


if __name__ == "__main__":
    main()
