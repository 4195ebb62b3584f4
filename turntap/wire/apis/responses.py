"""OpenAI's Responses."""

from collections.abc import Sequence
from typing import Any

from turntap.wire.apis.content import gap_for, read_content, role_of, system_messages
from turntap.wire.apis.draft import CallDraft, Draft, is_error
from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.tools import read_call
from turntap.wire.types import Finish, Json, Message, Reply, Request, ToolCall

_BUILT_IN_CALLS = {  # those that the client runs: the tool's type, and the field with its arguments
    "local_shell_call": ("local_shell", "action"),
    "shell_call": ("shell", "action"),
    "apply_patch_call": ("apply_patch", "operation"),
    "computer_call": ("computer_use_preview", "action"),
}
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_DELTAS = (
    "response.reasoning_text.delta",
    "response.reasoning_summary_text.delta",
    "response.reasoning.delta",
)
LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")


def read_prompt(body: Json, request: Request) -> None:
    messages = system_messages(body.get("instructions"))
    items = body.get("input")
    if type(items) is str:
        messages.append(Message("user", items))
    for item in as_objects(items):
        _add_input(item, messages)
    request.messages = messages
    request.previous_response_id = as_text(body.get("previous_response_id")) or None


def _add_input(item: Json, messages: list[Message]) -> None:
    """The items of one reply (reasoning, text, calls) become one assistant message."""
    kind, role = as_text(item.get("type")), role_of(item)
    if kind.endswith("_call_output"):
        text, images = read_content(item.get("output"))
        messages.append(Message("tool", text, (), as_text(item.get("call_id")), images or ()))
    elif call := _call_in(item):
        message = _assistant(messages)
        calls: list[ToolCall] = message.calls if isinstance(message.calls, list) else []
        calls.append(read_call(*call))
        message.calls = calls
    elif kind == "reasoning":
        _assistant(messages, unless="reasoning").reasoning = _reasoning_in(item)
    elif kind in ("message", ""):
        text, images = read_content(item.get("content"), gap_for(role))
        if role == "assistant":
            _assistant(messages, unless="text").text = text
        else:
            messages.append(Message(role, text, images=images or ()))


def _assistant(messages: list[Message], unless: str = "call_id") -> Message:
    """The assistant message in progress, or a new one where its field `unless` is taken."""
    if not messages or messages[-1].role != "assistant" or getattr(messages[-1], unless):
        messages.append(Message("assistant"))
    return messages[-1]


def _call_in(item: Json) -> tuple[Any, Any, Any] | None:
    """Name, arguments and id."""
    kind, call_id = as_text(item.get("type")), item.get("call_id") or item.get("id")
    if kind == "function_call":
        return item.get("name"), item.get("arguments"), call_id
    if kind == "custom_tool_call":
        return item.get("name"), {"input": item.get("input")}, call_id
    if kind in _BUILT_IN_CALLS:
        name, field = _BUILT_IN_CALLS[kind]
        return name, item.get(field), call_id
    return None


def _words(parts: Any) -> str:
    return as_text(parts) or "".join(as_text(p.get("text") or p.get("refusal")) for p in as_objects(parts))


def _reasoning_in(item: Json) -> str:
    return _words(item.get("content")) or _words(item.get("summary"))


def merge(events: Sequence[Json], draft: Draft) -> None:
    """A stream says everything up to three times: in deltas, in finished items and in its last event."""
    calls = _StreamedCalls(draft)
    finished: list[Json] = []
    output: list[Json] = []
    for event in events:
        kind = as_text(event.get("type"))
        if kind in _TEXT_DELTAS:
            draft.text.append(as_text(event.get("delta")))
        elif kind in _REASONING_DELTAS:
            draft.reasoning.append(as_text(event.get("delta")))
        elif kind.startswith(("response.output_item.", "response.function_call_arguments.")):
            calls.add(kind, event)
            if kind == "response.output_item.done":
                finished.append(as_object(event.get("item")))
        elif response := as_object(event.get("response")) or (event if "output" in event else None):
            draft.identify(response)
            if kind in LAST_EVENTS or response is event:
                output = as_objects(response.get("output"))
                _read_ending(response, kind.removeprefix("response."), draft)
        elif kind in LAST_EVENTS:
            _read_ending(event, kind.removeprefix("response."), draft)
        elif is_error(event):
            draft.fail(event)
    _prefer(output or finished, draft, final=bool(output))
    if draft.calls and draft.reply.finish is Finish.STOP:
        draft.reply.finish = Finish.CALLS  # this API has no word of its own for it


class _StreamedCalls:
    """An event names its item by id, by position, or not at all."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._known: dict[str | int | None, CallDraft] = {}

    def add(self, kind: str, event: Json) -> None:
        item = as_object(event.get("item"))
        ids = (as_text(event.get("item_id") or item.get("id")), as_text(item.get("call_id")))
        keys = [key for key in (*ids, as_count(event.get("output_index"))) if key not in ("", None)]
        call = next((self._known[key] for key in keys if key in self._known), None)
        if not item:
            if call := call or self._known.get(None):
                if whole := as_text(event.get("arguments")):
                    call.pieces.clear()
                call.add(whole or event.get("delta"))
        elif found := _call_in(item):
            name, arguments, call_id = found
            if not kind.endswith(".added"):
                call = call or self._known.get(None)
            elif call and not call.is_resumed_by(call_id):
                call = None
            call = call or self._draft.begin_call(name, call_id)
            call.name = as_text(name) or call.name
            if arguments:
                call.pieces.clear()
                call.add(arguments)
            for key in (*keys, None):
                if kind.endswith(".added"):
                    self._known[key] = call
                else:
                    self._known.pop(key, None)


def _read_ending(response: Json, event_status: str, draft: Draft) -> None:
    draft.recognised = True
    status = as_text(response.get("status")) or event_status
    reason = as_object(response.get("incomplete_details")).get("reason")
    draft.finish(reason or ("length" if status == "incomplete" else status or "completed"))
    if response.get("error") or "failed" in (status, event_status):
        draft.fail(response.get("error") or "the response failed")
    usage = as_object(response.get("usage"))
    details = as_object(usage.get("output_tokens_details"))
    draft.count(usage.get("input_tokens"), usage.get("output_tokens"), details.get("reasoning_tokens"))


def _prefer(items: list[Json], draft: Draft, *, final: bool) -> None:
    """The last event's items replace what was streamed. Items finished earlier only fill its gaps."""
    whole = Draft(Reply())
    for item in items:
        if call := _call_in(item):
            whole.begin_call(call[0], call[2], call[1])
        elif item.get("type") == "reasoning":
            whole.reasoning.append(_reasoning_in(item))
        elif item.get("type", "message") == "message":
            whole.text.append(_words(item.get("content")))
    if any(whole.text) if final else not any(draft.text):
        draft.text = whole.text
    if any(whole.reasoning) if final else not any(draft.reasoning):
        draft.reasoning = whole.reasoning
    if final and whole.calls:
        for last, streamed in zip(whole.calls, draft.calls, strict=False):
            if last.name == streamed.name and not last.pieces and last.value is None:
                last.pieces = streamed.pieces
        draft.calls = whole.calls
