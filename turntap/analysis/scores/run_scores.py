"""A run's scores: its rows, and their rates for each arm and category."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from turntap.analysis.scores.case_score import CaseScore, find_gaps, score_case_run
from turntap.analysis.statistics import EpisodeCounts, Rate, estimate_rate
from turntap.classify.verdict import Outcome
from turntap.errors import InputError
from turntap.export.redaction import NOTE as REDACTED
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

ALL_CATEGORIES = None
"""The category of the group that holds all of an arm's cases."""


@dataclass(frozen=True, kw_only=True)
class ScoreGroup:
    """In each rate, an episode is a case, and its turns are the case's repeats."""

    arm: str
    category: str | None
    cases: int  # those with no turn included
    missing: int  # cases with no turn
    unanswered: dict[str, int]  # rows, by reason
    score: Rate | None
    native_score: Rate | None
    name_match: Rate | None
    argument_match: Rate | None
    executable_score: Rate | None
    failures: dict[str, int]  # rows, by tag
    repairs: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class RunScores:
    run: str
    suite: str  # as `suite_hash` gives for the cases that the run was given
    rows: Sequence[CaseScore]
    groups: Sequence[ScoreGroup]  # for each arm its categories, and then ALL
    missing: Sequence[PlannedCase]  # cases of the suite with no turn on an arm
    drift: Sequence[CatalogDrift] | None = None  # None: there was no provider
    redacted: int = 0  # rows from a redacted export, whose stand-ins do not match as the values did

    def record(self) -> Json:
        return {
            "run": self.run,
            "suite": self.suite,
            "redacted_cases": self.redacted,
            "groups": [asdict(group) for group in self.groups],
            "missing": [
                {"case": each.id, "category": each.category, "arm": each.arm} for each in self.missing
            ],
            "catalog_drift": None if self.drift is None else [each._asdict() for each in self.drift],
            "gaps": [gap._asdict() for gap in find_gaps(self.rows)],
            "cases": [row.record() for row in self.rows],
        }


def score_run(store: Store, selection: Selection, provider: Provider | None = None) -> RunScores:
    takes = collect_case_runs(
        store.turns([selection]), store.notes(selection.run, ANSWER_KEY_NOTE), store.exchange
    )
    plan = store.runs_in([selection])[0].plan
    listed = read_planned_cases(plan)
    if not (takes or listed):
        raise InputError(
            f"Run {one_line(str(selection))} has no expected calls to score. Make one that has with `turntap bench`."
        )
    suite = combined_hash([*(entry.digest for entry in listed), *(take.key.digest for take in takes)])
    rows = [score_case_run(take, suite, provider) for take in takes]
    held = {(row.arm, row.case) for row in rows}
    selected = (entry for entry in listed if selection.arms is None or entry.arm in selection.arms)
    missing = [entry for entry in selected if (entry.arm, entry.id) not in held]
    redacted = store.notes(selection.run, REDACTED)
    return RunScores(
        run=selection.run,
        suite=suite,
        rows=rows,
        groups=list(_groups(rows, missing)),
        missing=missing,
        drift=catalog_drift(_advertised(store, takes), provider) if provider else None,
        redacted=sum(any(turn.id in redacted for turn in row.turns) for row in rows),
    )


def pass_rate(
    rows: Iterable[CaseScore], measure: Callable[[CaseScore], bool | None] = lambda row: row.passed
) -> Rate | None:
    """The mean over cases, with repeats averaged inside. A row for which `measure` is None does not count."""

    def part(row: CaseScore) -> EpisodeCounts:
        good = measure(row)
        return EpisodeCounts(bool(good), good is not None, good is None and row.outcome is Outcome.EMPTY)

    return _over_cases(rows, part)


def _over_cases(rows: Iterable[CaseScore], part: Callable[[CaseScore], EpisodeCounts]) -> Rate | None:
    by_case = defaultdict(list)
    for row in rows:
        by_case[row.case].append(part(row))
    return estimate_rate(EpisodeCounts(*map(sum, zip(*parts, strict=True))) for parts in by_case.values())


def _groups(rows: Sequence[CaseScore], missing: Sequence[PlannedCase]) -> Iterator[ScoreGroup]:
    arms: defaultdict[str, defaultdict[str, list[CaseScore]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        arms[row.arm][row.category].append(row)
    absent = Counter((entry.arm, entry.category) for entry in missing)
    for arm, category in absent:
        arms[arm].setdefault(category, [])
    for arm, categories in arms.items():
        yield from (_group(arm, name, held, absent[arm, name]) for name, held in categories.items())
        every = [row for held in categories.values() for row in held]
        yield _group(arm, ALL_CATEGORIES, every, sum(absent[arm, name] for name in categories))


def _group(arm: str, category: str | None, rows: Sequence[CaseScore], missing: int) -> ScoreGroup:
    return ScoreGroup(
        arm=arm,
        category=category,
        cases=len({row.case for row in rows}) + missing,
        missing=missing,
        unanswered=_tally(row.unanswered for row in rows if row.unanswered),
        score=pass_rate(rows),
        native_score=pass_rate(rows, lambda row: row.passed_native),
        name_match=pass_rate(rows, lambda row: row.names_right),
        argument_match=_over_cases(rows, lambda row: EpisodeCounts(row.arguments_right, row.arguments)),
        executable_score=pass_rate(rows, lambda row: row.executed),
        failures=_tally(tag for row in rows for tag in row.failures),
        repairs=_tally(repair for row in rows for repair in row.repairs),
    )


def _tally(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(map(str, names)).most_common())


def _advertised(store: Store, takes: Iterable[CaseRun]) -> Iterator[Tool]:
    for take in {take.key.digest: take for take in takes}.values():
        for tool in read_request(Api.CHAT, store.exchange(take.last.id).request_body).tools:
            yield replace(tool, name=take.key.renamed.get(tool.name, tool.name))
