"""Flattens results into CSV rows, which have the same columns whatever was measured.

The column named after a metric holds its main value: a rate's mean over episodes, or a quantity's median.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

from turntap.analysis.compare.change import RateChange
from turntap.analysis.compare.comparison import RunComparison
from turntap.analysis.compare.items import ITEM_RATES
from turntap.analysis.report.group import LEFT_OUT_REASONS, Distribution, ReportGroup
from turntap.analysis.report.plays import PlayFault
from turntap.analysis.statistics import Rate
from turntap.analysis.sweep_curves import SweepResult
from turntap.classify.catalogue import FindingCode
from turntap.classify.plays import PlayEnding
from turntap.classify.verdict import Outcome
from turntap.wire.types import Json

_RATES = ("fidelity", "call_validity", "naive")
_COSTS = ("latency", "first_token", "prompt_tokens", "output_tokens")
_INTERVAL = ("ci_low", "ci_high")
_MAIN_VALUES = ("episode_mean", "median")
_FIRST_FINDINGS = 10  # those of the first release
_CHANGE = tuple(field.name for field in fields(RateChange))

# Maps each field to those of its parts that get a column. A field with no parts is a single column.
# Scripts may count columns, so a released one keeps its place, and a field's later parts come at the end.
_Columns = dict[str, Sequence[str]]
_GROUP: _Columns = {
    **dict.fromkeys(("name", "run", "arm", "model", "stack", "stack_version", "stacks", "channel"), ()),
    **dict.fromkeys(("episode", "tool", "episodes", "turns", "attempts", "attempts_per_turn"), ()),
    **dict.fromkeys(_RATES, tuple(field.name for field in fields(Rate))),
    "outcomes": list(Outcome),
    "causes": (),
    "findings": list(FindingCode)[:_FIRST_FINDINGS],
    "left_out": list(LEFT_OUT_REASONS),
    **dict.fromkeys(("provisional", "empty_in_worst_case", "unjudged"), ()),
    **dict.fromkeys(_COSTS, Distribution._fields),
    "healthy": tuple(field.name for field in fields(Rate)),
    **dict.fromkeys(("live_repairs", "episode_label", "task"), ()),
    "task_success": tuple(field.name for field in fields(Rate)),
    "endings": list(PlayEnding),
    "failed_plays": list(PlayFault),
    **dict.fromkeys(("day", "agent"), ()),
}
_GROUP_END: _Columns = {"findings": list(FindingCode)[_FIRST_FINDINGS:]}
_STEP: _Columns = {
    **dict.fromkeys(("arm", "description_length", "name_length", "position", "size", "requests"), ()),
    **dict.fromkeys(("serving_failures", "calls", "right_tool"), ("episode_mean", *_INTERVAL)),
    **dict.fromkeys(("latency", "prompt_tokens"), ("median", *_INTERVAL)),
    "failures": (),
    "limit": ("size", *_INTERVAL, "gave_out", "gave_out_at"),
    **dict.fromkeys(("right_arguments", "executed"), ("episode_mean", *_INTERVAL)),
    "judge": (),
}
_COMPARISON: _Columns = {
    **dict.fromkeys(("a", "b"), ("name", "episodes", "turns")),
    **dict.fromkeys(("pairing", "paired_turns"), ()),
    **dict.fromkeys(_RATES, tuple(part for part in _CHANGE if part != "p_value")),
    **dict.fromkeys(("healthy", *ITEM_RATES), _CHANGE),
    **dict.fromkeys(("paired_cases", "paired_tasks", "differences"), ()),
}
_COMPARISON_END: _Columns = dict.fromkeys(_RATES, ("p_value",))


def _name_columns(*groups: _Columns) -> list[str]:
    return [
        name if part in ("", *_MAIN_VALUES) else f"{name}_{part}"
        for columns in groups
        for name, parts in columns.items()
        for part in parts or [""]
    ]


def _flatten(records: Iterable[Json], *groups: _Columns) -> Iterator[Json]:
    names, wanted = _name_columns(*groups), [each for columns in groups for each in columns.items()]
    for record in records:
        cells: list[object] = []
        for name, parts in wanted:
            value = record[name]
            if not parts:
                cells.append(value)
            else:
                cells += map(value.__getitem__, parts) if value else [value] * len(parts)
        yield dict(zip(names, cells, strict=True))


GROUP_COLUMNS = _name_columns(_GROUP, _GROUP_END)
DIAGNOSIS_COLUMNS = (
    *("cause", "blame", "turns", "headline", "evidence", "guess", "fix", "examples", "origin", "notes"),
    *("runs", "upstream", "model", "stack", "stack_version", "dialect", "reason", "where", "symptoms"),
    "repaired",
)


def group_rows(groups: Iterable[ReportGroup]) -> Iterator[Json]:
    no_findings = dict.fromkeys(FindingCode, 0)
    records = (group.record() for group in groups)
    return _flatten(
        (each | {"findings": no_findings | each["findings"]} for each in records), _GROUP, _GROUP_END
    )


def step_rows(sweep: SweepResult) -> Iterator[Json]:
    return _flatten((curve | step for curve in sweep.record()["curves"] for step in curve["steps"]), _STEP)


def comparison_rows(result: RunComparison) -> Iterator[Json]:
    return _flatten((comparison.record() for comparison in result.comparisons), _COMPARISON, _COMPARISON_END)
