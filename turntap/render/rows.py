"""Results as rows for a spreadsheet, with the same columns whatever was measured.

A figure's own column holds its headline: a rate's mean over episodes, or a quantity's median.
"""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from turntap.analysis.change import Change
from turntap.analysis.group import LEFT_OUT, Spread
from turntap.analysis.rates import Rate
from turntap.classify.verdict import FindingCode, Outcome
from turntap.cli.formats import Record

if TYPE_CHECKING:
    from turntap.analysis.matchups import Comparisons
    from turntap.analysis.report import Report
    from turntap.analysis.sweep import Curves

_RATES = ("fidelity", "call_validity", "naive")
_INTERVAL = ("ci_low", "ci_high")
_RATE, _SPREAD, _CHANGE = ([field.name for field in fields(kind)] for kind in (Rate, Spread, Change))
_HEADLINES = ("episode_mean", "median")

# Each field, with the parts of it that get columns. One with none is a single column.
_Layout = dict[str, Sequence[str]]
_GROUP: _Layout = {
    **dict.fromkeys(("name", "run", "arm", "model", "stack", "stack_version", "stacks", "channel"), ()),
    **dict.fromkeys(("episode", "tool", "episodes", "turns", "attempts", "attempts_per_turn"), ()),
    **dict.fromkeys(_RATES, _RATE),
    "outcomes": list(Outcome),
    "causes": (),
    "findings": list(FindingCode),
    "left_out": list(LEFT_OUT),
    **dict.fromkeys(("provisional", "empty_in_worst_case", "unjudged"), ()),
    **dict.fromkeys(("latency", "first_token", "prompt_tokens", "output_tokens"), _SPREAD),
}
_STEP: _Layout = {
    **dict.fromkeys(("arm", "description_length", "name_length", "position", "size", "requests"), ()),
    **dict.fromkeys(("serving_failures", "calls", "right_tool"), ("episode_mean", *_INTERVAL)),
    **dict.fromkeys(("latency", "prompt_tokens"), ("median", *_INTERVAL)),
    "failures": (),
    "limit": ("size", *_INTERVAL, "gave_out", "gave_out_at"),
}
_COMPARISON: _Layout = {
    **dict.fromkeys(("a", "b"), ("name", "episodes", "turns")),
    **dict.fromkeys(("pairing", "paired_turns"), ()),
    **dict.fromkeys(_RATES, _CHANGE),
}


def _flat(record: Record, layout: _Layout) -> dict[str, Any]:
    row = {}
    for name, parts in layout.items():
        if not parts:
            row[name] = record[name]
        for part in parts:
            row[name if part in _HEADLINES else f"{name}_{part}"] = record[name] and record[name][part]
    return row


GROUP_COLUMNS = list(_flat(dict.fromkeys(_GROUP), _GROUP))
DIAGNOSIS_COLUMNS = (
    *("cause", "blame", "turns", "headline", "evidence", "guess", "fix", "examples", "origin", "notes"),
    *("runs", "upstream", "model", "stack", "stack_version", "dialect"),
)


def group_rows(report: "Report") -> Iterator[Record]:
    for group in report.groups:
        record = group.record()
        yield _flat(record | {"findings": dict.fromkeys(FindingCode, 0) | record["findings"]}, _GROUP)


def step_rows(made: "Curves") -> Iterator[Record]:
    for curve in made.record()["curves"]:
        yield from (_flat(curve | step, _STEP) for step in curve["steps"])


def comparison_rows(made: "Comparisons") -> Iterator[Record]:
    return (_flat(comparison.record(), _COMPARISON) for comparison in made.comparisons)
