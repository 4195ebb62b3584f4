"""Replies in Anthropic's messages."""

from turntap.wire.types import Finish, Json, Reply, ToolCall
from turntap.wire.writers.conversation import arguments_text
from turntap.wire.writers.reply import Part, Piece, ReplyWriter, cached_tokens, named_event, pieces_of

_REASONS = {Finish.CALLS: "tool_use", Finish.LENGTH: "max_tokens", Finish.FILTERED: "refusal"}
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_BLOCK_NAMES = {Part.TEXT: "text", Part.REASONING: "thinking"}


class MessagesWriter(ReplyWriter):
    id_prefix = "msg_"
    call_prefix = "toolu_"
    takes_broken_arguments = False

    _index = -1
    _open: Part | None = None

    def whole(self, reply: Reply, extras: Json) -> Json:
        return {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.request.model,
            "content": [*map(_block, pieces_of(reply)), *map(_tool_use, reply.calls)],
            **_ending(reply),
            "usage": _usage(reply, extras),
        }

    def error(self, status: int, message: str) -> Json:
        kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def start(self) -> bytes:
        return named_event("message_start", message=self.whole(Reply(), {}) | {"stop_reason": None})

    def say(self, piece: Piece) -> bytes:
        events = b""
        if piece.part is not self._open:
            events = self._close_part() + self._start_block(_block(Piece(piece.part, "")))
            self._open = piece.part
        name = _BLOCK_NAMES[piece.part]
        return events + self._delta({"type": f"{name}_delta", name: piece.text})

    def finish(self, reply: Reply, extras: Json) -> bytes:
        events = [self._close_part()]
        for call in reply.calls:
            events.append(self._start_block(_tool_use(call) | {"input": {}}))
            events.append(self._delta({"type": "input_json_delta", "partial_json": arguments_text(call)}))
            events.append(self._stop_block())
        events.append(named_event("message_delta", delta=_ending(reply), usage=_usage(reply, extras)))
        return b"".join(events) + named_event("message_stop")

    def fail(self, message: str) -> bytes:
        return named_event("error", error=self.error(500, message)["error"])

    def _start_block(self, block: Json) -> bytes:
        self._index += 1
        return named_event("content_block_start", index=self._index, content_block=block)

    def _delta(self, delta: Json) -> bytes:
        return named_event("content_block_delta", index=self._index, delta=delta)

    def _stop_block(self) -> bytes:
        return named_event("content_block_stop", index=self._index)

    def _close_part(self) -> bytes:
        return self._stop_block() if self._open else b""


def _block(piece: Piece) -> Json:
    name = _BLOCK_NAMES[piece.part]
    return {"type": name, name: piece.text} | ({"signature": ""} if piece.part is Part.REASONING else {})


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _ending(reply: Reply) -> Json:
    return {"stop_reason": _REASONS.get(reply.finish or Finish.STOP, "end_turn"), "stop_sequence": None}


def _usage(reply: Reply, extras: Json) -> Json:
    """This API counts cached tokens apart."""
    prompt = reply.prompt_tokens or 0
    cached = min(cached_tokens(extras), prompt)
    return {
        "input_tokens": prompt - cached,
        "cache_read_input_tokens": cached,
        "output_tokens": reply.output_tokens or 0,
    }
