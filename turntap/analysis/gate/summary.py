"""What the gate needs to know of a run: how it is computed from the store, and the reference file that keeps it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from turntap.analysis.report.group import name_stacks
from turntap.analysis.scoring import CaseScore, RunScores, score_run
from turntap.analysis.statistics import Measure, episode_rates, fidelity
from turntap.analysis.warnings import GateVerdict, ReportWarning
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import TurnKind
from turntap.classify.turn_table import TurnTable
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.errors import InputError
from turntap.files import read_json_values
from turntap.stacks.config import TomlSection
from turntap.store.runs import Run, Selection
from turntap.store.store import Store
from turntap.suites.case import read_planned_cases
from turntap.text import counted, json_text, one_line

_MAX_ARMS_NAMED = 6

Share = Annotated[float, Field(ge=0, le=1)]


def blocking_warning(code: str, message: str) -> ReportWarning:
    """Make a warning that leaves the gate with too little data to pass."""
    return ReportWarning(code, message, verdict=GateVerdict.TOO_LITTLE_DATA)


def _read_stored_warning(stored: Any) -> Any:
    """Accept a warning as a reference file spells it, with `message` for its headline."""
    if type(stored) is not dict:
        return stored
    return {"headline" if key == "message" else key: value for key, value in stored.items()}


class SummaryRow(TomlSection):
    """One run's result in one row."""

    rate: Share | None  # None where nothing was measured
    native_rate: Share | None = None  # with calls left in text as failures, where the channel expects none
    size: int = Field(ge=0)  # the cases or episodes behind the rate
    unanswered: int = Field(default=0, ge=0)  # cases that lack an answer in some repeat
    missed: dict[str, Share] = Field(default_factory=dict)  # cases below 100%, with the share that passed


class GateSummary(TomlSection):
    """One side of a gate. Its fields are the keys of a reference file."""

    turntap_reference: Literal[1]  # the version of the file's format
    run: str
    setting: str  # the model, stack and channel
    suite: str | None  # its hash; None for a recording
    rows: dict[str, SummaryRow]
    doubts: tuple[Annotated[ReportWarning, BeforeValidator(_read_stored_warning)], ...] = ()  # all blocking

    @property
    def unit(self) -> str:
        """What a row's `size` counts."""
        return "case" if self.suite else "episode"

    def lower_is_better(self, row: str) -> bool:
        return self.suite is None and row == "serving_failures"

    def check_complete(self) -> None:
        """Raise InputError if the run has gaps, since nothing could ever pass with it as the reference."""
        partial = [name for name, row in self.rows.items() if row.rate is None or row.unanswered]
        gaps = [warning.message for warning in self.doubts]
        gaps += [f"Its {one_line(name, 60)} is not measured in full." for name in partial]
        if gaps:
            raise InputError(f"{one_line(self.run)} cannot be a reference. {gaps[0]}")


def write_reference(summary: GateSummary, path: Path) -> None:
    summary.check_complete()
    text = json_text(summary.model_dump(mode="json", exclude_defaults=True), indent=True)
    try:
        path.expanduser().write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path.") from None


def read_reference(path: Path) -> GateSummary:
    values = read_json_values(path)
    try:
        return GateSummary.model_validate(values[0] if len(values) == 1 else values)
    except ValidationError as error:
        mistake = error.errors()[0]
        where = one_line(".".join(map(str, mistake["loc"]))) or "top level"
        problem = f"{path} is not a reference file ({where}: {mistake['msg']})."
        raise InputError(f"{problem} Write one with `turntap gate RUN --save-reference FILE`.") from None


def summarise_run(store: Store, selection: Selection) -> GateSummary:
    """Summarise one arm of a run: by category if it ran a suite, and otherwise by its two rates."""
    with store.table([selection]) as table:
        [run] = store.selected_runs([selection])
        # An arm that was planned and never reached is an arm all the same.
        planned_arms = [case.arm for case in read_planned_cases(run.plan)]
        _check_one_arm(selection, list(dict.fromkeys([*store.arms(run.name), *planned_arms])))
        doubts = tuple(_blocking_warnings(run, table))
        if planned_arms and run.plan:
            scores = score_run(store, selection)
            suite, rows = scores.suite, _category_rows(scores, run.plan["repeat"])
            if scores.redacted:
                message = "It is from a redacted export, so its scores may be wrong. Use the original run."
                doubts += (blocking_warning("redacted", message),)
        else:
            measures = {"fidelity": fidelity, "serving_failures": _is_serving_failure}
            suite, rows = None, {name: _rate_row(table, measure) for name, measure in measures.items()}
    models = dict.fromkeys(kind.model for kind in table.kinds)
    channels = dict.fromkeys(kind.channel for kind in table.kinds)
    setting = ", ".join([*models, *name_stacks(kind.stack for kind in table.kinds), *channels])
    return GateSummary(
        turntap_reference=1, run=run.name, setting=setting, suite=suite, rows=rows, doubts=doubts
    )


