"""A model's Jinja chat template, rendered as transformers renders it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from turntap.wire.types import Json


class TemplateError(ValueError):
    """The message completes "The chat template ..."."""


@dataclass(frozen=True)
class ChatTemplate:
    source: str
    tool_source: str | None = None  # the template named `tool_use`, for requests with tools
    tokens: Mapping[str, str] = field(default_factory=dict)  # bos_token, eos_token and the like
    adds_bos: bool | None = None  # whether the server's tokenizer puts BOS before a prompt, where known

    def source_for(self, has_tools: bool) -> str:
        return self.tool_source if has_tools and self.tool_source else self.source

    def check(self) -> None:
        from turntap.wire.writers.sandbox import compiled

        compiled(self.source)
        compiled(self.source_for(has_tools=True))

    def render(self, messages: list[Json], tools: list[Json], variables: Json) -> str:
        """The prompt for the model's next turn, less a BOS that the server will add."""
        from turntap.wire.writers.sandbox import render

        source = self.source_for(bool(tools))
        given = {"messages": messages, "tools": tools or None, "documents": None}
        prompt = render(source, {**self.tokens, "add_generation_prompt": True, **variables, **given})
        # ChatML models may name <|im_start|> as their BOS, and then no server adds it.
        adds_bos = "bos_token" in source if self.adds_bos is None else self.adds_bos
        return prompt.removeprefix(self.tokens.get("bos_token", "")) if adds_bos else prompt
