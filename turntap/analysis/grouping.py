"""Which turns are reported together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from turntap.analysis.by import By
from turntap.analysis.tally import Tally, marks_of
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn.validation import UNFAITHFUL
from turntap.classify.turn_table import Column, TurnTable, joined, rows_by

Key = tuple[str | None, ...]
UNKNOWN = "unknown"
_GROUPS_AT_ONCE = 500

_KEY_PARTS: dict[By, Callable[[ClassifiedTurn], str | None]] = {
    By.MODEL: lambda turn: turn.model,
    By.STACK: lambda turn: turn.stack.name,
    By.CHANNEL: lambda turn: turn.channel,
    By.EPISODE: lambda turn: turn.episode,
    By.TOOL: lambda turn: turn.calls[0].name if turn.calls else None,
}


def tally_by_arm(table: TurnTable) -> dict[Key, Tally]:
    """Keys are (run, arm, stack, version)."""
    arms: defaultdict[Key, dict[Key, list[Column]]] = defaultdict(dict)
    for turn, rows in table.by_kind():
        arms[turn.run, turn.arm].setdefault((turn.stack.name, turn.stack.version), []).append(rows)
    for stacks in arms.values():
        _join_unknown(stacks)
    marks = marks_of(table)
    return {
        (*arm, *stack): Tally(table, marks, np.sort(np.concatenate(rows)))
        for arm, stacks in arms.items()
        for stack, rows in stacks.items()
    }


def tally_by(table: TurnTable, by: Sequence[By]) -> Iterator[tuple[Key, Tally]]:
    """Keys have a part for each of `by`. An episode's ends with the arm, since arms can share episodes."""
    if By.TOOL in by:
        table = table.with_tools_apart().flat_map(_a_tool_at_a_time)
    parts = [_KEY_PARTS[each] for each in by] + [lambda turn: turn.arm] * (By.EPISODE in by)
    of_kinds = [part for part in parts if part is not _KEY_PARTS[By.EPISODE]]
    numbers: dict[Key, int] = {}
    labels = table.each(lambda turn: numbers.setdefault(tuple(p(turn) for p in of_kinds), len(numbers)), int)
    marks = marks_of(table)
    groups = rows_by(joined(labels, table["episode"]) if By.EPISODE in by else labels)
    while batch := list(islice(groups, _GROUPS_AT_ONCE)):
        for rows, first in zip(batch, table.turns_at([rows[0] for rows in batch]), strict=True):
            named = replace(table.kinds[table["kind"][rows[0]]], episode=first.episode)
            yield tuple(part(named) for part in parts), Tally(table, marks, rows)


def _join_unknown(stacks: dict[Key, list[Column]]) -> None:
    """An unreachable server tells nothing about itself, and its failures must stay beside its successes."""
    unversioned = [name for name, version in stacks if version is None]
    for name in sorted(unversioned, key=lambda name: name == UNKNOWN):
        homes = [key for key in stacks if key != (name, None) and name in (key[0], UNKNOWN)]
        if len(homes) == 1:
            stacks[homes[0]] += stacks.pop((name, None))


def _a_tool_at_a_time(turn: ClassifiedTurn) -> list[ClassifiedTurn]:
    """A turn that calls several tools counts under each, judged by its calls to that tool."""
    by_name = defaultdict(list)
    for call in turn.calls:
        by_name[call.name].append(call)
    if len(by_name) < 2 or not any(call.errors for call in turn.calls):
        return [replace(turn, calls=calls) for calls in by_name.values()] or [turn]
    parts = []
    for calls in by_name.values():
        errors = {error for call in calls for error in call.errors}
        valid = None if turn.valid is None else not errors
        parts.append(replace(turn, calls=calls, valid=valid, faithful=UNFAITHFUL.isdisjoint(errors)))
    return parts
