"""A request that is being rewritten, and the edits from which channels are built."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.channels import raw_prompt
from turntap.channels.allowed_calls import AllowedCalls
from turntap.channels.envelope import build_envelope_schema
from turntap.channels.errors import ChannelError
from turntap.channels.history import flatten_history, insert_instructions
from turntap.channels.options import RewriteOptions
from turntap.stacks.registry import STACKS
from turntap.wire.apis import APIS
from turntap.wire.apis.translation import answer_schema, schema_format
from turntap.wire.exchange import Notes
from turntap.wire.json_values import as_objects
from turntap.wire.tools import chat_tool
from turntap.wire.types import Api, Json, Request, Tool

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
_OTHER_GRAMMARS = (
    *("grammar", "json_schema", "regex", "ebnf", "structured_outputs"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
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

    def add_instructions(self) -> None:
        """Describe the tools, and how to call them, in the system prompt."""
        instructions = self.allowed.instructions(self.options.wording)
        self.body["messages"] = insert_instructions(as_objects(self.body.get("messages")), instructions)

    def move_tools_to_prompt(self) -> None:
        """Leave the server nothing to do with tools: they, and earlier calls and results, become text."""
        for key in _TOOL_FIELDS:
            self.body.pop(key, None)
        messages = as_objects(self.body.get("messages"))
        self.body["messages"] = flatten_history(messages, self.options.wording, self.allowed)
        self.add_instructions()

    def constrain_reply(self) -> None:
        """Hold the reply to the envelope's schema, unless no tool may be called now."""
        if not self.allowed.enveloped:
            return
        for key in _OTHER_GRAMMARS:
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
            raise ChannelError(raw_prompt.NO_TEMPLATE)
        self.notes = {"template": raw_prompt.hash_template(template)}
        rules = self.allowed.rules(wording)
        if rules:
            self.notes["wording"] = wording.hash
        chat = self.body | {"messages": insert_instructions(as_objects(self.body.get("messages")), rules)}
        tools = list(map(chat_tool, self.allowed.tools))
        prompt = raw_prompt.render_prompt(template, chat, tools, self.lost)
        self.api = STACKS[stack.name].raw_prompt_api if stack and stack.name in STACKS else Api.COMPLETIONS
        if APIS[self.api].ollama_native:
            self.body = raw_prompt.generate_body(chat, prompt, self.original, self.lost)
        else:
            max_tokens = self.original.max_tokens or raw_prompt.estimate_output_room(prompt, stack)
            source = template.choose_source(bool(tools))
            self.body = raw_prompt.completions_body(chat, prompt, max_tokens, source)
