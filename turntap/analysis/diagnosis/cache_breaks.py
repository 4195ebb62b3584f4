"""Decides whether the prompt cache breaks often enough for a diagnosis, and says what changed and what it cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from turntap.analysis.diagnosis.cause_groups import CauseGroup
from turntap.analysis.diagnosis.prefix_change import PrefixChange, find_prefix_change
from turntap.analysis.stored_exchange import read_exchange
from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.episode.prompt_cache import MIN_TOKENS
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import REPLIED
from turntap.stacks.registry import STACK_RULES
from turntap.store.store import Store
from turntap.text import counted, duration

_MIN_IN_EPISODE, _MIN_IN_ARM = 2, 3
_MAX_TURNS_READ = 100


def keep_frequent_breaks(table: TurnTable, groups: Sequence[CauseGroup]) -> list[CauseGroup]:
    """Keep the turns of those episodes and arms in which most turns that could use the cache break it."""
    if not groups:
        return []
    numbers: dict[object, int] = {}

    def number_arm(kind: TurnKind) -> int:  # turns with no tools are counted apart, as side calls have none
        return numbers.setdefault((kind.run, kind.arm, kind.tools_sent), len(numbers))

    arm = table.evaluate(number_arm, int)
    broken = np.zeros(len(table), bool)
    for group in groups:
        broken[group.rows] = True
    is_long = ~(table["prompt_tokens"] < MIN_TOKENS)  # or of unknown length
    could_use = table.evaluate(lambda kind: kind.outcome in REPLIED) & is_long
    _, firsts, episode = np.unique(
        table["episode"] * len(numbers) + arm, return_index=True, return_inverse=True
    )
    could_use[firsts] = False
    could_use |= broken
    frequent = _is_most(episode, broken, could_use, _MIN_IN_EPISODE) | _is_most(
        arm, broken, could_use, _MIN_IN_ARM
    )
    kept = []
    for group in groups:
        kinds = [(turn, rows[frequent[rows]]) for turn, rows in group.kinds if frequent[rows].any()]
        if kinds:
            kept.append(replace(group, kinds=kinds))
    return kept


def _is_most(label: Column, broken: Column, could_use: Column, least: int) -> Column:
    """Return for each row whether most of the rows with its label are broken."""
    breaks = np.bincount(label, broken)
    is_most: Column = (breaks >= least) & (2 * breaks > np.bincount(label, could_use))
    return is_most.take(label)


def read_first_change(store: Store, group: CauseGroup) -> tuple[ClassifiedTurn, PrefixChange] | None:
    """Return the first example whose request and previous request can be read, and how the two differ."""
    for turn in group.examples:
        previous = _previous_turn(store, turn)
        before, now = previous and read_exchange(store, previous), read_exchange(store, turn)
        if before and now:
            skip = STACK_RULES.drops_attribution(turn.stack, now.upstream_api)
            if change := find_prefix_change(before.request, now.request, skip_attribution=skip):
                return turn, change
    return None


def describe_cost(store: Store, group: CauseGroup) -> str:
    """Say how many tokens the server read again, and in what time. Of many turns, it reads a sample."""
    rows = group.rows
    sample = group.table.read_rows(rows[:: -(-len(rows) // _MAX_TURNS_READ)])
    tokens: list[int] = []
    seconds: list[float] = []
    is_counted = True
    for turn in sample:
        previous = _previous_turn(store, turn)
        if not (previous and previous.prompt_tokens and turn.prompt_tokens):
            continue
        cached = turn.cached_tokens or 0
        is_counted = is_counted and turn.cached_tokens is not None
        tokens.append(max(min(previous.prompt_tokens, turn.prompt_tokens) - cached, 0))
        if turn.prefill_seconds and turn.prompt_tokens > cached:
            seconds.append(turn.prefill_seconds * tokens[-1] / (turn.prompt_tokens - cached))
    if not tokens:
        return "The server gave no token counts, so the cost is not known."
    bound = "up to " if not is_counted else "about " if len(tokens) < len(rows) else ""
    total = f"{bound}{round(sum(tokens) * len(rows) / len(tokens)):,} tokens"
    cost = f"In {counted(len(rows), 'turn')} the server read {total} again"
    if seconds:
        cost += f", which took {bound or 'about '}{duration(sum(seconds) * len(rows) / len(seconds))}"
    return f"{cost}." if is_counted else f"{cost}. It does not say how many it had cached."


def _previous_turn(store: Store, turn: ClassifiedTurn) -> ClassifiedTurn | None:
    parent = store.parent_id(turn.id)
    return store.turn(parent) if parent else None
