"""Reading from a sweep's run how many tools a model on a stack can take.

A *curve* is one arm of the matrix at one value of each axis. Its *steps* are the sizes of the catalogue, and its
*limit* is the largest size that holds. Its *judge* says which replies count as right.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from itertools import accumulate
from math import sqrt
from statistics import median
from types import SimpleNamespace
from typing import Any, NamedTuple

from turntap.analysis.scoring import CaseScore, score_run
from turntap.analysis.statistics import EpisodeCounts, Rate, commonest_first, estimate_rate
from turntap.analysis.sweep_execution import UnpaddingProvider, had_right_effect, reference_failed
from turntap.analysis.warnings import ReportWarning, run_warnings
from turntap.classify.catalogue import Cause, FindingCode
from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites.judge import Judge as Judge
from turntap.suites.provider import Provider
from turntap.text import one_line

_DEFAULT_HOLD = 0.75
_UNMEASURED = SimpleNamespace(ci_low=0, episode_mean=0, ci_high=1)  # a rate not known to hold, nor to fail


class SweepRequest(NamedTuple):
    """One request of a sweep, and how it went."""

    size: int
    case: str
    draw: int
    failure: str | None  # the cause, finding or outcome that kept the model from a fair answer
    called: bool
    right: bool  # the tool
    latency: float
    prompt_tokens: int | None
    right_arguments: bool | None = None  # and the tool
    executed: bool | None = None  # None: there is no provider, or the expected call does not run on it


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
    right_arguments: Rate | None
    executed: Rate | None

    def rate(self, judge: Judge) -> Rate | None:
        """Return the share of the served requests that this judge counts as right."""
        rates = {Judge.TOOL: self.right_tool, Judge.ARGUMENTS: self.right_arguments}
        return rates.get(judge, self.executed)


class LimitCause(StrEnum):
    """What failed at the first size that does not hold."""

    MODEL = "model"
    CONTEXT_WINDOW = "context_window"
    STACK = "stack"
    PROVIDER = "provider"  # no expected call runs on it, so execution was not measured


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolLimit:
    """The largest size that holds, in tools. 0 means that not even the smallest size holds."""

    size: int
    ci_low: int
    ci_high: int | None  # None where no size is shown to fail
    gave_out: LimitCause | None  # None where the largest size holds
    gave_out_at: int | None


@dataclass(frozen=True, kw_only=True)
class Curve:
    """One arm, at one value of each axis, over all sizes."""

    name: str  # the arm, and the axes that were set
    arm: str  # the matrix's: upstream, model and channel
    description_length: int
    name_length: int
    position: str
    cases: int
    draws: int
    steps: list[SweepStep]
    limit: ToolLimit  # by the judge
    judge: Judge = Judge.TOOL
    limits: dict[str, ToolLimit] = field(default_factory=dict)  # by each judge that could be applied


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """All that `turntap sweep` prints."""

    run: str
    hold: float
    judge: Judge
    needs_provider: bool  # the judge should be execution, and is arguments for lack of a provider
    failed_references: dict[str, str]  # why the expected call does not run on the provider, by case
    reuse_prefix: bool
    unsent: int  # requests that were planned, and that the run does not hold
    curves: list[Curve]
    warnings: list[ReportWarning]

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"warnings": [warning.record() for warning in self.warnings]}


def read_sweep(
    store: Store,
    selection: Selection,
    hold: float | None = None,
    judge: Judge | None = None,
    provider: Provider | None = None,
) -> SweepResult:
    """Read a sweep. `hold` is the share that a size must reach, from 0 to 1. It and `judge` default to the run's."""
    [run] = store.selected_runs([selection])
    if run.kind != "sweep":
        raise InputError(f"Run {one_line(run.name)} is not a sweep. `turntap runs` lists each run's kind.")
    hold = hold or (run.plan or {}).get("hold") or _DEFAULT_HOLD
    judge = judge or Judge.of_plan(run.plan)
    needs_provider = judge is Judge.EXECUTION and provider is None
    if needs_provider:
        judge = Judge.ARGUMENTS
    scores = score_run(store, selection, provider and UnpaddingProvider(provider))
    by_curve = defaultdict(list)
    for row in scores.case_scores:
        point = row.labels.get("sweep")
        if point:
            arm, _, _ = row.arm.rpartition(f"/{point['size']}-tools/")
            curve = (arm, point["description_length"], point["name_length"], point["position"])
            by_curve[curve].append(row)
    return SweepResult(
        run=run.name,
        hold=hold,
        judge=judge,
        needs_provider=needs_provider,
        failed_references={
            row.case: row.execution_failure.evidence
            for row in scores.case_scores
            if row.execution_failure and reference_failed(row)
        },
        reuse_prefix=bool(run.plan and run.plan.get("reuse_prefix")),
        unsent=len(scores.missing),
        curves=[_build_curve(arm, rows, hold, judge, provider) for (arm, *_), rows in by_curve.items()],
        warnings=list(run_warnings(run)),
    )


