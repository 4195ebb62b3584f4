"""Detects attempts that brought no whole reply, and why: refused, failed, timed out or cancelled."""

import math
from functools import partial
from typing import NamedTuple

from turntap.classify.catalogue import Cause
from turntap.classify.stack_info import StackInfo
from turntap.classify.stack_rules import ErrorKind, StackProfile, StackRules
from turntap.classify.turn.error_kinds import find_error_kind
from turntap.classify.verdict import Outcome
from turntap.http.headers import header
from turntap.text import one_line
from turntap.wire.exchange import VAGUE_STATUSES, Ending, Exchange
from turntap.wire.types import Finish, Reply, Request

_MIN_STALL_SECONDS = 0.4
_MIN_STALL_GAPS = 5  # as a multiple of the mean gap between reads
_TIMEOUT_HEADERS = ("x-stainless-timeout", "x-stainless-read-timeout")
_INVALID_HTTP_FAULT = "The server's reply is not valid HTTP"  # older databases hold it under other endings
_TIMER_SLACK = 0.98  # the client's clock started before its request reached us
_CAUSE_BY_STATUS = {  # where the message says little
    400: Cause.BAD_REQUEST,
    403: Cause.UNAUTHORIZED,
    404: Cause.UNKNOWN_ROUTE,
    405: Cause.UNKNOWN_ROUTE,
    413: Cause.BODY_TOO_LARGE,
    422: Cause.BAD_REQUEST,
    501: Cause.UNSUPPORTED_FEATURE,
    529: Cause.OVERLOADED,
}


class AttemptFailure(NamedTuple):
    """How and why an attempt brought no whole reply."""

    outcome: Outcome
    cause: Cause
    evidence: str
    guess: bool = False


class FailedAttempt(NamedTuple):
    """A failure in its setting: all that its reason is decided from."""

    failure: AttemptFailure
    exchange: Exchange
    request: Request  # as the harness sent it
    sent: Request  # as the stack got it
    reply: Reply
    stack: StackInfo
    profile: StackProfile | None  # None: the stack is unknown


_rejection = partial(AttemptFailure, Outcome.REJECTION)
_server_error = partial(AttemptFailure, Outcome.SERVER_ERROR)
_timeout = partial(AttemptFailure, Outcome.TIMEOUT)
_cancelled = partial(AttemptFailure, Outcome.CANCELLED)

_FAILURE_BY_ENDING = {
    Ending.DEADLINE: _timeout(Cause.DEADLINE, "The reply was not whole when --timeout ran out."),
    Ending.STOPPED: _cancelled(Cause.RECORDER_STOPPED, "The recorder was stopped."),
    Ending.NOT_CAPTURED: _cancelled(Cause.NOT_CAPTURED, "The capture has no whole reply."),
    Ending.UNREACHABLE: _server_error(Cause.UNREACHABLE, "The server could not be reached."),
    Ending.INVALID_HTTP: _server_error(Cause.INVALID_HTTP, "The server's reply could not be forwarded."),
    Ending.UPSTREAM_CUT: _server_error(Cause.STREAM_CUT, "The connection broke before the reply was whole."),
}
_NO_REPLY = _server_error(Cause.NO_REPLY, "The server closed the connection without a reply.")


def too_big_failure(reason: str) -> AttemptFailure:
    return _server_error(Cause.TOO_BIG, f"{reason} It was not judged.")


def find_failure(exchange: Exchange, sent: Request, reply: Reply, rules: StackRules) -> AttemptFailure | None:
    """Return the failure, or None where the server gave a whole reply, however the connection ended afterwards."""
    status = exchange.status
    if exchange.ending is Ending.REFUSED:
        noted = next((cause for cause in Cause if cause == exchange.notes.get("cause")), Cause.REFUSED)
        return _rejection(noted, one_line(f"turntap answered: {exchange.fault or 'no'}", 400))
    if status is not None and not 200 <= status < 300:
        failure = _status_failure(status, sent, reply, rules)
        if exchange.ending is Ending.NOT_CAPTURED and status in VAGUE_STATUSES:
            evidence = f"The server answered {status}, and the capture lacks its message."
            return failure._replace(cause=Cause.NOT_CAPTURED, evidence=evidence)
        return failure
    if exchange.notes.get("reply_truncated"):
        return too_big_failure("The reply was so large that only its start was kept.")
    if reply.too_big:
        return too_big_failure(reply.read_error or "")
    if reply.error is not None:
        kind = find_error_kind(sent, reply, status, rules)
        cause = kind.value.cause if kind else Cause.INTERNAL_ERROR
        if cause is Cause.BAD_REQUEST:  # vLLM 0.9 calls any exception in a stream that
            cause = Cause.INTERNAL_ERROR
        message = one_line(reply.error, 400)
        evidence = f"Under status {status} the server reported an error: {message}"
        return _server_error(cause, evidence, guess=kind is ErrorKind.DECODER_ERROR)
    if exchange.ending is Ending.NOT_CAPTURED and reply.read_error:
        return _connection_failure(exchange, reply)
    if not reply.complete and exchange.ending is not Ending.COMPLETE:
        return _connection_failure(exchange, reply)
    return _NO_REPLY if status is None else _body_failure(reply)


