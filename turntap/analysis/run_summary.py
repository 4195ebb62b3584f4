"""Gathers the facts for the sentence that ends `turntap run`. A fact that may be untrue is left out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from turntap.analysis.diagnosis.recorded_requests import recorded_context
from turntap.analysis.report.build import Report
from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.activity import RunActivity
from turntap.store.store import Store


class ContextUse(NamedTuple):
    used: int
    size: int


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """What happened in one run."""

    activity: RunActivity
    failed: int
    unfinished: int  # turns whose end turntap did not see
    missing: int  # exchanges that were lost, or have no verdict
    context: ContextUse | None
    live_repairs: Mapping[str, int] = field(default_factory=dict)  # as in a report's group


def summarise_run(store: Store, report: Report) -> RunSummary:
    """Summarise a run, given the report on it alone."""
    [run] = report.runs
    groups, activity = report.groups, store.activity(run.name)
    rates = [group.healthy for group in groups if group.healthy]
    # The server does not count what it cut off or refused, so its counts would show room to spare.
    did_not_fit = any(
        FindingCode.PROMPT_TRUNCATED in group.findings or Cause.CONTEXT_OVERFLOW in group.causes
        for group in groups
    )
    return RunSummary(
        activity=activity,
        failed=sum(rate.turns - rate.successes for rate in rates),
        unfinished=sum(group.turns for group in groups) - sum(rate.turns for rate in rates),
        missing=run.lost + run.unclassified + run.waiting,
        context=None if did_not_fit else _measure_context(store, activity.fullest),
        live_repairs=sum((Counter(group.live_repairs) for group in groups), Counter[str]()),
    )


def _measure_context(store: Store, turn: ClassifiedTurn | None) -> ContextUse | None:
    if turn is None or not turn.prompt_tokens:
        return None
    used = turn.prompt_tokens + (turn.output_tokens or 0)
    size = recorded_context(store, turn) or turn.stack.context_size
    return ContextUse(used, size) if size and used <= size else None
