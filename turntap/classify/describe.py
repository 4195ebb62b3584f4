"""Describes verdicts in words and colours, the same wherever they are shown."""

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.purpose import Purpose
from turntap.classify.verdict import ANSWERED, RESENT, Outcome
from turntap.text import duration, one_line

OUTCOME_COLOURS = {
    Outcome.NATIVE_CALL: "green",
    Outcome.TEXT_CALL: "cyan",
    Outcome.MALFORMED_CALL: "yellow",
    Outcome.NO_CALL: "default",
    Outcome.EMPTY: "magenta",
    Outcome.REJECTION: "red",
    Outcome.SERVER_ERROR: "red",
    Outcome.TIMEOUT: "red",
    Outcome.CANCELLED: "magenta",
    Outcome.RETRY_EXHAUSTION: "red",
}
SHORT_ID = 10  # how many characters of an id are shown
_ANSI = {"red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36, "default": 39}


def describe_purpose(turn: ClassifiedTurn) -> str:
    """Name a side call, and the episode that it serves unless that is its own. A main turn gets no words."""
    if turn.purpose == Purpose.MAIN:
        return ""
    name = "side call" if turn.purpose == Purpose.OTHER else turn.purpose
    parent = None if turn.parent_episode == turn.episode else turn.parent_episode
    return f"{name} of {parent[:SHORT_ID]}" if parent else name


def describe_turn(turn: ClassifiedTurn) -> str:
    """Name the kind of side call, the tools called, and whatever went wrong."""
    calls = (f"{call.name} ({', '.join(call.errors)})" if call.errors else call.name for call in turn.calls)
    parts = [
        describe_purpose(turn),
        ", ".join(calls),
        turn.cause,
        *(finding.code for finding in turn.findings),
    ]
    if turn.harness_attempts > 1:
        parts.append(f"{len(turn.attempt_outcomes)} attempts" + (" so far" if turn.provisional else ""))
    if RESENT in turn.attempt_outcomes:
        parts.append("resent by turntap")
    if turn.live_repairs:
        parts.append(
            f"{'repaired' if turn.outcome in ANSWERED else 'tried'}: {' + '.join(turn.live_repairs)}"
        )
    return one_line(", ".join(dict.fromkeys(filter(None, parts))), 120)


def format_turn_line(turn: ClassifiedTurn, *, colour: bool) -> str:
    """Format a turn in columns of fixed width, so that turns can be printed as they come."""
    outcome = f"{turn.outcome:<16}"
    if colour:
        outcome = f"\x1b[{_ANSI[OUTCOME_COLOURS[turn.outcome]]}m{outcome}\x1b[0m"
    model = one_line(turn.model, 40) or "-"
    return f"{turn.id[:SHORT_ID]}  {outcome} {duration(turn.latency):>8}  {model}  {describe_turn(turn)}".rstrip()
