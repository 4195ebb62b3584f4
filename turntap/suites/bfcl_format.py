"""The Berkeley Function Calling Leaderboard's entries, as its makers ship them."""

import re
from dataclasses import replace
from typing import Any

from turntap.suites.case import Case, CaseError, Expected, Rules, checked_messages, checked_tools
from turntap.text import one_line
from turntap.wire.neutral import Json
from turntap.wire.values import as_object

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


def read_case(question: Json, answer: list[Expected] | None) -> Case:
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
    return Case(
        id=question["id"],
        category=category,
        messages=checked_messages(turns[0]),
        tools=tools,
        expected=[] if "irrelevance" in category else answer,
        rules=Rules.BFCL,
    )


def read_answer(entry: Json) -> list[Expected]:
    calls = entry.get("ground_truth")
    if type(entry.get("id")) is not str or type(calls) is not list or not all(map(_is_call, calls)):
        raise CaseError(
            'It is not an answer. Give it an `id`, and `ground_truth`: [{"tool": {"name": [values]}}].'
        )
    return [Expected(name, arguments) for call in calls for name, arguments in call.items()]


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
