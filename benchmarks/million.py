"""Every command that reads a whole database, at 100,000 turns and at a million. Needs Linux, and 6 GB of disk.

Usage: python -m benchmarks.million [--turns N] [--keep FOLDER] [--db FILE...] [--only JOB...] [--against PATH]

The traffic of `benchmarks.fleet` goes through a real recorder. Commands run as users run them, start-up included.
"""

import argparse
import gc
import os
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.request import Request, urlopen

import orjson

from benchmarks.contenders import print_table
from benchmarks.fleet import RECORDING, REPLAY, Fleet
from tests.support.servers import TURNTAP, ScriptedUpstream, listening, serving
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder

NIGHT = 10_000  # turns, half of them replayed
LIVE = "live"  # the run that is recorded during a long job
TURN_INTERVAL = 0.3  # seconds between its turns
CLASSIFYING_SAMPLE = 15.0  # seconds for which it is recorded
MAX_WAIT = 3600.0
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
    return statistics.fmean(costs[-5:])


@dataclass
class Subject:
    """A checkout of turntap, and a database for it to work on."""

    checkout: Path
    db: Path

    @property
    def process_options(self) -> dict[str, Any]:
        return {"cwd": self.checkout, "env": os.environ | {"PYTHONPATH": str(self.checkout)}}

    def start(self, *arguments: object, db: Path | None = None, **options: Any) -> subprocess.Popen[bytes]:
        command = [*TURNTAP, *map(str, arguments), "--db", db or self.db]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, **quiet | self.process_options | options)

    def run(self, *arguments: object, first_line: bool = False, **options: Any) -> Cost:
        start = time.perf_counter()
        with self.start(
            *arguments, **options, **{"stdout": subprocess.PIPE} if first_line else {}
        ) as process:
            if first_line:
                assert process.stdout.readline()
                process.kill()
            _, status, usage = os.wait4(process.pid, 0)
        assert first_line or not status, arguments
        return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)

    def scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(dir=self.db.parent)


Rows = Iterator[tuple[str, Cost]]


def copy_database(source: Path, target: Path) -> Path:
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
    return target


def mark_as_old(db: Path) -> None:
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE state SET value = 0 WHERE name = 'classifier'")


def a_turn(db: Path) -> str:
    with closing(sqlite3.connect(db)) as connection:
        query = "SELECT source_turn FROM exchanges WHERE source_turn IS NOT NULL ORDER BY seq DESC"
        return connection.execute(query).fetchone()[0]


def median(line: str, subject: Subject) -> Rows:
    arguments = [a_turn(subject.db) if word == "TURN" else word for word in line.split()]
    yield f"`{line}`", sorted(subject.run(*arguments) for _ in range(3))[1]


def once(line: str, subject: Subject) -> Rows:
    yield f"`{line}`", subject.run(*line.split())


def streamed(line: str, subject: Subject) -> Rows:
    yield f"`{line}`: the first line", subject.run(*line.split(), first_line=True)
    yield from once(line, subject)


def page(subject: Subject) -> Rows:
    turn = a_turn(subject.db)
    with listening("ui", "--port", 0, "--db", subject.db, **subject.process_options) as viewer:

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


def parquet(subject: Subject) -> Rows:
    with subject.scratch() as folder:
        yield "`export --format parquet`", subject.run("export", "--output", Path(folder) / "out.parquet")


def merge(subject: Subject) -> Rows:
    with subject.scratch() as folder:
        yield "`merge` into a new database", subject.run("merge", subject.db, db=Path(folder) / "merged.db")


def prune(subject: Subject) -> Rows:
    with subject.scratch() as folder:
        copy = copy_database(subject.db, Path(folder) / "copy.db")
        yield "`prune` of the replay", subject.run("prune", REPLAY, db=copy)


def classify(subject: Subject) -> Rows:
    mark_as_old(subject.db)
    yield "classifying again", subject.run("runs")


def classify_on_one_core(subject: Subject) -> Rows:
    mark_as_old(subject.db)
    one_core = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
    yield "classifying again, on one core", subject.run("runs", preexec_fn=one_core)


@contextmanager
def live_recorder(subject: Subject, db: Path) -> Iterator[str]:
    with (
        ScriptedUpstream() as upstream,
        serving(upstream.url, db, "--run", LIVE, **subject.process_options) as proxy,
    ):
        yield proxy.url


def storing_waits(name: str, url: str, db: Path, is_busy: Callable[[], bool]) -> Rows:
    """Send turns while a job is busy, and time each from its reply until it is in the database."""
    replied: list[float] = []
    waits: list[float] = []
    query = "SELECT count(*) FROM exchanges WHERE run = (SELECT id FROM runs WHERE name = ?)"
    deadline = time.perf_counter() + MAX_WAIT
    with closing(sqlite3.connect(db)) as connection:
        while (sending := is_busy()) or len(waits) < len(replied):
            assert time.perf_counter() < deadline
            if sending and (not replied or time.perf_counter() > replied[-1] + TURN_INTERVAL):
                body = {"model": "m", "messages": [{"role": "user", "content": f"Question {len(replied)}"}]}
                request = Request(
                    f"{url}/v1/chat/completions", orjson.dumps(body), {"Content-Type": "application/json"}
                )
                with urlopen(request) as answer:
                    answer.read()
                replied.append(time.perf_counter())
            [(stored,)] = connection.execute(query, (LIVE,))
            waits += [time.perf_counter() - each for each in replied[len(waits) : stored]]
            time.sleep(0.02)
    yield f"a turn recorded {name}: the median wait to be stored", Cost(statistics.median(waits))
    yield f"a turn recorded {name}: the longest wait", Cost(max(waits))


