"""Scoring a run of a suite: whether each call was the right one, and the rates of each arm and category.

The *AST score* matches calls against the answer key. The *executable score* runs them on the user's provider.
One of BFCL's multi-turn cases has no AST score: in its place stands the verdict of BFCL's simulators.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from turntap.analysis.statistics import EpisodeCounts, Rate, estimate_rate
from turntap.channels.registry import BfclPromptChannel, get_channel
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.verdict import ANSWERED, Outcome, request_hiding_finding
from turntap.errors import InputError
from turntap.store.database import DamagedRowError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites import bfcl_package, execution
from turntap.suites.answer_key import ANSWER_KEY_NOTE
from turntap.suites.bfcl_prompt import is_call_list
from turntap.suites.case import FailureTag, PlannedCase, Scenario, combined_hash, read_planned_cases
from turntap.suites.case_run import CaseRun, collect_case_runs
from turntap.suites.matching import RoundMatch, match_round
from turntap.suites.provider import Provider
from turntap.suites.simulation import check_rounds
from turntap.text import one_line
from turntap.wire.apis import read_reply, read_request
from turntap.wire.types import Api, Json, Tool

ALL_CATEGORIES = None  # the category of the group that holds all of an arm's cases
NOT_SIMULATED = (
    "not_simulated"  # as `unanswered`: the model answered, but the case's simulators cannot be run
)

_GAP_MEANINGS = {
    "catalog_or_provider": (
        "The call was right, and even the reference does not run. That is not the model's fault: "
        "bring the advertised tools, the suite and the provider into line."
    ),
    "lenient_match": (
        "The call matched, and had another effect. Matching forgives a spelling that the tool does not, "
        "or order matters: give the parameter an enum, or make the tool accept it."
    ),
    "strict_suite": (
        "The calls did not match, and had the right effect. The model found another way, or made a harmless "
        "extra call: trust the executable score, or widen what the case accepts."
    ),
}


@dataclass(slots=True, kw_only=True)
class CaseScore:
    """The result of one case, on one arm, in one repeat."""

    case: str
    category: str
    arm: str
    repeat: int
    labels: Json
    suite: str  # the hash of the run's cases
    turn: ClassifiedTurn  # of several: the first unanswered, or else the first call of the round that decided
    turns: Sequence[ClassifiedTurn]

    passed: bool | None = None  # None: the model did not answer
    unanswered: str | None = None  # why not: an outcome, a finding, `unfinished` or NOT_SIMULATED
    failures: Sequence[FailureTag] = ()
    evidence: Sequence[str] = ()
    passed_native: bool | None = None  # with no call recovered from text
    names_right: bool | None = None
    arguments_right: int = 0
    arguments_checked: int = 0
    repairs: list[str] = field(default_factory=list)
    passed_executable: bool | None = None  # None: there was no provider
    execution_failure: execution.ExecutionFailure | None = None
    asked_again: Sequence[str] = ()  # why there was no answer, for each request that --ask-again replaced

    @property
    def outcome(self) -> Outcome:
        return self.turn.outcome

    def record(self) -> Json:
        return {
            "case": self.case,
            "category": self.category,
            "run": self.turn.run,
            "arm": self.arm,
            "repeat": self.repeat,
            "outcome": self.outcome,
            "passed": self.passed,
            "failures": list(self.failures),
            "evidence": list(self.evidence),
            "unanswered": self.unanswered,
            "passed_native": self.passed_native,
            "names_right": self.names_right,
            "arguments_right": self.arguments_right,
            "arguments_checked": self.arguments_checked,
            "repairs": self.repairs,
            "passed_executable": self.passed_executable,
            "executable_failure": self.execution_failure and self.execution_failure.reason,
            "executable_evidence": self.execution_failure and self.execution_failure.evidence,
            "turn": self.turn.id,
            "turns": len(self.turns),
            "labels": self.labels,
            "suite": self.suite,
            "asked_again": list(self.asked_again),
        }


class ScoreGap(NamedTuple):
    """The cases on which the AST score and the executable score disagree in one way."""

    code: str
    cases: list[str]
    meaning: str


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
    asked_again: dict[str, int] = field(default_factory=dict)  # requests, by why they first had no answer


@dataclass(frozen=True, kw_only=True)
class RunScores:
    """What `turntap score` shows."""

    run: str
    suite: str  # the `suite_hash` of the cases that the run was given
    case_scores: Sequence[CaseScore]
    groups: Sequence[ScoreGroup]  # for each arm its categories, and then ALL_CATEGORIES
    missing: Sequence[PlannedCase]  # cases of the suite with no turn on an arm
    drift: Sequence[execution.CatalogDrift] | None = None  # None: there was no provider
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
    redacted = store.notes(selection.run, "redacted")
    rows = []
    for case_run in _in_planned_order(case_runs, planned):
        row = score_case_run(case_run, suite, provider, redacted=case_run.last.id in redacted)
        if row.passed is not None and row.turn.channel == BfclPromptChannel.name:
            row.passed_native = row.passed and _has_only_call_lists(store, row.turns)
        rows.append(row)
    scored = {(row.arm, row.case) for row in rows}
    selected = (case for case in planned if selection.arms is None or case.arm in selection.arms)
    missing = [case for case in selected if (case.arm, case.id) not in scored]
    return RunScores(
        run=selection.run,
        suite=suite,
        case_scores=rows,
        groups=list(_group_by_category(rows, missing)),
        missing=missing,
        drift=execution.catalog_drift(_advertised_tools(store, case_runs), provider) if provider else None,
        redacted=sum(any(turn.id in redacted for turn in row.turns) for row in rows),
    )


def score_case_run(
    case_run: CaseRun, suite: str, provider: Provider | None = None, *, redacted: bool = False
) -> CaseScore:
    """Match the calls against the answer key, and run them too if there is a provider."""
    key = case_run.key
    score = CaseScore(
        case=key.id,
        category=key.category,
        arm=case_run.last.arm,
        repeat=case_run.last.repeat or 1,
        labels=key.labels,
        suite=suite,
        turn=case_run.last,
        turns=[turn for _, turn in case_run.steps],
        asked_again=[_explain_unanswered(turn)[0] for turn in case_run.replaced],
    )
    turn = case_run.unanswered
    if turn:
        reason, evidence = _explain_unanswered(turn)
        return replace(score, turn=turn, unanswered=reason, evidence=[evidence])
    if not case_run.finished:
        evidence = "The run was stopped in the middle of this case."
        return replace(score, unanswered="unfinished", evidence=[evidence])
    if key.scenario:
        if redacted:
            evidence = "The export masked the simulators' state. Score the original run."
            return replace(score, unanswered=NOT_SIMULATED, evidence=[evidence])
        try:
            _fill_simulated_score(score, case_run, key.scenario)
        except bfcl_package.BfclPackageError as error:
            return replace(score, unanswered=NOT_SIMULATED, evidence=[str(error)])
        return score

    matches = []
    for number, expected in enumerate(key.expected):
        broken = case_run.has_broken_attempt(number)
        matches.append(match_round(key, expected, case_run.round_calls(number), broken=broken))
    _fill_ast_score(score, case_run, matches)
    if provider:
        score.execution_failure = execution.execute_case(provider, case_run, matches)
        score.passed_executable = score.execution_failure is None
    return score


def _explain_unanswered(turn: ClassifiedTurn) -> tuple[str, str]:
    """Return the code and the evidence for why a turn says nothing about the model."""
    finding = request_hiding_finding(turn.findings)
    if finding and turn.outcome in ANSWERED:
        return finding.code, finding.evidence
    return turn.outcome, turn.evidence


def _fill_simulated_score(score: CaseScore, case_run: CaseRun, scenario: Scenario) -> None:
    expected, (last_key, _) = case_run.key.expected, case_run.steps[-1]
    made = [case_run.round_calls(number) for number in range(last_key.round + 1)]
    failure = check_rounds(scenario, expected, made)
    if failure:
        score.failures = [failure.mismatch.tag]
        score.evidence = [f"turn {failure.round + 1}: {failure.mismatch.evidence}"]
    score.turn = case_run.round_turns(failure.round if failure else 0)[0]
    score.passed = not failure and len(made) == len(expected)
    _fill_delivery(score, case_run)


def _fill_ast_score(score: CaseScore, case_run: CaseRun, matches: Sequence[RoundMatch]) -> None:
    # A later round builds on the earlier ones, so only the first to go wrong is reported.
    deciding = next((number for number, match in enumerate(matches) if match.mismatches), 0)
    mismatches = matches[deciding].mismatches
    score.turn = next(iter(case_run.round_turns(deciding)), case_run.last)
    score.failures = list(dict.fromkeys(mismatch.tag for mismatch in mismatches))
    prefix = f"turn {deciding + 1}: " if len(matches) > 1 else ""
    score.evidence = [prefix + mismatch.evidence for mismatch in mismatches]
    last_key, _ = case_run.steps[-1]
    score.passed = not mismatches and last_key.round == len(matches) - 1
    names_right = [match.names_right for match in matches if match.names_right is not None]
    score.names_right = all(names_right) if names_right else None
    score.arguments_right = sum(match.arguments_right for match in matches)
    score.arguments_checked = sum(match.arguments_checked for match in matches)
    _fill_delivery(score, case_run)


def _fill_delivery(score: CaseScore, case_run: CaseRun) -> None:
    """Add how the calls came: whether they ever stopped, whether they were native, and what was forgiven."""
    last_key, last_turn = case_run.steps[-1]
    if last_key.max_steps > 1 and last_key.calls_to_run(last_turn.calls) and not score.passed:
        score.evidence = [*score.evidence, f"still calling at the limit of {last_key.max_steps} steps"]
        score.failures = score.failures or [FailureTag.EXTRA_CALL]
    if get_channel(score.turn.channel).returns_native_calls:
        needed_help = any(turn.outcome is Outcome.TEXT_CALL or turn.live_repairs for turn in score.turns)
        score.passed_native = score.passed and not needed_help
    calls = (call for turn in score.turns for call in turn.calls)
    score.repairs = list(dict.fromkeys(repair for call in calls for repair in call.repairs))


def _has_only_call_lists(store: Store, turns: Iterable[ClassifiedTurn]) -> bool:
    """Whether every reply with calls has the one form that BFCL's Prompt mode reads."""
    for turn in turns:
        if turn.calls:
            try:
                exchange = store.deciding_exchange(turn.id)
            except DamagedRowError as error:
                store.warn(str(error))
                return False
            if not is_call_list(read_reply(Api.CHAT, exchange.response_body, exchange.response_headers).text):
                return False
    return True


