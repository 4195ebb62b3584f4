"""`compare`: what changed between two runs or arms."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from turntap.api.arguments import File, database_path, load_tools, select_runs, warn
from turntap.api.records import public_record

if TYPE_CHECKING:
    from turntap.analysis.compare.change import RateChange
    from turntap.analysis.compare.comparison import Comparison


@dataclass(frozen=True, kw_only=True)
class RateDifference:
    """A rate on both sides, and the 95% interval of B's less A's."""

    a: float
    b: float
    change: float
    ci_low: float
    ci_high: float
    method: str
    verdict: str
    """`better`, `worse`, `unclear` or `noise`."""
    note: str | None
    """Why the verdict and the interval seem to disagree, if they do."""
    p_value: float | None
    episodes: int
    """The episodes, cases or tasks that it rests on."""
    fixed: int | None
    broken: int | None
    left_out: int | None
    """Pairs that do not count on both sides. Like `fixed` and `broken`, None if the sides do not pair."""


@dataclass(frozen=True, kw_only=True)
class ArmComparison:
    """What differs between arm `a` and arm `b`. A change is None where either side did not measure that rate."""

    a: str
    b: str
    pairing: str | None
    paired_turns: int
    paired_cases: int
    paired_tasks: int
    task_success: RateDifference | None
    score: RateDifference | None
    native_score: RateDifference | None
    executable_score: RateDifference | None
    healthy: RateDifference | None
    fidelity: RateDifference | None
    call_validity: RateDifference | None
    naive: RateDifference | None
    a_rates: dict[str, float | None]
    b_rates: dict[str, float | None]
    """Each side's own rates, whether or not the other side measured them."""
    transitions: dict[tuple[str, str], int]
    """The paired turns, by their outcome in A and in B."""
    differences: dict[str, tuple[str | None, str | None]]
    """The settings that differ, each with A's value and B's."""
    warnings: tuple[str, ...]


def compare(
    a: str, b: str, *, provider: object = None, interval: str | None = None, db: File | None = None
) -> list[ArmComparison]:
    """Compare the baseline `a` with each arm of `b`. Both are RUN or RUN:ARM, as for `turntap compare`."""
    from turntap.analysis.compare.comparison import compare_runs
    from turntap.analysis.interval_choice import using_interval
    from turntap.index.open_store import open_store

    with using_interval(interval), open_store(database_path(db), warn) as store:
        baseline, changed = select_runs(store, a, b)
        result = compare_runs(store, baseline, changed, load_tools(provider))
    shared = [warning.message for warning in result.warnings]
    comparisons = [_public_comparison(each, shared) for each in result.comparisons]
    for message in dict.fromkeys(message for each in comparisons for message in each.warnings):
        warn(message)
    return comparisons


def public_difference(change: "RateChange | None", *, explain: bool = True) -> RateDifference | None:
    from turntap.analysis.compare.change import explain_verdict

    if change is None:
        return None
    return public_record(
        RateDifference, asdict(change) | {"note": explain_verdict(change) if explain else None}
    )


def _public_comparison(found: "Comparison", shared_warnings: list[str]) -> ArmComparison:
    known = found.record() | {name: public_difference(change) for name, change in found.changes.items()}
    known |= {
        "a": found.a.name,
        "b": found.b.name,
        "a_rates": found.a.rates,
        "b_rates": found.b.rates,
        "transitions": found.transitions,
        "differences": found.differences,
        "warnings": [*shared_warnings, *(warning.message for warning in found.warnings)],
    }
    return public_record(ArmComparison, known)
