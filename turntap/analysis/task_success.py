"""The rates of a study, whose unit is the task: each play gives one rate, and a task's plays are averaged."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from statistics import fmean

from turntap.analysis.statistics import Rate, estimate_rate, rate_interval
from turntap.classify.plays import TaskResult


def task_rates(results: Iterable[TaskResult]) -> dict[str, float]:
    """Return the share of each task's plays that succeeded."""
    return {task: fmean(successes) for task, successes in _successes_by_task(results).items()}


def task_success(results: Iterable[TaskResult]) -> Rate | None:
    """Return the rate `task_success`. Its `turns` are the plays, and its `episodes` are the tasks."""
    return estimate_rate((sum(each), len(each), 0) for each in _successes_by_task(results).values())


def _successes_by_task(results: Iterable[TaskResult]) -> dict[str, list[bool]]:
    by_task = defaultdict(list)
    for result in results:
        by_task[result.task].append(result.succeeded)
    return by_task


def estimate_task_rate(plays: Iterable[tuple[int, int, int]], tasks: Iterable[Hashable]) -> Rate | None:
    """Return a rate of turns, given each play's `EpisodeCounts` and its task.

    A play that loops for fifty turns weighs no more within its task than one that takes two.
    """
    counts = list(plays)
    over_plays = estimate_rate(counts)
    if over_plays is None:
        return None
    rates, worst_rates = defaultdict(list), defaultdict(list)
    for task, (successes, turns, empty) in zip(tasks, counts, strict=True):
        if turns:
            rates[task].append(successes / turns)
        if turns or empty:
            worst_rates[task].append(successes / (turns + empty))
    means = [fmean(each) for each in rates.values()]
    low, high, method = rate_interval(means)
    worst_case = fmean(fmean(each) for each in worst_rates.values())
    over_tasks = replace(over_plays, episode_mean=fmean(means), worst_case=worst_case, episodes=len(means))
    return replace(over_tasks, ci_low=low, ci_high=high, method=method)
