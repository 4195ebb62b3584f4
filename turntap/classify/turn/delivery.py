"""Works out which calls the harness got, and which it would have got with `--repair`."""

from collections.abc import Sequence
from dataclasses import replace

from turntap.classify.live_repairs import CALL_CORRECTED, CALL_HANDED_OVER
from turntap.classify.turn.answer import Answer, expects_structured_calls, has_ended, possible_stops
from turntap.classify.turn.corrections import correct_calls
from turntap.classify.turn.handover import HandoverDecision, WhyText, decide_handover
from turntap.classify.turn.validation import check_calls, schemas_by_name
from turntap.classify.verdict import ATTEMPTED_CALL, AttemptVerdict, Outcome, Repairable
from turntap.wire.apis import APIS
from turntap.wire.exchange import Notes
from turntap.wire.types import Request, ToolCall

_STAY_TEXT = (WhyText.BROKEN, WhyText.DRAFT, WhyText.EXAMPLE)  # a channel does hand over an unknown tool
_LEFT_AS_TEXT = (
    " It stands in a sentence or a code fence, as an example would, so turntap does not hand it over."
)


def note_delivery(verdict: AttemptVerdict, answer: Answer, request: Request, notes: Notes) -> None:
    """Set what the verdict says about the calls as the harness got them."""
    if verdict.outcome not in ATTEMPTED_CALL:
        return
    if verdict.outcome is Outcome.NATIVE_CALL:
        verdict.unrunnable = any(call.arguments is None for call in answer.calls)
        if verdict.valid is False and not answer.via_channel:
            verdict.repairable = Repairable.YES if _correct(answer.calls, request)[1] else None
    elif expects_structured_calls(request):
        _note_text_calls(verdict, answer, request, notes)
    verdict.delivered_valid = False if verdict.unrunnable or not answer.calls else verdict.valid
    if not CALL_CORRECTED.isdisjoint(verdict.live_repairs) and not request.read_error:
        verdict.corrected_calls, verdict.delivered_valid = _correct(answer.calls, request)
        verdict.unrunnable = any(call.arguments is None for call in verdict.corrected_calls)


def _note_text_calls(verdict: AttemptVerdict, answer: Answer, request: Request, notes: Notes) -> None:
    if not CALL_HANDED_OVER.isdisjoint(verdict.live_repairs):
        return
    verdict.unrunnable = verdict.outcome is not Outcome.TEXT_CALL or not answer.via_channel
    # A channel that left no note is from a release that handed over every call.
    if APIS[request.api].writer is None or (answer.via_channel and "accept_quoted" not in notes):
        return
    handover = _decide(answer, request, accept_quoted=bool(notes.get("accept_quoted")))
    if handover.why_text is WhyText.QUOTED:
        verdict.unrunnable, verdict.repairable = True, Repairable.IF_QUOTES_ACCEPTED
        verdict.evidence += _LEFT_AS_TEXT if answer.via_channel else ""
    elif answer.via_channel:
        verdict.unrunnable = verdict.unrunnable or handover.why_text in _STAY_TEXT
    elif handover.calls:
        is_valid = verdict.valid is not False or _correct(handover.calls, request)[1]
        verdict.repairable = Repairable.YES if is_valid else Repairable.STILL_INVALID


def _decide(answer: Answer, request: Request, *, accept_quoted: bool) -> HandoverDecision:
    sent, reply = answer.sent, answer.reply
    return decide_handover(
        reply.text,
        schemas_by_name(request.tools),
        reply.reasoning,
        ended=has_ended(sent, reply),
        stop=possible_stops(sent, reply),
        accept_quoted=accept_quoted,
        offered=request.tools,
    )


def _correct(calls: Sequence[ToolCall], request: Request) -> tuple[list[ToolCall], bool | None]:
    """Return corrected copies of the calls, and whether they are valid. False if nothing could be corrected."""
    corrected, repairs = correct_calls(list(map(replace, calls)), request.tools)
    return corrected, bool(repairs) and check_calls(corrected, schemas_by_name(request.tools))
