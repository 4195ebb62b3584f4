"""Runs the soak, prints a sample every half minute, and exits with status 1 if any check fails. Linux only."""

import argparse
import os
import re
import resource
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.contenders import print_table
from benchmarks.soak import levels
from benchmarks.soak.audit import Audit, Check
from benchmarks.soak.load import Load
from benchmarks.soak.servers import Collector, Upstream
from tests.support.scraping import Scraped, metrics_url, scrape
from tests.support.servers import Process, serving
from turntap.text import format_counts

_PERIODS = 10
_AUDIT_EVERY, _PRINT_EVERY, _KILL_EVERY = 5, 30, 17  # seconds
_CALM_END = 25  # seconds with no fault, so that spans and counters can catch up


class Soak:
    def __init__(self, folder: Path, minutes: float, megabytes: float) -> None:
        self.seconds, self.megabytes = round(minutes * 60), megabytes
        self.database, self.load = folder / "turntap.db", Load()
        self.upstream, self.collector = Upstream(self.load.ledger), Collector()
        self.audit = Audit(self.database, self.load.ledger)
        self.samples: list[levels.Sample] = []
        self.kills = 0
        self.errors = self.load.errors

    def run(self) -> list[Check]:
        self.upstream.set_up(True)
        self.collector.set_up(True)
        flags = ["--repair", "--metrics-port", 0, "--otlp", self.collector.url]
        flags += ["--keep", f"{self.megabytes}MB", "--quiet"]
        with serving(self.upstream.url, self.database, *flags, identify=True) as proxy:
            url = metrics_url(proxy)
            self.load.start(proxy.port)
            try:
                self._run_faults(proxy, url)
            finally:
                self.load.stop()
            counters, status = self._wait_until_indexed(url), proxy.stop()
            said = Counter(re.sub(r"(?<= )\d[\d,.]*(?= )", "N", line) for line in proxy.output.splitlines())
            print("\nturntap said:", *(f"{times:4} x {line}" for line, times in said.items()), sep="\n")
            is_clean = status == 0 and "Traceback" not in proxy.output and "cannot delete" not in proxy.output
            proxy.output = ""  # `serving` would raise on a traceback, and the report would be lost
        problems = "; ".join(self.errors[:5]) or "none"
        return [
            *self.audit.check(counters, self.collector.spans),
            Check(f"turntap exited with status {status}, and must report no fault of its own", is_clean),
            Check(f"errors in the clients, scrapes and reads: {problems}", not self.errors),
        ]

    def _run_faults(self, proxy: Process, url: str) -> None:
        print("seconds  requests  " + "  ".join(levels.SLACK), flush=True)
        began = time.monotonic()
        for second in range(1, self.seconds + 1):
            time.sleep(max(began + second - time.monotonic(), 0))
            if proxy.popen.poll() is not None:
                self.errors.append(f"turntap ended after {second} s")
                return
            try:
                self._take_second(second, proxy.pid, url)
            except Exception as error:  # the rest of a long run is still worth having
                self.errors.append(f"after {second} s: {error!r}")
                print(self.errors[-1], flush=True)

    def _take_second(self, second: int, proxy: int, url: str) -> None:
        is_calm = second > self.seconds - _CALM_END
        self.upstream.set_up(is_calm or second % 47 not in (20, 21, 22))
        self.collector.set_up(is_calm or not 60 <= second % 100 < 80)
        self.collector.delay = 3.0 if not is_calm and 25 <= second % 100 < 45 else 0.0
        self.samples.append(levels.take_sample(proxy, self.database))
        # Only in the warm-up, since a new process would hide a leak.
        if second % _KILL_EVERY == 0 and second < self.seconds * levels.WARM_UP:
            self._kill_indexer(proxy)
        if second % _PRINT_EVERY == 0:
            figures = (f"{value:{len(name)}.1f}" for name, value in self.samples[-1].items())
            print(f"{second:7}  {len(self.load.ledger):8}", *figures, sep="  ", flush=True)
        if second % _AUDIT_EVERY == 0:
            self.audit.read_new()
            scrape(url)

    def _kill_indexer(self, proxy: int) -> None:
        for child in levels.list_children(proxy):
            if levels.read_role(child) == "indexer, MB":
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
                    self.kills += 1

    def _wait_until_indexed(self, url: str) -> Scraped:
        counters = Scraped(b"")
        with suppress(OSError, EOFError):
            for _ in range(30):
                time.sleep(2)
                counters = scrape(url)
                if not counters.total("backlog_exchanges") + counters.total("in_flight_exchanges"):
                    break
        return counters

    def print_summary(self) -> None:
        size, rows = max(len(self.samples) // _PERIODS, 1), []
        for start in range(0, len(self.samples) - size + 1, size):
            figures = levels.summarise(self.samples[start : start + size]).values()
            rows.append([f"{(start + size) / 60:.1f}", *(f"{value:.1f}" for value in figures)])
        print_table(
            "By period: the most on disk, and otherwise the median.", ["to minute", *levels.SLACK], rows
        )
        print(f"\nRequests: {format_counts(self.load.results)}.")
        outages = f"the upstream went away {self.upstream.starts - 1} times"
        outages += f", and the collector {self.collector.starts - 1}"
        print(f"The indexer was killed {self.kills} times, {outages}.")
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        ours, turntaps = ((each.ru_utime + each.ru_stime) / self.seconds for each in usages)
        print(
            f"turntap took {turntaps:.0%} of a core, without the killed indexers' children, and the soak {ours:.0%}."
        )


def print_checks(title: str, checks: list[Check]) -> bool:
    print(f"\n{title}", *(f"{'ok    ' if holds else 'FAILED'} {claim}" for claim, holds in checks), sep="\n")
    return all(check.holds for check in checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--minutes", type=float, default=30, help="4 or more, or --keep has nothing to delete"
    )
    parser.add_argument("--megabytes", type=float, default=10, help="the limit for --keep")
    arguments = parser.parse_args()
    if not (arguments.minutes >= 0.5 and arguments.megabytes >= 1):
        parser.error("Give at least half a minute, and at least one megabyte.")
    with TemporaryDirectory() as folder:
        soak = Soak(Path(folder), arguments.minutes, arguments.megabytes)
        accounts = soak.run()
    soak.print_summary()
    has_passed = print_checks("Nothing is lost:", accounts)
    if arguments.minutes < levels.MIN_MINUTES or len(soak.samples) < _PERIODS:
        print(f"\nLevels were NOT JUDGED: that takes {levels.MIN_MINUTES} minutes.")
    else:
        title = f"After the first {levels.WARM_UP:.0%} of the time, the second half is level with the first:"
        has_passed &= print_checks(title, list(levels.check_levels(soak.samples, soak.megabytes)))
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
