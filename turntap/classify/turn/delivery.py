"""Works out which calls the harness got, since a channel or `--repair` may have changed what the stack returned."""

from turntap.classify.live_repairs import CALL_HANDED_OVER
from turntap.classify.turn.answer import Answer, expects_structured_calls
from turntap.classify.verdict import ATTEMPTED_CALL, AttemptVerdict, Outcome
from turntap.wire.types import Request


def note_delivery(verdict: AttemptVerdict, answer: Answer, request: Request) -> None:
    """Set what the verdict says about the calls as the harness got them."""
    if verdict.outcome not in ATTEMPTED_CALL:
        return
    if verdict.outcome is Outcome.NATIVE_CALL:
        verdict.unrunnable = any(call.arguments is None for call in answer.calls)
    elif expects_structured_calls(request):
        by_channel = verdict.outcome is Outcome.TEXT_CALL and answer.via_channel
        verdict.unrunnable = not by_channel and CALL_HANDED_OVER.isdisjoint(verdict.live_repairs)
    verdict.delivered_valid = False if verdict.unrunnable or not answer.calls else verdict.valid
