"""The endpoint for a piece of an episode's transcript, which holds each message once and each result with its call.

A piece reads only its own turns' bodies and their neighbours', however long the episode is.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from turntap.analysis.stored_exchange import parse_any_reply
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import as_fault, first_cause, repaired_reply_fault
from turntap.classify.live_repairs import DESCRIPTIONS, LiveRepair
from turntap.classify.verdict import ANSWERED, Finding, Outcome
from turntap.store.database import DamagedRowError
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.episode_layout import EpisodeLayout, read_layout
from turntap.viewer.history_step import HistoryStep, find_step
from turntap.viewer.messages import messages_json, reply_json
from turntap.viewer.outline import count_faulty, fault_json, minor_findings, read_task
from turntap.viewer.query import QueryParams
from turntap.viewer.shown_text import clip
from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json, Request

MAX_PIECE = 50  # turns
_MAX_TEXT, _MAX_EVIDENCE = 20_000, 1000  # characters
_MAX_MESSAGES, _MAX_REWRITTEN, _MAX_ATTEMPTS = 100, 10, 10  # for one turn


def get_transcript(store: Store, query: QueryParams) -> Json:
    """Return `count` turns of the episode that holds the turn `id`, from position `start`."""
    start, count = query.number("start"), min(query.number("count", MAX_PIECE), MAX_PIECE)
    with store.snapshot():
        layout = read_layout(store.episodes, store.turn(query.required("id")).episode)
        positions = range(len(layout.turns))[start : start + count]
        return {"turns": list(map(_TranscriptPiece(store, layout).turn_json, positions))}


class _TranscriptPiece:
    """Describes turns that lie close together, and parses each of their bodies once."""

    def __init__(self, store: Store, layout: EpisodeLayout) -> None:
        self._store, self._layout = store, layout
        self._exchanges = store.episodes.exchange_reader()
        self._exchange = cache(self._read_exchange)
        self._request = cache(lambda position: parse_exchange(self._exchange(position)).request)
        self._step = cache(self._find_step)

    def turn_json(self, position: int) -> Json:
        layout, turn = self._layout, self._turn(position)
        record = {
            "id": turn.id,
            "side_call": turn.purpose if layout.is_side_call(position) else None,
            "continues": self._branch_point(position),
            "sides": [_side_json(self._store, side) for side in layout.sides.get(position, ())],
            **_verdict_json(turn, minor_findings(self._turn(position - 1)) if position else ()),
        }
        try:
            deciding = self._exchange(position)
            record["reply"] = reply_json(deciding, turn.calls, _MAX_TEXT)
            record |= _attempts_json(self._store, turn, deciding)
            return record | self._history_json(position) | self._results_json(position)
        except DamagedRowError as error:
            return record | {"unread": str(error)}

    def _turn(self, position: int) -> ClassifiedTurn:
        return self._layout.turns[position].turn

    def _read_exchange(self, position: int) -> Exchange:
        exchange = self._exchanges.get(self._layout.turns[position].deciding)
        assert exchange  # within a snapshot, none is pruned
        return exchange

    def _branch_point(self, position: int) -> int | None:
        """Return the turn that this one continues, unless that is the one above it, side calls apart."""
        base = self._layout.bases[position]
        is_branch = base is not None and not all(map(self._layout.is_side_call, range(base + 1, position)))
        return base if is_branch else None

    def _find_step(self, position: int) -> HistoryStep:
        later, base = self._request(position), self._layout.bases[position]
        if base is None or later.read_error:
            return find_step((), "", (), later.messages)
        reply, calls = parse_any_reply(self._exchange(base)), self._turn(base).delivered_calls()
        if len(calls) == len(reply.calls):  # a verdict's calls have no ids
            calls = [replace(call, id=written.id) for call, written in zip(calls, reply.calls, strict=True)]
        # A request that names a stored response does not repeat the history, and so drops none of it.
        earlier = () if later.previous_response_id else self._request(base).messages
        return find_step(earlier, reply.text, calls or reply.calls, later.messages)

    def _history_json(self, position: int) -> Json:
        request, step, base = self._request(position), self._step(position), self._layout.bases[position]
        added = step.added
        if base is not None and (first := self._layout.answered_by[base]) != position:
            # The calls already have the results that an earlier branch brought.
            shown = self._step(first)
            known = {call: shown.messages[at].text for call, at in shown.results.items()}
            other = [at for call, at in step.results.items() if known.get(call) != step.messages[at].text]
            added = sorted([*added, *other])
        return {
            "unread": request.read_error,
            "messages": _messages_json(request, step, added[-_MAX_MESSAGES:]),
            "left_out": max(len(added) - _MAX_MESSAGES, 0),
            "rewritten": _messages_json(request, step, step.rewritten[:_MAX_REWRITTEN]),
            "rewritten_count": len(step.rewritten),
            "dropped": step.dropped,
        }

    def _results_json(self, position: int) -> Json:
        """Return the results by their call's position, and why a call may have none."""
        later = self._layout.answered_by.get(position)
        turn = self._turn(position)
        # A replay runs no tool.
        expects_results = turn.outcome is Outcome.NATIVE_CALL and not turn.source_turn
        if later is None:
            return {"results": {}, "no_result": expects_results and "No later request was recorded."}
        request, step = self._request(later), self._step(later)
        results = _messages_json(request, step, list(step.results.values()))
        may_hold_more = request.read_error or any(step.messages[at].role == "tool" for at in step.added)
        return {
            "results": dict(zip(map(str, step.results), results, strict=True)),
            "no_result": expects_results and not may_hold_more and "The next request has no result for it.",
        }


def _messages_json(request: Request, step: HistoryStep, positions: Sequence[int]) -> list[Json]:
    if not positions:
        return []
    return messages_json(replace(request, messages=step.messages), positions, _MAX_TEXT)


def _verdict_json(turn: ClassifiedTurn, mentioned: Sequence[Finding]) -> Json:
    """Describe the turn's first cause, its other findings but those just `mentioned`, and what --repair did."""
    first = first_cause(turn)
    faults = [(first, True)] if first else []
    others = [as_fault(finding) for finding in turn.findings if finding not in mentioned]
    faults += [(fault, False) for fault in others if fault != first]
    cured = repaired_reply_fault(turn) if turn.outcome in ANSWERED else None
    return {
        "faults": [
            fault_json(fault) | {"evidence": clip(fault.evidence, _MAX_EVIDENCE), "first": is_first}
            for fault, is_first in faults
            if fault != cured
        ],
        "repairs": [DESCRIPTIONS[LiveRepair(code)] for code in turn.live_repairs],
    }


def _attempts_json(store: Store, turn: ClassifiedTurn, deciding: Exchange) -> Json:
    """Describe the attempts other than the one whose reply is shown."""
    if len(turn.attempt_outcomes) < 2:
        return {"attempts": [], "attempt_count": 1}
    attempts = store.attempts(turn.id)
    others = [
        each.record() | {"number": number, "evidence": one_line(each.evidence)}
        for number, each in enumerate(attempts, 1)
        if each.exchange.id != deciding.id
    ]
    return {"attempts": others[:_MAX_ATTEMPTS], "attempt_count": len(attempts)}


def _side_json(store: Store, side: EpisodeLayout) -> Json:
    counts = {"turns": len(side.turns), "faulty": count_faulty(side)}
    return {"id": side.id, "purpose": side.purpose, "task": read_task(store, side), **counts}
