"""Find and hide the text in a request or reply body of any API. A string is text unless its key says otherwise."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import orjson

from turntap.export.redaction.mask import Mask
from turntap.wire import json_values
from turntap.wire.events import Event, Signal, read_events
from turntap.wire.json_values import as_object, as_text, fix_surrogates, make_writable, parse_json
from turntap.wire.types import Json

_PROTOCOL_KEYS = frozenset(  # kept, where the value is a single word
    {"type", "role", "object", "status", "model", "code", "created_at", "system_fingerprint", "media_type"}
    | {"finish_reason", "stop_reason", "done_reason", "stop_type", "reason", "service_tier", "keep_alive"}
    | {"id", "call_id", "tool_call_id", "tool_use_id", "item_id", "previous_response_id"}
    | {"truncation", "effort", "reasoning_effort"}
)
_FORMAT_KEYS = frozenset({"response_format", "format", "json_schema", "structured_outputs"})
_SETTING_KEYS = _FORMAT_KEYS | {"tools", "functions", "tool_choice"}
_TOKEN_KEYS = frozenset(  # the text once more, in a form that no pattern would match
    {"logprobs", "prompt_logprobs", "completion_probabilities", "token_ids", "prompt_token_ids"}
    | {"tokens", "context", "input_ids"}
)
_ARGUMENT_KEYS = frozenset({"arguments", "partial_json"})
_DATA_KEYS = _ARGUMENT_KEYS | {"input", "action", "operation", "content", "output", "metadata"}
_DELTA_KEYS = _ARGUMENT_KEYS | {"content", "text", "delta", "response", "refusal"}
_DELTA_KEYS |= {"reasoning", "reasoning_content", "thinking"}
_POSITION_KEYS = ("type", "index", "output_index", "item_id", "content_index", "summary_index")
_PROTOCOL_WORD = re.compile(r"[\w.:/@+-]*")
_JSON_TOKEN = re.compile(  # a string, perhaps never closed, or a run of bare words
    r'"(?P<string>(?:[^"\\]|\\.)*+)(?P<quote>"?)|[^"{}\[\],:\s]++(?: ++[^"{}\[\],:\s]++)*+', re.DOTALL
)
_JSON_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_SIGNAL_PAYLOADS = {Signal.DONE: b"[DONE]", Signal.GARBLED: b"{", Signal.TOO_DEEP: b"{"}


class _DeltaField(NamedTuple):
    """One piece of a streamed text, which is at `parent[key]` in an event."""

    path: tuple[str, ...]  # equal for the pieces of one text
    parent: Json
    key: str


def redact_body(body: bytes, mask: Mask) -> bytes:
    """Return the body with its text hidden. It is written anew, so that nothing the parser skipped survives."""
    try:
        document = make_writable(parse_json(body))
    except json_values.UnreadableError:
        events = read_events(body)
        if any(isinstance(event, dict) for event in events):
            return _redact_stream(events, mask, json_lines=body.lstrip().startswith(b"{"))
        return mask.hide_error(body.decode(errors="replace")).encode()
    return orjson.dumps(_redact_json(document, mask))


def redact_data(value: Any, mask: Mask) -> Any:
    """Redact a call's arguments or result, in which no key means anything to the API."""
    if isinstance(value, dict):
        return {mask.hide_value(key): redact_data(inner, mask) for key, inner in value.items()}
    if isinstance(value, list):
        return [redact_data(inner, mask) for inner in value]
    if isinstance(value, str):
        return mask.hide_value(value)
    return mask.hide_number(value) if type(value) in (int, float) else value


def redact_setting(value: Any, mask: Mask) -> Any:
    """Redact tools or a response format. Stripping leaves these, so only the patterns apply."""
    if isinstance(value, dict):
        return {mask.hide_matches(key): redact_setting(inner, mask) for key, inner in value.items()}
    if isinstance(value, list):
        return [redact_setting(inner, mask) for inner in value]
    return mask.hide_matches(value) if isinstance(value, str) else value


