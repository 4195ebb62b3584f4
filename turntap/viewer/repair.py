"""The endpoint for a turn's Repair tab: the request and the reply, before and after `--repair`."""

from collections.abc import Sequence
from dataclasses import replace

from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import Channel, ConstrainedChannel, NativeChannel, TextChannel
from turntap.channels.repair.reply import ReplyRepairer
from turntap.channels.response_translator import ResponseTranslator
from turntap.classify.live_repairs import (
    CALL_CORRECTED,
    DESCRIPTIONS,
    REPAIR_CHANNEL,
    REPLY_REPAIRS,
    TEXT_CHANNEL,
    LiveRepair,
    effective_channel,
    read_live_repairs,
)
from turntap.http.headers import readable_target
from turntap.replay.repair_loop import deciding_attempts
from turntap.store.store import Store, StoredAttempt
from turntap.text import one_line
from turntap.viewer.differences import differences_json
from turntap.viewer.messages import reply_json
from turntap.viewer.query import QueryParams
from turntap.viewer.shown_text import clip
from turntap.viewer.turn import load_attempt
from turntap.wire.apis import APIS
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.parsed_exchange import ParsedExchange, parse_exchange
from turntap.wire.types import Json, ToolCall


def get_repair(store: Store, query: QueryParams) -> Json:
    turn, exchange = load_attempt(store, query)
    attempts, repairs = store.attempts(turn.id), read_live_repairs(exchange.notes)
    calls = next(each.calls for each in attempts if each.exchange.id == exchange.id)
    parsed = parse_exchange(exchange)
    is_delivered = _is_delivered(exchange, [each.exchange for each in attempts])
    return {
        "repairs": [{"code": each, "text": DESCRIPTIONS[each]} for each in repairs],
        "after_attempt": _failed_attempt_json(exchange, attempts),
        "request": _request_json(parsed),
        "reply": _reply_json(parsed, repairs, calls) if is_delivered else {"state": "withheld"},
    }


def _is_delivered(exchange: Exchange, attempts: Sequence[Exchange]) -> bool:
    if "repair_of" in attempts[0].notes:  # an import may lack the attempt that began the turn
        return not exchange.notes.get("withheld")
    return any(each.id == exchange.id for each in deciding_attempts(attempts))


def _failed_attempt_json(exchange: Exchange, attempts: Sequence[StoredAttempt]) -> Json | None:
    """Describe the attempt whose failure made turntap send this one."""
    for number, each in enumerate(attempts, 1):
        if each.exchange.id == exchange.notes.get("repair_of"):
            return {"attempt": number, "evidence": clip(each.evidence)}
    return None


def _request_json(parsed: ParsedExchange) -> Json:
    exchange, before, after = parsed.exchange, parsed.request, parsed.upstream_request
    paths = [one_line(readable_target(path)) for path in (exchange.path, exchange.upstream_path)]
    return differences_json(before.body, after.body) | {
        "rewritten": exchange.sent_body is not None,
        "unread": before.read_error or after.read_error,
        "paths": paths if paths[0] != paths[1] else None,
    }


def _reply_json(parsed: ParsedExchange, repairs: Sequence[LiveRepair], calls: Sequence[ToolCall]) -> Json:
    """Only the stack's reply is recorded, so the harness's is made again, by the code that made it then."""
    exchange, channel = parsed.exchange, _translating_channel(parsed, repairs)
    noted = REPLY_REPAIRS.intersection(repairs)
    if exchange.status is None or not (channel or noted):
        return {"state": "unchanged"}
    # A call that the verdict read from text is not shown as a call, since the stack did not return it as one.
    before = reply_json(exchange, calls if parsed.reply.calls else ())
    edited = _edit_again(parsed, channel, exchange.status)
    if edited is None or noted != REPLY_REPAIRS.intersection(edited[1]):
        return {"state": "unknown", "before": before}
    written, delivered = parsed.reply.calls or calls, parse_exchange(edited[0]).reply.calls
    is_corrected = written and noted & CALL_CORRECTED
    return {
        "state": "changed",
        "before": before,
        "after": reply_json(edited[0]),
        "corrections": differences_json(_calls_json(written), _calls_json(delivered))
        if is_corrected
        else None,
    }


def _calls_json(calls: Sequence[ToolCall]) -> Json:
    """Key the calls by position, so that a renamed one is compared with itself."""
    return {
        f"call {number}": {
            "name": call.name,
            "arguments": call.raw if call.arguments is None else call.arguments,
        }
        for number, call in enumerate(calls, 1)
    }


def _translating_channel(parsed: ParsedExchange, repairs: Sequence[LiveRepair]) -> Channel | None:
    """Return the channel by which the reply was written anew, or None if it was passed on."""
    if effective_channel(REPAIR_CHANNEL, repairs) != TEXT_CHANNEL:
        return NativeChannel() if repairs and parsed.upstream_api is not parsed.api else None
    asked, sent = parsed.request, parsed.upstream_request
    has_new_schema = any(sent.body.get(key) != asked.body.get(key) for key in ("format", "response_format"))
    is_enveloped = sent.constrained and has_new_schema and (sent.api is asked.api or not asked.constrained)
    return ConstrainedChannel() if is_enveloped else TextChannel()


def _edit_again(
    parsed: ParsedExchange, channel: Channel | None, status: int
) -> tuple[Exchange, list[LiveRepair]] | None:
    """Return the exchange as the harness saw it, and the repairs that this took. None: it cannot be made again."""
    exchange, request = parsed.exchange, parsed.request
    if request.read_error or APIS[request.api].writer is None or exchange.notes.get("reply_truncated"):
        return None
    accept_quoted = bool(exchange.notes.get("accept_quoted"))
    editor: ReplyRepairer | ResponseTranslator
    if channel:
        options, sent = RewriteOptions(accept_quoted=accept_quoted), exchange.upstream_body
        editor = ResponseTranslator(
            request, channel, parsed.upstream_api, sent, exchange.id, options=options, correct=True
        )
        body = editor.begin(status, exchange.response_headers)
    else:
        editor = ReplyRepairer(request.api, lambda: request, exchange.id, accept_quoted=accept_quoted)
        editor.begin(status, exchange.response_headers)
        body = b""
    body += editor.feed(exchange.response_body) + editor.end(whole=exchange.ending is Ending.COMPLETE)
    if isinstance(editor, ResponseTranslator):
        status = editor.status
    seen = replace(exchange, sent_path=None, sent_body=None, response_headers=[], response_body=body)
    return replace(seen, status=status), editor.live_repairs
