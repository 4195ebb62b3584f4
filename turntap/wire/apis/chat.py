"""OpenAI's chat completions. Its replies share their envelope with plain completions."""

from collections.abc import Sequence

from turntap.wire.apis.call_deltas import CallDeltas
from turntap.wire.apis.content import listed_calls, read_chat_messages, reasoning_of
from turntap.wire.apis.draft import Draft, is_error
from turntap.wire.json_values import as_count, as_object, as_objects, as_text, fix_surrogates
from turntap.wire.tools import read_chat_call
from turntap.wire.types import Json, Reply, Request

_CHOICE_MARKS = ("matched_stop", "stop_reason")  # keys that SGLang and vLLM add


def read_prompt(body: Json, request: Request) -> None:
    request.messages = read_chat_messages(body.get("messages"))


def error(message: str) -> Json:
    return {"error": {"message": message, "type": "turntap_error", "param": None, "code": "turntap_error"}}


def merge(events: Sequence[Json], draft: Draft) -> None:
    first = _Choice(draft)
    choices = {0: first}
    text = draft.text
    for event in events:
        entries = event.get("choices")
        if type(entries) is not list:
            if is_error(event):
                draft.fail(event)
            continue
        for entry in entries:
            if type(entry) is not dict:
                continue
            index, delta = entry.get("index"), entry.get("delta")
            if index and as_count(index):
                if index not in choices:
                    choices[index] = _Choice(Draft(Reply(streamed=draft.reply.streamed)))
                choices[index].add(entry)
            # Nearly every event is one token of text.
            elif (
                type(delta) is dict
                and len(delta) == 1
                and type(token := delta.get("content")) is str
                and token
                and not entry.get("finish_reason")
            ):
                text.append(token)
            else:
                first.add(entry)
        if event.get("error"):
            draft.fail(event)
        draft.recognised = True
    for event in events if len(events) <= 5 else (*events[:2], *events[-3:]):
        _read_envelope(event, draft)
    draft.reply.other_choices = [choices[index].draft.close() for index in sorted(choices)[1:]]


class _Choice:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._deltas: CallDeltas | None = None

    def add(self, entry: Json) -> None:
        draft = self.draft
        if delta := as_object(entry.get("delta")):
            self._add_words(delta)
            for call in _calls_in(delta):
                self._deltas = self._deltas or CallDeltas(draft)
                self._deltas.add(call)
        elif message := as_object(entry.get("message")):
            self._add_message(message)
        elif text := as_text(entry.get("text")):
            draft.text.append(text)
        if entry.get("error"):
            draft.fail(entry)
        draft.finish(entry.get("finish_reason"))

    def _add_message(self, message: Json) -> None:
        """A whole message. At the end of a stream it repeats what the deltas said."""
        draft = self.draft
        if not draft.text:
            self._add_words(message)
        if not draft.calls:
            for entry in _calls_in(message):
                if "custom" in entry:
                    call = read_chat_call(entry)
                    draft.begin_call(call.name, call.id, call.arguments)
                else:
                    function = as_object(entry.get("function")) or entry
                    draft.begin_call(function.get("name"), entry.get("id"), function.get("arguments"))

    def _add_words(self, message: Json) -> None:
        draft = self.draft
        content = message.get("content") or message.get("refusal")
        if content and type(content) is str:
            draft.text.append(content)
        elif content:
            for part in as_objects(content):  # Mistral
                draft.text += filter(None, [as_text(part.get("text"))])
                draft.reasoning += (as_text(step.get("text")) for step in as_objects(part.get("thinking")))
        if reasoning := reasoning_of(message):
            draft.reasoning.append(reasoning)


def _calls_in(message: Json) -> Sequence[Json]:
    calls = message.get("tool_calls") or message.get("function_call")
    return listed_calls(calls) if calls else ()


def _read_envelope(event: Json, draft: Draft) -> None:
    draft.identify(event)
    marks = draft.reply.marks
    if fingerprint := as_text(event.get("system_fingerprint")):
        marks["system_fingerprint"] = fix_surrogates(fingerprint)
    for entry in as_objects(event.get("choices"))[:1]:
        for key in _CHOICE_MARKS:
            if key in entry:
                marks[key] = True
    if usage := as_object(event.get("usage")):
        details = as_object(usage.get("completion_tokens_details"))
        reasoning = details.get("reasoning_tokens", usage.get("reasoning_tokens"))
        prompt = as_count(usage.get("prompt_tokens"))
        cached = as_count(as_object(usage.get("prompt_tokens_details")).get("cached_tokens"))
        if prompt is not None and cached and cached > prompt:  # a gateway that counts them apart
            prompt += cached
        draft.count(prompt, usage.get("completion_tokens"), reasoning)
    if timings := as_object(event.get("timings")):  # llama.cpp, whose streams have these without `usage`
        marks["timings"] = True
        cached, fresh = as_count(timings.get("cache_n")), as_count(timings.get("prompt_n"))
        if not usage:
            draft.count(
                None if cached is None or fresh is None else cached + fresh, timings.get("predicted_n")
            )
