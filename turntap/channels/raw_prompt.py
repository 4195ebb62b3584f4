"""The `raw` channel: the model's template is rendered here, and the server only continues the text."""

import hashlib

from turntap.channels.allowed_calls import AllowedCalls
from turntap.channels.errors import ChannelError
from turntap.channels.history import insert_instructions
from turntap.channels.options import RewriteOptions
from turntap.wire.apis.content import read_chat_messages
from turntap.wire.dialects import markers
from turntap.wire.json_values import as_count, as_object, as_objects
from turntap.wire.types import Api, Json, Message, Request
from turntap.wire.writers.conversation import chat_tool
from turntap.wire.writers.template import ChatTemplate, TemplateError
from turntap.wire.writers.translation import OLLAMA_OPTIONS, Translation, answer_schema

NO_TEMPLATE = (
    "The raw channel needs the model's chat template, and the server does not give it out. "
    "Name a Jinja file or tokenizer_config.json with --template."
)

# Without a limit, /v1/completions stops after 16 tokens. SGLang refuses one that overruns the context.
_OUTPUT_IF_CONTEXT_UNKNOWN, _MOST_OUTPUT, _LEAST_OUTPUT = 1024, 4096, 64
_BYTES_PER_TOKEN = 2.5  # on the low side, for JSON
_CHAT_ONLY = frozenset(
    {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"}
    | {"max_completion_tokens", "logprobs", "top_logprobs", "chat_template_kwargs", "reasoning_effort"}
)
_SAME_IN_GENERATE = ("model", "stream", "logprobs", "top_logprobs")


def as_prompt(
    request: Request, chat: Translation, allowed: AllowedCalls, options: RewriteOptions
) -> tuple[Api, Json]:
    if options.template is None:
        raise ChannelError(NO_TEMPLATE)
    prompt = _render(options.template, chat, allowed, allowed.rules(options.wording))
    # Ollama 0.24 wraps a prompt sent to /v1/completions in its own template again.
    if options.stack and options.stack.name == "ollama":
        return Api.OLLAMA_GENERATE, _generate(request, chat) | {"prompt": prompt, "raw": True}
    body = {key: value for key, value in chat.body.items() if key not in _CHAT_ONLY}
    if chat.body.get("logprobs"):
        body["logprobs"] = as_count(chat.body.get("top_logprobs")) or 1
    source = options.template.source_for(bool(allowed.tools))
    return Api.COMPLETIONS, body | {
        "prompt": prompt,
        "max_tokens": request.max_tokens or _room_after(prompt, options),
        # A call's markers may be special tokens. vLLM and SGLang read the first two, and llama.cpp the last.
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
        "preserved_tokens": [marker for marker in markers.OPENERS + markers.CLOSERS if marker in source],
    }


def template_hash(template: ChatTemplate) -> str:
    return hashlib.sha256(template.source_for(True).encode(errors="replace")).hexdigest()[:12]


def _render(template: ChatTemplate, chat: Translation, allowed: AllowedCalls, rules: str) -> str:
    entries = insert_instructions(as_objects(chat.body.get("messages")), rules)
    read = read_chat_messages(entries)
    messages = list(map(_for_template, entries, read))
    if any(message.images for message in read):
        chat.lost.append("images")
    if "eos_token" in template.source_for(bool(allowed.tools)) and "eos_token" not in template.tokens:
        chat.lost.append("the template's eos_token")
    effort = {key: chat.body[key] for key in ("reasoning_effort",) if key in chat.body}
    variables = effort | as_object(chat.body.get("chat_template_kwargs"))
    tools = list(map(chat_tool, allowed.tools))
    try:
        prompt = template.render(messages, tools, variables)
    except TemplateError as error:
        raise ChannelError(f"The chat template {error}. Give another with --template.") from None
    if tools and _is_same_without_tools(template, prompt, messages, variables):
        raise ChannelError(
            "The chat template ignores tools, so the model would never see them. "
            "Give one that renders them with --template, or use the text channel."
        )
    return prompt


def _is_same_without_tools(
    template: ChatTemplate, prompt: str, messages: list[Json], variables: Json
) -> bool:
    try:
        return template.render(messages, [], variables) == prompt
    except TemplateError:
        return False


def _for_template(entry: Json, message: Message) -> Json:
    """Templates expect text for content, objects for arguments, and no key that is null."""
    shown = {key: value for key, value in entry.items() if value not in (None, [])}
    shown.update(role=message.role, content=message.text)
    if message.reasoning:
        shown["reasoning_content"] = message.reasoning
    if message.calls:
        shown["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": call.raw if call.arguments is None else call.arguments,
                },
            }
            for call in message.calls
        ]
    return shown


def _room_after(prompt: str, options: RewriteOptions) -> int:
    if not (options.stack and options.stack.context_size):
        return _OUTPUT_IF_CONTEXT_UNKNOWN
    room = options.stack.context_size - int(len(prompt.encode(errors="replace")) / _BYTES_PER_TOKEN)
    return max(_LEAST_OUTPUT, min(_MOST_OUTPUT, room))


def _generate(request: Request, chat: Translation) -> Json:
    body = {key: chat.body[key] for key in _SAME_IN_GENERATE if key in chat.body}
    body.setdefault("stream", False)
    if request.api is Api.OLLAMA_CHAT:
        chat.lost[:] = [name for name in chat.lost if not name.startswith("options.")]
        return body | {
            key: request.body[key] for key in ("options", "format", "keep_alive") if key in request.body
        }
    given = chat.body | {"max_tokens": request.max_tokens}
    settings = {option: given[key] for option, key in OLLAMA_OPTIONS.items() if given.get(key) is not None}
    if type(settings.get("stop")) is str:
        settings["stop"] = [settings["stop"]]
    if schema := answer_schema(chat.body):
        body["format"] = schema
    return body | {"options": settings}
