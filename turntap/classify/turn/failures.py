"""Attempts that brought no whole reply: refused, failed, timed out or cancelled."""

import math
from typing import NamedTuple

from turntap.classify.causes import BY_STATUS, JSON_COMPLAINT, Cause, sign_in
from turntap.classify.verdict import Outcome
from turntap.http.headers import header
from turntap.text import one_line
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.neutral import Finish, Reply, Request

_MESSAGE_START = 1500  # a server's own words come first; the rest is echoed input or a traceback
_QUIET_SECONDS = 0.4
_QUIET_GAPS = 5
_TIMEOUT_HEADERS = ("x-stainless-timeout", "x-stainless-read-timeout")
_TIMER_SLACK = 0.98  # the client's clock started before its request reached us


class Failure(NamedTuple):
    outcome: Outcome
    cause: Cause
    evidence: str
    guess: bool = False


_ENDINGS = {
    Ending.DEADLINE: Failure(
        Outcome.TIMEOUT, Cause.DEADLINE, "The reply was not whole when --timeout ran out."
    ),
    Ending.STOPPED: Failure(Outcome.CANCELLED, Cause.RECORDER_STOPPED, "The recorder was stopped."),
    Ending.NOT_CAPTURED: Failure(Outcome.CANCELLED, Cause.NOT_CAPTURED, "The capture has no whole reply."),
    Ending.UNREACHABLE: Failure(Outcome.SERVER_ERROR, Cause.UNREACHABLE, "The server could not be reached."),
    Ending.UPSTREAM_CUT: Failure(
        Outcome.SERVER_ERROR, Cause.STREAM_CUT, "The connection broke before the reply was whole."
    ),
}
_NO_REPLY = Failure(Outcome.SERVER_ERROR, Cause.NO_REPLY, "The server closed the connection without a reply.")


def past_limit(reason: str) -> Failure:
    return Failure(Outcome.SERVER_ERROR, Cause.TOO_BIG, f"{reason} It was not judged.")


def failure_of(exchange: Exchange, sent: Request, reply: Reply) -> Failure | None:
    """None where the server gave a whole reply, however the connection ended afterwards."""
    status = exchange.status
    if exchange.ending is Ending.REFUSED:
        named = exchange.notes.get("cause")
        ours = next((cause for cause in Cause if cause == named), Cause.REFUSED)
        return Failure(Outcome.REJECTION, ours, one_line(f"turntap answered: {exchange.fault or 'no'}", 400))
    if status is not None and not 200 <= status < 300:
        return _of_status(status, sent, reply)
    if exchange.notes.get("reply_truncated"):
        return past_limit("The reply was so large that only its start was kept.")
    if reply.too_big:
        return past_limit(reply.unread or "")
    if reply.error is not None:
        cause, _ = _cause_in(sent, reply)
        if cause is Cause.BAD_REQUEST:  # vLLM 0.9 calls any exception in a stream that
            cause = None
        evidence = f"Under status {status} the server reported an error: {one_line(reply.error, 400)}"
        return Failure(Outcome.SERVER_ERROR, cause or Cause.INTERNAL_ERROR, evidence)
    if not reply.complete and exchange.ending is not Ending.COMPLETE:
        return _of_ending(exchange, reply)
    return _NO_REPLY if status is None else _of_reply(reply)


def _of_reply(reply: Reply) -> Failure | None:
    if reply.unread:
        return Failure(Outcome.SERVER_ERROR, Cause.UNREADABLE_REPLY, reply.unread)
    if not reply.complete:
        evidence = "The stream ended with neither a finish reason nor its last event."
        return Failure(Outcome.SERVER_ERROR, Cause.STREAM_CUT, evidence)
    if reply.finish is Finish.ABORTED:
        return Failure(Outcome.SERVER_ERROR, Cause.ABORTED, "The finish reason says that the server gave up.")
    return None


