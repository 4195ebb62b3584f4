"""A request of any API as a chat completion, and the names of what that cannot say.

Fields that no table here knows are carried over, since servers take the same extensions on every route.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.tools import read_tools
from turntap.wire.types import Api, Json, Request
from turntap.wire.writers.conversation import chat_messages, chat_tool

OLLAMA_OPTIONS = {  # and their names in chat completions
    "num_predict": "max_tokens",
    "repeat_penalty": "repetition_penalty",
    **{name: name for name in ("temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "stop")},
    **{name: name for name in ("presence_penalty", "frequency_penalty")},
}
_READ = frozenset({"messages", "tools", "tool_choice", "parallel_tool_calls", "stream", "stream_options"})
_CARRIED_PARTS = frozenset(
    {"", "message", "text", "input_text", "output_text", "refusal", "reasoning_text", "thinking", "reasoning"}
    | {"image", "image_url", "input_image", "tool_use", "tool_result"}
    | {
        "function_call",
        "custom_tool_call",
        "local_shell_call",
        "shell_call",
        "apply_patch_call",
        "computer_call",
    }
)


class Translation(NamedTuple):
    body: Json
    lost: list[str]


def to_chat(request: Request) -> Translation:
    if request.api is Api.CHAT:
        return Translation(dict(request.body), [])
    row = _APIS[request.api]
    known = _READ.union(row.settled, row.lost)
    fields = {key: value for key, value in request.body.items() if value is not None}
    chat = Translation(
        {key: value for key, value in fields.items() if key not in known},
        [key for key in row.lost if fields.get(key) not in (None, False, "", [], {}, "disabled")],
    )
    chat.body.update(messages=chat_messages(request.messages), stream=request.stream)
    if request.stream:  # the other APIs' streams always tell their usage
        chat.body["stream_options"] = {"include_usage": True}
    if request.max_tokens:
        chat.body["max_tokens"] = request.max_tokens
    _write_tools(request, chat)
    row.write_settings(fields, chat)
    parts = _part_types(fields.get("input") or fields.get("messages"))
    chat.lost.extend(f"{kind} content" for kind in dict.fromkeys(parts) if not _is_carried(kind))
    return chat


def allowed_names(request: Request) -> set[str] | None:
    """The tools that an `allowed_tools` choice leaves, where there is one."""
    choice = as_object(request.body.get("tool_choice"))
    if choice.get("type") != "allowed_tools":
        return None
    return {tool.name for tool in read_tools((as_object(choice.get("allowed_tools")) or choice).get("tools"))}


def _write_tools(request: Request, chat: Translation) -> None:
    tools, allowed = [], allowed_names(request)
    for definition in as_objects(request.body.get("tools")):
        kind = definition.get("type")
        for tool in read_tools([definition]):
            if not tool.parameters and kind not in (None, "function", "namespace"):
                chat.lost.append(f"the built-in tool {tool.name}")
            elif allowed is None or tool.name in allowed:
                tools.append(chat_tool(tool))
                if definition.get("strict") is True:
                    tools[-1]["function"]["strict"] = True
    if not tools:
        return
    chat.body["tools"] = tools
    if request.chosen_tool:
        chat.body["tool_choice"] = {"type": "function", "function": {"name": request.chosen_tool}}
    elif request.tool_choice != "auto":
        chat.body["tool_choice"] = request.tool_choice
    if not request.parallel_calls:
        chat.body["parallel_tool_calls"] = False


def _part_types(parts: Any) -> Iterator[str]:
    for part in as_objects(parts):
        kind = as_text(part.get("type"))
        yield "uploaded image" if kind == "input_image" and not part.get("image_url") else kind
        yield from _part_types(part.get("content") or part.get("output"))


def _is_carried(kind: str) -> bool:
    return kind in _CARRIED_PARTS or kind.endswith("_call_output")


def schema_format(schema: Json, name: str = "response") -> Json:
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}


def answer_schema(body: Json) -> Json | None:
    """What the client's own response format asks for, in chat completions or Ollama's chat."""
    shape = as_object(body.get("response_format"))
    if schema := as_object(as_object(shape.get("json_schema")).get("schema") or body.get("format")):
        return schema
    return {"type": "object"} if body.get("format") or shape.get("type", "text") != "text" else None


def _write_format(shape: Json, chat: Translation) -> None:
    if shape.get("type") == "json_schema":
        described = {key: value for key, value in shape.items() if key != "type"}
        chat.body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "response"} | described,
        }
    elif shape.get("type") == "json_object":
        chat.body["response_format"] = shape


def _write_thinking(enabled: bool, chat: Translation) -> None:
    given = as_object(chat.body.get("chat_template_kwargs"))
    chat.body["chat_template_kwargs"] = {"enable_thinking": enabled} | given


def _responses(fields: Json, chat: Translation) -> None:
    text = as_object(fields.get("text"))
    _write_format(as_object(text.get("format")), chat)
    if verbosity := text.get("verbosity"):
        chat.body["verbosity"] = verbosity
    if effort := as_object(fields.get("reasoning")).get("effort"):
        chat.body["reasoning_effort"] = effort
    if count := fields.get("top_logprobs"):
        chat.body.update(logprobs=True, top_logprobs=count)


def _messages(fields: Json, chat: Translation) -> None:
    output, thinking = as_object(fields.get("output_config")), as_object(fields.get("thinking"))
    _write_format(as_object(output.get("format") or fields.get("output_format")), chat)
    if effort := output.get("effort"):
        chat.body["reasoning_effort"] = effort
    if stop := fields.get("stop_sequences"):
        chat.body["stop"] = stop
    if thinking:
        _write_thinking(thinking.get("type") != "disabled", chat)
    if "budget_tokens" in thinking:
        chat.lost.append("thinking.budget_tokens")


def _ollama(fields: Json, chat: Translation) -> None:
    for option, value in as_object(fields.get("options")).items():
        if value is None or option == "num_predict":  # read already, less its -1 for no limit
            continue
        if option in OLLAMA_OPTIONS:
            chat.body[OLLAMA_OPTIONS[option]] = value
        else:
            chat.lost.append(f"options.{option}")
    if "repetition_penalty" in chat.body:  # llama.cpp keeps Ollama's name for it
        chat.body["repeat_penalty"] = chat.body["repetition_penalty"]
    if shape := fields.get("format"):
        chat.body["response_format"] = (
            schema_format(shape) if type(shape) is dict else {"type": "json_object"}
        )
    if type(think := fields.get("think")) is bool:
        _write_thinking(think, chat)
    elif think:
        chat.body["reasoning_effort"] = think


class _Row(NamedTuple):
    write_settings: Callable[[Json, Translation], None]
    settled: tuple[str, ...]  # translated, or without effect on what the model writes
    lost: tuple[str, ...]


_OLLAMA_SETTLED = ("options", "format", "think", "keep_alive")
_APIS = {
    Api.RESPONSES: _Row(
        _responses,
        (
            *("input", "instructions", "max_output_tokens", "text", "reasoning", "top_logprobs"),
            *("previous_response_id", "store", "include", "metadata", "client_metadata", "service_tier"),
        ),
        ("conversation", "prompt", "background", "truncation", "max_tool_calls", "context_management"),
    ),
    Api.MESSAGES: _Row(
        _messages,
        (
            *("system", "stop_sequences", "thinking", "output_config", "output_format"),
            *("metadata", "service_tier", "cache_control"),
        ),
        ("container", "mcp_servers", "context_management"),
    ),
    Api.OLLAMA_CHAT: _Row(_ollama, _OLLAMA_SETTLED, ("truncate", "shift")),
    Api.OLLAMA_GENERATE: _Row(
        _ollama,
        (*_OLLAMA_SETTLED, "prompt", "system", "images"),
        ("raw", "template", "context", "suffix", "truncate", "shift"),
    ),
}
