"""Tries each subject's explanation of a refused request, in order."""

from collections.abc import Callable, Collection

from turntap.classify.catalogue import Cause
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.refusals.arguments import explain_arguments
from turntap.classify.turn.refusals.complaint import Complaint, read_complaint
from turntap.classify.turn.refusals.images import explain_image
from turntap.classify.turn.refusals.roles import explain_roles
from turntap.classify.turn.refusals.routes import explain_route
from turntap.classify.turn.refusals.schemas import explain_schema
from turntap.classify.verdict import Explanation
from turntap.wire.exchange import Ending

_VAGUE = {  # the causes that any refusal may get, by its words and status
    *(Cause.BAD_HISTORY, Cause.BAD_REQUEST, Cause.TEMPLATE_ERROR),
    *(Cause.UNSUPPORTED_FEATURE, Cause.REFUSED, Cause.INTERNAL_ERROR),
}
_Explainer = Callable[[FailedAttempt, Complaint], Explanation | None]
_SUBJECTS: tuple[tuple[_Explainer, Collection[Cause]], ...] = (  # each with the causes that it may explain
    (explain_route, {*_VAGUE, Cause.UNKNOWN_ROUTE}),
    (explain_schema, {*_VAGUE, Cause.BAD_SCHEMA}),
    (explain_image, {*_VAGUE, Cause.UNKNOWN_ROUTE, Cause.TOOLS_UNSUPPORTED}),
    (explain_roles, {*_VAGUE, Cause.TOOLS_UNSUPPORTED}),
    (explain_arguments, {*_VAGUE, Cause.PARSER_CRASH}),  # last, as it also answers words that name nothing
)


def explain_refusal(attempt: FailedAttempt) -> Explanation | None:
    """Return what in the request the server refused, if its words and the request agree on that."""
    exchange, reply = attempt.exchange, attempt.reply
    has_output = reply.text or reply.reasoning or reply.calls
    if attempt.sent.read_error or exchange.ending is Ending.REFUSED or has_output:
        return None
    complaint = read_complaint(reply.error or "", attempt.sent)
    tried = (explain(attempt, complaint) for explain, causes in _SUBJECTS if attempt.failure.cause in causes)
    return next(filter(None, tried), None)
