"""Builds the `raw` channel's request: a prompt from the model's chat template, which the server only continues."""

import hashlib

from turntap.channels.errors import ChannelError
from turntap.classify.stack_info import StackInfo
from turntap.wire.apis import APIS
from turntap.wire.apis.ollama import OLLAMA_OPTIONS
from turntap.wire.apis.request_fields import read_chat_messages
from turntap.wire.apis.translation import answer_schema
from turntap.wire.chat_template import ChatTemplate, TemplateError
from turntap.wire.dialects import markers
from turntap.wire.json_values import as_count, as_object, as_objects
from turntap.wire.types import Json, Message, Request, ToolCall

NO_TEMPLATE = (
    "The raw channel needs the model's chat template, and the server does not give it out. "
    "Name a Jinja file or tokenizer_config.json with --template."
)

# Without a limit, /v1/completions stops after 16 tokens. SGLang refuses one that overruns the context.
_OUTPUT_IF_CONTEXT_UNKNOWN, _MAX_OUTPUT, _MIN_OUTPUT = 1024, 4096, 64
_BYTES_PER_TOKEN = 2.5  # on the low side, for JSON
_CHAT_ONLY = frozenset(
    {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"}
    | {"max_completion_tokens", "logprobs", "top_logprobs", "chat_template_kwargs", "reasoning_effort"}
)


def hash_template(template: ChatTemplate) -> str:
    return hashlib.sha256(template.choose_source(True).encode(errors="replace")).hexdigest()[:12]


def render_prompt(template: ChatTemplate, chat: Json, tools: list[Json], lost: list[str]) -> str:
    """Render a chat completion's body, and add to `lost` what the prompt cannot carry."""
    entries = as_objects(chat.get("messages"))
    parsed = read_chat_messages(entries)
    messages = list(map(_normalise_message, entries, parsed))
    if any(message.images for message in parsed):
        lost.append("images")
    if "eos_token" in template.choose_source(bool(tools)) and "eos_token" not in template.tokens:
        lost.append("the template's eos_token")
    variables = _pick(chat, "reasoning_effort") | as_object(chat.get("chat_template_kwargs"))
    try:
        prompt = template.render(messages, tools, variables)
    except TemplateError as error:
        raise ChannelError(f"The chat template {error}. Give another with --template.") from None
    try:
        ignores_tools = bool(tools) and template.render(messages, [], variables) == prompt
    except TemplateError:
        ignores_tools = False
    if ignores_tools:
        raise ChannelError(
            "The chat template ignores tools, so the model would never see them. "
            "Give one that renders them with --template, or use the text channel."
        )
    return prompt


def completions_body(chat: Json, prompt: str, max_tokens: int, template_source: str) -> Json:
    """Return a body for /v1/completions, with the sampling settings of `chat`."""
    body = {key: value for key, value in chat.items() if key not in _CHAT_ONLY}
    if chat.get("logprobs"):
        body["logprobs"] = as_count(chat.get("top_logprobs")) or 1
    return body | {
        "prompt": prompt,
        "max_tokens": max_tokens,
        # A call's markers may be special tokens. vLLM and SGLang read the first two, and llama.cpp the last.
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
        "preserved_tokens": [each for each in markers.OPENERS + markers.CLOSERS if each in template_source],
    }


def generate_body(chat: Json, prompt: str, original: Request, lost: list[str]) -> Json:
    """Return a body for Ollama's /api/generate. Options that it carries after all are taken out of `lost`."""
    body = _pick(chat, "model", "stream", "logprobs", "top_logprobs")
    body.setdefault("stream", False)
    if APIS[original.api].ollama_native:
        lost[:] = [name for name in lost if not name.startswith("options.")]
        body |= _pick(original.body, "options", "format", "keep_alive")
    else:
        given = chat | {"max_tokens": original.max_tokens}
        options = {name: given[key] for name, key in OLLAMA_OPTIONS.items() if given.get(key) is not None}
        if type(options.get("stop")) is str:
            options["stop"] = [options["stop"]]
        if schema := answer_schema(chat):
            body["format"] = schema
        body["options"] = options
    return body | {"prompt": prompt, "raw": True}


def estimate_output_room(prompt: str, stack: StackInfo | None) -> int:
    """Return a `max_tokens` that fits in the context after this prompt."""
    if not (stack and stack.context_size):
        return _OUTPUT_IF_CONTEXT_UNKNOWN
    room = stack.context_size - int(len(prompt.encode(errors="replace")) / _BYTES_PER_TOKEN)
    return max(_MIN_OUTPUT, min(_MAX_OUTPUT, room))


def _pick(body: Json, *keys: str) -> Json:
    return {key: body[key] for key in keys if key in body}


def _normalise_message(entry: Json, message: Message) -> Json:
    """Return a message as templates expect it: text for content, objects for arguments, and no null."""
    normal = {key: value for key, value in entry.items() if value not in (None, [])}
    normal.update(role=message.role, content=message.text)
    if message.reasoning:
        normal["reasoning_content"] = message.reasoning
    if message.calls:
        normal["tool_calls"] = list(map(_normalise_call, message.calls))
    return normal


def _normalise_call(call: ToolCall) -> Json:
    arguments = call.raw if call.arguments is None else call.arguments
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
