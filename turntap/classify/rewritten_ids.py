"""Says which lost calls are put down to a harness that rewrites the ids of the model's calls.

A model copies the form of the ids that it sees, and the parser then cannot read its call.
"""

from collections.abc import Iterable

from turntap.classify.catalogue import Blame, CallError, Cause, FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.verdict import Finding, Outcome
from turntap.wire.types import ToolCall

_LOST_CALL_CAUSES = (Cause.OUTPUT_SWALLOWED, Cause.PARSER_MISMATCH, Outcome.MALFORMED_CALL)


def find_rewritten_ids(findings: Iterable[Finding]) -> Finding | None:
    return next((each for each in findings if each.reason == HistoryReason.CALL_IDS_REWRITTEN), None)


def explains_outcome(outcome: Outcome, blame: Blame | None) -> bool:
    """Whether rewritten ids take the blame for a turn. The blame is stored before any first cause is known."""
    return outcome is Outcome.MALFORMED_CALL or (
        blame is Blame.STACK and outcome in (Outcome.EMPTY, Outcome.TEXT_CALL)
    )


def explains_cause(cause: str, calls: Iterable[ToolCall], *, is_left_in_text: bool) -> bool:
    """Whether rewritten ids replace what would otherwise be a turn's first cause."""
    if cause == CallError.HALLUCINATED_TOOL:  # a name that a parser took from an id ends in its number
        return any(call.name[-1:].isdigit() for call in calls if cause in call.errors)
    if cause == FindingCode.CALL_IGNORED:
        return is_left_in_text
    return cause in _LOST_CALL_CAUSES
