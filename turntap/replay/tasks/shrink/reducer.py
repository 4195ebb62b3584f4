"""Delta debugging for a request: takes out tools, messages and fields for as long as it still fails."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import orjson

from turntap.wire.json_values import as_objects
from turntap.wire.tools import read_tools
from turntap.wire.types import Json

_Path = tuple[str | int, ...]  # keys and indexes into the body. In a string, an index counts paragraphs.
_Part = frozenset[_Path]  # what must be taken out together

_MAX_SCHEMA_DEPTH = 12
_PARAGRAPH = re.compile(r".+?(?:\n\s*\n|\Z)", re.DOTALL)
_TEXT_KEYS = ("messages", "content", "text", "output", "system", "instructions", "prompt", "input")
_NEVER_REMOVED = {"model", "messages", "input", "prompt", "tools", "max_tokens", "max_output_tokens"}
_SAMPLING_KEYS = {"temperature", "seed", "options", "max_completion_tokens"}
_TOOL_SKELETON = {"name", "type", "function", "parameters", "input_schema", "properties"}


@dataclass
class Reducer:
    """Shrinks `body`, which is at every moment the smallest request that was seen to fail."""

    body: Json
    fails: Callable[[Json], Awaitable[bool]]
    keep_tools: Sequence[str] = ()
    keep_sampling: bool = False
    keep_question: bool = False  # with nothing asked, any model makes no call
    _passed: set[int] = field(default_factory=set)  # hashes of the requests that did not fail

    async def run(self) -> None:
        """Try each kind of part in turn, until a whole round takes nothing out."""
        kept_keys = _NEVER_REMOVED | _SAMPLING_KEYS if self.keep_sampling else _NEVER_REMOVED
        before = None
        while self.body != before:
            before = self.body
            await self._take_out(_list_tools(self.body, self.keep_tools))
            for list_parts in (_list_rounds, _list_steps, _list_step_pairs):
                await self._take_out(list_parts(self.body))
            for paragraphs in list(_list_paragraphs(self.body, ())):
                await self._take_out(paragraphs, leave_one=True)
            await self._take_out([frozenset({(key,)}) for key in self.body if key not in kept_keys])
            for depth in range(_MAX_SCHEMA_DEPTH):
                fields = _list_schema_fields(self.body.get("tools"), ("tools",), depth, None)
                await self._take_out(list(fields))

    async def _take_out(self, candidates: list[_Part], *, leave_one: bool = False) -> None:
        """Try all at once, then halves, quarters and so on: one guilty part in n costs about 2 log n tries."""
        start, removed = self.body, frozenset[_Path]()
        if self.keep_question:
            key, roles = _read_history(start)
            questions = [(key, index) for index, role in enumerate(roles) if role == "user"]
            question = questions[-1] if questions else None
            candidates = [part for part in candidates if all(path[:2] != question for path in part)]
        size = len(candidates)
        while size:
            index = 0
            while index < len(candidates):
                paths = removed.union(*candidates[index : index + size])
                takes_last = leave_one and index == 0 and size >= len(candidates)
                if not takes_last and await self._keep_if_failing(_remove_paths(start, paths)):
                    removed = paths
                    del candidates[index : index + size]
                else:
                    index += size
            size = (min(size, len(candidates)) + 1) // 2 if size > 1 else 0

    async def _keep_if_failing(self, body: Json) -> bool:
        if body.get("tools") == []:  # which some servers refuse
            body = _remove_paths(body, [("tools",), ("tool_choice",), ("parallel_tool_calls",)])
        if body == self.body:
            return True
        digest = hash(orjson.dumps(body))
        if digest in self._passed or not _find_history_faults(body) <= _find_history_faults(self.body):
            return False
        if await self.fails(body):
            self.body = body
            return True
        self._passed.add(digest)
        return False


def _remove_paths(value: Any, paths: Iterable[_Path]) -> Any:
    """Return a copy of `value` without what these paths lead to."""
    below = defaultdict[str | int, list[_Path]](list)
    for first, *rest in paths:
        below[first].append(tuple(rest))
    if not below:
        return value
    whole = _PARAGRAPH.findall(value) if isinstance(value, str) else value
    items = whole.items() if isinstance(whole, dict) else enumerate(whole)
    kept = {key: _remove_paths(item, below[key]) for key, item in items if () not in below[key]}
    if isinstance(value, dict):
        return kept
    return "".join(kept.values()).rstrip("\n") if isinstance(value, str) else list(kept.values())


def _list_tools(body: Json, keep: Sequence[str]) -> list[_Part]:
    entries = body["tools"] if isinstance(body.get("tools"), list) else []
    names = ({tool.name for tool in read_tools([entry])} for entry in entries)
    return [frozenset({("tools", index)}) for index, own in enumerate(names) if own.isdisjoint(keep)]


def _read_history(body: Json) -> tuple[str, list[str]]:
    """Return the key of the history, in any API, and the role of each of its entries."""
    key = "messages" if "messages" in body else "input"
    entries = as_objects(body.get(key))
    return key, list(map(_read_role, entries)) if entries == body.get(key) else []


def _read_role(entry: Json) -> str:
    """Return the role, or `result` for a tool's result, or `call` for what a result or a call must follow."""
    block_types = [block.get("type") for block in as_objects(entry.get("content"))]
    kind = str(entry.get("type"))
    if entry.get("role") in ("tool", "function") or "tool_result" in block_types or kind.endswith("_output"):
        return "result"
    if entry.get("tool_calls") or "tool_use" in block_types or kind.endswith("_call") or kind == "reasoning":
        return "call"
    return "system" if entry.get("role") == "developer" else str(entry.get("role"))


