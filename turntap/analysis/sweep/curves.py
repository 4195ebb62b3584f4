"""Reads a sweep's run as curves of accuracy against the number of tools."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from turntap.analysis.scores.case_score import CaseScore
from turntap.analysis.scores.run_scores import score_run
from turntap.analysis.sweep.limit import ToolLimit, find_limit
from turntap.analysis.sweep.steps import SweepRequest, SweepStep, build_steps
from turntap.analysis.warnings import ReportWarning, run_warnings
from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import one_line

_DEFAULT_HOLD = 0.75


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
    limit: ToolLimit


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """All that `turntap sweep` prints."""

    run: str
    hold: float
    reuse_prefix: bool
    unsent: int  # requests that were planned, and that the run does not hold
    curves: list[Curve]
    warnings: list[ReportWarning]

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"warnings": [warning.record() for warning in self.warnings]}


def read_sweep(store: Store, selection: Selection, hold: float | None = None) -> SweepResult:
    """Read a sweep. `hold` is the share that a size must reach, from 0 to 1, and by default the run's own."""
    [run] = store.selected_runs([selection])
    if run.kind != "sweep":
        raise InputError(f"Run {one_line(run.name)} is not a sweep. `turntap runs` lists each run's kind.")
    hold = hold or (run.plan or {}).get("hold") or _DEFAULT_HOLD
    scores = score_run(store, selection)
    by_curve = defaultdict(list)
    for row in scores.case_scores:
        point = row.labels.get("sweep")
        if point:
            arm, _, _ = row.arm.rpartition(f"/{point['size']}-tools/")
            curve = (arm, point["description_length"], point["name_length"], point["position"])
            by_curve[curve].append(_read_request(row))
    return SweepResult(
        run=run.name,
        hold=hold,
        reuse_prefix=bool(run.plan and run.plan.get("reuse_prefix")),
        unsent=len(scores.missing),
        curves=[_build_curve(key, each, hold) for key, each in by_curve.items()],
        warnings=list(run_warnings(run)),
    )


def _read_request(row: CaseScore) -> SweepRequest:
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
    )


def _build_curve(key: tuple[str, int, int, str], requests: list[SweepRequest], hold: float) -> Curve:
    arm, description_length, name_length, position = key
    lengths = {"descriptions": description_length, "names": name_length}
    axes = [f"{what} {length:,}" for what, length in lengths.items() if length]
    steps = build_steps(requests)
    return Curve(
        name=", ".join([arm, *axes, f"position {position}"]),
        arm=arm,
        description_length=description_length,
        name_length=name_length,
        position=position,
        cases=len({request.case for request in requests}),
        draws=len({request.draw for request in requests}),
        steps=steps,
        limit=find_limit(steps, hold),
    )
