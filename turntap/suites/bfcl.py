"""The Berkeley Function Calling Leaderboard's entries, as its makers ship them."""

import re
from dataclasses import replace
from typing import Any

from turntap.suites.case import (
    CaseError,
    ExpectedCall,
    FailureTag,
    MatchRules,
    SuiteCase,
    checked_messages,
    checked_tools,
)
from turntap.suites.patterns import ONE_OF, OPTIONAL
from turntap.text import one_line
from turntap.wire.json_values import as_object
from turntap.wire.types import Json

ANSWERS = "possible_answer"

_FILE_NAME = re.compile(r"BFCL_v\d+_(.+)")
# Their arguments need another language's parser, or their calls need BFCL's own simulators.
_UNSCORED = re.compile(
    r"(?:simple_)?java|multi_turn|memory|web_search|format_sensitivity|exec_|rest$|sql$|chatable"
)
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"} | {
    name: name for name in ("object", "number", "array", "integer", "boolean")
}


def is_question(entry: Json) -> bool:
    return "question" in entry and "expect" not in entry


def category_of_file(stem: str) -> str:
    return found[1] if (found := _FILE_NAME.fullmatch(stem)) else ""


def category_of(entry: Json) -> str:
    if type(entry.get("id")) is not str or not entry["id"]:
        raise CaseError(
            "It has no `id`. Give it one such as simple_python_0, which begins with its category."
        )
    return str(entry["id"].rsplit("_", 1)[0])


def is_scored(category: str) -> bool:
    return not _UNSCORED.match(category)


def needs_answer(category: str) -> bool:
    return "relevance" not in category


def read_case(question: Json, answer: list[ExpectedCall] | None) -> SuiteCase:
    category, turns = category_of(question), question["question"]
    if not (type(turns) is list and len(turns) == 1):
        raise CaseError("`question` is not a list of one turn. Write it as [[message, ...]].")
    written = checked_tools(question.get("function"))
    tools = [replace(tool, parameters=json_schema({"type": "dict"} | tool.parameters)) for tool in written]
    for call in answer or ():
        if all(tool.name != call.name for tool in tools):
            raise CaseError(
                f"Its answer calls {one_line(call.name)}, which it does not offer. Correct one of them."
            )
    return SuiteCase(
        id=question["id"],
        category=category,
        messages=checked_messages(turns[0]),
        tools=tools,
        expected=[] if "irrelevance" in category else answer,
        rules=MatchRules.BFCL,
    )


def read_answer(entry: Json) -> list[ExpectedCall]:
    calls = entry.get("ground_truth")
    if type(entry.get("id")) is not str or type(calls) is not list or not all(map(_is_call, calls)):
        raise CaseError(
            'It is not an answer. Give it an `id`, and `ground_truth`: [{"tool": {"name": [values]}}].'
        )
    return [ExpectedCall(name, arguments) for call in calls for name, arguments in call.items()]


def json_schema(schema: Json) -> Json:
    """As BFCL sends it to an API, where `any` and whatever else it does not know is a string."""
    converted = schema | {"type": _JSON_TYPES.get(str(schema.get("type")), "string")}
    if "items" in schema:
        converted["items"] = json_schema(as_object(schema["items"]))
    if properties := as_object(schema.get("properties")):
        converted["properties"] = {name: json_schema(as_object(inner)) for name, inner in properties.items()}
    return converted


def _is_call(call: Any) -> bool:
    if type(call) is not dict or len(call) != 1:
        return False
    (arguments,) = call.values()
    return type(arguments) is dict and all(type(values) is list for values in arguments.values())


_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_IGNORED = str.maketrans("", "", " ,./-_*^")


def fault(value: Any, accepted: list[Any], declared: Json) -> FailureTag | None:
    kind, item_kind = _TYPES.get(str(declared.get("type")), str), _TYPES.get(str(declared.get("items")))
    if kind is float and type(value) is int:
        value = float(value)
    shown = _shown_type(accepted)
    if type(value) not in (kind, shown):
        return FailureTag.WRONG_ARG_TYPE
    if type(value) is kind is list and item_kind and not _items_are(item_kind, value, accepted):
        return FailureTag.WRONG_ARG_TYPE
    # An answer of another type than the schema's stands for a variable, and is taken to the letter.
    fits = value in accepted if shown not in (None, kind) else _fits(value, accepted, item_kind)
    return None if fits else FailureTag.WRONG_ARG_VALUE


def is_optional(accepted: list[Any]) -> bool:
    return "" in accepted


def as_pattern(accepted: Any) -> Any:
    """The nearest pattern of ours, to show and to draw a reference call from."""
    values = [_template(value) for value in _listed(accepted) if value != ""] or [""]
    pattern = values[0] if len(values) == 1 else {ONE_OF: values}
    return {OPTIONAL: pattern} if is_optional(_listed(accepted)) else pattern


def _template(value: Any) -> Any:
    if type(value) is list:
        return [_template(item) for item in value]
    return {name: as_pattern(inner) for name, inner in value.items()} if type(value) is dict else value


def _shown_type(accepted: list[Any]) -> type | None:
    return next((type(value) for value in accepted if value != ""), None)


def _items_are(kind: type, items: list[Any], accepted: list[Any]) -> bool:
    """Only one level deep, with no whole number for a float, and not at all where the list is optional."""
    return any(
        type(option) is not list or all(type(item) in (kind, _shown_type(option)) for item in items)
        for option in accepted
    )


def _fits(value: Any, accepted: list[Any], item_kind: type | None) -> bool:
    if type(value) is dict:
        return any(_fits_template(value, template) for template in accepted)
    if type(value) is not list:
        return _plain(value) in map(_plain, accepted)
    lists = [list(option) for option in accepted if type(option) in (list, str)]  # so "" allows []
    if item_kind is dict:
        return any(len(value) == len(option) and all(map(_fits_template, value, option)) for option in lists)
    return list(map(_plain, value)) in (list(map(_plain, option)) for option in lists)


def _fits_template(value: Any, template: Any) -> bool:
    if not (type(value) is type(template) is dict and value.keys() <= template.keys()):
        return False
    return all(
        _plain(value[name]) in map(_plain, _listed(accepted)) if name in value else "" in _listed(accepted)
        for name, accepted in template.items()
    )


def _listed(accepted: Any) -> list[Any]:
    return accepted if type(accepted) is list else [accepted]


def _plain(value: Any) -> Any:
    return value.translate(_IGNORED).lower().replace("'", '"') if type(value) is str else value
