"""Every command that reads a whole database, at 100,000 turns and at a million. Needs Linux, and 5 GB of disk.

Usage: python -m benchmarks.million [--turns N] [--keep FOLDER]

The traffic of `benchmarks.fleet` goes through a real recorder. Commands run as users run them, start-up included.
"""

import argparse
import gc
import os
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.request import urlopen

import orjson

from benchmarks.contenders import print_table
from benchmarks.fleet import RECORDING, REPLAY, Fleet
from tests.support.servers import TURNTAP, listening
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder

NIGHT = 10_000  # turns, half of them replayed
_fleet = Fleet()  # that of the recording process


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None  # the peak of the largest process


def record(db: Path, nights: int) -> float:
    """Return the seconds that spooling, classifying and storing a turn took, in the last nights."""
    gc.set_threshold(50_000)  # as in the indexing process
    costs = []
    with open_store(db, print, create=True) as store, Recorder(db, print) as recorder:
        _fleet.introduce(recorder)
        for _ in range(nights):
            exchanges = list(_fleet.night(NIGHT // 2))
            start = time.perf_counter()
            assert all(map(recorder.write_exchange, exchanges))
            store.catch_up()
            costs.append((time.perf_counter() - start) / NIGHT)
        assert store.totals(RECORDING) == store.totals(REPLAY) == (_fleet.episodes, _fleet.turns)
    print(
        f"{2 * _fleet.turns:,} turns, {_fleet.episodes:,} episodes a run, {db.stat().st_size / 1e6:,.0f} MB",
        flush=True,
    )
    return fmean(costs[-5:])


def run(db: Path, *arguments: object, first_line: bool = False, **options: Any) -> Cost:
    start = time.perf_counter()
    command = [*TURNTAP, *map(str, arguments), "--db", db]
    output = subprocess.PIPE if first_line else subprocess.DEVNULL
    with subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL, **options) as process:
        if first_line:
            assert process.stdout.readline()
            process.kill()
        _, status, usage = os.wait4(process.pid, 0)
    assert first_line or not status, command
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def reclassify(db: Path, **options: Any) -> Cost:
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE state SET value = 0 WHERE name = 'classifier'")
    return run(db, "runs", **options)


def page(db: Path, turn: str) -> Iterator[tuple[str, Cost]]:
    with listening("ui", "--port", 0, "--db", db) as viewer:

        def ask(*questions: str) -> Cost:
            start = time.perf_counter()
            for question in questions:
                with urlopen(f"{viewer.url}/api/{question}") as answer:
                    orjson.loads(answer.read())
            return Cost(time.perf_counter() - start)

        yield "the page: its first view", ask("version", "runs", f"episodes?run={RECORDING}")
        yield "the page: a turn", ask(*(f"{name}?id={turn}" for name in ("turn", "episode", "conversation")))
        yield "the page: a filter that finds nothing", ask(f"search?run={RECORDING}&tool=absent")
        yield "the page: a run's diagnoses and rates", ask(f"summary?run={RECORDING}")


def costs(db: Path) -> Iterator[tuple[str, Cost]]:
    def median_of_three(work: Callable[[], Cost]) -> Cost:
        return sorted(work() for _ in range(3))[1]

    with closing(sqlite3.connect(db)) as connection:
        (turn,) = connection.execute("SELECT source_turn FROM exchanges ORDER BY seq DESC").fetchone()
    for line in ("report", "report --by channel", "diagnose", f"compare {RECORDING} {REPLAY}", "runs"):
        yield f"`{line}`", median_of_three(lambda line=line: run(db, *line.split()))
    yield "`show`", median_of_three(lambda: run(db, "show", turn))
    yield from page(db, turn)
    for line in ("turns --format jsonl", "export"):
        yield f"`{line}`: the first line", run(db, *line.split(), first_line=True)
        yield f"`{line}`", run(db, *line.split())
    for line in ("report --by tool", "report --by episode --format jsonl"):
        yield f"`{line}`", run(db, *line.split())
    with TemporaryDirectory(dir=db.parent) as folder:
        yield "`export --format parquet`", run(db, "export", "--output", Path(folder) / "out.parquet")
        merged = Path(folder) / "merged.db"
        yield "`merge` into a new database", run(merged, "merge", db)
        yield "`prune` of the replay", run(merged, "prune", REPLAY)
    yield "classifying again", reclassify(db)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--turns", type=int, default=1_000_000)
    parser.add_argument("--keep", metavar="FOLDER", help="Leave the database there.")
    options = parser.parse_args()
    nights = options.turns // NIGHT
    found: dict[str, list[Cost]] = {}
    # A command's peak memory is never less than its parent's, so another process makes the traffic.
    with (
        nullcontext(options.keep) if options.keep else TemporaryDirectory() as folder,
        ProcessPoolExecutor(1) as maker,
    ):
        db = Path(folder) / "million.db"
        for more in (nights // 10, nights - nights // 10):
            per_turn = maker.submit(record, db, more).result()
            for name, cost in [("recording 1,000 turns", Cost(1000 * per_turn)), *costs(db)]:
                found.setdefault(name, []).append(cost)
            if more == nights // 10:
                alone = reclassify(
                    db, preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
                )
                print(
                    f"All cores classify {alone.seconds / cost.seconds:.2f} times as fast as one.", flush=True
                )
    rows = [
        [
            *(name, f"{small.seconds:.2f}", f"{large.seconds:.2f}", f"{large.seconds / small.seconds:.1f}"),
            *(f"{each.megabytes:.0f}" if each.megabytes else "" for each in (small, large)),
        ]
        for name, (small, large) in found.items()
    ]
    sizes = [f"{turns:,}" for turns in (options.turns // 10, options.turns)]
    print_table(
        "Cost", ["", *(f"s at {each}" for each in sizes), "ratio", *(f"MB at {each}" for each in sizes)], rows
    )


if __name__ == "__main__":
    main()
