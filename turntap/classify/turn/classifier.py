"""From one exchange to its verdict."""

from dataclasses import dataclass, replace

from turntap.classify.causes import BLAME
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.answer import Answer, expects_structured_calls, read_answer
from turntap.classify.turn.blame import blame_for, cause_of_emptiness
from turntap.classify.turn.failures import Failure, failure_of, past_limit
from turntap.classify.turn.findings import findings_of
from turntap.classify.turn.fingerprints import stack_of
from turntap.classify.turn.offered_tools import Offer, offer_of
from turntap.classify.turn.validation import UNFAITHFUL, check_calls
from turntap.classify.verdict import ATTEMPTED_CALL, AttemptVerdict, FindingCode, Outcome
from turntap.text import counted, one_line
from turntap.wire.apis import detect_api, is_turn, read_reply, read_request
from turntap.wire.dialects import TITLES
from turntap.wire.exchange import Exchange
from turntap.wire.neutral import Reply, Request


@dataclass(slots=True)
class ClassifiedExchange:
    request: Request  # as the client sent it
    reply: Reply  # as the stack returned it
    verdict: AttemptVerdict


def judge(exchange: Exchange, stack: StackInfo | None = None) -> ClassifiedExchange | None:
    """None where the exchange is not a turn. `stack` is the look-up's answer, if there is one."""
    api = detect_api(exchange.method, exchange.path)
    if api is None:
        return None
    request = sent = read_request(api, exchange.request_body, exchange.request_headers)
    if not is_turn(request):
        return None
    if exchange.sent_path:
        api = detect_api(exchange.method, exchange.sent_path) or api
    if exchange.sent_body is not None:
        sent = read_request(api, exchange.sent_body)
    if exchange.status is None:
        reply = Reply()
    else:
        reply = read_reply(api, exchange.response_body, exchange.response_headers, exchange.status)
    reply.id = exchange.notes.get("response_id", reply.id)  # a live channel hands the client an id of its own
    stack = _identify(stack, exchange, reply)
    offer = offer_of(request, exchange.declared_tools)

    failure = failure_of(exchange, sent, reply)
    if failure is None:
        answer = read_answer(sent, reply, stack, exchange.channel, offer)
        if answer.too_big:
            verdict = _failed(past_limit("The reply's text is past a limit of size or nesting."), stack)
        else:
            verdict = _answered(answer, request, offer)
    else:
        verdict = _failed(failure, stack)
    verdict.tools_sent = bool(sent.tools)
    has_tools = offer.schemas is not None or offer.described or verdict.outcome in ATTEMPTED_CALL
    verdict.offered = has_tools and request.tool_choice != "none" and request.unread is None
    return ClassifiedExchange(request, reply, verdict)


def _identify(looked_up: StackInfo | None, exchange: Exchange, reply: Reply) -> StackInfo:
    if looked_up is not None and looked_up.name != "unknown":
        return looked_up
    shown = stack_of(exchange.response_headers, reply)
    if looked_up is None:
        return shown
    return replace(looked_up, name=shown.name, version=shown.version or looked_up.version)


def _failed(failure: Failure, stack: StackInfo) -> AttemptVerdict:
    outcome, cause, evidence, guess = failure
    return AttemptVerdict(
        outcome=outcome, evidence=evidence, guess=guess, cause=cause, blame=BLAME[cause], stack=stack
    )


def _answered(answer: Answer, request: Request, offer: Offer) -> AttemptVerdict:
    calls, outcome = answer.calls, answer.outcome
    native = outcome is Outcome.NATIVE_CALL
    # A structured call answers the `tools` field alone, whatever the prompt describes.
    schemas = {} if native and not request.tools else offer.schemas
    valid = check_calls(calls, None if request.unread else schemas) if calls else None
    whole = not (answer.broken or answer.cut)
    if calls and not whole:
        valid = False
    findings = findings_of(answer)
    if native and any(finding.code is FindingCode.CUT_BY_MAX_TOKENS for finding in findings):
        whole = False  # servers close a cut call's JSON, so it may parse and still lack arguments
    evidence = _describe(answer)
    if request.unread:
        evidence += f" {request.unread} Its tools are unknown."
    return AttemptVerdict(
        outcome=outcome,
        evidence=evidence,
        cause=cause_of_emptiness(answer, findings) if outcome is Outcome.EMPTY else None,
        blame=blame_for(answer, valid, findings, bool(request.tools)),
        calls=calls,
        valid=valid,
        dialect=answer.dialect,
        findings=findings,
        stack=answer.stack,
        faithful=bool(calls) and whole and all(UNFAITHFUL.isdisjoint(call.errors) for call in calls),
        unrunnable=_is_unrunnable(answer, request),
    )


def _is_unrunnable(answer: Answer, request: Request) -> bool:
    if answer.outcome is Outcome.NATIVE_CALL:
        return any(call.arguments is None for call in answer.calls)
    if answer.outcome not in ATTEMPTED_CALL or not expects_structured_calls(request):
        return False
    handed_back = answer.outcome is Outcome.TEXT_CALL and answer.channel not in (None, "native")
    return not handed_back


def _describe(answer: Answer) -> str:
    if answer.outcome is Outcome.NO_CALL:
        return "The reply is an answer with no call."
    if answer.outcome is Outcome.EMPTY:
        return (
            f"The reply is whole, and has {'reasoning but ' if answer.thought else ''}no answer and no call."
        )
    calls = counted(len(answer.calls), "call")
    faults = (f"{call.name}: {', '.join(call.errors)}" for call in answer.calls if call.errors)
    listed = f" ({one_line(listing)})" if (listing := "; ".join(faults)) else ""
    if answer.outcome is Outcome.NATIVE_CALL:
        return f"The reply's structured field holds {calls}{listed}."
    place = "reasoning" if answer.in_thinking else "text"
    form = f" as {TITLES.get(answer.dialect, answer.dialect)}" if answer.dialect else ""
    fault = one_line(answer.broken or "it breaks off").rstrip(".")
    if answer.outcome is Outcome.MALFORMED_CALL:
        return f"The {place} attempts a call{form}, and it cannot be read: {fault}."
    further = f" Another cannot be read: {fault}." if answer.broken or answer.cut else ""
    return f"The {place} holds {calls} written{form}{listed}.{further}"
