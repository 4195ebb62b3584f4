"""The Berkeley Function Calling Leaderboard: reading its entries as they are shipped, and matching by its rules.

The rules are those of bfcl-eval 2026.3.23, quirks included, so that scores can be compared. An argument has a list
of *accepted* values, in which "" means that it may be left out. An accepted object has such a list for each member.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from turntap.suites import case
from turntap.suites.case import CaseError, ExpectedCall, FailureTag, MatchRules, SuiteCase
from turntap.suites.own_format import ONE_OF, OPTIONAL
from turntap.text import one_line
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Tool

ANSWERS_FOLDER = "possible_answer"

_FILE_NAME = re.compile(r"BFCL_v\d+_(.+)")
# Their arguments need another language's parser, or their calls need the network or the disk.
_UNSCORED_CATEGORY = re.compile(
    r"(?:simple_)?java|memory|web_search|format_sensitivity|exec_|rest$|sql$|chatable"
)
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_JSON_TYPE_NAMES = {"dict": "object", "float": "number", "tuple": "array"} | {name: name for name in _TYPES}
_IGNORED_CHARACTERS = str.maketrans("", "", " ,./-_*^")


def file_category(stem: str) -> str:
    """Return the category in a file's name, or "" if the name is not one of BFCL's."""
    found = _FILE_NAME.fullmatch(stem)
    return found[1] if found else ""


def question_category(question: Json) -> str:
    if type(question.get("id")) is not str or not question["id"]:
        raise CaseError("It has no `id`. Give it one that begins with its category, such as simple_python_0.")
    return str(question["id"].rsplit("_", 1)[0])


def is_scored(category: str) -> bool:
    return not _UNSCORED_CATEGORY.match(category)


def is_multi_turn(category: str) -> bool:
    return category.startswith("multi_turn")


def in_group(category: str, group: str) -> bool:
    """Whether a category belongs to one of the leaderboard's groups, which --category also takes."""
    if is_multi_turn(category):
        return group == "multi_turn"
    return group in ("single_turn", "live" if category.startswith("live_") else "non_live")


def read_tools(written: Any) -> list[Tool]:
    tools = case.read_case_tools(written)
    return [replace(tool, parameters=json_schema({"type": "dict"} | tool.parameters)) for tool in tools]


def read_case(question: Json, load_answers: Callable[[], dict[str, list[ExpectedCall]]]) -> SuiteCase:
    """Make a case of a question, and of its answer if its category has answers. Raise CaseError if they are bad."""
    category, turns = question_category(question), question["question"]
    answer = None if "relevance" in category else load_answers().get(question["id"])
    if answer is None and "relevance" not in category:
        raise CaseError(f"No entry in {ANSWERS_FOLDER}/ has its id. Add its answer there.")
    if not (type(turns) is list and len(turns) == 1):
        raise CaseError("`question` is not a list of one turn. Write it as [[message, ...]].")
    tools = read_tools(question.get("function"))
    for call in answer or ():
        if all(tool.name != call.name for tool in tools):
            name = one_line(call.name)
            raise CaseError(f"Its answer calls {name}, which it does not offer. Correct one of them.")
    return SuiteCase(
        id=question["id"],
        category=category,
        messages=case.read_case_messages(turns[0]),
        tools=tools,
        expected=[] if "irrelevance" in category else answer,
        rules=MatchRules.BFCL,
        written_tools=question["function"],
    )


def read_answer(entry: Json) -> list[ExpectedCall]:
    calls = entry.get("ground_truth")
    if type(entry.get("id")) is not str or type(calls) is not list or not all(map(_is_call, calls)):
        example = '[{"tool": {"name": [values]}}]'
        raise CaseError(f"It is not an answer. Give it an `id`, and `ground_truth`: {example}.")
    return [ExpectedCall(name, arguments) for call in calls for name, arguments in call.items()]