def wait_during_merge(subject: Subject) -> Rows:
    with subject.scratch() as folder:
        db = Path(folder) / "merged.db"
        with live_recorder(subject, db) as url, subject.start("merge", subject.db, db=db) as merging:
            yield from storing_waits("during `merge`", url, db, lambda: merging.poll() is None)
        assert not merging.returncode


def wait_during_classifying(subject: Subject) -> Rows:
    """`serve` starts on a database of an older version, and gets turns at once."""
    with subject.scratch() as folder:
        db = copy_database(subject.db, Path(folder) / "old.db")
        mark_as_old(db)
        with live_recorder(subject, db) as url:
            until = time.perf_counter() + CLASSIFYING_SAMPLE
            yield from storing_waits("while classifying again", url, db, lambda: time.perf_counter() < until)


JOBS: dict[str, Callable[[Subject], Rows]] = {
    "classify": classify,  # first, as it also brings a kept database up to this version
    "classify-one-core": classify_on_one_core,
    "report": partial(median, "report"),
    "by-channel": partial(median, "report --by channel"),
    "diagnose": partial(median, "diagnose"),
    "compare": partial(median, f"compare {RECORDING} {REPLAY}"),
    "runs": partial(median, "runs"),
    "show": partial(median, "show TURN"),
    "page": page,
    "turns": partial(streamed, "turns --format jsonl"),
    "export": partial(streamed, "export"),
    "by-tool": partial(once, "report --by tool"),
    "by-episode": partial(once, "report --by episode --format jsonl"),
    "parquet": parquet,
    "merge": merge,
    "prune": prune,
    "merge-wait": wait_during_merge,
    "classify-wait": wait_during_classifying,
}


def measure(db: Path, checkouts: list[Path], jobs: list[str]) -> list[dict[str, Cost]]:
    """Run the jobs with each checkout in turn, on its own copy of the database."""
    found: list[dict[str, Cost]] = [{} for _ in checkouts]
    with TemporaryDirectory(dir=db.parent) as folder:
        subjects = [
            Subject(each, copy_database(db, Path(folder) / f"{at}.db")) for at, each in enumerate(checkouts)
        ]
        if "classify" not in jobs:
            for subject in subjects:
                subject.run("runs")  # it classifies again if it must, outside any timing
        for job in jobs:
            for subject, costs in zip(subjects, found, strict=True):
                for name, cost in JOBS[job](subject):
                    print(
                        f"{subject.checkout.name}: {name}: {cost.seconds:.2f} s", file=sys.stderr, flush=True
                    )
                    costs[name] = cost
    return found


def print_costs(title: str, columns: dict[str, dict[str, Cost]]) -> None:
    """Print seconds and memory for each column, and with two columns the ratio of the second's time to the first's."""
    rows = []
    for name in next(iter(columns.values())):
        costs = [each[name] for each in columns.values() if name in each]
        if len(costs) == len(columns):
            ratio = [f"{costs[1].seconds / costs[0].seconds:.1f}"] if len(costs) == 2 else []
            memory = [f"{each.megabytes:.0f}" if each.megabytes else "" for each in costs]
            rows.append([name, *(f"{each.seconds:.2f}" for each in costs), *ratio, *memory])
    ratio = ["ratio"] if len(columns) == 2 else []
    print_table(
        title, ["", *(f"s {each}" for each in columns), *ratio, *(f"MB {each}" for each in columns)], rows
    )


def recorded(folder: Path, turns: int) -> Iterator[tuple[Path, dict[str, Cost]]]:
    """Yield a database at a tenth of the turns and then at all of them, with the cost of recording."""
    nights, db = turns // NIGHT, folder / "million.db"
    # A command's peak memory is never less than its parent's, so another process makes the traffic.
    with ProcessPoolExecutor(1) as maker:
        for more in (nights // 10, nights - nights // 10):
            yield db, {"recording 1,000 turns": Cost(1000 * maker.submit(record, db, more).result())}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--turns", type=int, default=1_000_000, help="100,000 or more.")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="Leave the database there.")
    parser.add_argument("--db", nargs="+", type=Path, help="Kept databases to use. They are left unchanged.")
    parser.add_argument("--only", nargs="+", metavar="JOB", choices=JOBS, help=f"Of: {', '.join(JOBS)}.")
    parser.add_argument(
        "--against", metavar="PATH", type=Path, help="Another checkout, to time in the same run."
    )
    options = parser.parse_args()
    if options.turns < 10 * NIGHT:
        parser.error("--turns must be 100,000 or more")
    if options.against and not (options.against / "turntap" / "__main__.py").is_file():
        parser.error(f"{options.against} is not a checkout of turntap")
    if missing := [db for db in options.db or () if not db.is_file()]:
        parser.error(f"there is no database at {missing[0]}")
    checkouts = [
        Path(__file__).resolve().parents[1],
        *([options.against.resolve()] if options.against else []),
    ]
    jobs = [job for job in JOBS if job in (options.only or JOBS)]
    by_size = {}
    with nullcontext(options.keep) if options.keep else TemporaryDirectory() as folder:
        kept = [(db.resolve(), {}) for db in options.db or ()]
        for db, recording in kept or recorded(Path(folder).resolve(), options.turns):
            with closing(sqlite3.connect(db)) as connection:
                [(turns,)] = connection.execute("SELECT count(*) FROM links")
            ours, *theirs = measure(db, checkouts, jobs)
            by_size[f"at {turns:,}"] = recording | ours
            if theirs:
                print_costs(f"At {turns:,} turns", {"here": ours, f"in {options.against.name}": theirs[0]})
    print_costs("Cost", by_size)


if __name__ == "__main__":
    main()
