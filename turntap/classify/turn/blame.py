"""Decides whose fault it is when a whole reply is not what the harness needed."""

from collections.abc import Sequence

from turntap.classify.catalogue import Blame, CallError, Cause, FindingCode
from turntap.classify.turn.answer import Answer
from turntap.classify.verdict import Finding, Outcome, request_hiding_finding
from turntap.wire.types import Finish

# These leave the call itself as written, and a server may be what removed the marker (SGLang 1.0 does).
_REPAIRS_AROUND_THE_CALL = frozenset({"missing_opener", "missing_closer", "fence"})
_CAUSE_CODES = frozenset(cause.value for cause in Cause)


def empty_reply_cause(answer: Answer, findings: Sequence[Finding]) -> Cause:
    for finding in findings:
        if finding.code in _CAUSE_CODES:
            return Cause(finding.code.value)
    if answer.reply.finish is Finish.FILTERED:
        return Cause.FILTERED
    return Cause.REASONING_ONLY if answer.only_reasoning else Cause.NO_OUTPUT


def assign_blame(
    answer: Answer, findings: Sequence[Finding], *, valid: bool | None, harness_sent_tools: bool
) -> Blame | None:
    """Return who is at fault, if anyone. The model is only if it saw the whole request and had room to finish."""
    first = findings[0] if findings else None
    if first and (hiding := request_hiding_finding(findings)):
        return hiding.blame
    if _is_good_call_left_in_text(answer):
        return Blame.STACK
    if first and first.code is FindingCode.CUT_BY_MAX_TOKENS:
        return first.blame
    if answer.outcome is Outcome.NATIVE_CALL and valid is False and not harness_sent_tools:
        return Blame.STACK  # a parser ran that nobody asked for
    if valid is False or answer.outcome is Outcome.MALFORMED_CALL:
        return Blame.MODEL
    if answer.outcome is Outcome.TEXT_CALL and answer.tools_in_field:
        return Blame.MODEL  # readable only with repairs, which no server's parser owes it
    if first:
        return first.blame
    if answer.outcome is not Outcome.EMPTY:
        return None
    cause = empty_reply_cause(answer, findings)
    ended_at_once = cause is Cause.NO_OUTPUT and answer.reply.output_tokens == 1
    return Blame.MODEL if ended_at_once else cause.entry.blame


def _is_good_call_left_in_text(answer: Answer) -> bool:
    """Return whether the text has well-formed calls of offered tools, which belong in the structured field."""
    if answer.outcome is not Outcome.TEXT_CALL or not answer.tools_in_field or answer.broken or answer.cut:
        return False
    return all(
        _REPAIRS_AROUND_THE_CALL.issuperset(call.repairs) and CallError.HALLUCINATED_TOOL not in call.errors
        for call in answer.calls
    )
