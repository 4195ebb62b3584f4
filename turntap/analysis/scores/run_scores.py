"""Scoring a run: every case, and the rates of each arm and category."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from turntap.analysis.scores.case_score import CaseScore, find_gaps, score_case_run
from turntap.analysis.statistics import EpisodeCounts, Rate, estimate_rate
from turntap.classify.verdict import Outcome
from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites.answer_key import ANSWER_KEY_NOTE
from turntap.suites.case import combined_hash
from turntap.suites.case_run import CaseRun, collect_case_runs
from turntap.suites.execution import CatalogDrift, catalog_drift
from turntap.suites.planned_cases import PlannedCase, read_planned_cases
from turntap.suites.provider import Provider
from turntap.text import one_line
from turntap.wire.apis import read_request
from turntap.wire.types import Api, Json, Tool

ALL_CATEGORIES = None  # the category of the group that holds all of an arm's cases


@dataclass(frozen=True, kw_only=True)
class ScoreGroup:
    """The rates of one arm in one category. In each rate an episode is a case, and its turns are its repeats."""

    arm: str
    category: str | None
    cases: int  # those with no turn included
    missing: int  # cases with no turn
    unanswered: dict[str, int]  # case scores, by reason
    score: Rate | None
    native_score: Rate | None
    name_match: Rate | None
    argument_match: Rate | None
    executable_score: Rate | None
    failures: dict[str, int]  # case scores, by tag
    repairs: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class RunScores:
    """What `turntap score` shows."""

    run: str
    suite: str  # the `suite_hash` of the cases that the run was given
    case_scores: Sequence[CaseScore]
    groups: Sequence[ScoreGroup]  # for each arm its categories, and then ALL_CATEGORIES
    missing: Sequence[PlannedCase]  # cases of the suite with no turn on an arm
    drift: Sequence[CatalogDrift] | None = None  # None: there was no provider
    redacted: int = 0  # rows from a redacted export, whose stand-ins do not match as the values did

    def record(self) -> Json:
        return {
            "run": self.run,
            "suite": self.suite,
            "redacted_cases": self.redacted,
            "groups": [asdict(group) for group in self.groups],
            "missing": [{"case": c.id, "category": c.category, "arm": c.arm} for c in self.missing],
            "catalog_drift": None if self.drift is None else [drift._asdict() for drift in self.drift],
            "gaps": [gap._asdict() for gap in find_gaps(self.case_scores)],
            "cases": [row.record() for row in self.case_scores],
        }


def score_run(store: Store, selection: Selection, provider: Provider | None = None) -> RunScores:
    """Score the selected arms. Raise InputError if the run was not made from a suite."""
    keys = store.notes(selection.run, ANSWER_KEY_NOTE)
    case_runs = collect_case_runs(store.turns([selection]), keys)
    [run] = store.selected_runs([selection])
    planned = read_planned_cases(run.plan)
    if not (case_runs or planned):
        name = one_line(str(selection))
        raise InputError(f"Run {name} has no expected calls to score. Make such a run with `turntap bench`.")
    suite = combined_hash([*(case.digest for case in planned), *(each.key.digest for each in case_runs)])
    rows = [score_case_run(case_run, suite, provider) for case_run in case_runs]
    scored = {(row.arm, row.case) for row in rows}
    selected = (case for case in planned if selection.arms is None or case.arm in selection.arms)
    missing = [case for case in selected if (case.arm, case.id) not in scored]
    redacted = store.notes(selection.run, "redacted")
    return RunScores(
        run=selection.run,
        suite=suite,
        case_scores=rows,
        groups=list(_group_by_category(rows, missing)),
        missing=missing,
        drift=catalog_drift(_advertised_tools(store, case_runs), provider) if provider else None,
        redacted=sum(any(turn.id in redacted for turn in row.turns) for row in rows),
    )


def _group_by_category(rows: Sequence[CaseScore], missing: Sequence[PlannedCase]) -> Iterator[ScoreGroup]:
    arms: defaultdict[str, dict[str, list[CaseScore]]] = defaultdict(dict)
    for row in rows:
        arms[row.arm].setdefault(row.category, []).append(row)
    missing_counts = Counter((case.arm, case.category) for case in missing)
    for arm, category in missing_counts:
        arms[arm].setdefault(category, [])
    for arm, categories in arms.items():
        for category, category_rows in categories.items():
            yield _summarise(arm, category, category_rows, missing_counts[arm, category])
        arm_rows = [row for category_rows in categories.values() for row in category_rows]
        yield _summarise(arm, ALL_CATEGORIES, arm_rows, sum(missing_counts[arm, name] for name in categories))


def _summarise(arm: str, category: str | None, rows: Sequence[CaseScore], missing: int) -> ScoreGroup:
    by_case = defaultdict(list)
    for row in rows:
        by_case[row.case].append(row)

    def pass_rate(passed: Callable[[CaseScore], bool | None]) -> Rate | None:
        return estimate_rate(_count_passes(repeats, passed) for repeats in by_case.values())

    return ScoreGroup(
        arm=arm,
        category=category,
        cases=len(by_case) + missing,
        missing=missing,
        unanswered=_count_names(row.unanswered for row in rows if row.unanswered),
        score=pass_rate(lambda row: row.passed),
        native_score=pass_rate(lambda row: row.passed_native),
        name_match=pass_rate(lambda row: row.names_right),
        argument_match=estimate_rate(map(_count_arguments, by_case.values())),
        executable_score=pass_rate(lambda row: row.passed_executable),
        failures=_count_names(tag for row in rows for tag in row.failures),
        repairs=_count_names(repair for row in rows for repair in row.repairs),
    )


def _count_passes(repeats: Sequence[CaseScore], passed: Callable[[CaseScore], bool | None]) -> EpisodeCounts:
    """Count one case's repeats. One for which `passed` is None does not count."""
    results = [passed(row) for row in repeats]
    empty = sum(passed(row) is None and row.outcome is Outcome.EMPTY for row in repeats)
    return EpisodeCounts(results.count(True), len(results) - results.count(None), empty)


def _count_arguments(repeats: Sequence[CaseScore]) -> EpisodeCounts:
    return EpisodeCounts(sum(r.arguments_right for r in repeats), sum(r.arguments_checked for r in repeats))


def _count_names(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(map(str, names)).most_common())


def _advertised_tools(store: Store, case_runs: Iterable[CaseRun]) -> Iterator[Tool]:
    """Yield the tools that each distinct case offered, under the suite's names for them."""
    for case_run in {each.key.digest: each for each in case_runs}.values():
        for tool in read_request(Api.CHAT, store.exchange(case_run.last.id).request_body).tools:
            yield replace(tool, name=case_run.key.renamed.get(tool.name, tool.name))
