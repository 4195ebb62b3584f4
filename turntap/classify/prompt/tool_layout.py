"""Finds where a request's tools are in its prompt, as JSON or in any other notation."""

import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from turntap.classify.prompt.words import PromptWords, Span, split_words
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Tool

_NAME_DISTANCE = 12  # in words, from a description, to which a signature may add two for each parameter
_DESCRIPTION_START = 12  # words that stand for a description that a template has shortened
_JSON_START = re.compile(r'\{\s*"(?:name|description|parameters)"\s*:')
_JSON_LEAD = 200  # characters that may come before a definition's name or description
_MAX_JSON_TRIES = 4
_MAX_NAME_TRIES = 8
_NOWHERE = Span(0, 0)


@dataclass(slots=True)
class PlacedTool:
    """A tool, and where the prompt defines it."""

    tool: Tool
    head: Span | None = None  # the words from its name to its description. None: it is not in the prompt
    has_description: bool = True
    room: Span = _NOWHERE  # the words up to the next tool or message
    definition: Json | None = None  # as the prompt has it, if that is JSON
    characters: Span = _NOWHERE


def place_tools(
    prompt: PromptWords, tools: Sequence[Tool], conversation: Span, message_starts: Sequence[int]
) -> list[PlacedTool]:
    """Place each tool among the words that no message has taken."""
    placed = [PlacedTool(tool) for tool in tools]
    for each in sorted(placed, key=lambda each: -len(each.tool.description)):
        each.head = _take_described(prompt, each.tool)
    for each in placed:
        if not each.head:
            each.head = _take_bare_name(prompt, each.tool, conversation)
            each.has_description = not split_words(each.tool.description)
    starts = sorted([*message_starts, *(each.head.start for each in placed if each.head), prompt.whole.end])
    for each in placed:
        if each.head:
            each.room = Span(each.head.start, starts[bisect_left(starts, each.head.end)])
            _read_definition(prompt, each)
    return placed


def _names(tool: Tool) -> list[list[str]]:
    return [words for name in (tool.name, *tool.aliases) if (words := split_words(name))]


def _take_described(prompt: PromptWords, tool: Tool) -> Span | None:
    """Take a description that has the tool's name beside it. Several tools may share a description."""
    words = split_words(tool.description)
    reach = _NAME_DISTANCE + 2 * len(as_object(tool.parameters.get("properties")))
    for name in _names(tool) if words else ():
        rest = prompt.whole
        for _ in range(_MAX_NAME_TRIES):
            named = prompt.find(name, rest, first=True)
            if not named:
                break
            after = Span(named.end, named.end + reach + len(words))
            before = Span(max(0, named.start - _NAME_DISTANCE - len(words)), named.start)
            described = prompt.find(words, after, first=True) or prompt.find(words, before)
            if described:
                prompt.take_span(named)
                prompt.take_span(described)
                return Span(min(named.start, described.start), max(named.end, described.end))
            rest = Span(named.end, rest.end)
    return _take_name_beside(prompt, tool, words, reach) or _take_name_beside(
        prompt, tool, words[:_DESCRIPTION_START], reach
    )


def _take_name_beside(prompt: PromptWords, tool: Tool, words: list[str], reach: int) -> Span | None:
    """Start from the description, for a name that is a common word."""
    described = prompt.find(words, first=True)
    if not described:
        return None
    before, after = (
        Span(max(0, described.start - reach), described.start),
        Span(described.end, described.end + reach),
    )
    for name in _names(tool):
        if named := prompt.take(name, before) or prompt.take(name, after, first=True):
            prompt.take_span(described)
            return Span(min(named.start, described.start), max(named.end, described.end))
    return None


def _take_bare_name(prompt: PromptWords, tool: Tool, conversation: Span) -> Span | None:
    """Take a name that stands as a definition's does, and not as a call's or a word of a sentence."""
    for name in _names(tool):
        for rest in (Span(0, conversation.start), Span(conversation.end, prompt.whole.end)):
            for _ in range(_MAX_NAME_TRIES):
                named = prompt.find(name, rest, first=True)
                if not named:
                    break
                if _is_definition(prompt, named):
                    prompt.take_span(named)
                    return named
                rest = Span(named.end, rest.end)
    return None


def _is_definition(prompt: PromptWords, name: Span) -> bool:
    before, after = prompt.words[max(0, name.start - 2) : name.start], prompt.words[name.end : name.end + 8]
    if after[:1] == ["arguments"] or "tool_call" in before:
        return False
    declares = not {"def", "type", "declaration"}.isdisjoint(before[-1:])
    return declares or not {"description", "parameters", "properties", "object"}.isdisjoint(after)


def _read_definition(prompt: PromptWords, placed: PlacedTool) -> None:
    assert placed.head
    placed.characters = head = prompt.characters(placed.head)
    start = max(0, head.start - _JSON_LEAD)
    is_last = placed.room.end == prompt.whole.end
    text = prompt.text[start : None if is_last else prompt.offsets[placed.room.end]]
    openings = [found.start() for found in _JSON_START.finditer(text, 0, head.end - start)]
    for opening in islice(
        (each for each in reversed(openings) if start + each < head.start), _MAX_JSON_TRIES
    ):
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, opening)
        except (ValueError, RecursionError):
            continue
        if value.get("name") in (placed.tool.name, *placed.tool.aliases) and "parameters" in value:
            placed.definition, placed.characters = value, Span(start + opening, start + end)
            prompt.take_span(prompt.covered_by(placed.characters))
            return
