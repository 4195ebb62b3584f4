"""Sizes text, messages, tools and requests in tokens, without the model's tokenizer.

A *floor* is a count that no common tokenizer and template go below: findings rest on it. An *estimate* is the
likely count, and may be a quarter off: it is for sizes that are shown or suggested.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import orjson

from turntap.wire.dialects.reader import split_thinking
from turntap.wire.json_values import as_object, as_text
from turntap.wire.memo import NO_MEMO, Memo
from turntap.wire.types import Message, Request, Tool, ToolCall

# What the tersest templates spend on markers and punctuation, and what a usual one does.
_MESSAGE_FLOOR, _TOOL_LIST_FLOOR, _TOOL_FLOOR, _PARAMETER_FLOOR = 3, 16, 10, 4
_PER_MESSAGE, _PER_CALL, _PER_TOOL_LIST, _PER_TOOL = 5, 14, 80, 22
_SAMPLES, _SAMPLE_LENGTH = 16, 192
# Such as <|im_start|>, of which a raw prompt has many.
_SPECIAL_TOKEN = re.compile(r"<[\w|/\uff5c\u2581]{2,40}>")

# One bit for each kind of byte. `_count_pieces` needs _MARK to be the bit above _LETTER, and no other such pair.
_LETTER, _MARK, _DIGIT, _IDEOGRAPH = 0x01, 0x02, 0x08, 0x20
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def _kind_of(byte: int) -> int:
    """Return the kind of the character that begins with this byte of UTF-8, or 0 for white space."""
    character = bytes([byte])
    if character.isalpha() or 0xC3 <= byte <= 0xE1:
        return _LETTER
    if 0xE3 <= byte <= 0xED:  # Chinese, Japanese and Korean
        return _IDEOGRAPH
    return _DIGIT if character.isdigit() else 0 if character.isspace() else _MARK


_KINDS = bytes(map(_kind_of, range(256)))
_CASES = bytes(b"aA "[0 if bytes([b]).islower() else 1 if bytes([b]).isupper() else 2] for b in range(256))


def _count_pieces(kinds: bytes) -> int:
    """Count the runs of letters, of digits and of marks, which tokenizers split apart before they merge anything.

    A lone mark may join the word after it. The bytes are read as one integer, which is quicker than a regex.
    """
    bits = int.from_bytes(kinds, "little")
    starts = bits ^ (bits & (bits << 8))
    return (starts ^ (starts & (starts << 7))).bit_count()


def _read_kinds(encoded: bytes) -> bytes:
    """Return the kind of each character. It is three times as quick where no byte has to be left out."""
    return encoded.translate(_KINDS, b"" if encoded.isascii() else _CONTINUATION_BYTES)


class _Floor(NamedTuple):
    """The counts that give a floor. Those of two lines add up."""

    pieces: int = 0
    ideographs: int = 0

    def add(self, text: str) -> "_Floor":
        kinds = _read_kinds(text.encode(errors="replace"))
        ideographs = 0 if text.isascii() else kinds.count(_IDEOGRAPH)
        return _Floor(self.pieces + _count_pieces(kinds), self.ideographs + ideographs)

    @property
    def tokens(self) -> int:
        return self.pieces + self.ideographs // 4


def text_floor(text: str) -> int:
    return _Floor().add(text).tokens


def estimate_text(text: str) -> int:
    """Estimate a text's tokens. A long one is judged by samples, so its length adds no cost."""
    if not text:
        return 0
    sample = _take_samples(text)
    encoded = sample.encode(errors="replace")
    kinds = _read_kinds(encoded)
    pieces, ideographs = _count_pieces(kinds), kinds.count(_IDEOGRAPH)
    extra_bytes = len(encoded) - len(sample) - 2 * ideographs  # of accents, other alphabets and symbols
    tokens = (  # Fitted to Granite's and SmolLM2's tokenizers. A long run of one mark takes few tokens.
        0.75 * pieces
        + 0.06 * kinds.count(_LETTER)
        + 0.50 * kinds.count(_DIGIT)
        + 0.90 * ideographs
        + 0.22 * min(kinds.count(_MARK), 8 * pieces)
        + 0.45 * min(extra_bytes, 8 * pieces)
        + 0.90 * min(encoded.count(b"\n"), pieces)
        + 1.80 * encoded.translate(_CASES).count(b"aA")  # as in camelCase, and all through base64
    )
    return round(tokens * len(text) / len(sample))


