"""Explains a timeout that came before the first token of a long prompt.

It is always a guess: a server that is loading the model, or has the request in a queue, is just as silent.
"""

import re

from turntap.classify.catalogue import Cause
from turntap.classify.reasons.speed import SpeedReason
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.token_estimate import estimate_request
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.verdict import Explanation
from turntap.wire.types import Api, Reply, Request

_LONG_PROMPT = 1000  # tokens
_MIN_TIMER = 0.5  # seconds; no prefill is to blame for a quicker timeout
_LONG_WAIT = (
    29  # seconds; a client that left sooner, and stated no timeout, may have been stopped by its user
)
_TIMEOUTS = (Cause.CLIENT_TIMEOUT, Cause.SERVER_TIMEOUT, Cause.DEADLINE)
_GATEWAY_TIMEOUT = 524  # Cloudflare's
_NOT_STARTED = re.compile(
    r"\bload(?:ing)?\b|to start|waiting timeout|queue|connect(?:ing)? ?(?:to|time)", re.I
)


def explain_slow_prefill(attempt: FailedAttempt) -> Explanation | None:
    failure, exchange = attempt.failure, attempt.exchange
    if failure.cause not in _TIMEOUTS and exchange.status != _GATEWAY_TIMEOUT:
        return None
    waited = exchange.ended - exchange.started
    is_timer = failure.cause is not Cause.CLIENT_TIMEOUT or not failure.guess
    if waited < (_MIN_TIMER if is_timer else _LONG_WAIT) or _NOT_STARTED.search(
        (attempt.reply.error or "")[:400]
    ):
        return None
    tokens = unread_prompt_tokens(attempt.sent, attempt.reply, attempt.stack)
    if not tokens:
        return None
    when = "in that time" if failure.cause is Cause.CLIENT_TIMEOUT else f"in {waited:.1f} s"
    return describe_slow_prefill(tokens, when)._replace(blame=failure.cause.entry.blame)


def unread_prompt_tokens(sent: Request, reply: Reply, stack: StackInfo) -> int:
    """Return the size of a long prompt whose stream brought no token, and otherwise 0."""
    if not sent.stream or reply.text or reply.reasoning or reply.calls:
        return 0
    if stack.name != UNKNOWN_STACK and sent.api is Api.CHAT and reply.id:
        return 0  # these stacks send a first chunk only once there is a token, which a parser may hold back
    tokens = estimate_request(sent)
    return tokens if tokens >= _LONG_PROMPT else 0


def describe_slow_prefill(tokens: int, when: str) -> Explanation:
    evidence = (
        f"The prompt has about {round(tokens, -2):,} tokens, and the stream brought no token {when}. "
        "A model that is loading, or a queue, would look the same."
    )
    return Explanation(SpeedReason.SLOW_PREFILL, evidence, guess=True)
