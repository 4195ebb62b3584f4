"""OpenAI's chat completions: /v1/chat/completions."""

from collections.abc import Sequence
from typing import Any

import orjson

from turntap.wire import json_values
from turntap.wire.apis.reply_builder import CallBuilder, ReplyBuilder, is_error
from turntap.wire.apis.request_fields import as_call_list, read_chat_history, read_reasoning
from turntap.wire.apis.spec import ApiSpec, ReplyWriter, TextKind, TextPiece
from turntap.wire.apis.timings import read_timings
from turntap.wire.apis.translation import Translation
from turntap.wire.events import DONE_PAYLOAD
from turntap.wire.json_values import as_count, as_object, as_objects, as_text, fix_surrogates
from turntap.wire.tools import chat_call, read_chat_call
from turntap.wire.types import REASONING_FIELDS, Api, Finish, Json, Reply

_CHOICE_HINTS = ("matched_stop", "stop_reason")  # keys that SGLang and vLLM add
_MAX_FAILED_PARSES = 64  # each costs a parse of the arguments so far, so they are bounded to stay linear
_FINISH_NAMES = {Finish.CALLS: "tool_calls", Finish.LENGTH: "length", Finish.FILTERED: "content_filter"}
KEPT_EXTRAS = ("system_fingerprint", "service_tier", "timings")
_DONE_EVENT = b"data: [DONE]\n\n"


def merge_choices(events: Sequence[Json], builder: ReplyBuilder) -> None:
    """Merge a reply made of `choices`. Plain completions share this shape."""
    first = _ChoiceMerger(builder)
    choices = {0: first}
    text = builder.text
    for event in events:
        entries = event.get("choices")
        if type(entries) is not list:
            if is_error(event):
                builder.set_error(event)
            continue
        for entry in entries:
            if type(entry) is not dict:
                continue
            index, delta = entry.get("index"), entry.get("delta")
            if index and as_count(index):
                if index not in choices:
                    choices[index] = _ChoiceMerger(ReplyBuilder(Reply(streamed=builder.reply.streamed)))
                choices[index].add(entry)
                continue
            token = delta.get("content") if type(delta) is dict and len(delta) == 1 else None
            if token and type(token) is str and not entry.get("finish_reason"):
                text.append(token)  # the fast path: nearly every event is one token of text
            else:
                first.add(entry)
        if event.get("error"):
            builder.set_error(event)
        builder.recognised = True
    for event in events if len(events) <= 5 else (*events[:2], *events[-3:]):  # the middle adds nothing
        _read_metadata(event, builder)
    builder.reply.other_choices = [choices[index].builder.build() for index in sorted(choices)[1:]]


def _read_metadata(event: Json, builder: ReplyBuilder) -> None:
    """Read the id, the model, the token counts and the fields that give a stack away."""
    builder.read_id_and_model(event)
    hints = builder.reply.stack_hints
    if fingerprint := as_text(event.get("system_fingerprint")):
        hints["system_fingerprint"] = fix_surrogates(fingerprint)
    for entry in as_objects(event.get("choices"))[:1]:
        for key in _CHOICE_HINTS:
            if key in entry:
                hints[key] = True
                builder.set_stop_sequence(entry[key] if not entry.get("index") else None)
    usage, timings = as_object(event.get("usage")), as_object(event.get("timings"))
    if usage:
        details = as_object(usage.get("completion_tokens_details"))
        reasoning = details.get("reasoning_tokens", usage.get("reasoning_tokens"))
        prompt = as_count(usage.get("prompt_tokens"))
        cached = as_count(as_object(usage.get("prompt_tokens_details")).get("cached_tokens"))
        builder.set_cached_tokens(usage.get("prompt_cache_hit_tokens") if cached is None else cached)
        if prompt is not None and cached and cached > prompt:  # a gateway that counts them apart
            prompt += cached
        builder.set_token_counts(prompt, usage.get("completion_tokens"), reasoning)
    elif timings:  # llama.cpp, whose streams have these without `usage`
        cached, fresh = as_count(timings.get("cache_n")), as_count(timings.get("prompt_n"))
        prompt = None if cached is None or fresh is None else cached + fresh
        builder.set_token_counts(prompt, timings.get("predicted_n"))
    if timings:
        hints["timings"] = True
    read_timings(event, builder)


