"""A sweep's run as curves."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from turntap.analysis.cautions import Caution, about_run
from turntap.analysis.scores import Row, score_run
from turntap.analysis.sweep.limit import ToolLimit, find_limit
from turntap.analysis.sweep.steps import SweepRequest, SweepStep, build_steps
from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import one_line

_USUAL_HOLD = 0.75


@dataclass(frozen=True, kw_only=True)
class Curve:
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
    run: str
    hold: float
    reuse_prefix: bool
    unsent: int  # requests that were planned, and that the run does not hold
    curves: list[Curve]
    warnings: list[Caution]

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"warnings": [warning.record() for warning in self.warnings]}


def read_sweep(store: Store, selection: Selection, hold: float | None = None) -> SweepResult:
    """`hold` is the share that a size must reach, from 0 to 1. By default it is the one that the run was made with."""
    [run] = store.runs_in([selection])
    if run.kind != "sweep":
        raise InputError(f"Run {one_line(run.name)} is not a sweep. `turntap runs` lists each run's kind.")
    hold = hold or (run.plan or {}).get("hold") or _USUAL_HOLD
    scores = score_run(store, selection)
    trials = defaultdict(list)
    for row in scores.rows:
        if point := row.labels.get("sweep"):
            arm = row.arm.rpartition(f"/{point['size']}-tools/")[0]
            trials[arm, point["description_length"], point["name_length"], point["position"]].append(
                _trial(row)
            )
    return SweepResult(
        run=run.name,
        hold=hold,
        reuse_prefix=bool(run.plan and run.plan.get("reuse_prefix")),
        unsent=len(scores.missing),
        curves=[_curve(*key, each, hold) for key, each in trials.items()],
        warnings=list(about_run(run)),
    )


def _trial(row: Row) -> SweepRequest:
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
        window=turn.stack.context_size,
    )


def _curve(
    arm: str,
    description_length: int,
    name_length: int,
    position: str,
    trials: list[SweepRequest],
    hold: float,
) -> Curve:
    lengths = {"descriptions": description_length, "names": name_length}
    axes = [f"{what} {length:,}" for what, length in lengths.items() if length]
    steps = build_steps(trials)
    return Curve(
        name=", ".join([arm, *axes, f"position {position}"]),
        arm=arm,
        description_length=description_length,
        name_length=name_length,
        position=position,
        cases=len({trial.case for trial in trials}),
        draws=len({trial.draw for trial in trials}),
        steps=steps,
        limit=find_limit(steps, hold),
    )
