"""Gives one exchange its verdict: its outcome, its evidence, and who is to blame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from turntap.classify.catalogue import Blame, CallError, Cause, FindingCode, Rank
from turntap.classify.live_repairs import effective_channel, read_live_repairs
from turntap.classify.prompt_answer import PromptAnswer
from turntap.classify.reasons.stop_sequences import StopReason
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.stack_rules import StackRules
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.delivery import note_delivery
from turntap.classify.turn.failure_reasons import explain_failure
from turntap.classify.turn.failures import AttemptFailure, FailedAttempt, find_failure, too_big_failure
from turntap.classify.turn.findings import detect_findings
from turntap.classify.turn.offered_tools import OfferedTools, find_offered_tools, qualified_names
from turntap.classify.turn.problems import gravest_problem, locate_problem
from turntap.classify.turn.prompt_size import PromptSize, measure_prompt, requested_context
from turntap.classify.turn.rendered_findings import judge_by_prompt
from turntap.classify.turn.resend import note_resend
from turntap.classify.turn.rounds import History
from turntap.classify.turn.schema.budget import Doubt
from turntap.classify.turn.stop_in_reasoning import explain_stop_in_reasoning
from turntap.classify.turn.validation import UNFAITHFUL, ArgumentChecker, check_calls
from turntap.classify.verdict import ATTEMPTED_CALL, AttemptVerdict, Finding, Outcome, request_hiding_finding
from turntap.http.headers import Headers
from turntap.text import counted, one_line
from turntap.wire.apis import APIS, read_request
from turntap.wire.dialects.table import TITLES
from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import RequestReader, parse_exchange
from turntap.wire.types import Finish, Reply, Request, ToolCall

# These leave the call itself as written, and a server may be what removed the marker (SGLang 1.0 does).
_REPAIRS_AROUND_THE_CALL = frozenset({"missing_opener", "missing_closer", "fence"})
_WHY_UNCHECKED = {
    Doubt.UNUSABLE: "the tool's schema has a `$ref` that cannot be followed, or an invalid `pattern`",
    Doubt.TOO_COSTLY: "that would take more than the limit of steps",
}
_CAUSE_CODES = frozenset(cause.value for cause in Cause)


@dataclass(slots=True)
class ClassifiedExchange:
    """An exchange, parsed, with its verdict."""

    request: Request  # as the harness sent it
    reply: Reply  # as the stack returned it
    verdict: AttemptVerdict
    sent: Request  # as the stack got it
    channel: str  # the one by which the tools went, which is never `repair`
    size: PromptSize  # of `sent`
    history: History  # of `sent`
    drops_attribution: bool  # the stack leaves Claude Code's billing header out of the prompt

    @property
    def request_history(self) -> History:
        """The history as the harness sent it."""
        return self.history if self.request is self.sent else History(self.request)


def classify_exchange(
    exchange: Exchange,
    stack_rules: StackRules,
    stack_info: StackInfo | None = None,
    prompt: PromptAnswer | None = None,
    read: RequestReader = read_request,
) -> ClassifiedExchange | None:
    """Classify an exchange, or return None where it is not a turn.

    `stack_info` is the look-up's answer, and `prompt` the server's rendering of this request, if it was asked.
    """
    parsed = parse_exchange(exchange, read)
    if not parsed.is_turn:
        return None
    request, sent, reply = parsed.request, parsed.upstream_request, parsed.reply
    stack = _resolve_stack(stack_info, stack_rules, exchange.response_headers, reply)
    offered = find_offered_tools(request, exchange.declared_tools)
    profile, size, history = stack_rules.profiles.get(stack.name), measure_prompt(sent), History(sent)
    if (context := requested_context(sent)) and profile and profile.reads_num_ctx:
        stack = replace(stack, context_size=min(context, stack.trained_context or context))
    if reply.cached_tokens == 0 and not stack_rules.counts_cached_tokens(stack, sent.api):
        reply.cached_tokens = None

    live_repairs = read_live_repairs(exchange.notes)
    channel = effective_channel(exchange.channel, live_repairs)

    if failure := find_failure(exchange, sent, reply, stack_rules):
        verdict = _explained_verdict(FailedAttempt(failure, exchange, request, sent, reply, stack, profile))
        verdict.live_repairs = live_repairs
    else:
        answer = Answer(sent, reply, stack, profile, channel, size, history)
        if not (sent.tools or APIS[sent.api].bare_prompt or request.tool_choice == "none"):
            answer.tools_in_prompt = request.tools
        answer.read_content(offered)
        verdict = _answer_verdict(answer, request, offered, prompt)
        verdict.live_repairs = live_repairs
        _note_stop_in_reasoning(verdict, answer)
        note_delivery(verdict, answer, request, exchange.notes)
    verdict.tools_sent = bool(sent.tools)
    has_tools = offered.schemas is not None or offered.invites_calls or verdict.outcome in ATTEMPTED_CALL
    verdict.offered = has_tools and request.tool_choice != "none" and request.read_error is None
    note_resend(verdict, exchange)
    drops_attribution = stack_rules.drops_attribution(stack, sent.api)
    return ClassifiedExchange(request, reply, verdict, sent, channel, size, history, drops_attribution)


def _resolve_stack(
    looked_up: StackInfo | None, rules: StackRules, headers: Headers, reply: Reply
) -> StackInfo:
    if looked_up is not None and looked_up.name != UNKNOWN_STACK:
        return looked_up
    recognised = rules.recognise(headers, reply)
    if looked_up is None:
        return recognised
    if recognised.name == UNKNOWN_STACK:
        return looked_up
    return replace(looked_up, name=recognised.name, version=recognised.version or looked_up.version)


def _failure_verdict(failure: AttemptFailure, stack: StackInfo) -> AttemptVerdict:
    return AttemptVerdict(**failure._asdict(), blame=failure.cause.entry.blame, stack=stack)


def _explained_verdict(attempt: FailedAttempt) -> AttemptVerdict:
    verdict = _failure_verdict(attempt.failure, attempt.stack)
    if found := explain_failure(attempt):
        verdict.reason, verdict.where = found.reason.value, found.where
        verdict.blame = found.blame or found.reason.entry.blame
        verdict.evidence = found.added_to(verdict.evidence)
        verdict.guess = verdict.guess or found.guess
    return verdict


def _answer_verdict(
    answer: Answer, request: Request, offered: OfferedTools, prompt: PromptAnswer | None
) -> AttemptVerdict:
    if answer.too_big:
        failure = too_big_failure("The reply's text is past a limit of size or nesting.")
        return _failure_verdict(failure, answer.stack)
    calls, outcome = answer.calls, answer.outcome
    is_native = outcome is Outcome.NATIVE_CALL
    # A structured call answers the `tools` field alone, whatever the prompt describes.
    schemas = {} if is_native and not request.tools else offered.schemas
    # The tools may be those of a stored response, or a capture may hold a stand-in for the request.
    is_partial = request.previous_response_id or not request.messages
    if request.read_error or (is_native and is_partial and not request.tools):
        schemas = None
    checker = ArgumentChecker()
    valid = (
        check_calls(calls, schemas, qualified_names(answer.reply, request.tools), checker) if calls else None
    )
    is_whole = not (answer.broken or answer.cut)
    if calls and not is_whole:
        valid = False
    findings = detect_findings(answer)
    by_prompt = judge_by_prompt(answer, findings, prompt) if prompt and not prompt.mismatch else None
    if by_prompt:
        findings = by_prompt.apply(findings)
    if is_native and any(finding.code is FindingCode.CUT_BY_MAX_TOKENS for finding in findings):
        is_whole = False  # servers close a cut call's JSON, so it may parse and still lack arguments
    evidence = _describe(answer)
    if valid is False:
        evidence += _describe_problem(calls)
    if answer.is_cut_by_stop:
        evidence += f" The request's stop sequence {one_line(repr(answer.reply.stop_sequence))} cut it."
    elif answer.may_be_cut_by_stop and not (outcome is Outcome.EMPTY and findings):
        stop = one_line(", ".join(map(repr, answer.sent.stop)))
        evidence += f" One of the request's stop sequences may have cut it: {stop}."
    if valid is None and checker.doubt:
        evidence += f" The arguments were not checked: {_WHY_UNCHECKED[checker.doubt]}."
    if request.read_error:
        evidence += f" {request.read_error} Its tools are unknown."
    return AttemptVerdict(
        outcome=outcome,
        evidence=evidence,
        cause=_empty_reply_cause(answer, findings) if outcome is Outcome.EMPTY else None,
        blame=_assign_blame(answer, findings, valid, request),
        where=locate_problem(calls, request) if valid is False else None,
        calls=calls,
        valid=valid,
        dialect=answer.dialect,
        findings=findings,
        by_prompt=by_prompt,
        stack=answer.stack,
        faithful=bool(calls) and is_whole and all(UNFAITHFUL.isdisjoint(call.errors) for call in calls),
    )


def _note_stop_in_reasoning(verdict: AttemptVerdict, answer: Answer) -> None:
    """Give the reason to a reply that has no whole call. One that has gets it with `call_in_reasoning`."""
    is_unexplained = verdict.cause == Cause.REASONING_ONLY or verdict.outcome is Outcome.MALFORMED_CALL
    if is_unexplained and not verdict.findings and (found := explain_stop_in_reasoning(answer)):
        verdict.reason, verdict.where, verdict.guess = found.reason.value, found.where, found.guess
        verdict.blame, verdict.evidence = found.reason.entry.blame, found.added_to(_describe(answer))


def _describe(answer: Answer) -> str:
    """Write the evidence for an answer's outcome."""
    if answer.outcome is Outcome.NO_CALL:
        quoted = " It only quotes one, as an example." if answer.quotes_call else ""
        return f"The reply is an answer with no call.{quoted}"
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
    holds = f"The {part} holds {calls} written{form}{errors}."
    if answer.outside_call:
        return f"{holds} The rest is incomplete: {fault.removeprefix('cut off: ')}."
    return f"{holds} Another cannot be read: {fault}." if answer.broken or answer.cut else holds


