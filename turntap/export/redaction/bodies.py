"""Hide the text in a request or reply body of any API. What is kept depends on its place, as `structure` gives it."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from turntap.export.redaction.json_tokens import hide_in_written_form, redact_json_text
from turntap.export.redaction.mask import Mask
from turntap.export.redaction.structure import Place, find_fields, holds_tokens
from turntap.store.credentials import redact_urls
from turntap.wire import json_values
from turntap.wire.events import Event, Signal, read_events
from turntap.wire.json_values import as_object, as_text, fix_surrogates, make_writable, parse_json
from turntap.wire.types import Json

TOOL_NAME = re.compile(r"[\w.:/-]{0,128}")  # a parser that fails may put a call's arguments into its name
_API_WORD = re.compile(r"[A-Za-z_.]{0,64}")
_ID = re.compile(r"[\w.:/@+|=\[\]-]*")
_ARGUMENT_KEYS = frozenset({"arguments", "partial_json"})
_DELTA_KEYS = _ARGUMENT_KEYS | {"content", "text", "delta", "response", "refusal", "input", "transcript"}
_DELTA_KEYS |= {"reasoning", "reasoning_content", "thinking", "summary"}
_POSITION_KEYS = ("type", "index", "output_index", "item_id", "content_index", "summary_index")
_SIGNAL_PAYLOADS = {Signal.DONE: b"[DONE]", Signal.GARBLED: b"{", Signal.TOO_DEEP: b"{"}


class _DeltaField(NamedTuple):
    """One piece of a streamed text, which is at `parent[key]` in an event."""

    path: tuple[str, ...]  # equal for the pieces of one text
    parent: Json
    key: str


def redact_body(body: bytes, place: Place, mask: Mask) -> bytes:
    """Return the body with its text hidden. It is written anew, so that nothing the parser skipped survives."""
    try:
        document = make_writable(parse_json(body))
    except json_values.UnreadableError:
        events = read_events(body)
        if place is Place.REPLY and any(isinstance(event, dict) for event in events):
            return _redact_stream(events, mask, json_lines=body.lstrip().startswith(b"{"))
        return mask.hide_error(body.decode(errors="replace")).encode()
    return orjson.dumps(redact_value(document, place, mask))


def redact_value(value: Any, place: Place, mask: Mask) -> Any:
    """Redact a JSON value by the rule of its place."""
    if value is None or isinstance(value, bool):
        return value
    if place is Place.TOKENS or (place is Place.PROMPT and _has_token_ids(value)):
        return None
    if place is Place.SCHEMA or (place is Place.FORMAT and _is_schema(value)):
        return _map_scalars(hide_in_written_form(value, mask), mask.hide_matches, mask.hide_matching_number)
    if isinstance(value, str):
        return _redact_string(value, place, mask)
    if place is Place.ARGUMENTS or (place is Place.TEXT and isinstance(value, dict)):
        return redact_data(value, mask)
    if isinstance(value, list):
        return [redact_value(inner, place, mask) for inner in value]
    if isinstance(value, dict):
        return _redact_object(value, place, mask)
    if place is Place.CREDENTIAL:
        return mask.hide_secret(str(value))
    return value if place in (Place.NUMBERS, Place.ID) else mask.hide_number(value)


def redact_data(value: Any, mask: Mask) -> Any:
    """Redact a call's arguments or result, in which no key means anything to the API."""
    value = value if mask.strip else hide_in_written_form(value, mask)
    return _map_scalars(value, mask.hide_value, mask.hide_number)


def redact_strings(value: Any, mask: Mask) -> Any:
    """Hide what the patterns match in the keys and strings of a value that stripping leaves."""
    return _map_scalars(value, mask.hide_matches, lambda number: number)


def _map_scalars(value: Any, on_text: Callable[[str], str], on_number: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {on_text(key): _map_scalars(inner, on_text, on_number) for key, inner in value.items()}
    if isinstance(value, list):
        return [_map_scalars(inner, on_text, on_number) for inner in value]
    if isinstance(value, str):
        return on_text(value)
    return on_number(value) if type(value) is int or isinstance(value, float) else value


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


def _redact_object(value: Json, place: Place, mask: Mask) -> Json:
    fields, redacted = find_fields(place, value), {}
    for key, inner in value.items():
        inner_place = fields.get(key) or _place_of_unlisted(key, inner, place)
        if key in fields or inner_place is Place.TOKENS:
            new_key = key
        elif place is Place.NUMBERS and _API_WORD.fullmatch(key):
            new_key = mask.hide_matches(key)
        else:
            new_key = mask.hide_value(key)
        if key == "message" and place is Place.REPLY and isinstance(inner, str):
            inner_place = Place.ERROR
        is_outermost_data = inner_place is Place.UNKNOWN and place is not Place.UNKNOWN
        is_text = isinstance(inner, str) and inner_place not in (Place.WORD, Place.ARGUMENTS)
        shown = inner
        if is_outermost_data or is_text:  # a pattern may match it only together with its key
            (shown,) = hide_in_written_form({key: inner}, mask).values()
        redacted[new_key] = redact_value(shown, inner_place, mask)
    return redacted


def _place_of_unlisted(key: str, value: Any, parent: Place) -> Place:
    if holds_tokens(key):
        return Place.TOKENS
    if parent is Place.ERROR and isinstance(value, str):  # it may hold the words of the error's cause
        return parent
    return parent if parent in (Place.NUMBERS, Place.CREDENTIAL) else Place.UNKNOWN


def _redact_string(text: str, place: Place, mask: Mask) -> str:
    if place in (Place.WORD, Place.TOOL_CHOICE, Place.FORMAT, Place.SETTINGS) and _API_WORD.fullmatch(text):
        return text if place is Place.WORD else mask.hide_matches(text)
    if place is Place.ID and _ID.fullmatch(text):
        return mask.hide_matches(text)
    if place is Place.NAME and (TOOL_NAME.fullmatch(text) or text in mask.tool_words):
        return mask.hide_matches(text)
    if place in (Place.NAME, Place.STOP):
        return mask.hide_around_syntax(text)
    if place is Place.ARGUMENTS:
        return redact_json_text(text, mask)
    if place is Place.CREDENTIAL:
        return mask.hide_secret(text)
    if place is Place.ERROR:
        return mask.hide_error(text)
    return mask.hide_prose(redact_urls(text) if place is Place.URL else text)


def _is_schema(value: Any) -> bool:
    """Whether a format is a JSON Schema by itself, as Ollama takes it."""
    return isinstance(value, dict) and not value.keys().isdisjoint(
        ("properties", "items", "anyOf", "oneOf", "$ref")
    )


def _has_token_ids(prompt: Any) -> bool:
    return isinstance(prompt, list) and any(isinstance(each, int | list) for each in prompt)


def _redact_stream(events: Sequence[Event], mask: Mask, *, json_lines: bool) -> bytes:
    _join_deltas(events)
    written = []
    for event in events:
        if isinstance(event, Signal):
            name, payload = "", _SIGNAL_PAYLOADS[event]
        else:
            redacted = redact_value(make_writable(event), Place.REPLY, mask)
            name, payload = as_text(redacted.get("type")), orjson.dumps(redacted)
        heading = f"event: {name}\n".encode() if name and _API_WORD.fullmatch(name) else b""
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
