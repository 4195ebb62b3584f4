"""The one cause that explains a turn. The model is asked about last."""

from collections.abc import Callable
from typing import NamedTuple

from turntap.classify.causes import BLAME, Cause
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn.validation import CallError
from turntap.classify.verdict import ANSWERED, Blame, FindingCode, Outcome


class Fault(NamedTuple):
    cause: str
    blame: Blame
    evidence: str
    guess: bool = False


Question = Callable[[ClassifiedTurn], Fault | None]


def _found(*codes: str) -> Question:
    def question(turn: ClassifiedTurn) -> Fault | None:
        found = (each for each in turn.findings if each.code in codes)
        return next((Fault(each.code, each.blame, each.evidence, each.guess) for each in found), None)

    return question


_prompt_lost = _found(FindingCode.TOOLS_DROPPED, FindingCode.PROMPT_TRUNCATED)


def _unanswered(turn: ClassifiedTurn) -> Fault | None:
    if turn.outcome in ANSWERED:
        return None
    cause = Cause(turn.cause or Cause.NO_OUTPUT)
    if cause is Cause.NO_OUTPUT and (lost := _prompt_lost(turn)):
        return lost
    if found := _found(cause)(turn):  # the finding says more than "the reply is empty"
        return found
    blame = turn.blame if turn.blame and not turn.findings else BLAME[cause]
    return Fault(cause, blame, turn.evidence, turn.guess)


def _was_left_in_text(turn: ClassifiedTurn) -> bool:
    """Any channel but `native` hands a text call to the harness as a structured one."""
    return turn.outcome is Outcome.TEXT_CALL and turn.tools_sent and turn.offered and turn.channel == "native"


def _unparsed(turn: ClassifiedTurn) -> Fault | None:
    if not (_was_left_in_text(turn) and turn.blame is Blame.STACK and turn.faithful):
        return None
    cause = Cause.PARSER_FLAG_MISSING if turn.stack.tool_parser == "none" else Cause.PARSER_MISMATCH
    return Fault(cause, Blame.STACK, f"{turn.evidence} The server returned no structured call.")


def _good_call_dropped(turn: ClassifiedTurn) -> Fault | None:
    return _found(FindingCode.CALL_IGNORED)(turn) if turn.valid else None


def _bad_call(turn: ClassifiedTurn) -> Fault | None:
    if turn.valid is False:
        errors = {error for call in turn.calls for error in call.errors}
        # An extra argument alone seldom makes a call invalid, so any other error says more.
        gravest = sorted(CallError, key=lambda error: error is CallError.EXTRA_ARG)
        cause = next((error for error in gravest if error in errors), Outcome.MALFORMED_CALL)
        unasked = turn.outcome is Outcome.NATIVE_CALL and turn.blame is Blame.STACK  # no `tools` were sent
        return Fault(cause, Blame.STACK if unasked else Blame.MODEL, turn.evidence)
    if turn.outcome is Outcome.MALFORMED_CALL:
        return Fault(Outcome.MALFORMED_CALL, Blame.MODEL, turn.evidence)
    if _was_left_in_text(turn) and turn.blame is Blame.MODEL:
        repairs = ", ".join(dict.fromkeys(repair for call in turn.calls for repair in call.repairs))
        return Fault(Outcome.MALFORMED_CALL, Blame.MODEL, f"{turn.evidence} It needed repairs: {repairs}.")
    return None


_QUESTIONS: tuple[Question, ...] = (
    _unanswered,
    _prompt_lost,
    _found(FindingCode.CALL_IN_REASONING),
    _unparsed,
    _found(FindingCode.CUT_BY_MAX_TOKENS, FindingCode.OUTPUT_SWALLOWED, FindingCode.TOOL_CHOICE_IGNORED),
    _good_call_dropped,
    _bad_call,
    _found(FindingCode.LOOP),
    _found(
        FindingCode.MARKER_LEAKED, FindingCode.FINISH_REASON_WRONG
    ),  # blemishes, which explain no bad call
)


def first_cause(turn: ClassifiedTurn) -> Fault | None:
    """None where nothing went wrong. Prose is no fault in a single turn."""
    return next(filter(None, (question(turn) for question in _QUESTIONS)), None)
