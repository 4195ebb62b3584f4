"""Replies in OpenAI's chat completions."""

import orjson

from turntap.wire.json_values import as_object
from turntap.wire.types import Finish, Json, Reply
from turntap.wire.writers.conversation import chat_call
from turntap.wire.writers.reply import Part, Piece, ReplyWriter

_REASONS = {Finish.CALLS: "tool_calls", Finish.LENGTH: "length", Finish.FILTERED: "content_filter"}
_EXTRAS = ("system_fingerprint", "service_tier", "timings")
_DONE = b"data: [DONE]\n\n"


class ChatWriter(ReplyWriter):
    id_prefix = "chatcmpl-"

    def whole(self, reply: Reply, extras: Json) -> Json:
        choices = [
            {"index": index, "message": self._message(choice), "finish_reason": self._reason(choice)}
            for index, choice in enumerate([reply, *reply.other_choices])
        ]
        return self._envelope("chat.completion", choices) | _kept(extras) | _usage(reply, extras)

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def start(self) -> bytes:
        return self._delta({"role": "assistant", "content": ""})

    def say(self, piece: Piece) -> bytes:
        return self._delta({"content": piece.text} if piece.part is Part.TEXT else _reasoning(piece.text))

    def finish(self, reply: Reply, extras: Json) -> bytes:
        events = []
        for index, choice in enumerate([reply, *reply.other_choices]):
            if delta := self._message(choice) if index else self._calls(choice):
                for position, call in enumerate(delta.get("tool_calls", ())):
                    call["index"] = position
                events.append(self._delta(delta, index))
            events.append(self._delta({}, index, self._reason(choice), **_kept(extras)))
        wanted = as_object(self.request.body.get("stream_options")).get("include_usage")
        if wanted and (usage := _usage(reply, extras)):
            events.append(_event(self._envelope("chat.completion.chunk", []) | usage))
        return b"".join(events) + _DONE

    def fail(self, message: str) -> bytes:
        return _event(self.error(500, message)) + _DONE

    @property
    def _legacy(self) -> bool:
        return not self.request.body.get("tools") and "functions" in self.request.body

    def _message(self, reply: Reply) -> Json:
        content = reply.text or (None if reply.calls else "")
        return {"role": "assistant", "content": content} | _reasoning(reply.reasoning) | self._calls(reply)

    def _calls(self, reply: Reply) -> Json:
        if not (calls := [chat_call(call, call.id) for call in reply.calls]):
            return {}
        return {"function_call": calls[0]["function"]} if self._legacy else {"tool_calls": calls}

    def _reason(self, reply: Reply) -> str:
        if self._legacy and reply.finish is Finish.CALLS:
            return "function_call"
        return _REASONS.get(reply.finish or Finish.STOP, "stop")

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        model = self.request.model
        return {"id": self.id, "object": kind, "created": self.created, "model": model, "choices": choices}

    def _delta(self, delta: Json, index: int = 0, reason: str | None = None, **extras: object) -> bytes:
        choice = {"index": index, "delta": delta, "finish_reason": reason}
        return _event(self._envelope("chat.completion.chunk", [choice]) | extras)


def _event(payload: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(payload)


def _reasoning(text: str) -> Json:
    """Clients look for one name or the other, as their usual server has it."""
    return {"reasoning_content": text, "reasoning": text} if text else {}


def _kept(extras: Json) -> Json:
    return {key: extras[key] for key in _EXTRAS if key in extras}


def _usage(reply: Reply, extras: Json) -> Json:
    if reply.prompt_tokens is None and reply.output_tokens is None:
        return {}
    prompt, output = reply.prompt_tokens or 0, reply.output_tokens or 0
    counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    return {"usage": counts | as_object(extras.get("usage"))}
