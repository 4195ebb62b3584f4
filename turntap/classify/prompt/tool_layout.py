"""Finds where a request's tools are in its prompt, as JSON or in any other notation."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from turntap.classify.prompt.words import PromptWords, Span, split_words
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Tool

_CLOSE, _FAR = 3, 12  # in words, from a name to its description
_JSON_START = re.compile(r'\{\s*"(?:name|description|parameters)"\s*:')
_JSON_LEAD = 200  # characters that may come before a definition's name or description
_MAX_JSON_TRIES = 4
_MAX_PLACES = 32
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
    descriptions = sorted(
        ((split_words(each.tool.description), each) for each in placed), key=lambda pair: -len(pair[0])
    )
    for words, each in descriptions:
        each.head = _take_described(prompt, each.tool, words, _CLOSE)
    for words, each in descriptions:  # a signature may stand between a name and its description
        reach = _FAR + 3 * len(as_object(each.tool.parameters.get("properties")))
        each.head = each.head or _take_described(prompt, each.tool, words, reach)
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


def _take_described(prompt: PromptWords, tool: Tool, words: list[str], reach: int) -> Span | None:
    """Take the place where these words of a description are nearest to the tool's name. Others may share either."""
    pairs = []
    for described in _places(prompt, words, prompt.whole):
        before, after = (
            Span(max(0, described.start - reach), described.start),
            Span(described.end, described.end + reach),
        )
        for name in _names(tool):
            if named := prompt.find(name, before):
                pairs.append((described.start - named.end, named, described))
            if named := prompt.find(name, after, first=True):
                pairs.append((named.start - described.end, named, described))
    if not pairs:
        return None
    _, named, described = min(pairs)
    prompt.take_span(named)
    prompt.take_span(described)
    return Span(min(named.start, described.start), max(named.end, described.end))


def _places(prompt: PromptWords, words: list[str], within: Span) -> Iterator[Span]:
    for _ in range(_MAX_PLACES):
        found = prompt.find(words, within, first=True)
        if not found:
            return
        yield found
        within = Span(found.end, within.end)


def _take_bare_name(prompt: PromptWords, tool: Tool, conversation: Span) -> Span | None:
    """Take a name that stands as a definition's does, and not as a call's or a word of a sentence."""
    for name in _names(tool):
        for rest in (Span(0, conversation.start), Span(conversation.end, prompt.whole.end)):
            for named in _places(prompt, name, rest):
                if _is_definition(prompt, named):
                    prompt.take_span(named)
                    return named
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
            placed.has_description |= value.get("description") == placed.tool.description
            prompt.take_span(prompt.covered_by(placed.characters))
            return
