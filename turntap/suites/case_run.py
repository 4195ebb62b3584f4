"""A take is one pass through a case, on one arm: the turns that it took, each with its key."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import orjson

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn.classifier import ClassifiedExchange, judge
from turntap.classify.turn.validation import CallError
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.suites.key import AnswerKey
from turntap.wire.exchange import Exchange
from turntap.wire.types import Json, ToolCall


@dataclass
class CaseRun:
    steps: list[tuple[AnswerKey, ClassifiedTurn]]

    @property
    def key(self) -> AnswerKey:
        return self.steps[0][0]

    @property
    def last(self) -> ClassifiedTurn:
        return self.steps[-1][1]

    @property
    def next_key(self) -> AnswerKey | None:
        key, turn = self.steps[-1]
        return key.after(answered=turn.outcome in ANSWERED, called=bool(turn.calls))

    @property
    def finished(self) -> bool:
        return self.next_key is None

    @property
    def unanswered(self) -> ClassifiedTurn | None:
        """The first turn that says nothing about the model. A case may have no tools to offer."""
        turns = (turn if turn.offered else replace(turn, offered=True) for _, turn in self.steps)
        return next((turn for turn in turns if not turn.counted), None)

    def turns_of(self, round_number: int) -> list[ClassifiedTurn]:
        return [turn for key, turn in self.steps if key.round == round_number]

    def calls_of(self, round_number: int) -> list[ToolCall]:
        return [self.key.restored(call) for turn in self.turns_of(round_number) for call in turn.calls]


def collect_case_runs(
    turns: Iterable[ClassifiedTurn], notes: Mapping[str, Json], load: Callable[[str], Exchange]
) -> list[CaseRun]:
    """`notes` are by turn id. Merged runs may hold a case twice under one repeat, and each time is a take."""
    takes: list[CaseRun] = []
    slots: defaultdict[tuple[str, str, int | None], list[CaseRun]] = defaultdict(list)
    for turn in turns:
        if turn.id in notes:
            key = AnswerKey.read(notes[turn.id])
            if key.renamed and turn.outcome in ANSWERED and not turn.faithful:
                verdict = classify_case_reply(key, load(turn.id)).verdict
                turn = replace(turn, outcome=verdict.outcome, calls=verdict.calls, faithful=verdict.faithful)
            slot = slots[turn.arm, key.id, turn.repeat]
            if key.opens_case:
                slot.append(CaseRun([(key, turn)]))
                takes.append(slot[-1])
            elif slot:  # takes that ran at the same time have their turns interleaved
                waiting = (take for take in reversed(slot) if take.next_key == key)
                next(waiting, slot[-1]).steps.append((key, turn))
    return takes


def classify_case_reply(key: AnswerKey, exchange: Exchange) -> ClassifiedExchange:
    """As if each renamed tool had been offered in both spellings: a description may well use the suite's."""
    body = orjson.loads(exchange.request_body)
    functions = [tool["function"] for tool in body.get("tools", ())]
    twins = [each | {"name": key.renamed[each["name"]]} for each in functions if each["name"] in key.renamed]
    both = orjson.dumps(body | {"tools": [{"function": each} for each in functions + twins]})
    reading = judge(
        replace(exchange, request_body=both, sent_body=exchange.sent_body or exchange.request_body)
    )
    assert reading is not None
    return reading


def has_broken_attempt(turns: Sequence[ClassifiedTurn]) -> bool:
    """Text that attempts a call and cannot be read, alone or after whole calls."""
    return any(turn.outcome is Outcome.MALFORMED_CALL or _breaks_off(turn) for turn in turns)


def _breaks_off(turn: ClassifiedTurn) -> bool:
    known = all(CallError.HALLUCINATED_TOOL not in call.errors for call in turn.calls)
    return turn.outcome is Outcome.TEXT_CALL and known and not turn.faithful


gather = collect_case_runs  # SHIM
read_reply = classify_case_reply  # SHIM
