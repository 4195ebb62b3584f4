"""Findings that the model did not see the whole request. They take a turn out of the rates.

Without the model's tokenizer there is no exact count, but there is a floor: a word takes at least one token.
"""

import orjson

from turntap.classify.turn.answer import Answer
from turntap.classify.verdict import Blame, Finding, FindingCode, Outcome
from turntap.wire.dialects import split_thinking
from turntap.wire.neutral import Api, Message, Request, Tool
from turntap.wire.tools import read_tools
from turntap.wire.values import as_object, as_objects, as_text

_CHARACTERS_PER_TOKEN = 5  # real text has about 4; at fewer than this, words are not worth counting
# The tokens that the tersest templates spend on markers and punctuation.
_PER_MESSAGE, _PER_TOOL_LIST, _PER_TOOL, _PER_PARAMETER = 3, 16, 10, 4
_WIDE_TOOLS_MARGIN = 150
_WIDE_PROMPT_MARGIN = 300
_SMALLEST_WINDOW = 1000


def tools_dropped(answer: Answer) -> Finding | None:
    sent, stack = answer.sent, answer.stack
    if not answer.tools_in_field or answer.channel == "hint":
        return None
    if stack.name == "sglang" and sent.api is Api.OLLAMA_CHAT:  # 1.0
        return Finding(FindingCode.TOOLS_DROPPED, Blame.STACK, "SGLang's /api/chat ignores `tools`.")
    if stack.takes_tools or _shows_tools(answer):
        return None
    if stack.takes_tools is False:
        evidence = f"The chat template does not take tools. {stack.takes_tools_evidence or ''}"
        return Finding(FindingCode.TOOLS_DROPPED, Blame.STACK, evidence.strip())
    return _too_few_for_tools(answer)


def _shows_tools(answer: Answer) -> bool:
    """Whether the output has what only the tools, or a grammar made from them, can have given it."""
    sent = answer.sent
    if answer.outcome is Outcome.NATIVE_CALL or (answer.calls and sent.tool_choice == "required"):
        return True
    if answer.outcome is Outcome.MALFORMED_CALL:
        names = {tool.name for tool in sent.tools if tool.name in answer.reply.text}
    else:
        names = {call.name for call in answer.calls}
        names = names and names.intersection(tool.name for tool in sent.tools)
    return any(not any(_mentions(message, name) for message in sent.messages) for name in names)


def _mentions(message: Message, name: str) -> bool:
    return name in message.text or any(call.name == name for call in message.calls)


def _too_few_for_tools(answer: Answer) -> Finding | None:
    sent, counted = answer.sent, answer.reply.prompt_tokens
    # Ollama refuses tools that it cannot render, so there a low count means something else.
    if not counted or answer.stack.name == "ollama" or sent.previous_response_id:
        return None
    characters = _characters(sent)
    listed = len(orjson.dumps(sent.body.get("tools") or sent.body.get("functions")))
    if counted >= (characters + listed) / _CHARACTERS_PER_TOKEN + _PER_TOOL_LIST:
        return None
    if any(message.images for message in sent.messages) or not _is_credible(answer):
        return None
    for_messages, for_tools = _PER_MESSAGE + sum(map(_message_floor, sent.messages)), _tools_floor(sent)
    missing = for_messages + for_tools - counted
    margin = max(_WIDE_TOOLS_MARGIN, for_tools // 2) if answer.stack.name == "unknown" else 1
    if counted < for_messages or missing < margin:
        return None
    evidence = (
        f"The server counted {counted:,} prompt tokens. That fits the messages alone (at least "
        f"{for_messages:,}), and the tools need at least {for_tools:,} more."
    )
    return Finding(FindingCode.TOOLS_DROPPED, Blame.STACK, evidence, guess=True)


def prompt_truncated(answer: Answer) -> Finding | None:
    sent, counted = answer.sent, answer.reply.prompt_tokens
    if not counted or _characters(sent) <= max(counted * _CHARACTERS_PER_TOKEN, _WIDE_PROMPT_MARGIN):
        return None
    floors = [_message_floor(message) for message in sent.messages]
    needed = sum(floors)
    if needed - counted < max(_WIDE_PROMPT_MARGIN, needed // 5) or not _is_credible(answer):
        return None
    # A server cuts to its window, or drops whole messages but keeps the last, the system's and the tools.
    # A count below that is made up, or leaves out what was cached.
    system = sum(
        floor for floor, message in zip(floors, sent.messages, strict=True) if message.role == "system"
    )
    kept = floors[-1] + system + _tools_floor(sent)
    if counted < (_SMALLEST_WINDOW if answer.stack.name == "unknown" else min(kept, _SMALLEST_WINDOW // 4)):
        return None
    asked = sent.body.get("truncate_prompt_tokens") or sent.body.get("truncation") == "auto"
    evidence = f"The server counted {counted:,} prompt tokens, and the messages need at least {needed:,}."
    return Finding(
        FindingCode.PROMPT_TRUNCATED, Blame.HARNESS if asked else Blame.STACK, evidence, guess=True
    )


def _is_credible(answer: Answer) -> bool:
    """Test doubles and gateways make up their usage: round numbers, or too few for the output."""
    prompt, output = answer.reply.prompt_tokens or 0, answer.reply.output_tokens or 0
    if answer.stack.name == "unknown" and prompt % 5 == output % 5 == 0:
        return False
    return output > 0 and output >= len(answer.reply.text.split()) * 0.8


def _characters(request: Request) -> int:
    return sum([len(message.text) for message in request.messages])


def _text_floor(text: str) -> int:
    wide = 0 if text.isascii() else (len(text.encode()) - len(text)) // 6  # scripts without spaces
    return max(len(text.split()), wide)


def _message_floor(message: Message) -> int:
    """Templates may leave out earlier thinking and calls."""
    text = split_thinking(message.text)[1] if message.role == "assistant" else message.text
    return _PER_MESSAGE + _text_floor(text)


def _tools_floor(request: Request) -> int:
    """Only for what every template renders: plain functions, to their first level, or the chosen one."""
    definitions = as_objects(request.body.get("tools") or request.body.get("functions"))
    plain = [d for d in definitions if d.get("type", "function") == "function" and not d.get("defer_loading")]
    floors = [_tool_floor(tool) for tool in read_tools(plain) if request.chosen_tool in (None, tool.name)]
    return _PER_TOOL_LIST + sum(floors) if floors else 0


def _tool_floor(tool: Tool) -> int:
    parameters = as_object(tool.parameters.get("properties")).values()
    described = sum(_text_floor(as_text(as_object(inner).get("description"))) for inner in parameters)
    return _PER_TOOL + _text_floor(tool.description) + _PER_PARAMETER * len(parameters) + described
