"""Finds what a prompt lacks of a tool's schema."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from turntap.classify.prompt.tool_layout import PlacedTool
from turntap.classify.prompt.words import PromptWords, Span, split_words
from turntap.wire.json_values import as_object
from turntap.wire.tools import DEFINITION_KEYWORDS, SchemaReferences
from turntap.wire.types import Json, JsonPath

_SCHEMAS_BY_NAME = ("properties", "patternProperties", *DEFINITION_KEYWORDS)
_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf")
_SHOWN_BY_SYNTAX = ("type", "required", "nullable")  # as `city?: string` shows both
_SHOWN_BY_VALUE = ("description", "enum", "const", "default", "pattern")


class SchemaLoss(NamedTuple):
    """A keyword or a parameter that the prompt lacks."""

    path: JsonPath  # in the schema
    value: Any
    is_parameter: bool = False


def find_schema_losses(prompt: PromptWords, placed: PlacedTool) -> list[SchemaLoss]:
    """Compare a tool's schema with its rendering. In a notation other than JSON, this takes the words it finds."""
    schema = placed.tool.parameters
    if placed.definition is None:
        return _NotationReader(prompt, placed).find_losses()
    losses = list(_compare(schema, as_object(placed.definition["parameters"]), ()))
    if any(loss.path[-1] == "$ref" for loss in losses) or b'"$ref"' in orjson.dumps(placed.definition):
        return losses
    # Definitions were written out in place.
    return [loss for loss in losses if loss.path[-1] not in DEFINITION_KEYWORDS]


def _says_nothing(keyword: str, value: Any) -> bool:
    return keyword not in ("default", "const") and value in ("", [], {}, None)


def _compare(sent: Any, shown: Any, path: JsonPath) -> Iterator[SchemaLoss]:
    if type(sent) is list and type(shown) is list:
        for index, (each, each_shown) in enumerate(zip(sent, shown, strict=False)):
            yield from _compare(each, each_shown, (*path, index))
    if type(sent) is not dict or type(shown) is not dict:
        return
    for keyword, value in sent.items():
        if _says_nothing(keyword, value):
            continue
        if keyword not in shown or (shown[keyword] is None and value is not None):
            is_inlined = keyword == "$ref" and any(shown.get(key) for key in shown.keys() - sent.keys())
            if not is_inlined:
                yield SchemaLoss((*path, keyword), value)
        elif keyword in _SCHEMAS_BY_NAME:
            for name, member in as_object(value).items():
                if name in as_object(shown[keyword]):
                    yield from _compare(member, shown[keyword][name], (*path, keyword, name))
                else:
                    yield SchemaLoss((*path, keyword, name), member, is_parameter=True)
        else:
            yield from _compare(value, shown[keyword], (*path, keyword))


def _words_of(value: Any) -> list[str]:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return split_words(value if type(value) is str else orjson.dumps(value).decode())


class _NotationReader:
    """Looks for a schema in TypeScript, Python, XML or prose, where only its words can be compared."""

    def __init__(self, prompt: PromptWords, placed: PlacedTool) -> None:
        self._prompt, self._placed = prompt, placed
        self._references = SchemaReferences(placed.tool.parameters)
        self._present = set(prompt.words[slice(*placed.room)])
        self._keywords: list[SchemaLoss] = []
        self._names: list[str] = []
        self._losses: list[SchemaLoss] = []
        self._end = placed.head.end if placed.head else 0

    def find_losses(self) -> list[SchemaLoss]:
        self._collect(self._placed.tool.parameters, ())
        # Descriptions go first, since they are full of words such as "default" and "pattern".
        described = [each for each in self._keywords if each.path[-1] == "description"]
        described.sort(key=lambda each: -len(str(each.value)))
        self._losses += [each for each in described if not self._take(_words_of(each.value))]
        others = [each for each in self._keywords if each.path[-1] != "description"]
        unnamed = [each for each in others if not self._take_with_keyword(each)]
        for name in self._names:
            self._take(split_words(name))
        self._losses += [each for each in unnamed if not self._take_without_keyword(each)]
        whole = Span(self._placed.room.start, self._end)
        self._prompt.take_span(whole)
        self._placed.characters = self._prompt.characters(whole)
        return self._losses

    def _collect(self, schema: Any, path: JsonPath) -> None:
        if type(schema) is list:
            for index, each in enumerate(schema):
                self._collect(each, (*path, index))
        for keyword, value in as_object(schema).items():
            if keyword in _SUBSCHEMAS:
                self._collect(value, (*path, keyword))
            elif keyword in _SCHEMAS_BY_NAME:
                if keyword not in DEFINITION_KEYWORDS or self._has(keyword):
                    self._collect_members(as_object(value), (*path, keyword))
            elif keyword not in _SHOWN_BY_SYNTAX and not _says_nothing(keyword, value):
                self._keywords.append(SchemaLoss((*path, keyword), value))

    def _collect_members(self, members: Json, path: JsonPath) -> None:
        for name, member in members.items():
            if self._has(name):
                self._names.append(name)
                self._collect(member, (*path, name))
            else:
                self._losses.append(SchemaLoss((*path, name), member, is_parameter=True))

    def _has(self, value: Any) -> bool:
        return self._present.issuperset(_words_of(value))

    def _take(self, words: list[str]) -> bool:
        span = self._prompt.take(words, self._placed.room, first=True)
        self._end = max(self._end, span.end if span else 0)
        return bool(span) or not words

    def _take_with_keyword(self, each: SchemaLoss) -> bool:
        keyword = _words_of(each.path[-1])
        if type(each.value) is dict:
            return self._take(keyword)
        spellings = [_words_of(each.value), split_words(str(each.value))]  # JSON's, and Python's
        return any(self._take(keyword + words) for words in spellings)

    def _take_without_keyword(self, each: SchemaLoss) -> bool:
        keyword, value = each.path[-1], each.value
        if keyword == "$ref":
            target = self._references.resolve(str(value)) or {}
            choices = target.get("enum")
            members = choices if type(choices) is list else list(as_object(target.get("properties")))
            return bool(members) and all(map(self._has, members))
        if keyword == "enum" and type(value) is list:
            return all(self._take(_words_of(member)) or member is None for member in value)
        return keyword in _SHOWN_BY_VALUE and (
            self._take(_words_of(value)) or self._take(split_words(str(value)))
        )
