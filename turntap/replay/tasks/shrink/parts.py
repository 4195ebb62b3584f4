"""The parts of a request that can be taken out, and whether what remains is well-formed."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from turntap.wire.json_values import as_objects
from turntap.wire.tools import read_tools
from turntap.wire.types import Json

Place = tuple[str | int, ...]
"""Keys and indexes from the body down. Past a string, an index counts its paragraphs."""

Part = frozenset[Place]

_PARAGRAPH = re.compile(r".+?(?:\n\s*\n|\Z)", re.DOTALL)
_TEXT_KEYS = ("content", "text", "output", "system", "instructions", "prompt", "input")
_NEVER_REMOVED = {"model", "messages", "input", "prompt", "tools", "max_tokens", "max_output_tokens"}
_SAMPLING = {"temperature", "seed", "options", "max_completion_tokens"}
_TOOL_FRAME = {"name", "type", "function", "parameters", "input_schema"}


def remove(value: Any, places: Iterable[Place]) -> Any:
    below: dict[str | int, list[Place]] = {}
    for place in places:
        below.setdefault(place[0], []).append(place[1:])
    if not below:
        return value
    whole = _PARAGRAPH.findall(value) if isinstance(value, str) else value
    items = whole.items() if isinstance(whole, dict) else enumerate(whole)
    kept = {key: remove(item, below.get(key, ())) for key, item in items if () not in below.get(key, ())}
    if isinstance(value, dict):
        return kept
    return "".join(kept.values()).rstrip("\n") if isinstance(value, str) else list(kept.values())


def tidied(body: Json) -> Json:
    """An empty list of tools is itself refused by some servers."""
    return (
        remove(body, [("tools",), ("tool_choice",), ("parallel_tool_calls",)])
        if body.get("tools") == []
        else body
    )


def tools(body: Json, keep: Sequence[str]) -> list[Part]:
    listed = body.get("tools")
    entries = enumerate(listed) if isinstance(listed, list) else ()
    return [
        frozenset({("tools", at)})
        for at, entry in entries
        if not any(t.name in keep for t in read_tools([entry]))
    ]


def _history(body: Json) -> tuple[str, list[Json]]:
    key = "messages" if "messages" in body else "input"
    entries = as_objects(body.get(key))
    return key, entries if entries == body.get(key) else []


def _role(entry: Json) -> str:
    """`result` for a tool's result in any API, and `call` for what a result or a call must follow."""
    kinds = {
        block.get("type") for block in as_objects(entry.get("content")) if isinstance(block.get("type"), str)
    }
    kind = str(entry.get("type"))
    if entry.get("role") in ("tool", "function") or "tool_result" in kinds or kind.endswith("_output"):
        return "result"
    if entry.get("tool_calls") or "tool_use" in kinds or kind.endswith("_call") or kind == "reasoning":
        return "call"
    return "system" if entry.get("role") == "developer" else str(entry.get("role"))


def _groups(body: Json, opens: Callable[[str, str], bool]) -> list[Part]:
    key, entries = _history(body)
    groups: list[Part] = []
    for at, (before, role) in enumerate(pairwise(["", *map(_role, entries)])):
        if not groups or opens(before, role):
            groups.append(frozenset())
        groups[-1] |= {(key, at)}
    return groups


def rounds(body: Json) -> list[Part]:
    """A user's message with all that answers it."""
    return _groups(body, lambda before, role: role in ("user", "system") and before != "call")


def steps(body: Json) -> list[Part]:
    """A message, or a call with its results."""
    return _groups(body, lambda before, role: role != "result" and before != "call")


def step_pairs(body: Json) -> list[Part]:
    return [one | other for one, other in pairwise(steps(body))]


def history_faults(body: Json) -> set[str]:
    roles = [role for role in map(_role, _history(body)[1]) if role != "system"]
    faults = {
        f"{one} twice" for one, other in pairwise(roles) if one == other and one in ("user", "assistant")
    }
    if not roles or roles[0] != "user":
        faults.add("does not open with the user")
    if roles and roles[-1] not in ("user", "result"):
        faults.add("ends with the assistant")
    return faults


def last_question(body: Json) -> Place | None:
    key, entries = _history(body)
    asked = [at for at, entry in enumerate(entries) if _role(entry) == "user"]
    return (key, asked[-1]) if asked else None


def paragraphs(body: Json) -> list[list[Part]]:
    """For each text that has several."""
    counts = ((place, len(_PARAGRAPH.findall(text))) for place, text in _texts(body, ()))
    return [[frozenset({(*place, at)}) for at in range(count)] for place, count in counts if count > 1]


def _texts(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _texts(item, (*place, at))
    elif isinstance(value, dict):
        for key in ("messages", *_TEXT_KEYS):
            yield from _texts(value.get(key), (*place, key))


def schema_fields(body: Json, depth: int) -> list[Part]:
    """The tools' fields that lie `depth` objects down."""
    return list(_fields(body.get("tools"), ("tools",), depth, None))


def _fields(value: Any, place: Place, depth: int, owner: Json | None) -> Iterator[Part]:
    if isinstance(value, list):
        for at, item in enumerate(value):
            yield from _fields(item, (*place, at), depth, None)
    elif isinstance(value, dict):
        are_properties = place[-1] == "properties" and owner is not None
        for key, item in value.items():
            if depth:
                yield from _fields(item, (*place, key), depth - 1, None if are_properties else value)
            elif are_properties and owner is not None:
                required = owner.get("required")
                named = (
                    [at for at, name in enumerate(required) if name == key]
                    if isinstance(required, list)
                    else []
                )
                yield frozenset({(*place, key), *((*place[:-1], "required", at) for at in named)})
            elif key not in _TOOL_FRAME and key != "properties":
                yield frozenset({(*place, key)})


def parameters(body: Json, *, keep_sampling: bool) -> list[Part]:
    kept = _NEVER_REMOVED | _SAMPLING if keep_sampling else _NEVER_REMOVED
    return [frozenset({(key,)}) for key in body if key not in kept]