def _describe_problem(calls: Sequence[ToolCall]) -> str:
    """Write a sentence on the gravest problem of the calls, if they have any."""
    found = gravest_problem(calls)
    if found is None:
        return ""
    call, problem = found
    tool = "" if problem.error == CallError.HALLUCINATED_TOOL else f"In {one_line(call.name, 60)}, "
    return f" {tool}{problem.message}{'' if problem.message.endswith('?') else '.'}"


def _empty_reply_cause(answer: Answer, findings: list[Finding]) -> Cause:
    for finding in findings:
        if finding.code in _CAUSE_CODES:
            return Cause(finding.code.value)
    if answer.reply.finish is Finish.FILTERED:
        return Cause.FILTERED
    return Cause.REASONING_ONLY if answer.only_reasoning else Cause.NO_OUTPUT


def _assign_blame(
    answer: Answer, findings: list[Finding], valid: bool | None, request: Request
) -> Blame | None:
    """Return who is at fault, if anyone. The model is only if it saw the whole request and had room to finish."""
    first = next((finding for finding in findings if finding.code.entry.rank.is_fault), None)
    if excuse := request_hiding_finding(findings) or next(filter(_excuses_the_model, findings), None):
        return excuse.blame
    if _is_good_call_left_in_text(answer):
        return Blame.STACK
    if first and first.code is FindingCode.CUT_BY_MAX_TOKENS:
        return first.blame
    if answer.outcome is Outcome.NATIVE_CALL and valid is False and not request.tools:
        return Blame.STACK  # a parser ran that nobody asked for
    if first and answer.outcome is Outcome.EMPTY:
        return first.blame
    if answer.may_be_cut_by_stop and not any(call.errors for call in answer.calls):
        return Blame.HARNESS if answer.is_cut_by_stop else Blame.UNKNOWN
    if valid is False or answer.outcome is Outcome.MALFORMED_CALL:
        return Blame.MODEL
    if answer.outcome is Outcome.TEXT_CALL and answer.tools_in_field:
        return Blame.MODEL  # readable only with repairs, which no server's parser owes it
    if first:
        return first.blame
    if answer.outcome is not Outcome.EMPTY:
        return None
    cause = _empty_reply_cause(answer, findings)
    ended_at_once = cause is Cause.NO_OUTPUT and answer.reply.output_tokens == 1
    had_room = answer.sent.max_tokens != 1  # or that token may be one that a parser holds back
    return Blame.MODEL if ended_at_once and had_room else cause.entry.blame


def _excuses_the_model(finding: Finding) -> bool:
    if finding.reason == StopReason.STOP_SEQUENCE_IN_REASONING:
        return True
    return finding.code.entry.rank is Rank.INPUT_UNSEEN or finding.code is FindingCode.TOOL_NAME_MANGLED


def _is_good_call_left_in_text(answer: Answer) -> bool:
    """Return whether the text has well-formed calls of offered tools, which belong in the structured field."""
    if answer.outcome is not Outcome.TEXT_CALL or not answer.tools_in_field or answer.broken or answer.cut:
        return False
    are_offered = all(CallError.HALLUCINATED_TOOL not in call.errors for call in answer.calls)
    return are_offered and all(_REPAIRS_AROUND_THE_CALL.issuperset(call.repairs) for call in answer.calls)