def _split_history(body: Json, starts_part: Callable[[str], bool]) -> list[_Part]:
    """Split the history before each role that `starts_part` accepts, but never right after a call."""
    key, roles = _read_history(body)
    parts: list[_Part] = []
    for index, (previous, role) in enumerate(pairwise(["", *roles])):
        if not parts or (starts_part(role) and previous != "call"):
            parts.append(frozenset())
        parts[-1] |= {(key, index)}
    return parts


def _list_rounds(body: Json) -> list[_Part]:
    """List each user's message, with all that answers it."""
    return _split_history(body, lambda role: role in ("user", "system"))


def _list_steps(body: Json) -> list[_Part]:
    """List each message, or call with its results."""
    return _split_history(body, lambda role: role != "result")


def _list_step_pairs(body: Json) -> list[_Part]:
    return [one | other for one, other in pairwise(_list_steps(body))]


def _find_history_faults(body: Json) -> set[str]:
    """Return what a strict template would refuse in the order of roles."""
    _, roles = _read_history(body)
    roles = [role for role in roles if role != "system"]
    repeated = {one for one, other in pairwise(roles) if one == other}
    faults = {f"{role} twice" for role in repeated & {"user", "assistant"}}
    if not roles or roles[0] != "user":
        faults.add("does not open with the user")
    if roles and roles[-1] not in ("user", "result"):
        faults.add("ends with the assistant")
    return faults


def _list_paragraphs(value: Any, path: _Path) -> Iterator[list[_Part]]:
    """Yield the paragraphs of each text that has several."""
    if isinstance(value, str):
        count = len(_PARAGRAPH.findall(value))
        if count > 1:
            yield [frozenset({(*path, index)}) for index in range(count)]
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _list_paragraphs(item, (*path, index))
    elif isinstance(value, dict):
        for key in _TEXT_KEYS:
            yield from _list_paragraphs(value.get(key), (*path, key))


def _list_schema_fields(value: Any, path: _Path, depth: int, parent: Json | None) -> Iterator[_Part]:
    """Yield the fields that lie `depth` objects down. A property goes together with its entry in `required`."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _list_schema_fields(item, (*path, index), depth, None)
    elif isinstance(value, dict):
        schema = parent if path[-1] == "properties" else None  # the one whose properties these are
        for key, item in value.items():
            if depth:
                yield from _list_schema_fields(item, (*path, key), depth - 1, None if schema else value)
            elif schema:
                required = schema["required"] if isinstance(schema.get("required"), list) else []
                indexes = (index for index, name in enumerate(required) if name == key)
                yield frozenset({(*path, key), *((*path[:-1], "required", index) for index in indexes)})
            elif key not in _TOOL_SKELETON:
                yield frozenset({(*path, key)})
