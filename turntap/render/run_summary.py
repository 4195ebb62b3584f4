"""Says in one sentence of plain words what happened in a run."""

from collections.abc import Mapping

from rich.console import Console

from turntap.analysis.health import is_healthy
from turntap.analysis.run_summary import ContextUse, RunSummary
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.live_repairs import DESCRIPTIONS, LiveRepair
from turntap.classify.purpose import Purpose
from turntap.render.terminal import print_prose
from turntap.text import counted, one_line

_SIDE_CALLS = {
    Purpose.TITLE: "for a title",
    Purpose.SUBAGENT: "by a subagent",
    Purpose.COMPACTION: "to compact the history",
    Purpose.OTHER: "for another side task",
}


def print_run_summary(console: Console, summary: RunSummary) -> None:
    if summary.activity.turns:
        console.print()
        print_prose(console, describe_run(summary), "bold")
    if summary.live_repairs:
        print_prose(console, describe_repairs(summary.live_repairs))


def describe_repairs(turns_by_repair: Mapping[str, int]) -> str:
    """Return a sentence such as `turntap corrected a tool's name in 2 turns.`"""
    *earlier, last = (
        f"{DESCRIPTIONS[LiveRepair(code)]} in {counted(turns, 'turn')}"
        for code, turns in turns_by_repair.items()
    )
    return f"turntap {', '.join([*earlier, f'and {last}' if earlier else last])}."


def describe_run(summary: RunSummary) -> str:
    """Return a sentence such as `8 turns, 7 calls, none failed, 12k of 16k context, ended with an answer.`"""
    activity = summary.activity
    turns = counted(sum(activity.turns.values()), "turn")
    side_calls = [
        f"{activity.turns[key]:,} {words}" for key, words in _SIDE_CALLS.items() if key in activity.turns
    ]
    if side_calls:
        turns += f" ({', '.join(side_calls)})"
    is_single = activity.episodes <= 1
    ending = activity.last and not summary.missing and _describe_ending(activity.last)
    clauses = [
        turns if is_single else f"{counted(activity.episodes, 'episode')}, {turns}",
        counted(activity.calls, "call") if activity.calls else "no calls",
        _describe_failures(summary),
        summary.unfinished and f"{counted(summary.unfinished, 'turn')} not seen to the end",
        summary.missing and f"{counted(summary.missing, 'exchange')} missing",
        summary.context and ("" if is_single else "up to ") + _describe_context(summary.context),
        ending and ("" if is_single else "the last ") + ending,
    ]
    return ", ".join(clause for clause in clauses if isinstance(clause, str) and clause) + "."


def _describe_failures(summary: RunSummary) -> str:
    if summary.failed:
        return counted(summary.failed, "failed turn")
    return "" if summary.unfinished or summary.missing else "none failed"


def _describe_context(context: ContextUse) -> str:
    unit = 1000 if context.size % 1024 else 1024  # so that 32,768 is 32k
    if context.used < unit or context.size < 4 * unit:
        return f"{context.used:,} of {context.size:,} tokens of context"
    return f"{context.used / unit:,.0f}k of {context.size / unit:,.0f}k context"


def _describe_ending(last: ClassifiedTurn) -> str:
    if is_healthy(last) is None:
        return ""
    if fault := first_cause(last):
        return f"ended on a failed turn ({fault.code})"
    if last.calls:
        return f"ended with a call of {one_line(last.calls[-1].name, 40)}"
    return "ended with an answer"
