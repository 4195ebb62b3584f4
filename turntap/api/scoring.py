"""`score`: which calls of a suite's run were right, by case and by category."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from turntap.api.arguments import File, database_path, load_tools, select_runs, warn
from turntap.api.records import public_record

if TYPE_CHECKING:
    from turntap.analysis.scoring import RunScores

_RATES = ("score", "native_score", "executable_score", "name_match", "argument_match")


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    """One case, on one arm, in one repeat."""

    case: str
    category: str
    arm: str
    repeat: int
    outcome: str
    passed: bool | None
    """None where the model did not answer, which is not its failure. `unanswered` says why."""
    unanswered: str | None
    asked_again: tuple[str, ...]
    """Why there was no answer, for each request that `ask_again` replaced."""
    failures: tuple[str, ...]
    evidence: tuple[str, ...]
    passed_native: bool | None
    passed_executable: bool | None
    executable_failure: str | None
    executable_evidence: str | None
    repairs: tuple[str, ...]
    turn: str
    turns: int
    labels: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class CategoryScore:
    """The rates of one arm in one category. A rate is a mean over cases, and None where no case counts toward it."""

    arm: str
    category: str | None
    """None for all of the arm's cases together."""
    cases: int
    missing: int
    """Cases with no turn."""
    unanswered: dict[str, int]
    asked_again: dict[str, int]
    failures: dict[str, int]
    score: float | None
    score_ci_low: float | None
    score_ci_high: float | None
    native_score: float | None
    native_score_ci_low: float | None
    native_score_ci_high: float | None
    executable_score: float | None
    executable_score_ci_low: float | None
    executable_score_ci_high: float | None
    name_match: float | None
    name_match_ci_low: float | None
    name_match_ci_high: float | None
    argument_match: float | None
    argument_match_ci_low: float | None
    argument_match_ci_high: float | None


@dataclass(frozen=True, kw_only=True)
class ScoreResult:
    """What `score` and `bench` return."""

    run: str
    suite: str
    """The hash of the run's cases."""
    arms: tuple[CategoryScore, ...]
    """One for each arm, over all its cases."""
    categories: tuple[CategoryScore, ...]
    cases: tuple[CaseResult, ...]
    warnings: tuple[str, ...]


def score(
    run: str, *, provider: object = None, interval: str | None = None, db: File | None = None
) -> ScoreResult:
    """Score a run of `bench`, or RUN:ARM. With a `provider`, the calls are also executed."""
    from turntap.analysis.interval_choice import using_interval
    from turntap.analysis.scoring import score_run
    from turntap.index.open_store import open_store

    with using_interval(interval), open_store(database_path(db), warn) as store:
        [selection] = select_runs(store, run)
        return public_scores(score_run(store, selection, load_tools(provider)))


def public_scores(scores: "RunScores") -> ScoreResult:
    """Return the scores as the API gives them, and log their warnings."""
    from turntap.analysis.score_warnings import find_score_warnings

    known = scores.record()
    groups = list(map(_public_category, known["groups"]))
    warnings = [warning.message for warning in find_score_warnings(scores)]
    if scores.redacted:
        warnings.append("This run is a redacted export, so its scores may be wrong. Score the original run.")
    for message in warnings:
        warn(message)
    return ScoreResult(
        run=scores.run,
        suite=scores.suite,
        arms=tuple(group for group in groups if group.category is None),
        categories=tuple(group for group in groups if group.category is not None),
        cases=tuple(public_record(CaseResult, case) for case in known["cases"]),
        warnings=tuple(warnings),
    )


def _public_category(known: dict[str, Any]) -> CategoryScore:
    for name in _RATES:
        rate = known[name]
        known[name] = rate and rate["episode_mean"]
        known |= {f"{name}_{end}": rate and rate[end] for end in ("ci_low", "ci_high")}
    return public_record(CategoryScore, known)
