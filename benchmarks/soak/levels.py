"""Samples the memory, disk and file descriptors of the soak's proxy, and judges whether they level off."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.soak.audit import Check

WARM_UP = 0.4  # the share of the time in which the database and the caches fill
MIN_MINUTES = 15  # a shorter warm-up ends before the database is full
GROWTH = 0.05
SLACK = {  # what each may gain besides, since it comes and goes in steps of about this size
    "proxy, MB": 2,
    "indexer, MB": 5,
    "sender, MB": 2,
    "database, MB": 0,
    "log, MB": 5,
    "spool, MB": 9,
    "descriptors": 6,
    "threads": 2,
}
_DISK = ("database, MB", "log, MB", "spool, MB")
_ROLES = {b"turntap.index.": "indexer, MB", b"turntap.otlp.": "sender, MB"}

Sample = dict[str, float]


def list_children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):  # the thread has ended
                found += map(int, children.read_text().split())
    return found


def read_role(pid: int) -> str:
    """Return the column in which a process's memory counts. The classifier's counts as the indexer's."""
    with suppress(OSError):
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
        return next((role for mark, role in _ROLES.items() if mark in command), "proxy, MB")
    return "proxy, MB"


def take_sample(proxy: int, database: Path) -> Sample:
    sample, pids = dict.fromkeys(SLACK, 0.0), [proxy]
    for pid in pids:
        pids += list_children(pid)
        with suppress(OSError, KeyError):  # it has just been killed
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            status = dict(line.split(":", 1) for line in lines)
            sample[read_role(pid)] += int(status["VmRSS"].split()[0]) * 1024 / 1e6
            sample["threads"] += int(status["Threads"])
            sample["descriptors"] += len(list(Path(f"/proc/{pid}/fd").iterdir()))
    files = ([database], [Path(f"{database}-wal")], list(Path(f"{database}-spool").glob("*")))
    for name, paths in zip(_DISK, files, strict=True):
        for path in paths:
            with suppress(OSError):
                sample[name] += path.stat().st_size / 1e6
    return sample


def summarise(samples: Sequence[Sample]) -> Sample:
    """Return the most for the disk, which must never run out, and otherwise the median."""
    return {name: (max if name in _DISK else median)([each[name] for each in samples]) for name in SLACK}


def check_levels(samples: Sequence[Sample], limit_mb: float) -> Iterator[Check]:
    """Compare the two halves of the time after the warm-up."""
    start = int(len(samples) * WARM_UP)
    middle = (start + len(samples)) // 2
    earlier, later = summarise(samples[start:middle]), summarise(samples[middle:])
    for name, slack in SLACK.items():
        most = earlier[name] * (1 + GROWTH) + slack
        claim = f"{name}: {earlier[name]:.1f}, then {later[name]:.1f}, where {most:.1f} is allowed"
        yield Check(claim, later[name] <= most)
    largest = summarise(samples)["database, MB"]
    claim = f"the database took {largest:.1f} MB at most, with a limit of {limit_mb:g}"
    yield Check(claim, largest <= limit_mb * (1 + GROWTH))