def _is_call(call: Any) -> bool:
    if type(call) is not dict or len(call) != 1:
        return False
    [arguments] = call.values()
    return type(arguments) is dict and all(type(values) is list for values in arguments.values())


def json_schema(schema: Json) -> Json:
    """Convert a schema as BFCL does for an API, where `any` and any unknown type becomes a string."""
    converted = schema | {"type": _JSON_TYPE_NAMES.get(str(schema.get("type")), "string")}
    if "items" in schema:
        converted["items"] = json_schema(as_object(schema["items"]))
    properties = as_object(schema.get("properties"))
    if properties:
        converted["properties"] = {name: json_schema(as_object(inner)) for name, inner in properties.items()}
    return converted


def check_value(value: Any, accepted: list[Any], declared: Json) -> FailureTag | None:
    """Return how the value fails, or None if it is accepted. `declared` is the parameter's schema."""
    schema_type = _TYPES.get(str(declared.get("type")), str)
    item_type = _TYPES.get(str(declared.get("items")))
    if (schema_type is float and type(value) is int) or isinstance(value, float):
        value = float(value)
    answer_type = _first_type(accepted)
    if type(value) not in (schema_type, answer_type):
        return FailureTag.WRONG_ARG_TYPE
    if type(value) is schema_type is list and item_type and not _items_have_type(value, item_type, accepted):
        return FailureTag.WRONG_ARG_TYPE
    is_variable = answer_type not in (None, schema_type)  # such an answer names a variable: match it exactly
    matches = value in accepted if is_variable else _matches(value, accepted, item_type)
    return None if matches else FailureTag.WRONG_ARG_VALUE


def is_optional(accepted: list[Any]) -> bool:
    return "" in accepted


def as_pattern(accepted: Any) -> Any:
    """Convert accepted values to the nearest pattern of our own format, to show and to make a reference call."""
    choices = [_value_as_pattern(value) for value in _as_list(accepted) if value != ""] or [""]
    pattern = choices[0] if len(choices) == 1 else {ONE_OF: choices}
    return {OPTIONAL: pattern} if is_optional(_as_list(accepted)) else pattern


def _value_as_pattern(value: Any) -> Any:
    if type(value) is list:
        return [_value_as_pattern(item) for item in value]
    return {name: as_pattern(inner) for name, inner in value.items()} if type(value) is dict else value


def _first_type(accepted: list[Any]) -> type | None:
    return next((type(value) for value in accepted if value != ""), None)


def _items_have_type(items: list[Any], item_type: type, accepted: list[Any]) -> bool:
    """Check as BFCL does: one level deep, with no integer for a float, and not at all if the list is optional."""
    return any(
        type(option) is not list or all(type(item) in (item_type, _first_type(option)) for item in items)
        for option in accepted
    )


def _matches(value: Any, accepted: list[Any], item_type: type | None) -> bool:
    if type(value) is dict:
        return any(_matches_object(value, option) for option in accepted)
    if type(value) is not list:
        return _normalise(value) in map(_normalise, accepted)
    lists = [list(option) for option in accepted if type(option) in (list, str)]  # so "" allows []
    if item_type is dict:
        return any(len(value) == len(option) and all(map(_matches_object, value, option)) for option in lists)
    return list(map(_normalise, value)) in (list(map(_normalise, option)) for option in lists)


def _matches_object(value: Any, option: Any) -> bool:
    if not (type(value) is type(option) is dict and value.keys() <= option.keys()):
        return False
    members = {name: _as_list(accepted) for name, accepted in option.items()}
    return all(
        _normalise(value[name]) in map(_normalise, accepted) if name in value else is_optional(accepted)
        for name, accepted in members.items()
    )


def _as_list(accepted: Any) -> list[Any]:
    return accepted if type(accepted) is list else [accepted]


def _normalise(value: Any) -> Any:
    return value.translate(_IGNORED_CHARACTERS).lower().replace("'", '"') if type(value) is str else value
