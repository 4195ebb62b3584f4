"""Tells a server that lacks an API from a wrong base URL, and from a 404 about something else."""

import re

from turntap.classify.catalogue import Cause
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.refusals.complaint import Complaint
from turntap.classify.verdict import Explanation
from turntap.wire.apis import PATHS
from turntap.wire.types import Api

_OTHER_THING_MISSING = re.compile(
    r"\bmodels?\b|deployment|\bid\b|_id\b|resp_|previous|\bitem\b|endpoints found"
)
_LACKS = r"(?:not (?:\w+ )?(?:supported|implemented|available|enabled)|unsupported|disabled)"
_API_REFUSED = re.compile(
    rf"^(?:the |post |this )?(?:/[\w/]+|(?:\w+ ){{0,2}}(?:api|endpoint|route))(?: endpoint)? (?:is )?{_LACKS}"
    r"|(?:not support|unsupported|not implement) (?:the |this )?(?:/v1/\w+|(?:\w+ )?(?:api|endpoint|route))\b"
    r"(?! (?:key|version))|^not implemented\W*$"
    r"|^(?:unexpected|unknown|no such) (?:endpoint|route)\b|unsupported method \W*post\b"  # LM Studio, http.server
)


def explain_route(attempt: FailedAttempt, complaint: Complaint) -> Explanation | None:
    exchange, api = attempt.exchange, attempt.sent.api
    path = exchange.upstream_path.partition("?")[0]
    # Every stack has chat completions, so without them the address is wrong.
    if api is Api.CHAT or path != PATHS[api] or exchange.upstream.endswith("/v1"):
        return None
    evidence = f"{path} is this API's own path, so the harness's base URL is right."
    if _API_REFUSED.search(complaint.words):
        return Explanation(RefusalReason.API_MISSING, evidence)
    if attempt.failure.cause is not Cause.UNKNOWN_ROUTE or _OTHER_THING_MISSING.search(complaint.words):
        return None
    if attempt.stack.name != UNKNOWN_STACK:
        return Explanation(RefusalReason.API_MISSING, evidence)
    evidence += " The server was not identified, so check --upstream too."
    return Explanation(RefusalReason.API_MISSING, evidence, guess=True)
