"""Reads what each arm of a bench or a study achieved. An *item* is a suite's case, or a study's task."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from turntap.analysis.scoring import score_run
from turntap.classify.packed_metrics import hash_value
from turntap.classify.plays import PlayEnding
from turntap.classify.turn_table import NO_PLAY, TurnTable
from turntap.store.runs import STUDY_KIND, Run, Selection
from turntap.store.store import Store
from turntap.suites.answer_key import ANSWER_KEY_NOTE
from turntap.suites.provider import Provider

SUITE_KINDS = ("bench", "sweep")
ITEM_KINDS = (*SUITE_KINDS, STUDY_KIND)  # the kinds of run that have items
ITEM_RATES = ("task_success", "score", "native_score", "executable_score")


class ItemResult(NamedTuple):
    """Whether one repeat of an item succeeded."""

    item: str
    repeat: int
    success: bool


class CaseVersion(NamedTuple):
    """The fields of an answer key that tell whether a case was asked in the same way."""

    variant: str
    digest: str
    max_steps: int


@dataclass(kw_only=True)
class ArmItems:
    """The items that one arm was given. Turns are named by the hashes of their ids, as in a `TurnTable`."""

    noun: Literal["case", "task"]
    names: set[str] = field(default_factory=set)  # those that were tried
    # By rate. A repeat that does not count toward a rate, such as an unanswered one, is not listed.
    results: defaultdict[str, list[ItemResult]] = field(default_factory=lambda: defaultdict(list))
    repeats: int = 0  # of all items together, whether or not they count

    silent_plays: int = 0  # those in which the harness sent no request
    unfinished_plays: int = 0

    # The rest are for cases.
    turn_cases: Mapping[int, str] = field(default_factory=dict)  # for the whole run
    first_turns: list[int] = field(default_factory=list)  # that of each repeat
    versions: dict[str, CaseVersion] = field(default_factory=dict)
    unanswered: Counter[str] = field(default_factory=Counter)  # repeats, by reason
    asked_again: int = 0  # requests that first got no answer
    missing: int = 0  # planned cases with no turn
    is_redacted: bool = False
    drifted_tools: Sequence[str] = ()
    unused_provider: str | None = None  # the run was made with it, and the comparison has none

    def name_rows(self, table: TurnTable) -> Iterator[str | None]:
        """Yield the item of each turn of the arm's table, or None for a turn that belongs to none."""
        if self.noun == "case":
            return map(self.turn_cases.get, table["id"].tolist())
        return (None if play == NO_PLAY else table.plays[play].task for play in table.play_numbers.tolist())


def read_items(
    store: Store, table: TurnTable, run: Run, arms: Iterable[str], provider: Provider | None
) -> dict[Selection, ArmItems]:
    """Return the items of each of these arms, or {} if the run has neither cases nor tasks.

    The table holds the turns of these arms, and of no other arm of the run.
    """
    names = tuple(arms)
    if run.kind in SUITE_KINDS:
        by_arm = _read_cases(store, run.name, names, provider)
        for items in by_arm.values():
            items.unused_provider = None if provider else (run.plan or {}).get("provider")
    elif run.kind == STUDY_KIND:
        by_arm = _read_tasks(table, run.name, names)
    else:
        return {}
    return {Selection(run.name, (arm,)): items for arm, items in by_arm.items()}


def _read_cases(
    store: Store, run: str, arms: tuple[str, ...], provider: Provider | None
) -> dict[str, ArmItems]:
    scores, keys = score_run(store, Selection(run, arms), provider), store.notes(run, ANSWER_KEY_NOTE)
    turn_cases = {hash_value(turn): key["id"] for turn, key in keys.items()}
    drifted = list(dict.fromkeys(drift.tool for drift in scores.drift or ()))
    by_arm = {
        arm: ArmItems(
            noun="case", turn_cases=turn_cases, is_redacted=bool(scores.redacted), drifted_tools=drifted
        )
        for arm in arms
    }
    for row in scores.case_scores:
        items, first = by_arm[row.arm], row.turns[0].id
        items.names.add(row.case)
        items.repeats += 1
        items.asked_again += len(row.asked_again)
        items.first_turns.append(hash_value(first))
        items.versions[row.case] = CaseVersion(*(keys[first][name] for name in CaseVersion._fields))
        if row.unanswered:
            items.unanswered[str(row.unanswered)] += 1
        passed = {
            "score": row.passed,
            "native_score": row.passed_native,
            "executable_score": row.passed_executable,
        }
        for rate, success in passed.items():
            if success is not None:
                items.results[rate].append(ItemResult(row.case, row.repeat, success))
    for case in scores.missing:
        by_arm[case.arm].missing += 1
    return by_arm


def _read_tasks(table: TurnTable, run: str, arms: tuple[str, ...]) -> dict[str, ArmItems]:
    by_arm = {arm: ArmItems(noun="task") for arm in arms}
    for unfinished in (each for each in table.unfinished if each.run == run):
        by_arm[unfinished.arm].unfinished_plays = unfinished.plays
    for result in (each for each in table.plays if each.run == run):
        items = by_arm[result.arm]
        items.names.add(result.task)
        items.repeats += 1
        items.silent_plays += result.ending is PlayEnding.NO_REQUEST
        items.results["task_success"].append(ItemResult(result.task, result.repeat, result.succeeded))
    return by_arm
