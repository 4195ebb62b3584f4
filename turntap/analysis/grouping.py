"""Which turns are reported together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from turntap.analysis.by import By
from turntap.analysis.tally import Tally
from turntap.classify.turn import Turn
from turntap.classify.validation import UNFAITHFUL

Key = tuple[str | None, ...]
UNKNOWN = "unknown"


_KEY_PARTS: dict[By, Callable[[Turn], str | None]] = {
    By.MODEL: lambda turn: turn.model,
    By.STACK: lambda turn: turn.stack.name,
    By.CHANNEL: lambda turn: turn.channel,
    By.EPISODE: lambda turn: turn.episode,
    By.TOOL: lambda turn: turn.calls[0].name if turn.calls else None,
}


def tally_by_arm(turns: Iterable[Turn]) -> dict[Key, Tally]:
    """Keys are (run, arm, stack, version)."""
    arms: defaultdict[Key, defaultdict[Key, Tally]] = defaultdict(lambda: defaultdict(Tally))
    for turn in turns:
        arms[turn.run, turn.arm][turn.stack.name, turn.stack.version].add(turn)
    for stacks in arms.values():
        _join_unknown(stacks)
    return {(*arm, *stack): tally for arm, stacks in arms.items() for stack, tally in stacks.items()}


def tally_by(turns: Iterable[Turn], by: Sequence[By]) -> dict[Key, Tally]:
    """Keys have a part for each of `by`. An episode's ends with the arm, since arms can share episodes."""
    parts = [_KEY_PARTS[each] for each in by]
    if By.EPISODE in by:
        parts.append(lambda turn: turn.arm)
    tallies: defaultdict[Key, Tally] = defaultdict(Tally)
    for turn in _a_tool_at_a_time(turns) if By.TOOL in by else turns:
        tallies[tuple(part(turn) for part in parts)].add(turn)
    return tallies


def _join_unknown(stacks: dict[Key, Tally]) -> None:
    """An unreachable server tells nothing about itself, and its failures must stay beside its successes."""
    unversioned = [name for name, version in stacks if version is None]
    for name in sorted(unversioned, key=lambda name: name == UNKNOWN):
        homes = [key for key in stacks if key != (name, None) and name in (key[0], UNKNOWN)]
        if len(homes) == 1:
            stacks[homes[0]].absorb(stacks.pop((name, None)))


def _a_tool_at_a_time(turns: Iterable[Turn]) -> Iterator[Turn]:
    """A turn that calls several tools counts under each, judged by its calls to that tool."""
    for turn in turns:
        by_name = defaultdict(list)
        for call in turn.calls:
            by_name[call.name].append(call)
        if len(by_name) < 2 or not any(call.errors for call in turn.calls):
            yield from [replace(turn, calls=calls) for calls in by_name.values()] if by_name else [turn]
            continue
        for calls in by_name.values():
            errors = {error for call in calls for error in call.errors}
            valid = None if turn.valid is None else not errors
            yield replace(turn, calls=calls, valid=valid, faithful=UNFAITHFUL.isdisjoint(errors))