def keys_and_strings(value: Any) -> Iterator[str]:
    """Yield every key and string in a JSON value, except the text of descriptions."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield key
            if not (key == "description" and isinstance(inner, str)):
                yield from keys_and_strings(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from keys_and_strings(inner)
    elif isinstance(value, str):
        yield value


def _redact_json(value: Any, mask: Mask, in_error: bool = False) -> Any:
    if isinstance(value, dict):
        in_error = in_error or "error" in (value.get("type"), value.get("object"))
        return {
            key if key.isidentifier() else mask.hide_value(key): _redact_field(value, key, mask, in_error)
            for key in value
        }
    if isinstance(value, list):
        return [_redact_json(inner, mask, in_error) for inner in value]
    if isinstance(value, str):
        return mask.hide_error(value) if in_error else mask.hide_prose(value)
    return value


def _redact_field(parent: Json, key: str, mask: Mask, in_error: bool) -> Any:
    value = parent[key]
    if isinstance(value, str):
        if key in _PROTOCOL_KEYS and _PROTOCOL_WORD.fullmatch(value):
            return value
        if key in _ARGUMENT_KEYS or (key == "delta" and "arguments" in as_text(parent.get("type"))):
            # A token at a time, so that JSON stays JSON, and what was broken stays broken.
            return _JSON_TOKEN.sub(partial(_redact_json_token, mask), value)
        if key == "name" and parent.get("role") in (None, "tool", "function"):
            return mask.hide_matches(value)
    elif key in _TOKEN_KEYS or (key == "prompt" and _has_token_ids(value)):
        return None
    elif key in _DATA_KEYS and isinstance(value, dict):
        return redact_data(value, mask)
    if key in _SETTING_KEYS:
        return redact_setting(value, mask)
    return _redact_json(value, mask, in_error or key in ("error", "detail"))


def _has_token_ids(prompt: Any) -> bool:
    return isinstance(prompt, list) and any(isinstance(each, int | list) for each in prompt)


def _redact_json_token(mask: Mask, token: re.Match[str]) -> str:
    string, closing_quote, word = token["string"], token["quote"], token[0]
    if string is not None:
        try:
            decoded = fix_surrogates(parse_json(f'"{string}"'))
        except json_values.UnreadableError:
            return f'"{mask.hide_value(string)}{closing_quote}'
        return orjson.dumps(mask.hide_value(decoded)).decode()[:-1] + closing_quote
    if word in ("true", "false", "null"):
        return word
    return str(mask.hide_number(word)) if _JSON_NUMBER.fullmatch(word) else mask.hide_value(word)


def _redact_stream(events: Sequence[Event], mask: Mask, *, json_lines: bool) -> bytes:
    _join_deltas(events)
    written = []
    for event in events:
        if isinstance(event, Signal):
            name, payload = "", _SIGNAL_PAYLOADS[event]
        else:
            redacted = _redact_json(make_writable(event), mask)
            name, payload = as_text(redacted.get("type")), orjson.dumps(redacted)
        heading = f"event: {name}\n".encode() if name and _PROTOCOL_WORD.fullmatch(name) else b""
        written.append(payload + b"\n" if json_lines else b"%bdata: %b\n\n" % (heading, payload))
    return b"".join(written)


def _join_deltas(events: Sequence[Event]) -> None:
    """Move each streamed text whole into its first event, since a private word may be spread over many."""
    texts: list[list[_DeltaField]] = []
    open_texts: dict[tuple[str, ...], list[_DeltaField]] = {}
    for event in events:
        if isinstance(event, dict) and as_text(event.get("type") or "delta").endswith("delta"):
            position = repr([event.get(key) for key in _POSITION_KEYS])
            for field in _find_deltas(event, (position,), depth_left=4):
                if field.path not in open_texts or _starts_another_call(open_texts[field.path][-1], field):
                    open_texts[field.path] = []
                    texts.append(open_texts[field.path])
                open_texts[field.path].append(field)
    for fields in texts:
        whole = fix_surrogates("".join(field.parent[field.key] for field in fields))
        for field in fields:
            field.parent[field.key] = whole if field is fields[0] else ""


def _find_deltas(parent: Json, path: tuple[str, ...], depth_left: int) -> Iterator[_DeltaField]:
    for key, value in parent.items():
        if isinstance(value, str):
            if value and key in _DELTA_KEYS:
                yield _DeltaField((*path, key), parent, key)
        elif depth_left and key not in _ARGUMENT_KEYS:
            for inner in map(as_object, value if isinstance(value, list) else [value]):
                yield from _find_deltas(inner, (*path, key, repr(inner.get("index") or 0)), depth_left - 1)


def _starts_another_call(previous: _DeltaField, field: _DeltaField) -> bool:
    # Some servers give all calls one index.
    before, text = previous.parent[previous.key], field.parent[field.key]
    return bool(field.key in _ARGUMENT_KEYS and before.rstrip().endswith("}") and text.startswith("{"))
