"""Finds, for each problem of an invalid call, the part of the tool's schema that it breaks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from turntap.classify.turn.offered_tools import find_offered_tools, qualified_names
from turntap.classify.turn.validation import ArgumentChecker, check_calls
from turntap.text import json_text, one_line
from turntap.wire.body_paths import value_at
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import as_object
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import CallProblem, Json, ToolCall, format_path

_MAX_RULES, _RULE_WIDTH, _BROKEN_RULE_WIDTH = 12, 160, 1000


def find_schema_parts(exchange: Exchange, calls: Sequence[ToolCall]) -> list[list[Json | None]]:
    """Return a part, or None, for each problem of each call.

    A stored problem lacks its place in the schema, so the calls are checked again.
    """
    if not any(call.problems for call in calls):
        return [[] for _ in calls]
    parsed = parse_exchange(exchange)
    schemas = find_offered_tools(parsed.request, exchange.declared_tools).schemas or {}
    names = qualified_names(parsed.reply, parsed.request.tools)
    if len(names) != len(calls):
        names = [call.name for call in calls]
    checker, parts = ArgumentChecker(), []
    for call, name in zip(calls, names, strict=True):
        checked = replace(call)
        check_calls([checked], schemas, [name], checker)
        located = {(each.path, each.expected): each for each in checked.problems if each.schema_path}
        found = (located.get((problem.path, problem.expected)) for problem in call.problems)
        parts.append([_describe_part(schemas[name], each) if each else None for each in found])
    return parts


def _describe_part(schema: Json, problem: CallProblem) -> Json:
    """List the rules of the subschema that has the broken one. Those of its properties are left out."""
    path = problem.schema_path[:-1]
    holder = as_object(value_at(schema, path))
    rules = dict(islice(holder.items(), _MAX_RULES)) | {problem.keyword: holder.get(problem.keyword)}
    if problem.keyword == "required":
        for name, declared in as_object(holder.get("properties")).items():
            if problem.path == name or problem.path.endswith(f".{name}"):
                rules[f"properties.{name}"] = declared
    return {
        "place": one_line(f"In the schema, at {format_path(path)}" if path else "At the top of the schema"),
        "rules": [_rule_json(name, value, name == problem.keyword) for name, value in rules.items()],
    }


def _rule_json(name: str, value: Any, is_broken: bool) -> Json:
    text = ", ".join(value) if name == "properties" and type(value) is dict else json_text(value)
    width = _BROKEN_RULE_WIDTH if is_broken else _RULE_WIDTH
    return {"name": one_line(name, 60), "value": one_line(text, width), "broken": is_broken}
