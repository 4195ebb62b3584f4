"""Finding the text in a request or a reply, in any API. A string is text unless its key says otherwise."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from turntap.export.masks import Mask
from turntap.wire.events import Event, Signal, read_events
from turntap.wire.neutral import Json
from turntap.wire.values import UnreadableError, as_object, as_text, encodable, parse, writable

_PROTOCOL = frozenset(
    {"type", "role", "object", "status", "model", "code", "created_at", "system_fingerprint", "media_type"}
    | {"finish_reason", "stop_reason", "done_reason", "stop_type", "reason", "service_tier", "keep_alive"}
    | {"id", "call_id", "tool_call_id", "tool_use_id", "item_id", "previous_response_id"}
    | {"truncation", "effort", "reasoning_effort"}
)
_PROTOCOL_WORD = re.compile(r"[\w.:/@+-]*")
_SETTINGS = frozenset(
    {"tools", "functions", "tool_choice", "response_format", "format", "json_schema", "structured_outputs"}
)
_TOKENS = frozenset(  # the text once more, in a form that no pattern would match
    {"logprobs", "prompt_logprobs", "completion_probabilities", "token_ids", "prompt_token_ids"}
    | {"tokens", "context", "input_ids"}
)
_ARGUMENTS = frozenset({"arguments", "partial_json"})
_DATA = _ARGUMENTS | {"input", "action", "operation", "content", "output", "metadata"}  # where an object
_PIECES = _ARGUMENTS | {"content", "text", "delta", "response", "refusal"}
_PIECES |= {"reasoning", "reasoning_content", "thinking"}
_PLACES = ("type", "index", "output_index", "item_id", "content_index", "summary_index")
_JSON_PART = re.compile(r'"((?:[^"\\]|\\.)*+)("?)|[^"{}\[\],:\s]++(?: ++[^"{}\[\],:\s]++)*+', re.DOTALL)
_LITERAL = re.compile(r"true|false|null|(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")
_SIGNALS = {Signal.DONE: b"[DONE]", Signal.GARBLED: b"{", Signal.TOO_DEEP: b"{"}


@dataclass
class _Slot:
    holder: Json
    key: str


def scrub_body(body: bytes, mask: Mask) -> bytes:
    """It is written anew, so that nothing which the parser passed over survives."""
    try:
        document = writable(parse(body))
    except UnreadableError:
        events = read_events(body)
        if any(isinstance(event, dict) for event in events):
            return _scrub_stream(events, mask, lines=body.lstrip().startswith(b"{"))
        return mask.complaint(body.decode(errors="replace")).encode()
    return orjson.dumps(_Walk(mask).scrub(document))


def scrub_data(value: Any, mask: Mask) -> Any:
    """Arguments and results, in which no key means anything to the API."""
    if isinstance(value, dict):
        return {mask.value(key): scrub_data(inner, mask) for key, inner in value.items()}
    if isinstance(value, list):
        return [scrub_data(inner, mask) for inner in value]
    if isinstance(value, str):
        return mask.value(value)
    return mask.number(value) if type(value) in (int, float) else value


def scrub_setting(value: Any, mask: Mask) -> Any:
    """Tools and formats, which stripping leaves."""
    if isinstance(value, dict):
        return {mask.matched(key): scrub_setting(inner, mask) for key, inner in value.items()}
    if isinstance(value, list):
        return [scrub_setting(inner, mask) for inner in value]
    return mask.matched(value) if isinstance(value, str) else value


def names_in(schema: Any) -> Iterator[str]:
    """Its keys and strings, but for descriptions."""
    if isinstance(schema, dict):
        for key, inner in schema.items():
            yield key
            if not (key == "description" and isinstance(inner, str)):
                yield from names_in(inner)
    elif isinstance(schema, list):
        for inner in schema:
            yield from names_in(inner)
    elif isinstance(schema, str):
        yield schema


def _scrub_stream(events: Sequence[Event], mask: Mask, *, lines: bool) -> bytes:
    """A word may be spread over many events, so the pieces of each text are first put into one."""
    texts: defaultdict[tuple[Any, ...], list[list[_Slot]]] = defaultdict(lambda: [[]])
    for event in events:
        if isinstance(event, dict) and as_text(event.get("type") or "delta").endswith("delta"):
            for place, slot in _pieces(event, (repr([event.get(key) for key in _PLACES]),), 4):
                if _begins_another(texts[place][-1], slot):
                    texts[place].append([])
                texts[place][-1].append(slot)
    for slots in (slots for each in texts.values() for slots in each):
        whole = encodable("".join(slot.holder[slot.key] for slot in slots))
        for slot in slots:
            slot.holder[slot.key], whole = whole, ""
    written = []
    for event in events:
        if isinstance(event, Signal):
            name, payload = "", _SIGNALS[event]
        else:
            scrubbed = _Walk(mask).scrub(writable(event))
            name, payload = as_text(scrubbed.get("type")), orjson.dumps(scrubbed)
        heading = f"event: {name}\n".encode() if name and _PROTOCOL_WORD.fullmatch(name) else b""
        written.append(payload + b"\n" if lines else b"%bdata: %b\n\n" % (heading, payload))
    return b"".join(written)


def _pieces(holder: Json, place: tuple[Any, ...], depth: int) -> Iterator[tuple[tuple[Any, ...], _Slot]]:
    for key, value in holder.items():
        if isinstance(value, str):
            if value and key in _PIECES:
                yield (*place, key), _Slot(holder, key)
        elif depth and key not in _ARGUMENTS:
            for inner in map(as_object, value if isinstance(value, list) else [value]):
                yield from _pieces(inner, (*place, key, repr(inner.get("index") or 0)), depth - 1)


def _begins_another(slots: list[_Slot], slot: _Slot) -> bool:
    """Some servers give all calls one index."""
    if not slots or slot.key not in _ARGUMENTS:
        return False
    return bool(slots[-1].holder[slot.key].rstrip().endswith("}") and slot.holder[slot.key].startswith("{"))


class _Walk:
    def __init__(self, mask: Mask) -> None:
        self._mask = mask

    def scrub(self, value: Any, *, failed: bool = False) -> Any:
        if isinstance(value, dict):
            failed = failed or "error" in (value.get("type"), value.get("object"))
            return {
                key if key.isidentifier() else self._mask.value(key): self._field(value, key, failed)
                for key in value
            }
        if isinstance(value, list):
            return [self.scrub(inner, failed=failed) for inner in value]
        if isinstance(value, str):
            return self._mask.complaint(value) if failed else self._mask.prose(value)
        return value

    def _field(self, holder: Json, key: str, failed: bool) -> Any:
        value, mask = holder[key], self._mask
        if isinstance(value, str):
            if key in _PROTOCOL and _PROTOCOL_WORD.fullmatch(value):
                return value
            if key in _ARGUMENTS or (key == "delta" and "arguments" in as_text(holder.get("type"))):
                return _JSON_PART.sub(self._argument, value)
            if key == "name" and holder.get("role") in (None, "tool", "function"):
                return mask.matched(value)
        elif key in _TOKENS or (key == "prompt" and _has_token_ids(value)):
            return None
        elif key in _DATA and isinstance(value, dict):
            return scrub_data(value, mask)
        if key in _SETTINGS:
            return scrub_setting(value, mask)
        return self.scrub(value, failed=failed or key in ("error", "detail"))

    def _argument(self, part: re.Match[str]) -> str:
        """A part at a time, so that JSON stays JSON, and what was broken stays broken."""
        mask = self._mask
        if part[1] is not None:
            try:
                meant = encodable(parse(f'"{part[1]}"'))
            except UnreadableError:
                return f'"{mask.value(part[1])}{part[2]}'
            return orjson.dumps(mask.value(meant)).decode()[:-1] + part[2]
        if literal := _LITERAL.fullmatch(part[0]):
            return str(mask.number(literal[1])) if literal[1] else part[0]
        return mask.value(part[0])


def _has_token_ids(prompt: Any) -> bool:
    return isinstance(prompt, list) and any(isinstance(each, int | list) for each in prompt)
