"""Gives tools that share a name across namespaces names of their own, since chat completions has no namespaces."""

from collections import Counter
from dataclasses import replace

from turntap.wire.body_paths import call_paths, value_at
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Json, Message, Request

_NewNames = dict[tuple[str, str], str]  # by a tool's namespace and name


def qualify_shared_names(request: Request) -> Request:
    """Return the request with each such tool named NAMESPACE__NAME, in its earlier calls and `tool_choice` too.

    That is one of the tool's aliases, so a reply's writer gives the call its name and its namespace back.
    """
    if not any(tool.namespace for tool in request.tools):
        return request
    declared = {(tool.namespace, tool.name): tool for tool in request.tools}
    uses = Counter(name for _, name in declared)
    names = {
        key: tool.aliases[-1] for key, tool in declared.items() if tool.namespace and uses[tool.name] > 1
    }
    if not names:
        return request
    tools = [replace(tool, name=names.get((tool.namespace, tool.name), tool.name)) for tool in request.tools]
    messages = [_rename_calls(request, position, names) for position in range(len(request.messages))]
    renamed = replace(request, tools=tools, messages=messages)
    choice = as_object(request.body.get("tool_choice"))
    if request.chosen_tool:
        renamed.chosen_tool = _find_meant_names(request, choice, names)[0] or request.chosen_tool
    elif allowed := as_objects(choice.get("tools")):
        listed = [
            each | {"name": name} for each in allowed for name in _find_meant_names(request, each, names)
        ]
        renamed.body = request.body | {"tool_choice": choice | {"tools": listed}}
    return renamed


def _rename_calls(request: Request, position: int, names: _NewNames) -> Message:
    message = request.messages[position]
    if not message.calls:
        return message
    calls = []
    for call, path in zip(message.calls, call_paths(request, position), strict=True):
        namespace = as_text(value_at(request.body, (*path, "namespace")))
        calls.append(replace(call, name=names.get((namespace, call.name), call.name)))
    return replace(message, calls=calls)


def _find_meant_names(request: Request, reference: Json, names: _NewNames) -> list[str]:
    """Return the new names of the tools that a reference may mean. Without a namespace, a plain tool is first."""
    name, namespace = as_text(reference.get("name")), as_text(reference.get("namespace"))
    meant = sorted(tool.namespace for tool in request.tools if tool.name == name)
    return [names.get((each, name), name) for each in meant if namespace in ("", each)] or [name]
