"""Groups a bench's turns into case runs. A case run is one pass through a case, on one arm."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

from turntap.classify.catalogue import CallError
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.episode.suite_case import classify_with_both_names
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.stacks.registry import STACK_RULES
from turntap.suites.answer_key import AnswerKey
from turntap.wire.exchange import Exchange
from turntap.wire.types import Json, ToolCall


@dataclass
class CaseRun:
    """The turns of one pass through a case, each with its answer key."""

    steps: list[tuple[AnswerKey, ClassifiedTurn]]
    replaced: list[ClassifiedTurn] = field(default_factory=list)  # those with no answer that were asked again

    @property
    def key(self) -> AnswerKey:
        first_key, _ = self.steps[0]
        return first_key

    @property
    def last(self) -> ClassifiedTurn:
        _, last_turn = self.steps[-1]
        return last_turn

    @property
    def next_key(self) -> AnswerKey | None:
        key, turn = self.steps[-1]
        return key.next_request_key(
            answered=turn.outcome in ANSWERED, called=bool(key.calls_to_run(turn.calls))
        )

    @property
    def finished(self) -> bool:
        return self.next_key is None

    @property
    def unanswered(self) -> ClassifiedTurn | None:
        """The first turn that says nothing about the model. A case may have no tools to offer."""
        turns = (turn if turn.offered else replace(turn, offered=True) for _, turn in self.steps)
        return next((turn for turn in turns if not turn.counted), None)

    @property
    def answered_turns(self) -> list[ClassifiedTurn]:
        """The turns before the first unanswered one."""
        unanswered = self.unanswered
        turns = (turn for _, turn in self.steps)
        return list(takewhile(lambda turn: not unanswered or turn.id != unanswered.id, turns))

    def ask_again(self, key: AnswerKey, turn: ClassifiedTurn) -> None:
        """Put this turn in the place of the unanswered one with the same key, and drop what followed that."""
        place = next(at for at, (earlier, _) in enumerate(self.steps) if earlier == key)
        self.replaced.append(self.steps[place][1])
        self.steps[place:] = [(key, turn)]

    def round_turns(self, round_number: int) -> list[ClassifiedTurn]:
        return [turn for key, turn in self.steps if key.round == round_number]

    def round_calls(self, round_number: int) -> list[ToolCall]:
        calls = (
            call for turn in self.round_turns(round_number) for call in self.key.calls_to_run(turn.calls)
        )
        return [self.key.restore_tool_name(call) for call in calls]

    def has_broken_attempt(self, round_number: int) -> bool:
        """Whether any text in the round attempts a call and cannot be read, alone or after whole calls."""
        for turn in self.round_turns(round_number):
            names_known = all(CallError.HALLUCINATED_TOOL not in call.errors for call in turn.calls)
            breaks_off = turn.outcome is Outcome.TEXT_CALL and names_known and not turn.faithful
            if breaks_off or turn.outcome is Outcome.MALFORMED_CALL:
                return True
        return False


def collect_case_runs(turns: Iterable[ClassifiedTurn], notes: Mapping[str, Json]) -> list[CaseRun]:
    """Group turns by their `notes`, which are by turn id. Merged runs may hold a case twice under one repeat."""
    case_runs: list[CaseRun] = []
    by_case: defaultdict[tuple[str, str, int | None], list[CaseRun]] = defaultdict(list)
    for turn in turns:
        if turn.id not in notes:
            continue
        key, second = AnswerKey.from_note(notes[turn.id]), turn.second_reading
        if turn.corrected_calls:  # on `repair`, a score is of the calls that a harness would get
            turn = replace(
                turn, calls=turn.corrected_calls, faithful=turn.faithful or bool(turn.delivered_valid)
            )
        elif second:
            turn = replace(turn, outcome=second.outcome, calls=second.calls, faithful=second.faithful)
        same_case = by_case[turn.arm, key.id, turn.repeat]
        if key.asked_again and (failed := _find_failed(same_case, key)):
            failed.ask_again(key, turn)
        elif key.round == key.step == 0:
            same_case.append(CaseRun([(key, turn)]))
            case_runs.append(same_case[-1])
        elif same_case:  # passes that ran at the same time have their turns interleaved
            waiting = (each for each in reversed(same_case) if each.next_key == key)
            next(waiting, same_case[-1]).steps.append((key, turn))
    return case_runs


def _find_failed(case_runs: list[CaseRun], key: AnswerKey) -> CaseRun | None:
    """Find the latest pass that has the request with this key, and an unanswered turn."""
    asked = (each for each in reversed(case_runs) if any(earlier == key for earlier, _ in each.steps))
    return next((each for each in asked if each.unanswered), None)


def classify_case_reply(key: AnswerKey, exchange: Exchange) -> ClassifiedExchange:
    """Classify a reply that has just arrived, as its score will read it."""
    return classify_with_both_names(exchange, key.renamed, STACK_RULES)
