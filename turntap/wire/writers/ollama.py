"""Replies in Ollama's chat."""

from dataclasses import replace
from datetime import UTC, datetime

import orjson

from turntap.wire.apis import ollama
from turntap.wire.types import Finish, Json, Reply
from turntap.wire.writers.reply import Part, Piece, ReplyWriter

_DURATIONS = ("total_duration", "load_duration", "prompt_eval_duration", "eval_duration")


class OllamaWriter(ReplyWriter):
    stream_type = "application/x-ndjson"
    takes_broken_arguments = False

    def whole(self, reply: Reply, extras: Json) -> Json:
        counts = {"prompt_eval_count": reply.prompt_tokens, "eval_count": reply.output_tokens}
        figures = counts | {key: extras.get(key) for key in _DURATIONS}
        reason = "length" if reply.finish is Finish.LENGTH else "stop"
        known = {key: figure for key, figure in figures.items() if figure is not None}
        return self._document(reply) | {"done": True, "done_reason": reason} | known

    def error(self, status: int, message: str) -> Json:
        return ollama.error(message)

    def start(self) -> bytes:
        return b""

    def say(self, piece: Piece) -> bytes:
        said = Reply(text=piece.text) if piece.part is Part.TEXT else Reply(reasoning=piece.text)
        return _line(self._document(said))

    def finish(self, reply: Reply, extras: Json) -> bytes:
        calls = _line(self._document(Reply(calls=reply.calls))) if reply.calls else b""
        return calls + _line(self.whole(replace(reply, text="", reasoning="", calls=()), extras))

    def fail(self, message: str) -> bytes:
        return _line(ollama.error(message))

    def _document(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text}
        if reply.reasoning:
            message["thinking"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [
                {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.arguments}}
                for index, call in enumerate(reply.calls)
            ]
        return {
            "model": self.request.model,
            "created_at": datetime.now(UTC),
            "message": message,
            "done": False,
        }


def _line(document: Json) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE)