def _body_failure(reply: Reply) -> AttemptFailure | None:
    if reply.read_error:
        return _server_error(Cause.UNREADABLE_REPLY, reply.read_error)
    if not reply.complete:
        evidence = "The stream ended with neither a finish reason nor its last event."
        return _server_error(Cause.STREAM_CUT, evidence)
    if reply.finish is Finish.ABORTED:
        return _server_error(Cause.ABORTED, "The finish reason says that the server gave up.")
    return None


def _status_failure(status: int, sent: Request, reply: Reply, rules: StackRules) -> AttemptFailure:
    evidence = f"The server answered {status}: {one_line(reply.error or reply.read_error or '', 400)}"
    if status in (408, 504):
        return _timeout(Cause.SERVER_TIMEOUT, evidence)
    if status == 429:
        return _server_error(Cause.OVERLOADED, evidence)
    if status < 400:
        return _rejection(Cause.REDIRECTED, evidence)
    if status == 401:
        return _rejection(Cause.UNAUTHORIZED, evidence)
    kind = find_error_kind(sent, reply, status, rules)
    cause = kind.value.cause if kind else None
    # OpenAI's shape calls a wrong route an invalid request too, so the status says more than a vague message.
    if cause is None or (cause in (Cause.BAD_REQUEST, Cause.INTERNAL_ERROR) and status < 500):
        cause = _CAUSE_BY_STATUS.get(status, cause)
    if status < 500 or status == 501 or (kind and kind.value.is_refusal):
        return _rejection(cause or Cause.REFUSED, evidence)
    return _server_error(cause or Cause.INTERNAL_ERROR, evidence, guess=kind is ErrorKind.DECODER_ERROR)


def _connection_failure(exchange: Exchange, reply: Reply) -> AttemptFailure:
    if exchange.ending is Ending.CLIENT_LEFT:
        return _disconnect_failure(exchange, reply)
    never_began = exchange.ending is Ending.UPSTREAM_CUT and exchange.status is None
    failure = _NO_REPLY if never_began else _FAILURE_BY_ENDING[exchange.ending]
    if (exchange.fault or "").startswith(_INVALID_HTTP_FAULT):
        return _server_error(Cause.INVALID_HTTP, one_line(exchange.fault or "", 400))
    if exchange.fault and exchange.fault != failure.evidence:
        return failure._replace(evidence=f"{failure.evidence} {one_line(exchange.fault, 400)}")
    return failure


def _disconnect_failure(exchange: Exchange, reply: Reply) -> AttemptFailure:
    """Tell a timeout from a cancellation. That is a guess, unless the client stated its timeout."""
    waited = exchange.ended - exchange.started
    left = f"The client left after {waited:.1f} s"
    stated = _stated_timeout(exchange)
    if stated and waited >= stated * _TIMER_SLACK:
        return _timeout(Cause.CLIENT_TIMEOUT, f"{left}; its stated timeout was {stated:g} s.")
    has_partial_json = not reply.streamed and exchange.response_body.lstrip().startswith(b"{")
    if not (reply.text or reply.reasoning or reply.calls or has_partial_json):
        return _timeout(Cause.CLIENT_TIMEOUT, f"{left}, before any output.", guess=True)
    if exchange.first_byte is not None and exchange.last_byte is not None:
        silence = exchange.ended - exchange.last_byte
        mean_gap = (exchange.last_byte - exchange.first_byte) / max(exchange.reads - 1, 1)
        if silence > max(_MIN_STALL_SECONDS, _MIN_STALL_GAPS * mean_gap):
            evidence = f"{left}, when the server had been quiet for {silence:.1f} s."
            return _timeout(Cause.CLIENT_TIMEOUT, evidence, guess=True)
    return _cancelled(Cause.CLIENT_LEFT, f"{left}, while output was flowing.", guess=True)


def _stated_timeout(exchange: Exchange) -> float | None:
    for name in _TIMEOUT_HEADERS:
        try:
            seconds = float(header(exchange.request_headers, name) or "")
        except ValueError:  # Anthropic's SDK may send NOT_GIVEN
            continue
        if 0 < seconds < math.inf:
            return seconds
    return None
