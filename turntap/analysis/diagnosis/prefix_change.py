"""Finds the first bytes of a prompt that differ from those of the turn before."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from turntap.classify.episode.prompt_cache import ATTRIBUTION_HEADER, leading_tools
from turntap.classify.token_estimate import encode_tool
from turntap.text import json_text, one_line
from turntap.wire.body_paths import value_at
from turntap.wire.json_values import as_object
from turntap.wire.request_diff import count_shared, first_difference
from turntap.wire.types import Request, Tool, format_path

_BEFORE_CHANGE, _AFTER_CHANGE = 28, 32  # characters that are quoted
_MAX_NAMES = 4


class PrefixChange(NamedTuple):
    """The first change between two prompts."""

    where: str
    evidence: str
    texts: tuple[str, str]  # the part that changed, before and now
    only_key_order: bool = False
    in_attribution: bool = False  # Claude Code's billing header


def find_prefix_change(before: Request, now: Request, *, skip_attribution: bool) -> PrefixChange | None:
    """Compare the tools and then the messages, as the finding does."""
    return _compare_tools(before, now) or _compare_messages(before, now, skip_attribution)


def _compare_tools(before: Request, now: Request) -> PrefixChange | None:
    old, new = leading_tools(before), leading_tools(now)
    shared = count_shared(list(map(encode_tool, old)), list(map(encode_tool, new)))
    old, new = old[shared:], new[shared:]
    if not old and not new:
        return None
    if not (old and new and old[0].name == new[0].name):
        where = format_path(new[0].path if new else old[0].path[:-1])
        evidence = f"From {where} on, the tools were {_names(old)}, and then {_names(new)}."
        return PrefixChange(where, evidence, (_name_lines(old), _name_lines(new)))
    left, right = as_object(value_at(before.body, old[0].path)), as_object(value_at(now.body, new[0].path))
    if old[0] == new[0]:
        texts = orjson.dumps(old[0].parameters).decode(), orjson.dumps(new[0].parameters).decode()
        evidence = f"The keys in the schema of {one_line(new[0].name, 60)} change order: it {_quote(*texts)}."
        return PrefixChange(new[0].place, evidence, texts, only_key_order=True)
    left, right = ({key: each[key] for key in each if key != "cache_control"} for each in (left, right))
    found = first_difference(left, right, new[0].place)
    where = found.path if found else new[0].place
    if found and type(found.left) is type(found.right) is str:
        texts = found.left, found.right
    else:
        texts = encode_tool(old[0]).decode(), encode_tool(new[0]).decode()
    return PrefixChange(where, f"The definition of {one_line(new[0].name, 60)} {_quote(*texts)}.", texts)


def _names(tools: Sequence[Tool]) -> str:
    names = [one_line(tool.name, 60) for tool in tools[:_MAX_NAMES]]
    return f"[{', '.join(names)}{', …' if len(tools) > _MAX_NAMES else ''}]"


def _name_lines(tools: Sequence[Tool]) -> str:
    return "\n".join(tool.name for tool in tools)


def _compare_messages(before: Request, now: Request, skip_attribution: bool) -> PrefixChange | None:
    for at, (old, new) in enumerate(zip(before.messages, now.messages, strict=False)):
        left, right = old.text, new.text
        if skip_attribution and not at:
            left, right = ATTRIBUTION_HEADER.sub("", left), ATTRIBUTION_HEADER.sub("", right)
        if left == right:
            continue
        path = now.message_path(at)
        where = format_path(path)
        found = first_difference(
            value_at(before.body, before.message_path(at)), value_at(now.body, path), where
        )
        if found and _is_text_change(found.left, found.right, left, right):
            where = found.path
        header = ATTRIBUTION_HEADER.match(right)
        in_header = header is not None and not left.startswith(header[0])
        return PrefixChange(where, f"{where} {_quote(left, right)}.", (left, right), in_attribution=in_header)
    return None


def _is_text_change(left: Any, right: Any, old_text: str, new_text: str) -> bool:
    """Tell a change in a message's text from one in an id, a marker or a part that was skipped."""
    return type(left) is type(right) is str and left in old_text and right in new_text


def _quote(before: str, now: str) -> str:
    """Quote both texts around their first difference."""
    at = count_shared(before, now)
    start, end = max(at - _BEFORE_CHANGE, 0), at + _AFTER_CHANGE
    old, new = (
        json_text(f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}")
        for text in (before, now)
    )
    return f"was {old}, and then {new}"
