"""Resident memory with many streams at once, and over a long recording: python -m benchmarks.memory"""

import argparse
import resource
from contextlib import ExitStack

from benchmarks import traffic
from benchmarks.contenders import Contender, print_table, started
from tests.support.sockets import connect
from turntap.index.open_store import open_store

HEADINGS = ["proxy, MB", "indexer, MB", "classifier, MB", "all, MB"]
SHORT_EPISODE = traffic.SMALL._replace(turns=5, result=100)
READINGS = 10


def megabytes(turntap: Contender, field: str) -> list[str]:
    turntap.settle()
    sizes = turntap.megabytes(field)
    return [f"{size:.0f}" for size in (*sizes, sum(sizes))]


def check_stored(turntap: Contender, sent: int) -> None:
    with open_store(turntap.database, print) as store:
        if (stored := store.totals("r").turns) != sent:
            raise RuntimeError(f"turntap stored {stored} turns of {sent}.")


def many_streams(upstream: int) -> None:
    """The upstream ends no stream until all of them are open and nearly whole."""
    shape = traffic.AGENT._replace(turns=1, earlier=50, manner="together")
    with started("turntap", upstream) as turntap, ExitStack() as stack:
        clients = [stack.enter_context(connect(turntap.port)) for _ in range(traffic.STREAMS_AT_ONCE)]
        requests = [next(traffic.episode(shape, seed)) for seed in range(len(clients))]
        for client, request in zip(clients, requests, strict=True):
            client.send(request)
        for client in clients:
            traffic.read_reply(client)
        row = [f"{len(clients):,}", *megabytes(turntap, "VmHWM")]
        check_stored(turntap, len(clients))
    title = (
        f"Peak memory with streams open at once, each after a request of {len(requests[0]) / 1000:.0f} KB."
    )
    print_table(title, ["streams", *HEADINGS], [row])


def long_recording(upstream: int, turns: int) -> None:
    rows, sent = [], 0
    with started("turntap", upstream) as turntap, connect(turntap.port) as client:
        for reading in range(1, READINGS + 1):
            while sent < turns * reading // READINGS:
                for request in traffic.episode(SHORT_EPISODE, seed=sent):
                    client.send(request)
                    traffic.read_reply(client)
                    sent += 1
            rows.append([f"{sent:,}", *megabytes(turntap, "VmRSS")])
        check_stored(turntap, sent)
    print_table("Memory over one recording of short episodes, all different.", ["turns", *HEADINGS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000)
    turns = parser.parse_args().turns
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with traffic.upstream() as upstream:
        many_streams(upstream)
        long_recording(upstream, turns)


if __name__ == "__main__":
    main()