def _build_curve(
    arm: str, rows: list[CaseScore], hold: float, judge: Judge, provider: Provider | None
) -> Curve:
    point, requests = rows[0].labels["sweep"], [_read_request(row, provider) for row in rows]
    lengths = {"descriptions": point["description_length"], "names": point["name_length"]}
    axes = [f"{what} {length:,}" for what, length in lengths.items() if length]
    steps = build_steps(requests)
    limits = {
        each.value: find_limit(steps, hold, each) for each in Judge if provider or each is not Judge.EXECUTION
    }
    return Curve(
        name=", ".join([arm, *axes, f"position {point['position']}"]),
        arm=arm,
        description_length=point["description_length"],
        name_length=point["name_length"],
        position=point["position"],
        cases=len({request.case for request in requests}),
        draws=len({request.draw for request in requests}),
        steps=steps,
        limit=limits[judge],
        judge=judge,
        limits=limits,
    )


def _read_request(row: CaseScore, provider: Provider | None) -> SweepRequest:
    point, turn = row.labels["sweep"], row.turn
    return SweepRequest(
        size=point["size"],
        case=row.case,
        draw=point["draw"],
        failure=row.unanswered and str(turn.cause or row.unanswered),
        called=turn.attempted_call,
        right=bool(row.names_right),
        latency=turn.latency,
        prompt_tokens=turn.prompt_tokens,
        right_arguments=row.passed,
        executed=had_right_effect(row, provider) if provider else None,
    )


def build_steps(requests: Sequence[SweepRequest]) -> list[SweepStep]:
    sizes = sorted({request.size for request in requests})
    return [_build_step(size, [request for request in requests if request.size == size]) for size in sizes]


def _build_step(size: int, requests: list[SweepRequest]) -> SweepStep:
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
        right_arguments=_rate(served, lambda request: request.right_arguments),
        executed=_rate(served, lambda request: request.executed),
    )


def _by_case(
    requests: list[SweepRequest], value: Callable[[SweepRequest], float | None]
) -> list[list[float]]:
    """Group the values by case, leaving out each None."""
    cases = defaultdict(list)
    for request in requests:
        found = value(request)
        if found is not None:
            cases[request.case].append(found)
    return list(cases.values())


def _rate(requests: list[SweepRequest], happened: Callable[[SweepRequest], bool | None]) -> Rate | None:
    return estimate_rate(EpisodeCounts(int(sum(each)), len(each)) for each in _by_case(requests, happened))


def _median(requests: list[SweepRequest], value: Callable[[SweepRequest], float | None]) -> Median | None:
    """Return the median over cases, with a sign test's interval. Below nine cases that is their range."""
    values = sorted(map(median, _by_case(requests, value)))
    if not values:
        return None
    outside = max(0, int((len(values) - 1 - 1.96 * sqrt(len(values))) / 2))
    return Median(median(values), values[outside], values[-1 - outside])


def find_limit(steps: Sequence[SweepStep], hold: float, judge: Judge = Judge.TOOL) -> ToolLimit:
    """Find the limit. A size holds when `hold` of its requests are served, and `hold` of those are right."""
    failures = [step.serving_failures or _UNMEASURED for step in steps]
    right = [step.rate(judge) or _UNMEASURED for step in steps]
    served = _steps_held((1 - rate.episode_mean for rate in failures), hold)
    held = min(served, _steps_held((rate.episode_mean for rate in right), hold))
    at_worst = [1 - rate.ci_high for rate in failures], [rate.ci_low for rate in right]
    at_best = [1 - rate.ci_low for rate in failures], [rate.ci_high for rate in right]
    low = min(_steps_held(rates, hold) for rates in at_worst)
    high = min(_steps_held(rates, hold) for rates in at_best)
    sizes = [0, *(step.size for step in steps)]
    cause = None
    if held < len(steps):
        cause = _serving_failure_cause(steps[held], held) if served == held else LimitCause.MODEL
        if cause is LimitCause.MODEL and steps[held].right_tool and not steps[held].rate(judge):
            cause = LimitCause.PROVIDER
    return ToolLimit(
        size=sizes[held],
        ci_low=sizes[low],
        ci_high=steps[high].size - 1 if high < len(steps) else None,  # the sizes between steps were not tried
        gave_out=cause,
        gave_out_at=steps[held].size if cause else None,
    )


def _steps_held(rates: Iterable[float], hold: float) -> int:
    """Count the steps before the best-fitting curve that never rises drops below `hold`.

    One unlucky step then decides nothing. That isotonic fit crosses a level just where the running sum of the
    distances from the level peaks.
    """
    sums = [round(total, 9) for total in accumulate((rate - hold for rate in rates), initial=0.0)]
    return max(range(len(sums)), key=lambda steps: (sums[steps], steps))


def _serving_failure_cause(step: SweepStep, held: int) -> LimitCause:
    too_long = [Cause.CONTEXT_OVERFLOW.value, FindingCode.PROMPT_TRUNCATED.value]
    if held:  # tools that are dropped even from the smallest catalogue are a template's doing
        too_long.append(FindingCode.TOOLS_DROPPED)
    by_window = sum(step.failures.get(cause, 0) for cause in too_long)
    return LimitCause.CONTEXT_WINDOW if 2 * by_window >= sum(step.failures.values()) else LimitCause.STACK
