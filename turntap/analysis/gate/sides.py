"""Reading one side of the gate from the store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from turntap.analysis.change import rate_of
from turntap.analysis.gate.summary import FIDELITY, SERVING_FAILURES, Doubt, Figure, Ruling, Summary
from turntap.analysis.group import name_stacks
from turntap.analysis.rates import Measure, fidelity
from turntap.analysis.scores import Row, Scores, score_run
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn_table import TurnTable
from turntap.classify.verdict import ANSWERED, FindingCode, Outcome
from turntap.errors import InputError
from turntap.store.runs import Run, Selection
from turntap.store.store import Store
from turntap.suites.roster import entries
from turntap.text import counted, one_line

_MOST_ARMS_NAMED = 6


def summarise(store: Store, selection: Selection) -> Summary:
    with store.table([selection]) as table:
        return _summarise(store, selection, table)


def _summarise(store: Store, selection: Selection, table: TurnTable) -> Summary:
    [run] = store.runs_in([selection])
    # An arm that was planned and never reached is an arm all the same.
    planned = [entry.arm for entry in entries(run.plan)]
    _check_one_arm(selection, list(dict.fromkeys([*store.arms(run.name), *planned])))
    doubts = list(_doubts(run, table))
    if planned and run.plan:
        scores = score_run(store, selection)
        suite, rows = scores.suite, _categories(scores, run.plan["repeat"])
        if scores.redacted:
            message = "It is from a redacted export, so its scores may be wrong. Use the original run."
            doubts.append(Doubt(code="redacted", message=message))
    else:
        suite, rows = None, {FIDELITY: _rate(table, fidelity), SERVING_FAILURES: _rate(table, _failed)}
    facts = [
        *dict.fromkeys(turn.model for turn in table.kinds),
        *name_stacks(turn.stack for turn in table.kinds),
        *dict.fromkeys(turn.channel for turn in table.kinds),
    ]
    return Summary(
        turntap_reference=1,
        run=run.name,
        setting=", ".join(facts),
        suite=suite,
        rows=rows,
        doubts=tuple(doubts),
    )


def _check_one_arm(selection: Selection, arms: Sequence[str]) -> None:
    run, chosen = selection.run, selection.arms or arms
    if len(chosen) > 1:
        named = [one_line(f"{run}:{_short_name(arm, arms)}") for arm in chosen[:_MOST_ARMS_NAMED]]
        raise InputError(
            f"A gate takes one arm, and {len(chosen):,} of {one_line(run)} match. Name one as RUN:ARM: "
            f"{', '.join(named)}{', …' if len(chosen) > len(named) else '.'}"
        )


def _short_name(arm: str, arms: Sequence[str]) -> str:
    """The parts that not all arms have, where those select it alone."""
    parted = [set(each.split("/")) for each in arms]
    telling = [part for part in arm.split("/") if not all(part in each for each in parted)]
    return "/".join(telling) if sum(each.issuperset(telling) for each in parted) == 1 else arm


def _categories(scores: Scores, planned_repeats: int) -> dict[str, Figure]:
    # The plan holds only the latest command's repeats, and merged runs may hold one repeat twice.
    repeats = {*range(1, planned_repeats + 1), *(row.repeat for row in scores.rows)}
    categories: defaultdict[str, defaultdict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in scores.rows:
        categories[row.category][row.case].append(row)
    figures = {}
    for group in scores.groups:
        if group.category is not None:
            passes = {
                case: [row.passed for row in rows]
                for case, rows in categories[group.category].items()
                if {row.repeat for row in rows} == repeats
            }
            whole = {case: each for case, each in passes.items() if None not in each}
            figures[group.category] = Figure(
                rate=group.score.episode_mean if group.score else None,
                native_rate=group.native_score.episode_mean if group.native_score else None,
                size=group.cases,
                unanswered=group.cases - len(whole),
                missed={case: each.count(True) / len(each) for case, each in whole.items() if not all(each)},
            )
    return figures


def _failed(turn: ClassifiedTurn) -> bool | None:
    """A client that leaves is no failure of the server."""
    if turn.outcome is Outcome.CANCELLED:
        return None
    return turn.outcome not in ANSWERED or (turn.offered and not turn.measurable)


def _rate(table: TurnTable, measure: Measure) -> Figure:
    rate = rate_of(table, measure)
    return Figure(rate=rate.episode_mean, size=rate.episodes) if rate else Figure(rate=None, size=0)


def _doubts(run: Run, table: TurnTable) -> Iterator[Doubt]:
    if dropped := table.count(
        lambda turn: any(each.code is FindingCode.TOOLS_DROPPED for each in turn.findings)
    ):
        message = (
            f"The model never saw the tools in {counted(dropped, 'turn')}. `turntap diagnose` has the fix."
        )
        yield Doubt(code=FindingCode.TOOLS_DROPPED.value, message=message, verdict=Ruling.FAIL)
    for code, number, words in (("lost", run.lost, "written"), ("unclassified", run.unclassified, "read")):
        if number:
            yield Doubt(
                code=code, message=f"{counted(number, 'exchange')} could not be {words}. Run it again."
            )
    if run.waiting:
        message = f"{counted(run.waiting, 'exchange')} still wait to be classified. Try again when they are."
        yield Doubt(code="waiting", message=message)
    if waiting := table.count(lambda turn: turn.provisional):
        message = f"A retry may still change {counted(waiting, 'turn')}. Wait until the recording ends."
        yield Doubt(code="provisional", message=message)
    if run.kind == "replay" and (skipped := (run.plan or {}).get("skipped")):
        message = f"The replay skipped {counted(skipped, 'request')}, which its channel could not carry."
        yield Doubt(code="skipped", message=message)
    if run.kind == "replay" and run.plan and not run.plan.get("finished"):
        yield Doubt(
            code="unfinished", message="The replay was not finished. The same command goes on with it."
        )