def _in_planned_order(case_runs: Sequence[CaseRun], planned: Sequence[PlannedCase]) -> list[CaseRun]:
    """Sort each arm's cases as the suite lists them, which is not the order in which they are sent."""
    arms = {arm: place for place, arm in enumerate(dict.fromkeys(each.last.arm for each in case_runs))}
    places = {(case.arm, case.id): place for place, case in enumerate(planned)}
    return sorted(
        case_runs, key=lambda r: (arms[r.last.arm], places.get((r.last.arm, r.key.id), len(places)))
    )


def find_gaps(scores: Iterable[CaseScore]) -> list[ScoreGap]:
    """Group the cases that pass by one score and fail by the other."""
    cases: defaultdict[str, dict[str, None]] = defaultdict(dict)  # each an ordered set
    for score in scores:
        if score.passed and score.execution_failure:
            drifted = score.execution_failure.reason is execution.ExecutionFailureKind.REFERENCE_FAILED
            cases["catalog_or_provider" if drifted else "lenient_match"][score.case] = None
        elif score.passed_executable and not score.passed:
            cases["strict_suite"][score.case] = None
    return [ScoreGap(code, list(cases[code]), text) for code, text in _GAP_MEANINGS.items() if code in cases]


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
        counts = []
        for repeats in by_case.values():
            results = [passed(row) for row in repeats]  # None: the repeat does not count
            empty = sum(passed(row) is None and row.outcome is Outcome.EMPTY for row in repeats)
            counts.append(EpisodeCounts(results.count(True), len(results) - results.count(None), empty))
        return estimate_rate(counts)

    right = [sum(row.arguments_right for row in repeats) for repeats in by_case.values()]
    checked = [sum(row.arguments_checked for row in repeats) for repeats in by_case.values()]
    return ScoreGroup(
        arm=arm,
        category=category,
        cases=len(by_case) + missing,
        missing=missing,
        unanswered=_count_names(row.unanswered for row in rows if row.unanswered),
        score=pass_rate(lambda row: row.passed),
        native_score=pass_rate(lambda row: row.passed_native),
        name_match=pass_rate(lambda row: row.names_right),
        argument_match=estimate_rate(map(EpisodeCounts, right, checked)),
        executable_score=pass_rate(lambda row: row.passed_executable),
        failures=_count_names(tag for row in rows for tag in row.failures),
        repairs=_count_names(repair for row in rows for repair in row.repairs),
        asked_again=_count_names(reason for row in rows for reason in row.asked_again),
    )


def _count_names(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(map(str, names)).most_common())


def _advertised_tools(store: Store, case_runs: Iterable[CaseRun]) -> Iterator[Tool]:
    """Yield the tools that each distinct case offered, under the suite's names for them."""
    for case_run in {each.key.digest: each for each in case_runs if not each.key.scenario}.values():
        try:
            body = store.exchange(case_run.last.id).request_body
        except DamagedRowError as error:
            store.warn(str(error))
            continue
        for tool in read_request(Api.CHAT, body).tools:
            yield replace(tool, name=case_run.key.renamed.get(tool.name, tool.name))
