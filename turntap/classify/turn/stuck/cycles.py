"""Defines a loop: the latest rounds of a history repeat, with the same calls or prose and the same results."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turntap.classify.turn.rounds import History, ReplyRound
from turntap.classify.turn.stuck.calls import (
    are_same_calls,
    asks_to_repeat,
    asks_to_wait,
    is_meant_to_repeat,
    is_polling,
)
from turntap.classify.turn.stuck.results import (
    are_same_results,
    ends_wait,
    is_nudge,
    is_same_text,
    read_failure,
)
from turntap.text import one_line
from turntap.wire.types import Message

MAX_PERIOD = 8  # rounds in one pass of a cycle
MAX_POLLS = 30  # passes with no change, after which a wait is a loop too
_MIN_UNKNOWN_NUDGES = 4  # a person seldom types the same order so often


class Cycle(NamedTuple):
    """Rounds that repeat at the end of a history."""

    rounds: Sequence[ReplyRound]  # those of its latest pass, oldest first
    passes: int  # whole ones: at least 2, and counted only up to a limit
    is_wait: bool


def find_cycles(history: History, min_passes: int = 2, skip: int = 0) -> Iterator[Cycle]:
    """Yield each cycle with which a history ends, shortest first. `skip` leaves out that many of the latest rounds.

    Polling, and a user who asks the same thing again, are not cycles.
    """
    rounds = history.latest(skip + 2 * MAX_PERIOD)
    for period in range(1, min(MAX_PERIOD, (len(rounds) - skip) // 2) + 1):
        if not is_same_round(history, rounds[skip], rounds[skip + period]):
            continue
        length = _measure_repeats(history, skip, period, period * max(min_passes, MAX_POLLS))
        passes, latest = length // period, rounds[skip : skip + period][::-1]
        if passes < min_passes:
            continue
        messages, start = history.request.messages, rounds[skip + length - 1].position
        opening = messages[max(start - 1, 0) : start]
        is_first = len(history.latest(skip + length + 1)) == skip + length
        if any(_is_asked_again(history, each, passes, opening, is_first) for each in latest):
            continue
        is_wait = _is_wait(history, latest, messages[max(start - 2 * MAX_PERIOD, 0) : start])
        if not is_wait or passes >= MAX_POLLS:
            yield Cycle(latest, passes, is_wait)
        if length >= period * MAX_PERIOD:  # any longer cycle is a multiple of this one
            return


def name_steps(history: History, cycle: Cycle) -> str:
    """Return a cycle's steps in order, such as "grep, then shell"."""
    names = (dict.fromkeys(call.name for call in history.calls(each)) for each in cycle.rounds)
    return one_line(", then ".join(" and ".join(each) or "prose" for each in names))


def _measure_repeats(history: History, skip: int, period: int, limit: int) -> int:
    """Return how many of the latest rounds repeat with this period, given that the very latest does."""
    length = period + 1
    while length < limit:
        rounds = history.latest(skip + length + 1)
        earlier = skip + length
        if earlier >= len(rounds) or not is_same_round(history, rounds[earlier - period], rounds[earlier]):
            break
        length += 1
    return length


def is_same_round(history: History, one: ReplyRound, other: ReplyRound) -> bool:
    if one.reply.calls and other.reply.calls:
        return are_same_calls(one.reply.calls, other.reply.calls) and _got_same_results(one, other)
    # The results first, which spares most rounds the reading of their text.
    return _got_same_results(one, other) and is_same_reply(history, one, other)


def _got_same_results(one: ReplyRound, other: ReplyRound) -> bool:
    return (bool(one.results) or not one.reply.calls) and are_same_results(one.results, other.results)


def is_same_reply(history: History, one: ReplyRound, other: ReplyRound) -> bool:
    """Return whether two rounds make the same calls or, if they make none, say the same."""
    if calls := history.calls(one):
        return are_same_calls(calls, history.calls(other))
    return not other.reply.calls and is_same_prose(one.reply.text, other.reply.text)


def is_same_prose(text: str, other: str) -> bool:
    return text.strip() == other.strip() != ""


def _is_asked_again(
    history: History, round_: ReplyRound, passes: int, opening: Sequence[Message], is_first: bool
) -> bool:
    """Return whether what follows a round's answer is a person's request, and not a harness's nudge.

    `opening` is the message that began the cycle. `is_first`: no reply came before that.
    """
    if not round_.results or round_.results[-1].role != "user":
        return False
    message = round_.results[-1]
    began_cycle = any(each.role == "user" and is_same_text(each.text, message.text) for each in opening)
    if began_cycle and is_first:
        return True
    if history.calls(round_) or is_nudge(message):
        return False
    is_order = bool(history.request.tools) and not message.text.rstrip().endswith("?")
    return began_cycle or not is_order or passes < _MIN_UNKNOWN_NUDGES


def _is_wait(history: History, rounds: Sequence[ReplyRound], before: Sequence[Message]) -> bool:
    with_calls = [(calls, each.results) for each in rounds if (calls := history.calls(each))]
    for calls, results in with_calls:
        takes_steps = any(map(is_meant_to_repeat, calls)) and not any(map(read_failure, results))
        if takes_steps or is_polling(calls, results):
            return True
    has_ended = all(any(map(ends_wait, results)) for _, results in with_calls)
    return bool(with_calls) and any(asks_to_repeat(m) or (asks_to_wait(m) and not has_ended) for m in before)
