"""Computes the rates and medians at each size of one curve."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import median
from typing import NamedTuple

from turntap.analysis.statistics import EpisodeCounts, Rate, commonest_first, estimate_rate


class SweepRequest(NamedTuple):
    """One request of a sweep, and how it went."""

    size: int
    case: str
    draw: int
    failure: str | None  # the cause, finding or outcome that kept the model from a fair answer
    called: bool
    right: bool
    latency: float
    prompt_tokens: int | None


_Measure = Callable[[SweepRequest], float | None]


@dataclass(frozen=True, slots=True)
class Median:
    """A median over cases, each taken at its own median."""

    median: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class SweepStep:
    """One size. The metrics from `calls` on leave out serving failures, and are None where nothing else is left."""

    size: int
    requests: int
    failures: dict[str, int]
    serving_failures: Rate | None
    calls: Rate | None
    right_tool: Rate | None
    latency: Median | None
    prompt_tokens: Median | None


def build_steps(requests: Sequence[SweepRequest]) -> list[SweepStep]:
    by_size = defaultdict(list)
    for request in requests:
        by_size[request.size].append(request)
    return [_build_step(size, by_size[size]) for size in sorted(by_size)]


def _build_step(size: int, requests: Sequence[SweepRequest]) -> SweepStep:
    served = [request for request in requests if request.failure is None]
    return SweepStep(
        size=size,
        requests=len(requests),
        failures=commonest_first(Counter(request.failure for request in requests if request.failure)),
        serving_failures=_rate(requests, lambda request: request.failure is not None),
        calls=_rate(served, lambda request: request.called),
        right_tool=_rate(served, lambda request: request.right),
        latency=_median(served, lambda request: request.latency),
        prompt_tokens=_median(served, lambda request: request.prompt_tokens),
    )


def _by_case(requests: Sequence[SweepRequest], value: _Measure) -> list[list[float]]:
    """Group the values by case, leaving out each None."""
    cases = defaultdict(list)
    for request in requests:
        found = value(request)
        if found is not None:
            cases[request.case].append(found)
    return list(cases.values())


def _rate(requests: Sequence[SweepRequest], happened: Callable[[SweepRequest], bool]) -> Rate | None:
    return estimate_rate(EpisodeCounts(int(sum(each)), len(each)) for each in _by_case(requests, happened))


def _median(requests: Sequence[SweepRequest], value: _Measure) -> Median | None:
    """Return the median over cases, with a sign test's interval. Below nine cases that is their range."""
    values = sorted(map(median, _by_case(requests, value)))
    if not values:
        return None
    outside = max(0, int((len(values) - 1 - 1.96 * sqrt(len(values))) / 2))
    return Median(median(values), values[outside], values[-1 - outside])
