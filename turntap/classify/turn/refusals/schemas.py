"""Finds the tool, and the keyword in its schema, for which a server refuses a request."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from turntap.classify.catalogue import Blame, Cause
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.refusals.complaint import Complaint
from turntap.classify.verdict import Explanation
from turntap.text import counted, json_text, one_line
from turntap.wire.tools import KEYWORDS_WITH_NAMES, find_schema_path
from turntap.wire.types import Json, JsonPath, Request, Tool, format_path

_ABOUT_SCHEMAS = re.compile(
    r"(?:any|one|all)of|(?:min|max)(?:items|length)|[a-z]properties|"
    r"schema|grammar|keyword|parameters|\$prop|parser generation|\btools?\b|regex|\$ref"
)
_GO_FIELD = re.compile(r"cannot unmarshal (\w+) into go struct field (\S{1,300}) of type")
_GO_TYPES = {dict: "object", list: "array", str: "string", bool: "bool", int: "number", float: "number"}
_SCHEMA_PLACE = re.compile(r"on (?:schema|instance)((?:\[[^\[\]]{1,100}\])+):")
_PLACE_STEP = re.compile(r"\['?([^\[\]']+)")
# Google's API, and gateways that pass on its words, put every function in the first of its tools.
_TOOL_NUMBER = re.compile(r"\btools?(?:\[0\]\.function_?declarations)?[ .\[](\d{1,4})\b")
_QUOTED = re.compile(r"""(?<!\w)['"`]([^'"`\s]{1,200})['"`]""")
_WORD = re.compile(r"[$\w]+")
_MAX_KEYWORDS = 100_000
_MAX_REPEATS = 2000  # llama.cpp's grammars repeat a rule fewer times than this
COMPILER_ESCAPES = re.compile(r"\\[dDwWsSbB]|\(\?")

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_HOLD_DATA = ("const", "enum", "default", "examples", "required", "type")
_ANNOTATIONS = ("description", "title", "default", "examples", "$schema")
# These are ordinary words too, so they count as named only in quotes or beside the word "keyword".
_PLAIN_WORDS = {
    "type",
    "items",
    "properties",
    "required",
    "not",
    "if",
    "then",
    "else",
    "contains",
    *_ANNOTATIONS[:4],
}
_LIMITS = ("minLength", "maxLength", "minItems", "maxItems")
# By xgrammar.
_SELDOM_COMPILED = (
    "multipleOf",
    "uniqueItems",
    "contains",
    "patternProperties",
    "propertyNames",
)


class SchemaKeyword(NamedTuple):
    """One keyword in a tool's schema. A named member that is no object, such as `true`, counts as one too."""

    tool: Tool
    path: JsonPath  # from the schema's root, with the keyword at its end
    name: str
    value: Any
    schema: Json  # the one that has it

    @property
    def is_member(self) -> bool:
        return self.name != self.path[-1]

    @property
    def is_invalid(self) -> bool:
        """Whether JSON Schema itself forbids the value."""
        if self.is_member:
            return type(self.value) is not bool
        if self.name == "type":
            return any(
                each not in _TYPES for each in (self.value if type(self.value) is list else [self.value])
            )
        if self.name in ("minimum", "maximum", *_LIMITS):
            return type(self.value) not in (int, float)
        wanted = {"required": list, "enum": list, "properties": dict, "description": str, "pattern": str}
        return type(self.value) is not wanted.get(self.name, type(self.value))

    @property
    def is_large_limit(self) -> bool:
        """Whether it limits a length to more than a grammar can count."""
        return self.name in _LIMITS and not self.is_invalid and self.value >= _MAX_REPEATS


class _Rule(NamedTuple):
    """Selects the keywords that a message is about."""

    matches: Callable[[SchemaKeyword], object]
    guess: bool = False


def explain_schema(attempt: FailedAttempt, complaint: Complaint) -> Explanation | None:
    match = _match_rule(attempt.sent, complaint, attempt.failure.cause)
    return _explain(match[1], attempt.sent, match[0].guess) if match else None


def find_refused_keywords(sent: Request, complaint: Complaint, cause: Cause) -> list[SchemaKeyword]:
    """Return the keywords that a refusal is about, also in the tools that the server had not yet come to."""
    match = _match_rule(sent, complaint, cause)
    return list(filter(match[0].matches, list_keywords(sent.tools))) if match else []


def _match_rule(
    sent: Request, complaint: Complaint, cause: Cause
) -> tuple[_Rule, list[SchemaKeyword]] | None:
    """Return the first rule of the message that selects keywords in the tools that it names, and those keywords."""
    words = complaint.whole
    if not sent.tools or not (cause is Cause.BAD_SCHEMA or _ABOUT_SCHEMAS.search(words)):
        return None
    named = _find_named_tools(sent, words)
    may_be_format = sent.constrained and not named and "tool" not in words
    if may_be_format or ("response_format" in words and not named):
        return None
    keywords = list_keywords(named or sent.tools)
    for rule in _read_rules(complaint, cause):
        if found := [each for each in keywords if rule.matches(each)]:
            return rule, found
    return None


def _find_named_tools(sent: Request, words: str) -> list[Tool]:
    if number := _TOOL_NUMBER.search(words):
        return [tool for tool in sent.tools if tool.path[1:2] == (int(number[1]),)]
    quoted = set(_QUOTED.findall(words.partition("{")[0]))
    named = (
        tool for tool in sent.tools if tool.name.lower() in quoted or f"tool {tool.name.lower()}:" in words
    )
    return list(named)


def _read_rules(complaint: Complaint, cause: Cause) -> Iterator[_Rule]:
    """Yield the rules that a message stands for, the most exact first."""
    words = complaint.whole
    if "pattern must start with" in words:  # llama.cpp
        yield _Rule(lambda each: each.name == "pattern" and not re.fullmatch(r"(?s)\^.*\$", str(each.value)))
    elif field := _GO_FIELD.search(words):  # Ollama
        yield _Rule(lambda each: _is_go_field(each, field[1], field[2]))
    elif place := _SCHEMA_PLACE.search(words):  # SGLang, by the jsonschema package
        steps = _PLACE_STEP.findall(place[1])
        yield _Rule(lambda each: each.is_invalid and [str(step).lower() for step in each.path] == steps)
        yield _Rule(lambda each: each.name != "type" and [str(step).lower() for step in each.path] == steps)
    elif quote := words.partition("unrecognized schema: ")[2].partition("\n")[0].strip():  # llama.cpp
        yield _Rule(lambda each: each.is_invalid and _is_quoted(each, quote))
        yield _Rule(lambda each: each.name not in _ANNOTATIONS and _is_quoted(each, quote))
        yield _Rule(lambda each: _is_quoted(each, quote))
    elif re.search(r"\bref(?:erence)?s?\b.{0,40}[#/]", words):
        targets = set(re.findall(r"""[^\s'"`,]*[#/][^\s'"`,]*[^\s'"`,:.]""", words.partition("{")[0][:500]))
        yield _Rule(lambda each: each.name == "$ref" and str(each.value).lower() in targets)
    elif "$prop" in words and "index" in words:  # a Go template reads the first of a property's types
        yield _Rule(lambda each: each.name in ("anyOf", "oneOf", "$ref") and "type" not in each.schema)
    else:
        yield from _read_named_keywords(complaint.words, cause)


def _read_named_keywords(words: str, cause: Cause) -> Iterator[_Rule]:
    """Yield the rules for any other wording: the keywords or values that it names, and then the usual ones."""
    own_words = words.partition("{")[0]  # the rest may be the schema itself
    quoted, bare = set(_QUOTED.findall(own_words)), set(_WORD.findall(own_words))
    is_about_schema = cause is Cause.BAD_SCHEMA or re.search(r"schema|grammar|keyword\b(?! arg)", words)
    yield _Rule(lambda each: each.name in ("type", "pattern", "format") and _is_odd_value_in(each, quoted))

    def is_named(each: SchemaKeyword) -> bool:
        name = each.name.lower()
        if name in _PLAIN_WORDS or not (is_about_schema or name != each.name or name.startswith("$")):
            return bool(is_about_schema) and (name in quoted or f"keyword {name}" in own_words)
        return name in bare and name not in ("name", "function", "schema", "strict")

    yield _Rule(lambda each: each.is_invalid and is_named(each))
    yield _Rule(
        lambda each: not each.is_member and each.name not in ("type", "properties") and is_named(each)
    )
    if is_about_schema or "parser generation" in words:
        yield _Rule(lambda each: each.is_invalid, guess=True)
    if "missing items" in words:
        yield _Rule(lambda each: (each.name, each.value) == ("type", "array") and "items" not in each.schema)
    if "features not supported" in words:  # vLLM
        yield _Rule(lambda each: each.name in _SELDOM_COMPILED, guess=True)
    if "parse grammar" in words:  # llama.cpp
        yield _Rule(lambda each: each.is_large_limit, guess=True)
    if "parse grammar" in words or "regex" in words:
        yield _Rule(
            lambda each: each.name == "pattern" and COMPILER_ESCAPES.search(str(each.value)), guess=True
        )
    if re.search(r"(?:regex|patterns)\w* (?:is |are )?not", own_words) and "tool" in own_words:
        yield _Rule(lambda each: each.name == "pattern", guess=True)


def _is_odd_value_in(keyword: SchemaKeyword, quoted: set[str]) -> bool:
    return type(keyword.value) is str and keyword.value.lower() in quoted and keyword.value not in _TYPES


def _is_go_field(keyword: SchemaKeyword, kind: str, field: str) -> bool:
    """Return whether a keyword has the name and the JSON type that Go's decoder could not read."""
    *parents, name = field.split(".")
    if keyword.name.lower() != name or not any(
        "parameters" in each or "input_schema" in each for each in parents
    ):
        return False
    if not keyword.is_member and ("properties" in parents) != (len(keyword.path) > 1):
        return False
    is_list = name in ("enum", "required", "type") and type(keyword.value) is list
    values = [keyword.value, *keyword.value] if is_list else [keyword.value]
    return any(_GO_TYPES.get(type(value)) == kind for value in values)


def _is_quoted(keyword: SchemaKeyword, quote: str) -> bool:
    """Return whether the schema that has this keyword is the one that a message quotes."""
    if keyword.is_member:
        return orjson.dumps(keyword.value).decode().lower() == quote
    if len(keyword.schema) > quote.count(":") or f'"{keyword.name.lower()}":' not in quote:
        return False
    written = orjson.dumps(keyword.schema).decode().lower()
    return len(written) == len(quote) and sorted(written) == sorted(quote)  # its keys may be in another order


def list_keywords(tools: Sequence[Tool]) -> list[SchemaKeyword]:
    found: list[SchemaKeyword] = []
    waiting: list[tuple[Tool, JsonPath, Any]] = [(tool, (), tool.parameters) for tool in reversed(tools)]
    while waiting and len(found) < _MAX_KEYWORDS:
        tool, path, schema = waiting.pop()
        inner: list[tuple[JsonPath, Any]] = []
        for name, value in schema.items():
            found.append(SchemaKeyword(tool, (*path, name), name, value, schema))
            if name in KEYWORDS_WITH_NAMES and type(value) is dict:
                members = [((*path, name, key), member) for key, member in value.items()]
                found += (
                    SchemaKeyword(tool, at, name, each, schema)
                    for at, each in members
                    if type(each) is not dict
                )
                inner += members
            elif type(value) is list and name not in _HOLD_DATA:
                inner += (((*path, name, index), member) for index, member in enumerate(value))
            elif name not in _HOLD_DATA:
                inner.append(((*path, name), value))
        waiting += ((tool, at, each) for at, each in reversed(inner) if type(each) is dict)
    return found


def _explain(found: Sequence[SchemaKeyword], sent: Request, guess: bool) -> Explanation:
    first = found[0]
    root = find_schema_path(sent.body, first.tool) or first.tool.path
    where = one_line(format_path((*root, *first.path)), 300)
    written = f"{one_line(str(first.path[-1]), 60)}: {one_line(json_text(first.value), 60)}"
    evidence = f"The tool {one_line(first.tool.name, 60)} has `{written}`, at {where}."
    others = list(dict.fromkeys(each.tool.name for each in found if each.tool is not first.tool))
    if len(found) > 1:
        tools = f", also in {one_line(', '.join(others), 100)}" if others else ""
        evidence += f" The request has {counted(len(found) - 1, 'more such keyword')}{tools}."
    blame = Blame.HARNESS if first.is_invalid else None
    return Explanation(RefusalReason.SCHEMA_KEYWORD_REFUSED, evidence, where, blame, guess)
