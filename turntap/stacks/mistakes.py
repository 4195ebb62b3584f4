"""Says in plain words what a setting should have been, where pydantic refused its value."""

from collections.abc import Mapping
from typing import Any

_WANTED = {  # by the start of pydantic's name for the error
    "int_": "a whole number",
    "float_": "a number",
    "finite_number": "a finite number",
    "bool_": "true or false",
    "string_type": "text in quotes",
    "string_unicode": "text in UTF-8",
    "path_type": "a path in quotes",
    "tuple_type": "a list in [brackets]",
    "list_type": "a list in [brackets]",
    "dict_type": "a table, with its name in [brackets] on the line above its keys",
    "model_type": "a table, with its name in [brackets] on the line above its keys",
    "too_short": "at least one value",
    "string_too_short": "text that is not empty",
    "missing": "a value",
}
_BOUNDS = {
    "greater_than": ("gt", "a number above {}"),
    "greater_than_equal": ("ge", "{} or more"),
    "less_than": ("lt", "a number below {}"),
    "less_than_equal": ("le", "{} or less"),
}


def describe_value_mistake(mistake: Mapping[str, Any]) -> str:
    """Return the remedy for one of pydantic's errors. It never quotes the value, which may be secret."""
    problem, context = mistake["type"], mistake.get("ctx", {})
    if problem in _BOUNDS:
        name, wanted = _BOUNDS[problem]
        bound = context[name]
        return "give " + wanted.format(f"{int(bound) if bound == int(bound) else bound:,}")
    if problem in ("literal_error", "enum"):
        return "give " + str(context["expected"]).replace("'", "")
    for start, wanted in _WANTED.items():
        if problem.startswith(start):
            is_list = isinstance(mistake["input"], list) and not problem.startswith(
                ("too_", "dict_", "model_")
            )
            return f"give {wanted}{', not a list' if is_list else ''}"
    return str(mistake["msg"]).removeprefix("Value error, ")