class _ChoiceMerger:
    """Merges the entries of one choice: deltas, a whole message, or a plain completion's text."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self.builder = builder
        self._calls: _CallDeltaMerger | None = None

    def add(self, entry: Json) -> None:
        builder = self.builder
        if delta := as_object(entry.get("delta")):
            self._add_text(delta)
            for call in _call_entries(delta):
                self._calls = self._calls or _CallDeltaMerger(builder)
                self._calls.add(call)
        elif message := as_object(entry.get("message")):
            self._add_message(message)
        elif text := as_text(entry.get("text")):
            builder.text.append(text)
        if entry.get("error"):
            builder.set_error(entry)
        builder.set_finish(entry.get("finish_reason"))

    def _add_message(self, message: Json) -> None:
        """Add a whole message, but for what the deltas gave already: a stream may end by repeating them."""
        builder = self.builder
        if not builder.text:
            self._add_text(message)
        if not builder.calls:
            for entry in _call_entries(message):
                if "custom" in entry:
                    call = read_chat_call(entry)
                    builder.begin_call(call.name, call.id, call.arguments)
                else:
                    function = as_object(entry.get("function")) or entry
                    builder.begin_call(function.get("name"), entry.get("id"), function.get("arguments"))

    def _add_text(self, message: Json) -> None:
        builder = self.builder
        content = message.get("content") or message.get("refusal")
        if content and type(content) is str:
            builder.text.append(content)
        elif content:
            for part in as_objects(content):  # Mistral
                builder.text += filter(None, [as_text(part.get("text"))])
                builder.reasoning += (as_text(step.get("text")) for step in as_objects(part.get("thinking")))
        if reasoning := read_reasoning(message):
            # Ollama and newer vLLM write `reasoning`, and others `reasoning_content`.
            if not builder.reasoning:
                builder.reply.stack_hints["reasoning_field"] = next(filter(message.get, REASONING_FIELDS))
            builder.reasoning.append(reasoning)


def _call_entries(message: Json) -> Sequence[Json]:
    calls = message.get("tool_calls") or message.get("function_call")
    return as_call_list(calls) if calls else ()


class _CallDeltaMerger:
    """Decides which call each streamed piece of `tool_calls` belongs to.

    The index should say, but servers leave it out, give every call index 0, or count it up within one call.
    Ids and names may be absent, repeated on every piece, or new on every piece.
    """

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._by_index: dict[int | None, CallBuilder] = {}
        self._by_id: dict[str, CallBuilder] = {}
        self._named_again: CallBuilder | None = None  # the last piece gave this call's name and nothing else
        self._failed_parses = 0

    def add(self, delta: Json) -> None:
        function = as_object(delta.get("function")) or delta
        name, arguments = as_text(function.get("name")), function.get("arguments")
        call_id = as_text(delta.get("id") or function.get("id"))
        index = as_count(delta.get("index"))
        call = self._by_index.get(index)
        if call is not None and not name and not call_id and self._named_again is None:
            call.add_arguments(arguments)
            return
        if not (name or call_id or arguments):
            return
        call = self._find_continued_call(index, call_id, name)
        if call is not None and call is self._named_again:
            name = name or call.name
        if call is not None and name and call.name:
            may_be_resent = call_id and call_id == call.id and as_text(arguments).startswith("{")
            if may_be_resent and self._is_whole(call) and arguments == "".join(call.pieces):
                return  # some gateways end a call by sending all of its arguments once more
            if self._starts_another_call(call, call_id, name, arguments):
                call = None
        self._named_again = call if call and name == call.name and not arguments else None
        call = call or self._builder.begin_call(name, call_id)
        call.id = call.id or call_id
        if name and not (call.name and call.pieces):  # a name may come in pieces too, before any argument
            call.name = name if name.startswith(call.name) else call.name + name
        call.add_arguments(arguments)
        self._by_index[index] = self._by_id[call_id] = call

    def _find_continued_call(self, index: int | None, call_id: str, name: str) -> CallBuilder | None:
        """Return the call that this piece carries on, unless its content shows otherwise."""
        same_id = self._by_id.get(call_id) if call_id else None
        last = self._builder.calls[-1] if self._builder.calls else None
        if index is None:
            return same_id or last
        same_index = self._by_index.get(index)
        if same_index:
            return same_id if same_id and same_index.id != call_id else same_index
        if name or last is None:
            return None
        return same_id or (None if call_id or self._is_whole(last) else last)

    def _starts_another_call(self, call: CallBuilder, call_id: str, name: str, arguments: Any) -> bool:
        has_new_id = bool(call_id and call.id and call_id != call.id)
        if name != call.name:
            return has_new_id or bool(call.pieces) or call.value is not None
        if has_new_id and not arguments:
            return True
        opens_object = type(arguments) is dict or as_text(arguments).lstrip().startswith("{")
        return opens_object and self._is_whole(call)

    def _is_whole(self, call: CallBuilder) -> bool:
        if not call.pieces:
            return call.value is not None
        if self._failed_parses >= _MAX_FAILED_PARSES or not call.pieces[-1].rstrip().endswith("}"):
            return False
        try:
            json_values.parse_json("".join(call.pieces))
        except json_values.UnreadableError:
            self._failed_parses += 1
            return False
        return True


class ChatWriter(ReplyWriter):
    """Writes a reply as a chat completion, with `function_call` for a request that used the legacy `functions`."""

    id_prefix = "chatcmpl-"

    def write_document(self, reply: Reply, extras: Json) -> Json:
        choices = [
            {"index": index, "message": self._message(choice), "finish_reason": self._finish_reason(choice)}
            for index, choice in enumerate([reply, *reply.other_choices])
        ]
        return self._document("chat.completion", choices) | _kept_extras(extras) | _usage(reply, extras)

    def error(self, status: int, message: str) -> Json:
        return server_error(status, message)

    def start_stream(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def stream_text(self, piece: TextPiece) -> bytes:
        return self._chunk({"content": piece.text} if piece.kind is TextKind.TEXT else _reasoning(piece.text))

    def keep_alive(self) -> bytes:
        return self._chunk({"content": ""})

    def finish_stream(self, reply: Reply, extras: Json) -> bytes:
        events = []
        for index, choice in enumerate([reply, *reply.other_choices]):
            delta = self._message(choice) if index else self._calls(choice)  # only choice 0 has been streamed
            if delta:
                for position, call in enumerate(delta.get("tool_calls", ())):
                    call["index"] = position
                events.append(self._chunk(delta, index))
            events.append(self._chunk({}, index, self._finish_reason(choice), **_kept_extras(extras)))
        usage = _usage(reply, extras)
        if usage and as_object(self.request.body.get("stream_options")).get("include_usage"):
            events.append(_event(self._document("chat.completion.chunk", []) | usage))
        return b"".join(events) + _DONE_EVENT

    def fail_stream(self, message: str) -> bytes:
        return _event(server_error(500, message)) + _DONE_EVENT

    @property
    def _is_legacy(self) -> bool:
        return not self.request.body.get("tools") and "functions" in self.request.body

    def _message(self, reply: Reply) -> Json:
        content = reply.text or (None if reply.calls else "")
        return {"role": "assistant", "content": content} | _reasoning(reply.reasoning) | self._calls(reply)

    def _calls(self, reply: Reply) -> Json:
        if not reply.calls:
            return {}
        calls = [chat_call(call, call.id) for call in reply.calls]
        return {"function_call": calls[0]["function"]} if self._is_legacy else {"tool_calls": calls}

    def _finish_reason(self, reply: Reply) -> str:
        if self._is_legacy and reply.finish is Finish.CALLS:
            return "function_call"
        return _FINISH_NAMES.get(reply.finish or Finish.STOP, "stop")

    def _document(self, kind: str, choices: list[Json]) -> Json:
        model = self.request.model
        return {"id": self.id, "object": kind, "created": self.created, "model": model, "choices": choices}

    def _chunk(self, delta: Json, index: int = 0, reason: str | None = None, **extras: object) -> bytes:
        choice = {"index": index, "delta": delta, "finish_reason": reason}
        return _event(self._document("chat.completion.chunk", [choice]) | extras)


def _event(payload: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(payload)


def _reasoning(text: str) -> Json:
    """Write reasoning under both names: clients look for the one that their usual server has."""
    return {"reasoning_content": text, "reasoning": text} if text else {}


def _kept_extras(extras: Json) -> Json:
    return {key: extras[key] for key in KEPT_EXTRAS if key in extras}


def _usage(reply: Reply, extras: Json) -> Json:
    if reply.prompt_tokens is None and reply.output_tokens is None:
        return {}
    prompt, output = reply.prompt_tokens or 0, reply.output_tokens or 0
    counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    return {"usage": counts | as_object(extras.get("usage"))}


def server_error(status: int, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def turntap_error(message: str) -> Json:
    return {"error": {"message": message, "type": "turntap_error", "param": None, "code": "turntap_error"}}


SPEC = ApiSpec(
    api=Api.CHAT,
    path="/v1/chat/completions",
    last_event_marks=(DONE_PAYLOAD,),
    read_request=read_chat_history,
    merge_reply=merge_choices,
    error=turntap_error,
    writer=ChatWriter,
    to_chat=lambda request: Translation(dict(request.body), []),
    bare_prompt=False,
    plain_completion=False,
    stores_responses=False,
    ollama_native=False,
    has_stream_options=True,
)
