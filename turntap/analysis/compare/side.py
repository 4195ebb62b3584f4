"""Summarises one side of a comparison: its size, outcomes, rates and settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from turntap.analysis.compare.agreement import RepeatNoise, outcome_numbers, repeat_noise
from turntap.analysis.compare.change import PairedTurns
from turntap.analysis.compare.sampling import SideSampling
from turntap.analysis.report.group import name_stacks
from turntap.classify.turn_table import Column, EpisodeGroups, TurnTable
from turntap.classify.verdict import Outcome

_STACK_FACTS = ("tool_parser", "reasoning_parser", "template_hash", "quantisation", "context_size")


@dataclass(frozen=True, kw_only=True)
class ComparisonSide:
    """One side of a comparison. If the sides pair, every field but `unpaired` covers only what is paired."""

    name: str
    turns: int
    episodes: int  # of a bench, its cases; of a study, its tasks that have a turn
    unpaired: int  # turns
    outcomes: dict[str, int]
    rates: dict[str, float | None]  # means over episodes, whether or not the other side counts the same turns
    setting: dict[str, str | None]  # None where it was not reported
    noise: RepeatNoise | None
    sampling: dict[str, str | None]  # None where no request set it; empty if no request was read
    sampling_turns: int  # how many requests were read for that


def summarise_side(
    name: str,
    table: TurnTable,
    rows: Column | None,
    *,
    rates: Mapping[str, Sequence[float]],
    repeated: PairedTurns | None,
    sampling: SideSampling | None,
) -> ComparisonSide:
    """Summarise the paired `rows`, or all if the sides do not pair. `rates` has each episode's value in each rate."""
    unpaired = len(table) if rows is None else len(table) - len(rows)
    rows = np.arange(len(table)) if rows is None else rows
    outcomes = np.bincount(outcome_numbers(table)[rows], minlength=len(Outcome)).tolist()
    return ComparisonSide(
        name=name,
        turns=len(rows),
        episodes=len(EpisodeGroups(table["episode"][rows])),
        unpaired=unpaired,
        outcomes={outcome.value: count for outcome, count in zip(Outcome, outcomes, strict=True)},
        rates={name: fmean(values) if values else None for name, values in rates.items()},
        setting=_describe_setting(table, rows, sampling.apis if sampling else ()),
        noise=repeat_noise(repeated) if repeated else None,
        sampling=sampling.settings if sampling and sampling.turns else {},
        sampling_turns=sampling.turns if sampling else 0,
    )


def _describe_setting(table: TurnTable, rows: Column, apis: Iterable[str]) -> dict[str, str | None]:
    def join_distinct(values: Iterable[object]) -> str | None:
        return ", ".join(sorted({str(value) for value in values if value})) or None

    turns = [turn for turn, _ in table.count_kinds(rows)]
    stacks = {turn.stack for turn in turns}
    tokens = table["prompt_tokens"][rows]
    tokens = tokens[~np.isnan(tokens)]
    return {
        "model": join_distinct(turn.model for turn in turns),
        "stack": join_distinct(name_stacks(stacks)),
        "channel": join_distinct(turn.channel for turn in turns),
        "api": join_distinct(apis),
        **{fact: join_distinct(getattr(stack, fact) for stack in stacks) for fact in _STACK_FACTS},
        "median_prompt_tokens": f"{np.median(tokens.astype(float)):.0f}" if len(tokens) else None,
    }
