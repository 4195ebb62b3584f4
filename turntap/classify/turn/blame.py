"""Whose fault it is when a whole reply is not what the harness needed."""

from collections.abc import Sequence

from turntap.classify.causes import BLAME, Cause
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.validation import CallError
from turntap.classify.verdict import Blame, Finding, FindingCode, Outcome
from turntap.wire.neutral import Finish

_UNSEEN_REQUEST = (FindingCode.TOOLS_DROPPED, FindingCode.PROMPT_TRUNCATED)
# These leave the call itself as written, and a server may be what removed the marker (SGLang 1.0 does).
_AROUND_THE_CALL = frozenset({"missing_opener", "missing_closer", "fence"})
_EMPTIED_BY = {
    FindingCode.CUT_BY_MAX_TOKENS: Cause.CUT_BY_MAX_TOKENS,
    FindingCode.OUTPUT_SWALLOWED: Cause.OUTPUT_SWALLOWED,
}


def cause_of_emptiness(answer: Answer, findings: Sequence[Finding]) -> Cause:
    for finding in findings:
        if finding.code in _EMPTIED_BY:
            return _EMPTIED_BY[finding.code]
    if answer.reply.finish is Finish.FILTERED:
        return Cause.FILTERED
    return Cause.REASONING_ONLY if answer.thought else Cause.NO_OUTPUT


def blame_for(answer: Answer, valid: bool | None, findings: Sequence[Finding], offered: bool) -> Blame | None:
    """The model is blamed only for what it wrote with the whole request in view and room to finish."""
    first = findings[0] if findings else None
    if first and first.code in _UNSEEN_REQUEST:
        return first.blame
    if _is_left_in_text(answer):
        return Blame.STACK
    if first and first.code is FindingCode.CUT_BY_MAX_TOKENS:
        return first.blame
    if answer.outcome is Outcome.NATIVE_CALL and valid is False and not offered:
        return Blame.STACK  # a parser ran that nobody asked for
    if valid is False or answer.outcome is Outcome.MALFORMED_CALL:
        return Blame.MODEL
    if answer.outcome is Outcome.TEXT_CALL and answer.tools_in_field:
        return Blame.MODEL  # readable only with repairs, which no server's parser owes it
    if first:
        return first.blame
    return _for_emptiness(answer) if answer.outcome is Outcome.EMPTY else None


def _for_emptiness(answer: Answer) -> Blame:
    cause = cause_of_emptiness(answer, ())
    ended_at_once = cause is Cause.NO_OUTPUT and answer.reply.output_tokens == 1
    return Blame.MODEL if ended_at_once else BLAME[cause]


def _is_left_in_text(answer: Answer) -> bool:
    """Well-formed calls of offered tools, which the server was asked to return in its field."""
    if answer.outcome is not Outcome.TEXT_CALL or not answer.tools_in_field or answer.broken or answer.cut:
        return False
    return all(
        _AROUND_THE_CALL.issuperset(call.repairs) and CallError.HALLUCINATED_TOOL not in call.errors
        for call in answer.calls
    )
