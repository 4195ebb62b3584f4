"""The endpoint for an episode's outline: what went wrong, and each turn's tokens and times."""

from collections import Counter
from typing import NamedTuple

from turntap.classify.catalogue import Rank
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import TurnFault, as_fault, first_cause
from turntap.classify.reasons import find_entry
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.classify.verdict import ANSWERED, Finding
from turntap.store.database import DamagedRowError
from turntap.store.episodes import EpisodeTurn
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.episode_layout import EpisodeLayout, read_layout
from turntap.viewer.query import QueryParams
from turntap.viewer.runs import turn_mark_json
from turntap.viewer.task_text import find_task
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json

_MAX_TASK = 300  # characters


class TurnTimes(NamedTuple):
    """The seconds from a turn's first attempt to the end of its last, in parts that add up to that."""

    prefill: float = 0.0
    decode: float = 0.0
    other: float = 0.0  # loading and queueing, or all of a reply that cannot be split
    failed: float = 0.0  # attempts that brought no answer, and the waits between attempts
    estimated: bool = False  # split at the stream's first byte, since the server gave no times


def get_outline(store: Store, query: QueryParams) -> Json:
    """Describe the episode that holds the turn `id`."""
    with store.snapshot():
        return _outline_json(store, store.turn(query.required("id")))


def _outline_json(store: Store, asked: ClassifiedTurn) -> Json:
    layout = read_layout(store.episodes, asked.episode)
    first = layout.turns[0].turn
    run = next(run for run in store.runs() if run.name == asked.run)
    results = store.task_results([Selection(run.name)], with_output=False) if first.play else []
    result = next((each for each in results if each.play == first.play), None)
    return {
        "id": layout.id,
        "run": run.name,
        "label": first.episode_label and one_line(first.episode_label),
        "task": read_task(store, layout),
        "purpose": layout.purpose,
        "parent": None if first.parent_episode == layout.id else first.parent_episode,
        "models": list(dict.fromkeys(one_line(each.turn.model) for each in layout.turns)),
        "stack": first.stack.name != UNKNOWN_STACK
        and one_line(f"{first.stack.name} {first.stack.version or ''}"),
        "channel": first.channel,
        "replayed": first.source_turn is not None,
        "result": result and {"succeeded": result.succeeded, "ending": result.ending},
        "live": store.is_recording(run.name),
        "unchecked": run.lost + run.unclassified + run.waiting,
        "started": first.started,
        "elapsed": max(each.ended for each in layout.turns) - first.started,
        "position": next(at for at, each in enumerate(layout.turns) if each.turn.id == asked.id),
        "faults": _count_faults(layout),
        "calls": _count_calls(layout),
        "turns": [_turn_json(layout, position) for position in range(len(layout.turns))],
    }


def read_task(store: Store, layout: EpisodeLayout) -> str:
    """Return the first paragraph of the episode's task."""
    opening = next(each.turn for each in layout.turns if each.turn.purpose == layout.purpose)
    try:
        messages = parse_exchange(store.exchange(opening.id)).request.messages
    except DamagedRowError as error:
        return str(error)
    return one_line(find_task(messages).partition("\n\n")[0], _MAX_TASK)


def split_time(each: EpisodeTurn) -> TurnTimes:
    turn = each.turn
    latency = max(turn.latency, 0.0)
    total = max(each.ended - turn.started, latency)
    if turn.outcome not in ANSWERED:
        return TurnTimes(failed=total)
    failed = total - latency if len(turn.attempt_outcomes) > 1 else 0.0
    if turn.prefill_seconds is not None or turn.decode_seconds is not None:
        prefill, decode = turn.prefill_seconds or 0.0, turn.decode_seconds or 0.0
        return TurnTimes(prefill, decode, max(latency - prefill - decode, 0.0), failed)
    if turn.first_token is not None:
        wait = min(max(turn.first_token, 0.0), latency)
        return TurnTimes(wait, latency - wait, 0.0, failed, estimated=True)
    return TurnTimes(other=latency, failed=failed)


def _faults(turn: ClassifiedTurn) -> list[TurnFault]:
    """Return the turn's first cause, and what made it slow."""
    first = first_cause(turn)
    slow = [as_fault(finding) for finding in turn.findings if finding.code.entry.rank is Rank.SLOW]
    return [first, *slow] if first else slow


def minor_findings(turn: ClassifiedTurn) -> list[Finding]:
    """Return the findings that are worth a mention, and fail no turn."""
    return [finding for finding in turn.findings if finding.code.entry.rank is Rank.NOTE]


def _count_faults(layout: EpisodeLayout) -> list[Json]:
    """List each kind of fault in the order in which they began, with those in subagents and side calls."""
    found: dict[tuple[str, str], Json] = {}
    for position, turn in layout.all_turns():
        notes = list(map(as_fault, minor_findings(turn)))
        for fault in (*_faults(turn), *notes):
            counts = {"position": position, "turns": 0, "in_side_calls": 0}
            first_seen = fault_json(fault) | counts | {"note": fault in notes}
            row = found.setdefault((fault.code, fault.blame), first_seen)
            row["turns"] += 1
            row["in_side_calls"] += turn.episode != layout.id
            row["guess"] &= fault.guess
    return sorted(found.values(), key=lambda row: row["note"])


def _count_calls(layout: EpisodeLayout) -> list[tuple[str, int]]:
    """Count the episode's own calls by their tool, the most called first."""
    return Counter(one_line(call.name, 60) for each in layout.turns for call in each.turn.calls).most_common()


def fault_json(fault: TurnFault) -> Json:
    headline = find_entry(fault.cause, fault.reason).headline
    return {"code": fault.code, "headline": headline, "blame": fault.blame, "guess": fault.guess}


def count_faulty(layout: EpisodeLayout) -> int:
    return sum(bool(_faults(turn)) for _, turn in layout.all_turns())


def _turn_json(layout: EpisodeLayout, position: int) -> Json:
    each, sides = layout.turns[position], layout.sides.get(position, ())
    turn, times = each.turn, split_time(each)
    return turn_mark_json(turn) | {
        "faulty": bool(_faults(turn)) or any(map(count_faulty, sides)),
        "repaired": bool(turn.live_repairs) and turn.outcome in ANSWERED,
        "prompt": turn.prompt_tokens,
        "cached": turn.cached_tokens,
        "context": turn.stack.context_size,
        "times": [round(seconds, 4) for seconds in times[:4]],
        "estimated": times.estimated,
        # When these change, the page loads the turn's transcript again.
        "answered_by": layout.answered_by.get(position),
        "side_turns": sum(1 for side in sides for _ in side.all_turns()),
    }
