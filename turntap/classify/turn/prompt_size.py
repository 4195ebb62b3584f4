"""Sizes the prompt that a request should give, once for all the rules that compare it with the server's count."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from turntap.classify.token_estimate import encode_tool, estimate_encoded_tools, measure_messages
from turntap.wire.apis import APIS
from turntap.wire.json_values import as_count, as_object
from turntap.wire.types import Request, Tool


@dataclass(slots=True)
class PromptSize:
    """Estimated tokens, by part. The *latest* messages are the model's last reply and all that follows it."""

    tools: int
    earlier: int
    latest: int
    latest_from: int  # the position of that reply, or the number of messages if there is none
    characters: int  # of all the messages
    earlier_characters: int
    encoded_tools: list[bytes]  # each of the request's, kept so that no rule serialises them again

    @property
    def total(self) -> int:
        return self.tools + self.earlier + self.latest


def measure_prompt(sent: Request) -> PromptSize:
    messages = sent.messages
    replies = (at for at in reversed(range(len(messages))) if messages[at].role == "assistant")
    start = next(replies, len(messages))
    earlier, latest = measure_messages(messages[:start]), measure_messages(messages[start:])
    characters = earlier.characters + latest.characters
    tools, encoded = sent.memo.reuse("tool sizes", sent.tools, lambda: _measure_tools(sent.tools))
    return PromptSize(tools, earlier.tokens, latest.tokens, start, characters, earlier.characters, encoded)


def _measure_tools(tools: Sequence[Tool]) -> tuple[int, list[bytes]]:
    # Copies, since orjson leaves up to eight times the room that is needed, and these may be kept.
    encoded = [memoryview(encode_tool(tool)).tobytes() for tool in tools]
    return estimate_encoded_tools(tuple(compress(encoded, [not tool.deferred for tool in tools]))), encoded


def requested_context(sent: Request) -> int | None:
    """Return the context size that the request sets, on the one API that can."""
    return _num_ctx(sent) if APIS[sent.api].ollama_native else None


def ignored_context(sent: Request) -> int | None:
    """Return a context size that the request tries to set, on an API that has no such field."""
    return None if APIS[sent.api].ollama_native else _num_ctx(sent) or as_count(sent.body.get("num_ctx"))


def _num_ctx(sent: Request) -> int | None:
    return as_count(as_object(sent.body.get("options")).get("num_ctx")) or None
