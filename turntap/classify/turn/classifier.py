"""Gives one exchange its verdict."""

from dataclasses import dataclass, replace

from turntap.classify.catalogue import FindingCode
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.stack_rules import StackRules
from turntap.classify.turn.answer import Answer, expects_structured_calls
from turntap.classify.turn.blame import assign_blame, empty_reply_cause
from turntap.classify.turn.failures import AttemptFailure, detect_failure, too_big_failure
from turntap.classify.turn.findings import detect_findings
from turntap.classify.turn.offered_tools import OfferedTools, find_offered_tools
from turntap.classify.turn.validation import UNFAITHFUL, check_calls
from turntap.classify.verdict import ATTEMPTED_CALL, NATIVE_CHANNEL, AttemptVerdict, Outcome
from turntap.text import counted, one_line
from turntap.wire.dialects.table import TITLES
from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Reply, Request


@dataclass(slots=True)
class ClassifiedExchange:
    """An exchange, parsed, with its verdict."""

    request: Request  # as the harness sent it
    reply: Reply  # as the stack returned it
    verdict: AttemptVerdict


def classify_exchange(
    exchange: Exchange, stack_rules: StackRules, stack_info: StackInfo | None = None
) -> ClassifiedExchange | None:
    """Classify an exchange, or return None where it is not a turn. `stack_info` is the look-up's answer."""
    parsed = parse_exchange(exchange)
    if not parsed.is_turn:
        return None
    request, sent, reply = parsed.request, parsed.upstream_request, parsed.reply
    stack = _resolve_stack(stack_info, stack_rules, exchange, reply)
    offered = find_offered_tools(request, exchange.declared_tools)

    if failure := detect_failure(exchange, sent, reply, stack_rules):
        verdict = _failure_verdict(failure, stack)
    else:
        via_channel = exchange.channel not in (None, NATIVE_CHANNEL)
        answer = Answer(sent, reply, stack, stack_rules.profiles.get(stack.name), via_channel)
        answer.read_content(offered)
        verdict = _answer_verdict(answer, request, offered)
    verdict.tools_sent = bool(sent.tools)
    has_tools = offered.schemas is not None or offered.invites_calls or verdict.outcome in ATTEMPTED_CALL
    verdict.offered = has_tools and request.tool_choice != "none" and request.read_error is None
    return ClassifiedExchange(request, reply, verdict)


def _resolve_stack(
    looked_up: StackInfo | None, stack_rules: StackRules, exchange: Exchange, reply: Reply
) -> StackInfo:
    if looked_up is not None and looked_up.name != UNKNOWN_STACK:
        return looked_up
    recognised = stack_rules.recognise(exchange.response_headers, reply)
    if looked_up is None:
        return recognised
    return replace(looked_up, name=recognised.name, version=recognised.version or looked_up.version)


def _failure_verdict(failure: AttemptFailure, stack: StackInfo) -> AttemptVerdict:
    return AttemptVerdict(
        outcome=failure.outcome,
        evidence=failure.evidence,
        guess=failure.guess,
        cause=failure.cause,
        blame=failure.cause.entry.blame,
        stack=stack,
    )


def _answer_verdict(answer: Answer, request: Request, offered: OfferedTools) -> AttemptVerdict:
    if answer.too_big:
        failure = too_big_failure("The reply's text is past a limit of size or nesting.")
        return _failure_verdict(failure, answer.stack)
    calls, outcome = answer.calls, answer.outcome
    is_native = outcome is Outcome.NATIVE_CALL
    # A structured call answers the `tools` field alone, whatever the prompt describes.
    schemas = {} if is_native and not request.tools else offered.schemas
    if request.read_error:
        schemas = None
    valid = check_calls(calls, schemas) if calls else None
    is_whole = not (answer.broken or answer.cut)
    if calls and not is_whole:
        valid = False
    findings = detect_findings(answer)
    if is_native and any(finding.code is FindingCode.CUT_BY_MAX_TOKENS for finding in findings):
        is_whole = False  # servers close a cut call's JSON, so it may parse and still lack arguments
    evidence = _describe(answer)
    if request.read_error:
        evidence += f" {request.read_error} Its tools are unknown."
    return AttemptVerdict(
        outcome=outcome,
        evidence=evidence,
        cause=empty_reply_cause(answer, findings) if outcome is Outcome.EMPTY else None,
        blame=assign_blame(answer, findings, valid=valid, harness_sent_tools=bool(request.tools)),
        calls=calls,
        valid=valid,
        dialect=answer.dialect,
        findings=findings,
        stack=answer.stack,
        faithful=bool(calls) and is_whole and all(UNFAITHFUL.isdisjoint(call.errors) for call in calls),
        unrunnable=_is_unrunnable(answer, request),
    )


def _is_unrunnable(answer: Answer, request: Request) -> bool:
    if answer.outcome is Outcome.NATIVE_CALL:
        return any(call.arguments is None for call in answer.calls)
    if answer.outcome not in ATTEMPTED_CALL or not expects_structured_calls(request):
        return False
    handed_over_as_structured = answer.outcome is Outcome.TEXT_CALL and answer.via_channel
    return not handed_over_as_structured


def _describe(answer: Answer) -> str:
    """Write the evidence for an answer's outcome."""
    if answer.outcome is Outcome.NO_CALL:
        return "The reply is an answer with no call."
    if answer.outcome is Outcome.EMPTY:
        reasoning = "reasoning but " if answer.only_reasoning else ""
        return f"The reply is whole, and has {reasoning}no answer and no call."
    calls = counted(len(answer.calls), "call")
    errors = "; ".join(f"{call.name}: {', '.join(call.errors)}" for call in answer.calls if call.errors)
    if errors:
        errors = f" ({one_line(errors)})"
    if answer.outcome is Outcome.NATIVE_CALL:
        return f"The reply's structured field holds {calls}{errors}."
    part = "reasoning" if answer.call_in_thinking else "text"
    form = f" as {TITLES.get(answer.dialect, answer.dialect)}" if answer.dialect else ""
    fault = one_line(answer.broken or "it breaks off").rstrip(".")
    if answer.outcome is Outcome.MALFORMED_CALL:
        return f"The {part} attempts a call{form}, and it cannot be read: {fault}."
    another = f" Another cannot be read: {fault}." if answer.broken or answer.cut else ""
    return f"The {part} holds {calls} written{form}{errors}.{another}"
