"""Arranges a study's groups as a table of model by channel, one for each server."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turntap.analysis.report.build import Report, report_runs
from turntap.analysis.report.group import ReportGroup, name_stacks
from turntap.analysis.warnings import ReportWarning
from turntap.store.runs import Selection
from turntap.store.store import Store


@dataclass
class StudyTable:
    """The arms of one study on one server. A model lacks a channel on which it has no finished play."""

    run: str
    upstream: str
    models: dict[str, dict[str, ReportGroup]] = field(default_factory=dict)  # and within each, by channel

    @property
    def groups(self) -> list[ReportGroup]:
        return [group for by_channel in self.models.values() for group in by_channel.values()]

    @property
    def channels(self) -> list[str]:
        """Each with its arm's streaming mode, if that has one: `text`, `text/stream`."""
        return list(dict.fromkeys(channel for by_channel in self.models.values() for channel in by_channel))

    @property
    def stacks(self) -> list[str]:
        return name_stacks(setting.stack for group in self.groups for setting in group.settings)

    @property
    def tasks(self) -> int:
        return len({play.result.task for group in self.groups for play in group.plays})


class StudyTables(NamedTuple):
    """What `turntap study` ends with."""

    tables: list[StudyTable]
    warnings: Sequence[ReportWarning] = ()


def build_study_tables(store: Store, selections: Sequence[Selection]) -> StudyTables:
    report = report_runs(store, selections)
    return StudyTables(arrange_report(report), report.warnings)


def arrange_report(report: Report) -> list[StudyTable]:
    """Return the tables of a report's studies. One that is regrouped with --by has none."""
    tables: dict[tuple[str, str], StudyTable] = {}
    for group in report.groups:
        if report.by or not group.plays:
            continue
        result = group.plays[0].result
        table = tables.setdefault((result.run, result.upstream), StudyTable(result.run, result.upstream))
        _, found, mode = result.arm.rpartition(f"/{result.channel}")
        channel = result.channel + (mode if found else "")
        model = group.model or result.model or "(unnamed model)"
        if channel in table.models.get(model, ()):  # the server was upgraded in the middle of the study
            model += f" on {group.stacks[0]}"
        if channel in table.models.get(model, ()):
            model = group.name
        table.models.setdefault(model, {})[channel] = group
    return list(tables.values())
