"""The figures at each size of one curve."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import median
from typing import NamedTuple

from turntap.analysis.group import commonest_first
from turntap.analysis.rates import Rate, Score, estimate
from turntap.classify.verdict import FindingCode

_SMALLEST_WINDOW = 500  # below it, equal counts come from a cache or are made up


class SweepRequest(NamedTuple):
    """One request."""

    size: int
    case: str
    draw: int
    failure: str | None  # the cause, finding or outcome that kept the model from a fair answer
    called: bool
    right: bool
    latency: float
    prompt_tokens: int | None
    window: int | None = None  # in tokens, where the server tells


@dataclass(frozen=True, slots=True)
class Median:
    """Over cases, each taken at its own median."""

    median: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class SweepStep:
    """The figures from `calls` on leave out serving failures, and are None where nothing else is left."""

    size: int
    requests: int
    failures: dict[str, int]
    serving_failures: Rate | None
    calls: Rate | None
    right_tool: Rate | None
    latency: Median | None
    prompt_tokens: Median | None


def build_steps(trials: Sequence[SweepRequest]) -> list[SweepStep]:
    by_size = defaultdict(list)
    for trial in _with_silent_truncation(trials):
        by_size[trial.size].append(trial)
    return [_step(size, by_size[size]) for size in sorted(by_size)]


def _with_silent_truncation(trials: Sequence[SweepRequest]) -> list[SweepRequest]:
    """The classifier weighs only the messages against the count of tokens, so it misses a cut catalogue.

    More tools are more tokens: one count for two sizes of a question is the window, and the rest was cut.
    """
    sizes = defaultdict(set)
    for each in trials:
        if (each.prompt_tokens or 0) >= _SMALLEST_WINDOW:
            sizes[each.case, each.draw, each.prompt_tokens].add(each.size)
    return [
        each._replace(failure=each.failure or FindingCode.PROMPT_TRUNCATED.value)
        if len(sizes[each.case, each.draw, each.prompt_tokens]) > 1
        or (each.window and (each.prompt_tokens or 0) >= each.window)
        else each
        for each in trials
    ]


def _step(size: int, trials: Sequence[SweepRequest]) -> SweepStep:
    served = [trial for trial in trials if trial.failure is None]
    return SweepStep(
        size=size,
        requests=len(trials),
        failures=commonest_first(Counter(trial.failure for trial in trials if trial.failure)),
        serving_failures=_rate(trials, lambda trial: trial.failure is not None),
        calls=_rate(served, lambda trial: trial.called),
        right_tool=_rate(served, lambda trial: trial.right),
        latency=_median(served, lambda trial: trial.latency),
        prompt_tokens=_median(served, lambda trial: trial.prompt_tokens),
    )


def _by_case(
    trials: Sequence[SweepRequest], value: Callable[[SweepRequest], float | None]
) -> list[list[float]]:
    cases = defaultdict(list)
    for trial in trials:
        if (found := value(trial)) is not None:
            cases[trial.case].append(found)
    return list(cases.values())


def _rate(trials: Sequence[SweepRequest], happened: Callable[[SweepRequest], bool]) -> Rate | None:
    return estimate(Score(int(sum(each)), len(each)) for each in _by_case(trials, happened))


def _median(trials: Sequence[SweepRequest], value: Callable[[SweepRequest], float | None]) -> Median | None:
    """The interval is a sign test's, from the order of the values. Below nine cases it is their range."""
    values = sorted(map(median, _by_case(trials, value)))
    if not values:
        return None
    outside = max(0, int((len(values) - 1 - 1.96 * sqrt(len(values))) / 2))
    return Median(median(values), values[outside], values[-1 - outside])


steps_of = build_steps  # SHIM
Trial = SweepRequest  # SHIM