def _take_samples(text: str) -> str:
    if len(text) <= _SAMPLES * _SAMPLE_LENGTH:
        return text
    stride = len(text) // _SAMPLES
    starts = range((stride - _SAMPLE_LENGTH) // 2, stride * _SAMPLES, stride)
    return "".join([text[start : start + _SAMPLE_LENGTH] for start in starts])


def _prose_of(message: Message) -> str:
    """Return the part of a message that every template keeps: some leave out earlier thinking and calls."""
    return split_thinking(message.text)[1] if message.role == "assistant" and message.text else message.text


def _add_prose(floor: _Floor, messages: Sequence[Message]) -> _Floor:
    return floor.add(_SPECIAL_TOKEN.sub("x", "\n".join(map(_prose_of, messages))))


def messages_floor(messages: Sequence[Message], memo: Memo = NO_MEMO) -> int:
    """Return the floor for these messages. Give a request's `memo` with its whole history."""
    return _MESSAGE_FLOOR * len(messages) + memo.fold(_add_prose, _Floor(), messages).tokens


def prompt_floor(prompt: str) -> int:
    """As `text_floor`, for a rendered prompt, in which each marker is one token."""
    return text_floor(_SPECIAL_TOKEN.sub("x", prompt))


def estimate_prompt(prompt: str) -> int:
    return estimate_text(_SPECIAL_TOKEN.sub(" x ", prompt))


def is_always_rendered(tool: Tool) -> bool:
    """Return whether every stack that takes tools puts this one into the prompt."""
    return tool.kind == "function" and not (tool.namespace or tool.deferred or tool.in_history)


def tools_floor(request: Request) -> int:
    """Count only what every template renders: plain functions, to their first level, or the chosen one."""
    tools = [tool for tool in request.tools if request.chosen_tool in (None, tool.name)]
    return request.memo.reuse("tools floor", tools, lambda: _functions_floor(tools))


def _functions_floor(tools: Sequence[Tool]) -> int:
    texts, tokens = [], _TOOL_LIST_FLOOR
    for tool in tools:
        if is_always_rendered(tool):
            parameters = as_object(tool.parameters.get("properties")).values()
            texts += [tool.description, *(as_text(as_object(each).get("description")) for each in parameters)]
            tokens += _TOOL_FLOOR + _PARAMETER_FLOOR * len(parameters)
    return tokens + text_floor("\n".join(texts)) if texts else 0


class MessagesSize(NamedTuple):
    characters: int
    tokens: int  # an estimate


def measure_messages(messages: Sequence[Message]) -> MessagesSize:
    """Size these messages with their calls. Images and the `reasoning` field are left out."""
    calls = [_call_text(call) for message in messages if message.calls for call in message.calls]
    text = "".join([message.text for message in messages] + calls)
    return MessagesSize(
        len(text), estimate_text(text) + _PER_MESSAGE * len(messages) + _PER_CALL * len(calls)
    )


def estimate_messages(messages: Sequence[Message]) -> int:
    return measure_messages(messages).tokens


def encode_tool(tool: Tool) -> bytes:
    """Return what a template shows of a tool, with its keys in their order. A `cache_control` is not part of it."""
    return _as_json((tool.name, tool.description, tool.parameters))


def estimate_tools(tools: Iterable[Tool]) -> int:
    """Estimate these tools as JSON, which is how most templates show them."""
    tokens = estimate_tool_list(tools)
    return tokens and tokens - _PER_TOOL_LIST


def estimate_tool_list(tools: Iterable[Tool]) -> int:
    """As `estimate_tools`, with the words in which a template introduces them."""
    return estimate_encoded_tools(tuple(encode_tool(tool) for tool in tools if not tool.deferred))


@lru_cache(maxsize=4)  # an agent sends the same tools in every turn
def estimate_encoded_tools(encoded: tuple[bytes, ...]) -> int:
    if not encoded:
        return 0
    return estimate_text(f"[{b','.join(encoded).decode()}]") + _PER_TOOL * len(encoded) + _PER_TOOL_LIST


def estimate_request(request: Request) -> int:
    return estimate_messages(request.messages) + estimate_tool_list(request.tools)


def _call_text(call: ToolCall) -> str:
    return call.raw or _as_json(call.arguments).decode()


def _as_json(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # nested more deeply than it writes
        return b""
