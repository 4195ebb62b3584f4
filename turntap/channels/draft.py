"""A request that is being rewritten: its options, and the edits from which channels are built."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from turntap.channels.allowed_calls import AllowedCalls
from turntap.channels.envelope import build_envelope_schema
from turntap.channels.errors import ChannelError
from turntap.channels.history import flatten_history, insert_instructions, move_system_to_user
from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.stacks.registry import STACKS, has_built_in_parser
from turntap.wire.apis import APIS
from turntap.wire.apis.ollama import OLLAMA_OPTIONS
from turntap.wire.apis.request_fields import GRAMMAR_FIELDS, read_chat_messages
from turntap.wire.apis.translation import answer_schema, schema_format
from turntap.wire.chat_template import ChatTemplate, TemplateError
from turntap.wire.dialects import markers
from turntap.wire.exchange import Notes
from turntap.wire.json_values import as_count, as_object, as_objects
from turntap.wire.tools import chat_tool
from turntap.wire.types import Api, Json, Message, Request, Tool

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
NO_TEMPLATE = (
    "The raw channel needs the model's chat template, and the server does not give it out. "
    "Name a Jinja file or tokenizer_config.json with --template."
)

# Without a limit, /v1/completions stops after 16 tokens. SGLang refuses one that overruns the context.
_OUTPUT_IF_CONTEXT_UNKNOWN, _MAX_OUTPUT, _MIN_OUTPUT = 1024, 4096, 64
_BYTES_PER_TOKEN = 2.5  # on the low side, for JSON
_INNER_MARKERS = ("[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]", "<think>", "</think>")
_MARKERS = tuple(dict.fromkeys([*markers.OPENERS, *markers.CLOSERS, *_INNER_MARKERS]))
_MAX_STOPS = 4  # as OpenAI's API has it
_CHAT_ONLY = {"messages", "max_completion_tokens", "logprobs", "top_logprobs", *_TOOL_FIELDS}
_CHAT_ONLY |= {"chat_template_kwargs", "reasoning_effort"}


@dataclass
class RewriteOptions:
    """What else to change in a request, and what a channel may need to know."""

    model: str | None = None  # None: as the request has it
    stream: bool | None = None  # None: as the request has it
    wording: Wording = field(default_factory=Wording)
    template: ChatTemplate | None = None
    to_chat: bool = False  # translate any API to chat completions, on `native` too
    tools: Sequence[Tool] = ()  # for a request with no `tools` field, on any channel but `native`
    stack: StackInfo | None = None  # the look-up: it decides the wording, its place, and the route of `raw`
    accept_quoted: bool = False  # hand over a call in mid-sentence, or in a code fence with prose around it
    one_call: bool = False  # with the tools in the prompt, stop the model before it begins a second call
    untagged: bool = False  # ask for calls with no tag, whatever the look-up says
    system_in_user: bool = False  # put the system prompt into the first user message, whatever it says
    prompt_messages: Sequence[Json] | None = (
        None  # for `bfcl-prompt`: the conversation, with its tools as text
    )


@dataclass
class RequestDraft:
    """The request that will be sent. It starts in chat completions, or in Ollama's chat if the client used that."""

    original: Request
    options: RewriteOptions
    tools: Sequence[Tool]
    allowed: AllowedCalls
    api: Api
    body: Json  # a shallow copy: replace its values, and never edit them
    lost: list[str]  # what the original said and `body` cannot
    notes: Notes  # stored with the exchange

    def fill_tools_field(self) -> None:
        """Put the tools of --tools in the `tools` field, if the request brought none of its own."""
        if self.tools is self.options.tools:
            self.body["tools"] = list(map(chat_tool, self.tools))

    def add_instructions(self, wording: Wording | None = None) -> None:
        """Describe the tools, and how to call them, in the system prompt, and put that where it will be rendered."""
        options = self.options
        instructions = self.allowed.instructions(wording or options.wording)
        messages = insert_instructions(as_objects(self.body.get("messages")), instructions)
        if options.system_in_user or (options.stack and options.stack.drops_system):
            messages = move_system_to_user(messages)
        self.body["messages"] = messages

    def move_tools_to_prompt(self) -> None:
        """Leave the server nothing to do with tools: they, and earlier calls and results, become text."""
        for key in _TOOL_FIELDS:
            self.body.pop(key, None)
        wording, stack = self.options.wording, self.options.stack
        if self.allowed.enveloped:
            wording = wording.for_envelope()
        elif self.options.untagged or (stack and has_built_in_parser(stack)):
            wording = wording.without_call_tags()
        self.notes["wording"] = wording.hash
        self.body["messages"] = flatten_history(as_objects(self.body.get("messages")), wording, self.allowed)
        self.add_instructions(wording)
        if self.options.one_call and self.allowed.tools and not self.allowed.enveloped:
            self._stop_before_second_call(wording)

    def replace_messages(self, messages: Sequence[Json]) -> None:
        """Send these messages, which already hold the tools, in place of the request's."""
        for key in _TOOL_FIELDS:
            self.body.pop(key, None)
        self.body["messages"] = list(messages)
        self.notes.pop("wording", None)

    def _stop_before_second_call(self, wording: Wording) -> None:
        """A small model writes all of a task's calls at once, and makes up the results that the later ones need."""
        if markers.BETWEEN_CALLS not in f"{wording.calls}\n{wording.calls}":
            return
        stack, stop = self.options.stack, [*self.original.stop, markers.BETWEEN_CALLS]
        if len(stop) > _MAX_STOPS or (stack and stack.has_own_stops):
            return
        if APIS[self.api].ollama_native:
            self.body["options"] = as_object(self.body.get("options")) | {"stop": stop}
        else:
            self.body["stop"] = stop

    def constrain_reply(self) -> None:
        """Hold the reply to the envelope's schema, unless no tool may be called now."""
        if not self.allowed.enveloped:
            return
        for key in GRAMMAR_FIELDS:
            if self.body.pop(key, None):
                self.lost.append(key)
        schema = build_envelope_schema(self.allowed, answer_schema(self.body), self.lost)
        if APIS[self.api].ollama_native:
            self.body["format"] = schema
        else:
            self.body["response_format"] = schema_format(schema, "reply")

    def render_template(self) -> None:
        """Replace the conversation with the prompt that the model's chat template makes of it."""
        template, stack, wording = self.options.template, self.options.stack, self.options.wording
        if template is None:
            raise ChannelError(NO_TEMPLATE)
        digest = hashlib.sha256(template.choose_source(has_tools=True).encode(errors="replace"))
        self.notes = {"template": digest.hexdigest()[:12]}
        rules = self.allowed.rules(wording)
        if rules:
            self.notes["wording"] = wording.hash
        source = template.choose_source(bool(self.allowed.tools))
        entries = insert_instructions(as_objects(self.body.get("messages")), rules)
        messages = read_chat_messages(entries)
        if any(message.images for message in messages):
            self.lost.append("images")
        if "eos_token" in source and "eos_token" not in template.tokens:
            self.lost.append("the template's eos_token")
        prompt = self._render_prompt(template, list(map(_normalise_message, entries, messages)))
        self.api = STACKS[stack.name].raw_prompt_api if stack and stack.name in STACKS else Api.COMPLETIONS
        native = APIS[self.api].ollama_native
        self.body = self._ollama_generate_body(prompt) if native else self._completions_body(prompt, source)

    def _render_prompt(self, template: ChatTemplate, messages: list[Json]) -> str:
        tools = list(map(chat_tool, self.allowed.tools))
        variables = _pick(self.body, "reasoning_effort") | as_object(self.body.get("chat_template_kwargs"))
        try:
            prompt = template.render(messages, tools, variables)
        except TemplateError as error:
            raise ChannelError(f"The chat template {error}. Give another with --template.") from None
        with suppress(TemplateError):  # a template that fails without tools does not ignore them
            if tools and template.render(messages, [], variables) == prompt:
                raise ChannelError(
                    "The chat template ignores tools, so the model would never see them. "
                    "Give one that renders them with --template, or use the text channel."
                )
        return prompt

    def _completions_body(self, prompt: str, source: str) -> Json:
        """Return a body for /v1/completions, with the same sampling settings. `source` is the template's."""
        body = {key: value for key, value in self.body.items() if key not in _CHAT_ONLY}
        if self.body.get("logprobs"):
            body["logprobs"] = as_count(self.body.get("top_logprobs")) or 1
        return body | {
            "prompt": prompt,
            "max_tokens": self.original.max_tokens or _estimate_output_room(prompt, self.options.stack),
            # A call's markers may be special tokens. vLLM and SGLang read the first two, and llama.cpp the last.
            "skip_special_tokens": False,
            "spaces_between_special_tokens": False,
            "preserved_tokens": [each for each in _MARKERS if each in source],
        }

    def _ollama_generate_body(self, prompt: str) -> Json:
        """Return a body for /api/generate. Options that it carries after all are taken out of `lost`."""
        body = _pick(self.body, "model", "stream", "logprobs", "top_logprobs")
        body.setdefault("stream", False)
        if APIS[self.original.api].ollama_native:
            self.lost[:] = [name for name in self.lost if not name.startswith("options.")]
            body |= _pick(self.original.body, "options", "format", "keep_alive")
        else:
            given = self.body | {"max_tokens": self.original.max_tokens}
            options = {name: given[key] for name, key in OLLAMA_OPTIONS.items() if given.get(key) is not None}
            if type(options.get("stop")) is str:
                options["stop"] = [options["stop"]]
            if schema := answer_schema(self.body):
                body["format"] = schema
            body["options"] = options
        return body | {"prompt": prompt, "raw": True}


def _estimate_output_room(prompt: str, stack: StackInfo | None) -> int:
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
    calls = []
    for call in message.calls:
        function = {"name": call.name, "arguments": call.raw if call.arguments is None else call.arguments}
        calls.append({"id": call.id, "type": "function", "function": function})
    return normal | {"tool_calls": calls} if calls else normal
