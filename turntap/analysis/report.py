"""Outcomes and rates, group by group."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from turntap.analysis import cautions
from turntap.analysis.by import By
from turntap.analysis.cautions import Caution
from turntap.analysis.group import ReportGroup, name_stacks, summarise
from turntap.analysis.grouping import tally_by, tally_by_arm
from turntap.analysis.tally import Tally
from turntap.classify.describe import SHORT_ID
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.turn_table import TurnTable
from turntap.store.runs import Run, Selection
from turntap.store.store import Store


@dataclass(frozen=True)
class Report:
    groups: list[ReportGroup]
    warnings: list[Caution]
    runs: Sequence[Run]
    by: Sequence[By]  # empty for the default: run, arm and stack version

    def record(self) -> dict[str, Any]:
        return {
            "groups": [group.record() for group in self.groups],
            "warnings": [warning.record() for warning in self.warnings],
            "lost": sum(run.lost for run in self.runs),
            "unclassified": sum(run.unclassified for run in self.runs),
        }


def build_report(table: TurnTable, runs: Sequence[Run] = (), by: Sequence[By] = ()) -> Report:
    """`runs` are those that the turns come from: the report tells of their losses."""
    by = list(dict.fromkeys(by))
    groups, warnings = [], [caution for run in runs for caution in cautions.about_run(run)]
    for group, tally in _chosen_groups(table, by) if by else _arm_groups(table):
        groups.append(group)
        warnings += cautions.about_group(group, tally)
    if groups and By.TOOL in by:
        warnings.append(Caution("by_tool"))
    return Report(groups, cautions.gravest_first(warnings), runs, by)


def report_on(store: Store, selections: Sequence[Selection] = (), by: Sequence[By] = ()) -> Report:
    """With no selection, on every run but the side runs."""
    figures = [*QUANTITIES, *["tools"] * (By.TOOL in by)]
    # A group that spans arms or runs may hold an episode several times, which is no new evidence.
    with store.table(selections, figures, join_replays=bool(by) and By.EPISODE not in by) as table:
        return build_report(table, store.runs_in(selections), by)


def _arm_groups(table: TurnTable) -> Iterator[tuple[ReportGroup, Tally]]:
    tallies = tally_by_arm(table)
    several_runs = len({key[0] for key in tallies}) > 1
    versions = Counter(key[:2] for key in tallies)
    for (run, arm, *_), tally in tallies.items():
        name = f"{run}:{arm}" if several_runs else str(arm)
        if versions[run, arm] > 1:
            name += f" on {name_stacks(setting.stack for setting in tally.settings)[0]}"
        yield summarise(tally, name), tally


def _chosen_groups(table: TurnTable, by: Sequence[By]) -> Iterator[tuple[ReportGroup, Tally]]:
    for key, tally in tally_by(table, by):
        values = dict(zip(by, key, strict=False))
        name = " ".join([*(_name_part(*item) for item in values.items()), *map(str, key[len(by) :])])
        yield summarise(tally, name, episode=values.get(By.EPISODE), tool=values.get(By.TOOL)), tally


def _name_part(by: By, value: str | None) -> str:
    if value is None:
        return "(no tool named)"
    return value[:SHORT_ID] if by is By.EPISODE else value or f"(unnamed {by})"