def _of_status(status: int, sent: Request, reply: Reply) -> Failure:
    evidence = f"The server answered {status}: {one_line(reply.error or reply.unread or '', 400)}"
    if status in (408, 504):
        return Failure(Outcome.TIMEOUT, Cause.SERVER_TIMEOUT, evidence)
    if status == 429:
        return Failure(Outcome.SERVER_ERROR, Cause.OVERLOADED, evidence)
    if status < 400:
        return Failure(Outcome.REJECTION, Cause.REDIRECTED, evidence)
    if status == 401:
        return Failure(Outcome.REJECTION, Cause.UNAUTHORIZED, evidence)
    cause, refusal = _cause_in(sent, reply)
    if cause in (Cause.BAD_REQUEST, Cause.INTERNAL_ERROR) and status < 500:
        cause = BY_STATUS.get(status, cause)  # OpenAI's shape calls a wrong route an invalid request too
    cause = cause or BY_STATUS.get(status)
    if status < 500 or status == 501 or refusal:
        return Failure(Outcome.REJECTION, cause or Cause.REFUSED, evidence)
    return Failure(Outcome.SERVER_ERROR, cause or Cause.INTERNAL_ERROR, evidence)


def _cause_in(sent: Request, reply: Reply) -> tuple[Cause | None, bool]:
    """The cause that the server's message shows, and whether it shows a refusal."""
    words = f"{(reply.error or '')[:_MESSAGE_START]} {reply.marks.get('error_type', '')[:100]}"
    if sent.model and not sent.model.isalpha():  # a name such as busy-bee:7b may hold any word
        words = words.replace(sent.model, "m")
    words = words.lower().strip()
    sign = sign_in(words)
    vague = sign is None or sign.cause in (Cause.BAD_REQUEST, Cause.PARSER_CRASH)
    if vague and JSON_COMPLAINT.search(words):
        if sent.unread and not sent.too_big:
            return Cause.BAD_REQUEST, True
        quotes_output = "raw=" in words or "at pos" in words
        broken = any(call.arguments is None for message in sent.messages for call in message.calls)
        if broken and not quotes_output:
            return Cause.BAD_HISTORY, True
    return (sign.cause, sign.refusal) if sign else (None, False)


def _of_ending(exchange: Exchange, reply: Reply) -> Failure:
    if exchange.ending is Ending.CLIENT_LEFT:
        return _of_leaving(exchange, reply)
    never_began = exchange.ending is Ending.UPSTREAM_CUT and exchange.status is None
    failure = _NO_REPLY if never_began else _ENDINGS[exchange.ending]
    if exchange.fault and exchange.fault != failure.evidence:
        return failure._replace(evidence=f"{failure.evidence} {one_line(exchange.fault, 400)}")
    return failure


def _of_leaving(exchange: Exchange, reply: Reply) -> Failure:
    """A client does not say why it hangs up, so this is a guess unless it stated a timeout."""
    waited = exchange.ended - exchange.started
    left = f"The client left after {waited:.1f} s"
    if (stated := _stated_timeout(exchange)) and waited >= stated * _TIMER_SLACK:
        return Failure(Outcome.TIMEOUT, Cause.CLIENT_TIMEOUT, f"{left}; its stated timeout was {stated:g} s.")
    part_of_a_document = not reply.streamed and exchange.response_body.lstrip().startswith(b"{")
    if not (reply.text or reply.reasoning or reply.calls or part_of_a_document):
        return Failure(Outcome.TIMEOUT, Cause.CLIENT_TIMEOUT, f"{left}, before any output.", guess=True)
    if exchange.first_byte is not None and exchange.last_byte is not None:
        silence = exchange.ended - exchange.last_byte
        gap = (exchange.last_byte - exchange.first_byte) / max(exchange.reads - 1, 1)
        if silence > max(_QUIET_SECONDS, _QUIET_GAPS * gap):
            evidence = f"{left}, when the server had been quiet for {silence:.1f} s."
            return Failure(Outcome.TIMEOUT, Cause.CLIENT_TIMEOUT, evidence, guess=True)
    return Failure(Outcome.CANCELLED, Cause.CLIENT_LEFT, f"{left}, while output was flowing.", guess=True)


def _stated_timeout(exchange: Exchange) -> float | None:
    for name in _TIMEOUT_HEADERS:
        try:
            seconds = float(header(exchange.request_headers, name) or "")
        except ValueError:  # Anthropic's SDK may send NOT_GIVEN
            continue
        if 0 < seconds < math.inf:
            return seconds
    return None
