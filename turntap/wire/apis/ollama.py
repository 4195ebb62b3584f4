"""Ollama's own two APIs, which share their settings and their replies: /api/chat and /api/generate."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import orjson

from turntap.wire.apis.reply_builder import ReplyBuilder, is_error
from turntap.wire.apis.request_fields import read_chat_history, read_ollama_images, read_system_prompt
from turntap.wire.apis.spec import ApiSpec, ReplyWriter, TextKind, TextPiece
from turntap.wire.apis.timings import read_timings
from turntap.wire.apis.translation import ChatTranslator, Translation, schema_format, set_thinking
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Api, Finish, Json, Message, Reply, Request

OLLAMA_OPTIONS = {  # and their names in chat completions
    "num_predict": "max_tokens",
    "repeat_penalty": "repetition_penalty",
    **{name: name for name in ("temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "stop")},
    **{name: name for name in ("presence_penalty", "frequency_penalty")},
}
_SETTINGS = ("options", "format", "think", "keep_alive")
_LOST_FIELDS = ("truncate", "shift")
_GENERATE_LOST = ("raw", "template", "context", "suffix", *_LOST_FIELDS)
DURATIONS = ("total_duration", "load_duration", "prompt_eval_duration", "eval_duration")


def _read_chat_request(body: Json, request: Request) -> None:
    request.stream = body.get("stream") is not False
    read_chat_history(body, request)


def _read_generate_request(body: Json, request: Request) -> None:
    request.stream = body.get("stream") is not False
    prompt, images = as_text(body.get("prompt")), read_ollama_images(body.get("images"))
    if prompt or images:
        question = Message("user", prompt, images=images or (), path=("prompt",))
        request.messages = [*read_system_prompt(body), question]


def _translate_settings(fields: Json, chat: Translation) -> None:
    for option, value in as_object(fields.get("options")).items():
        if value is None or option == "num_predict":  # read already, less its -1 for no limit
            continue
        if option in OLLAMA_OPTIONS:
            chat.body[OLLAMA_OPTIONS[option]] = value
        else:
            chat.lost.append(f"options.{option}")
    if "repetition_penalty" in chat.body:  # llama.cpp keeps Ollama's name for it
        chat.body["repeat_penalty"] = chat.body["repetition_penalty"]
    form, think = fields.get("format"), fields.get("think")
    if form:
        chat.body["response_format"] = schema_format(form) if type(form) is dict else {"type": "json_object"}
    if type(think) is bool:
        set_thinking(think, chat)
    elif think:
        chat.body["reasoning_effort"] = think


def _merge_reply(events: Sequence[Json], builder: ReplyBuilder) -> None:
    for event in events:
        message = as_object(event.get("message"))
        if event.get("error") or not (message or "response" in event or "done" in event):
            if is_error(event):
                builder.set_error(event)
            continue
        builder.text.append(as_text(message.get("content") or event.get("response")))
        if thinking := message.get("thinking") or event.get("thinking"):
            builder.reasoning.append(as_text(thinking))
        if calls := message.get("tool_calls") or event.get("tool_calls"):
            for entry in as_objects(calls):  # each comes whole
                function = as_object(entry.get("function")) or entry
                builder.begin_call(function.get("name"), entry.get("id"), function.get("arguments"))
        if event.get("done") is True:
            builder.set_finish(event.get("done_reason") or "stop")
            builder.infer_calls_finish()
            builder.set_token_counts(event.get("prompt_eval_count"), event.get("eval_count"))
            builder.set_cached_tokens(event.get("prompt_eval_cached_count"))
            read_timings(event, builder)
            if "load_duration" in event:  # SGLang's imitation leaves it null
                builder.reply.stack_hints["load_duration"] = event["load_duration"] is not None
        builder.recognised = event.get("done") is not False
    if events:
        builder.read_id_and_model(events[0])


class OllamaWriter(ReplyWriter):
    """Writes a reply as /api/chat does. A stream is one JSON object a line."""

    stream_type = "application/x-ndjson"
    takes_broken_arguments = False

    def write_document(self, reply: Reply, extras: Json) -> Json:
        metrics = {"prompt_eval_count": reply.prompt_tokens, "eval_count": reply.output_tokens}
        metrics |= {key: extras.get(key) for key in DURATIONS}
        known = {key: value for key, value in metrics.items() if value is not None}
        reason = "length" if reply.finish is Finish.LENGTH else "stop"
        return self._document(reply) | {"done": True, "done_reason": reason} | known

    def error(self, status: int, message: str) -> Json:
        return _error(message)

    def start_stream(self) -> bytes:
        return b""

    def stream_text(self, piece: TextPiece) -> bytes:
        reply = Reply(text=piece.text) if piece.kind is TextKind.TEXT else Reply(reasoning=piece.text)
        return _line(self._document(reply))

    def keep_alive(self) -> bytes:
        return _line(self._document(Reply()))

    def finish_stream(self, reply: Reply, extras: Json) -> bytes:
        calls = _line(self._document(Reply(calls=reply.calls))) if reply.calls else b""
        return calls + _line(self.write_document(replace(reply, text="", reasoning="", calls=()), extras))

    def fail_stream(self, message: str) -> bytes:
        return _line(_error(message))

    def _document(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text}
        if reply.reasoning:
            message["thinking"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [
                {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.arguments}}
                for index, call in enumerate(reply.calls)
            ]
        now = datetime.now(UTC)
        return {"model": self.request.model, "created_at": now, "message": message, "done": False}


def _line(document: Json) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE)


def _error(message: str) -> Json:
    return {"error": message}


CHAT_SPEC = ApiSpec(
    api=Api.OLLAMA_CHAT,
    path="/api/chat",
    last_event_marks=(b'"done":true', b'"done": true'),
    read_request=_read_chat_request,
    merge_reply=_merge_reply,
    error=_error,
    writer=OllamaWriter,
    to_chat=ChatTranslator(_translate_settings, _SETTINGS, _LOST_FIELDS),
    bare_prompt=False,
    plain_completion=False,
    stores_responses=False,
    ollama_native=True,
    has_stream_options=False,
)
GENERATE_SPEC = replace(
    CHAT_SPEC,
    api=Api.OLLAMA_GENERATE,
    path="/api/generate",
    read_request=_read_generate_request,
    writer=None,
    to_chat=ChatTranslator(_translate_settings, (*_SETTINGS, "prompt", "system", "images"), _GENERATE_LOST),
    bare_prompt=True,
)