def _check_one_arm(selection: Selection, arms: Sequence[str]) -> None:
    run, selected = selection.run, selection.arms or arms
    if len(selected) > 1:
        names = [one_line(f"{run}:{_short_arm_name(arm, arms)}") for arm in selected[:_MAX_ARMS_NAMED]]
        problem = f"A gate takes one arm, and {len(selected):,} of {one_line(run)} match."
        ending = ", …" if len(selected) > len(names) else "."
        raise InputError(f"{problem} Name one as RUN:ARM: {', '.join(names)}{ending}")


def _short_arm_name(arm: str, arms: Sequence[str]) -> str:
    """Drop the parts of the name that all arms share, if the rest still selects this arm alone."""
    all_parts = [set(each.split("/")) for each in arms]
    own_parts = [part for part in arm.split("/") if not all(part in parts for parts in all_parts)]
    return "/".join(own_parts) if sum(parts.issuperset(own_parts) for parts in all_parts) == 1 else arm


def _category_rows(scores: RunScores, planned_repeats: int) -> dict[str, SummaryRow]:
    # The plan holds only the latest command's repeats, and merged runs may hold one repeat twice.
    repeats = {*range(1, planned_repeats + 1), *(score.repeat for score in scores.case_scores)}
    categories: defaultdict[str, dict[str, list[CaseScore]]] = defaultdict(dict)
    for score in scores.case_scores:
        categories[score.category].setdefault(score.case, []).append(score)
    rows = {}
    for group in scores.groups:
        if group.category is None:
            continue
        pass_shares = {}  # of the cases that were answered in every repeat
        for case, case_scores in categories[group.category].items():
            passes = [score.passed for score in case_scores]
            if {score.repeat for score in case_scores} == repeats and None not in passes:
                pass_shares[case] = passes.count(True) / len(passes)
        rows[group.category] = SummaryRow(
            rate=group.score.episode_mean if group.score else None,
            native_rate=group.native_score.episode_mean if group.native_score else None,
            size=group.cases,
            unanswered=group.cases - len(pass_shares),
            missed={case: share for case, share in pass_shares.items() if share < 1},
        )
    return rows


def _is_serving_failure(turn: TurnKind) -> bool | None:
    """Whether the server gave no answer, or hid part of the request. A client that leaves does not count."""
    if turn.outcome is Outcome.CANCELLED:
        return None
    return turn.outcome not in ANSWERED or (turn.offered and not turn.measurable)


def _rate_row(table: TurnTable, measure: Measure) -> SummaryRow:
    rates = episode_rates(table, measure)
    return SummaryRow(rate=fmean(rates) if rates else None, size=len(rates))


def _blocking_warnings(run: Run, table: TurnTable) -> Iterator[ReportWarning]:
    dropped = table.count(lambda turn: any(each.code is FindingCode.TOOLS_DROPPED for each in turn.findings))
    if dropped:
        turns = counted(dropped, "turn")
        message = f"The model never saw the tools in {turns}. `turntap diagnose` has the fix."
        yield ReportWarning(FindingCode.TOOLS_DROPPED.value, message, verdict=GateVerdict.FAIL)
    provisional = table.count(lambda turn: turn.provisional)
    replay_plan = run.plan if run.kind == "replay" and run.plan else {}
    skipped = replay_plan.get("skipped")
    for code, number, noun, message in (
        ("lost", run.lost, "exchange", "{} could not be written. Run it again."),
        ("unclassified", run.unclassified, "exchange", "{} could not be read. Run it again."),
        ("waiting", run.waiting, "exchange", "{} still wait to be classified. Try again when they are."),
        ("provisional", provisional, "turn", "A retry may still change {}. Wait until the recording ends."),
        ("skipped", skipped, "request", "The replay skipped {}, which its channel could not carry."),
    ):
        if number:
            yield blocking_warning(code, message.format(counted(number, noun)))
    if replay_plan and not replay_plan.get("finished"):
        yield blocking_warning("unfinished", "The replay was not finished. The same command goes on with it.")
