"""Rewrites a conversation's calls and results as plain text, for a template that knows nothing of tools.

This works on the `messages` of chat completions or Ollama's chat, so that images and unknown fields stay.
"""

import json
from collections import deque
from collections.abc import Iterator
from itertools import groupby, takewhile, zip_longest
from typing import Any

from turntap.channels.allowed_calls import AllowedCalls
from turntap.channels.envelope import ANSWER_KEY
from turntap.channels.wording import Wording, fill
from turntap.wire.apis.request_fields import read_chat_messages, read_content, read_role
from turntap.wire.json_values import as_text
from turntap.wire.tools import arguments_text
from turntap.wire.types import Json, Message, ToolCall

_CALL_KEYS = ("tool_calls", "function_call")
_RESULT_KEYS = ("tool_call_id", "tool_name", "name")


def insert_instructions(entries: list[Json], instructions: str) -> list[Json]:
    """Add instructions to the system prompt, after the harness's own."""
    if not instructions:
        return entries
    ours = {"role": "system", "content": instructions}
    if entries and read_role(entries[0]) == "system":
        return [_merge_entries([entries[0], ours]), *entries[1:]]
    return [ours, *entries]


def move_system_to_user(entries: list[Json]) -> list[Json]:
    """Put the opening system messages at the start of the first user message, for a template that drops them."""
    system = list(takewhile(lambda entry: read_role(entry) == "system", entries))
    if not system:
        return entries
    rest = entries[len(system) :]
    first = rest[:1] if rest and read_role(rest[0]) == "user" else []
    return [_merge_entries([*system, *first]) | {"role": "user"}, *rest[len(first) :]]


def flatten_history(entries: list[Json], wording: Wording, allowed: AllowedCalls) -> list[Json]:
    """Return at most one system message, and then user and assistant in turn, as the strictest templates demand."""
    plain = _flatten_entries(list(_in_order_of_calls(entries)), wording, allowed)
    return [_merge_entries(list(run)) for _, run in groupby(plain, key=lambda entry: entry["role"])]


def _in_order_of_calls(entries: list[Json]) -> Iterator[Json]:
    """Sort each run of results as their calls were made. Once the ids are gone, only the order pairs them."""
    places: dict[str, int] = {}
    pairs = zip(entries, read_chat_messages(entries), strict=True)
    for are_results, grouped in groupby(pairs, key=lambda pair: pair[1].role == "tool"):
        run = list(grouped)
        if not are_results:
            places = {call.id: at for at, call in enumerate(run[-1][1].calls) if call.id}
        elif all(message.call_id in places for _, message in run):
            run.sort(key=lambda pair: places[pair[1].call_id])
        yield from (entry for entry, _ in run)


def _flatten_entries(entries: list[Json], wording: Wording, allowed: AllowedCalls) -> Iterator[Json]:
    names: dict[str, str] = {}  # of tools, by call id
    unanswered: deque[str] = deque()  # their names in order, for results that have no id
    in_system_prompt = True
    messages = read_chat_messages(entries)
    for entry, message, following in zip_longest(entries, messages, messages[1:]):
        in_system_prompt = in_system_prompt and message.role == "system"
        if message.role == "assistant":
            names.update((call.id, call.name) for call in message.calls if call.id)
            unanswered = deque(call.name for call in message.calls)
            if not message.calls and following is None:  # the model is to continue it
                yield entry
            else:
                text = _format_assistant_text(message, wording, allowed.enveloped)
                yield _drop_keys(entry, _CALL_KEYS) | {"content": text}
        elif message.role == "tool":
            next_unanswered = unanswered.popleft() if unanswered else ""
            name = names.get(message.call_id) or as_text(entry.get("tool_name") or entry.get("name"))
            text = fill(wording.result, name=name or next_unanswered, result=message.text)
            media = [part for part in _content_parts(entry.get("content")) if not _is_text(part)]
            content = [*_content_parts(text), *media] if media else text
            yield _drop_keys(entry, _RESULT_KEYS) | {"role": "user", "content": content}
            is_last = following is None or following.role == "assistant"
            if is_last and wording.after_results and not allowed.required:
                yield {"role": "user", "content": wording.after_results}
        else:
            yield entry | {"role": "system" if in_system_prompt else "user"}


def _format_assistant_text(message: Message, wording: Wording, enveloped: bool) -> str:
    if not message.calls:
        return json.dumps({ANSWER_KEY: message.text}, ensure_ascii=False) if enveloped else message.text
    form = '{"tool_calls": [{calls}]}' if enveloped else wording.calls
    calls = list(map(format_call, message.calls))
    if "{calls}" in form:
        written = fill(form, calls=", ".join(calls))
    else:
        written = "\n".join(fill(form, call=call) for call in calls)
    return f"{message.text.strip()}\n{written}".lstrip()


def format_call(call: ToolCall) -> str:
    return f'{{"name": {json.dumps(call.name, ensure_ascii=False)}, "arguments": {arguments_text(call)}}}'


def _drop_keys(entry: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in entry.items() if key not in keys}


def _content_parts(content: Any) -> list[Any]:
    if type(content) is list:
        return content
    text, _ = read_content(content)
    return [{"type": "text", "text": text}] if text else []


def _is_text(part: Any) -> bool:
    return type(part) is not dict or "text" in part


def _merge_entries(entries: list[Json]) -> Json:
    """Join messages into one. Text alone becomes a string, which every template can print."""
    merged = {key: value for entry in entries for key, value in entry.items()} | {"role": entries[0]["role"]}
    parts = [part for entry in entries for part in _content_parts(entry.get("content"))]
    merged["content"] = read_content(parts, "\n\n")[0] if all(map(_is_text, parts)) else parts
    if "images" in merged:
        listed = (entry["images"] for entry in entries if type(entry.get("images")) is list)
        merged["images"] = [image for images in listed for image in images]
    return merged
