"""Detects the findings that one exchange shows. Each detector is a function, listed in `DETECTORS` at the end."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import orjson

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.classify.turn.answer import Answer
from turntap.classify.verdict import ATTEMPTED_CALL, Finding, Outcome
from turntap.text import counted, one_line
from turntap.wire.apis import APIS
from turntap.wire.dialects.markers import find_leaked_marker
from turntap.wire.dialects.reader import split_thinking
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.tools import read_tools
from turntap.wire.types import Finish, Message, Request, Tool, ToolCall

# Without the model's tokenizer there is no exact count, but there is a floor: a word takes at least one token.
_CHARS_PER_TOKEN = 5  # real text has about 4; at fewer than this, words are not worth counting
# The tokens that the tersest templates spend on markers and punctuation.
_PER_MESSAGE, _PER_TOOL_LIST, _PER_TOOL, _PER_PARAMETER = 3, 16, 10, 4
_MIN_MISSING_TOOL_TOKENS = 150  # on an unknown stack
_MIN_MISSING_PROMPT_TOKENS = 300
_MIN_CONTEXT_SIZE = 1000
_MARKER_TOKENS = 5  # an empty answer costs its end token, and perhaps an empty thinking block
_CALL_TAIL = re.compile(r'\s*"(?:arguments|parameters)": ?\{')  # SGLang 1.0 streams this for an unknown tool


def _detect_tools_dropped(answer: Answer) -> Finding | None:
    stack = answer.stack
    # Where a channel leaves the tools in their field, it has put them into the prompt as well.
    if not answer.tools_in_field or answer.via_channel:
        return None
    if answer.profile and answer.sent.api in answer.profile.ignores_tools_on:
        return Finding.new(FindingCode.TOOLS_DROPPED, answer.profile.ignores_tools_on[answer.sent.api])
    if stack.takes_tools or _output_shows_tools(answer):
        return None
    if stack.takes_tools is False:
        evidence = f"The chat template does not take tools. {stack.takes_tools_evidence or ''}"
        return Finding.new(FindingCode.TOOLS_DROPPED, evidence.strip())
    if answer.profile and answer.profile.refuses_unusable_tools:  # there a low count means something else
        return None
    return _detect_too_few_tokens_for_tools(answer)


def _output_shows_tools(answer: Answer) -> bool:
    """Return whether the output has what only the tools, or a grammar made from them, can have given it."""
    sent = answer.sent
    if answer.outcome is Outcome.NATIVE_CALL or (answer.calls and sent.tool_choice == "required"):
        return True
    if answer.outcome is Outcome.MALFORMED_CALL:
        names = {tool.name for tool in sent.tools if tool.name in answer.reply.text}
    elif answer.calls:
        names = {call.name for call in answer.calls}.intersection(tool.name for tool in sent.tools)
    else:
        return False
    return not all(_is_mentioned(name, sent) for name in names)


def _is_mentioned(tool_name: str, request: Request) -> bool:
    called = (call.name for message in request.messages for call in message.calls)
    return tool_name in called or any(tool_name in message.text for message in request.messages)


def _detect_too_few_tokens_for_tools(answer: Answer) -> Finding | None:
    sent, tokens = answer.sent, answer.reply.prompt_tokens
    if not tokens or sent.previous_response_id:
        return None
    tool_characters = len(orjson.dumps(sent.body.get("tools") or sent.body.get("functions")))
    if tokens >= (_count_characters(sent) + tool_characters) / _CHARS_PER_TOKEN + _PER_TOOL_LIST:
        return None
    if any(message.images for message in sent.messages) or not _is_usage_credible(answer):
        return None
    messages_floor, tools_floor = _PER_MESSAGE + sum(map(_message_floor, sent.messages)), _tools_floor(sent)
    missing = messages_floor + tools_floor - tokens
    margin = max(_MIN_MISSING_TOOL_TOKENS, tools_floor // 2) if answer.stack.name == UNKNOWN_STACK else 1
    if tokens < messages_floor or missing < margin:
        return None
    evidence = (
        f"The server counted {tokens:,} prompt tokens. That fits the messages alone (at least "
        f"{messages_floor:,}), and the tools need at least {tools_floor:,} more."
    )
    return Finding.new(FindingCode.TOOLS_DROPPED, evidence, guess=True)


def _detect_prompt_truncated(answer: Answer) -> Finding | None:
    sent, tokens = answer.sent, answer.reply.prompt_tokens
    if not tokens or _count_characters(sent) <= max(tokens * _CHARS_PER_TOKEN, _MIN_MISSING_PROMPT_TOKENS):
        return None
    floors = [_message_floor(message) for message in sent.messages]
    needed = sum(floors)
    if needed - tokens < max(_MIN_MISSING_PROMPT_TOKENS, needed // 5) or not _is_usage_credible(answer):
        return None
    # A server cuts to its window, or drops whole messages but keeps the last, the system's and the tools.
    # A count below that is made up, or leaves out what was cached.
    min_tokens = _MIN_CONTEXT_SIZE
    if answer.stack.name != UNKNOWN_STACK:
        system = sum(_message_floor(message) for message in sent.messages if message.role == "system")
        min_tokens = min(floors[-1] + system + _tools_floor(sent), _MIN_CONTEXT_SIZE // 4)
    if tokens < min_tokens:
        return None
    was_requested = sent.body.get("truncate_prompt_tokens") or sent.body.get("truncation") == "auto"
    blame = Blame.HARNESS if was_requested else Blame.STACK
    evidence = f"The server counted {tokens:,} prompt tokens, and the messages need at least {needed:,}."
    return Finding.new(FindingCode.PROMPT_TRUNCATED, evidence, blame, guess=True)


def _is_usage_credible(answer: Answer) -> bool:
    """Rule out the usage that test doubles and gateways make up: round numbers, or too few for the output."""
    prompt, output = answer.reply.prompt_tokens or 0, answer.reply.output_tokens or 0
    if answer.stack.name == UNKNOWN_STACK and prompt % 5 == output % 5 == 0:
        return False
    return output > 0 and output >= len(answer.reply.text.split()) * 0.8


def _count_characters(request: Request) -> int:
    return sum([len(message.text) for message in request.messages])  # a list is faster than a generator


def _text_floor(text: str) -> int:
    unspaced = 0 if text.isascii() else (len(text.encode()) - len(text)) // 6  # scripts without spaces
    return max(len(text.split()), unspaced)


def _message_floor(message: Message) -> int:
    """Count only a message's prose: templates may leave out earlier thinking and calls."""
    prose = message.text
    if message.role == "assistant":
        _, prose = split_thinking(prose)
    return _PER_MESSAGE + _text_floor(prose)


def _tools_floor(request: Request) -> int:
    """Count only what every template renders: plain functions, to their first level, or the chosen one."""
    definitions = as_objects(request.body.get("tools") or request.body.get("functions"))
    plain = [d for d in definitions if d.get("type", "function") == "function" and not d.get("defer_loading")]
    floors = [_tool_floor(tool) for tool in read_tools(plain) if request.chosen_tool in (None, tool.name)]
    return _PER_TOOL_LIST + sum(floors) if floors else 0


def _tool_floor(tool: Tool) -> int:
    parameters = as_object(tool.parameters.get("properties")).values()
    descriptions = sum(_text_floor(as_text(as_object(schema).get("description"))) for schema in parameters)
    return _PER_TOOL + _text_floor(tool.description) + _PER_PARAMETER * len(parameters) + descriptions


def _detect_output_swallowed(answer: Answer) -> Finding | None:
    reply = answer.reply
    if answer.outcome is Outcome.NO_CALL and _CALL_TAIL.match(reply.text) and answer.tools_in_field:
        return Finding.new(FindingCode.OUTPUT_SWALLOWED, "The content is the second half of a call.")
    if answer.outcome is not Outcome.EMPTY or reply.other_choices or reply.finish is Finish.FILTERED:
        return None
    # No tokenizer spends more than one token on a byte.
    reasoning_tokens = reply.reasoning_tokens or len(reply.reasoning.encode())
    marker_tokens = 2 * _MARKER_TOKENS if reasoning_tokens else _MARKER_TOKENS
    if (reply.output_tokens or 0) <= reasoning_tokens + len(reply.text.encode()) + marker_tokens:
        return None
    returned = "only a little reasoning" if reasoning_tokens else "nothing"
    evidence = f"The server counted {reply.output_tokens:,} output tokens and returned {returned}."
    return Finding.new(FindingCode.OUTPUT_SWALLOWED, evidence)


def _detect_cut_by_max_tokens(answer: Answer) -> Finding | None:
    reply, limit = answer.reply, answer.sent.max_tokens
    if reply.finish is not Finish.LENGTH:
        if not _is_cut_silently(answer):
            return None
        evidence = f"A call breaks off, and the output used all of its {limit:,} tokens."
        return Finding.new(FindingCode.CUT_BY_MAX_TOKENS, evidence)
    if limit and (reply.output_tokens or limit) >= limit:
        evidence = f"The output stopped at the request's limit of {counted(limit, 'token')}."
        return Finding.new(FindingCode.CUT_BY_MAX_TOKENS, evidence)
    text = "The output stopped at a limit that the request did not set: the server's own, or a full context."
    return Finding.new(FindingCode.CUT_BY_MAX_TOKENS, text, Blame.STACK)


def _is_cut_silently(answer: Answer) -> bool:
    reply, limit = answer.reply, answer.sent.max_tokens
    if not limit or reply.output_tokens != limit or reply.other_choices or reply.finish is Finish.LENGTH:
        return False
    return answer.cut or (bool(reply.calls) and reply.calls[-1].arguments is None)


def _detect_call_in_reasoning(answer: Answer) -> Finding | None:
    if not (answer.call_in_thinking and answer.calls):
        return None
    evidence = "The call is in the reasoning, and no answer follows it."
    blame = Blame.STACK if answer.tools_in_field or answer.reply.reasoning else Blame.MODEL
    return Finding.new(FindingCode.CALL_IN_REASONING, evidence, blame)


def _detect_tool_choice_ignored(answer: Answer) -> Finding | None:
    sent, reply = answer.sent, answer.reply
    if sent.tool_choice == "auto" or not sent.tools:
        return None
    if sent.tool_choice == "none" and reply.calls:
        evidence = "tool_choice was none, and the reply has a structured call."
    elif not answer.tools_in_field or sent.constrained:
        return None
    elif answer.outcome not in ATTEMPTED_CALL:
        if reply.finish in (Finish.LENGTH, Finish.FILTERED):  # the model had no chance
            return None
        evidence = "tool_choice required a call, and the reply has none."
    else:
        others = [call.name for call in answer.calls if sent.chosen_tool not in (None, call.name)]
        if not others:
            return None
        evidence = f"tool_choice named {sent.chosen_tool}, and the reply calls {others[0]}."
    return Finding.new(FindingCode.TOOL_CHOICE_IGNORED, one_line(evidence))


def _detect_marker_leaked(answer: Answer) -> Finding | None:
    sent, text = answer.sent, answer.reply.text
    if not text or answer.outcome not in (Outcome.NATIVE_CALL, Outcome.NO_CALL):
        return None
    if APIS[sent.api].plain_completion or sent.body.get("raw") is True:  # nothing parses these
        return None
    marker = find_leaked_marker(text)
    if marker is None or any(last.role == "user" and marker in last.text for last in sent.messages[-1:]):
        return None
    return Finding.new(FindingCode.MARKER_LEAKED, f"The content holds the marker {one_line(marker)}.")


def _detect_finish_reason_wrong(answer: Answer) -> Finding | None:
    reply = answer.reply
    if reply.finish is Finish.CALLS and not reply.calls:
        evidence = "The finish reason announces calls, and the reply has no structured call."
    elif reply.finish is not None and _is_cut_silently(answer):
        evidence = "The output was cut at its token limit, and the finish reason does not say so."
    # OpenAI itself says `stop` after a forced call.
    elif reply.finish is Finish.STOP and reply.calls and answer.sent.tool_choice != "required":
        evidence = "The reply has a structured call, and the finish reason is a plain stop."
    else:
        return None
    return Finding.new(FindingCode.FINISH_REASON_WRONG, evidence)


class _HistoryRound(NamedTuple):
    message: Message  # the assistant's
    results: list[object]  # all that came in answer to it


def _detect_loop(answer: Answer) -> Finding | None:
    if not answer.calls:
        return None
    rounds = _rounds_latest_first(answer.sent.messages)
    last = next(rounds, None)
    if last is None or not last.results or not _repeats(answer, last.message):
        return None
    before = next(rounds, None)
    if before is None or before.results != last.results or not _repeats(answer, before.message):
        return None
    evidence = f"The same call of {answer.calls[0].name} was made twice just before, with the same result."
    return Finding.new(FindingCode.LOOP, one_line(evidence))


def _rounds_latest_first(messages: Sequence[Message]) -> Iterator[_HistoryRound]:
    results: list[object] = []
    for message in reversed(messages):
        if message.role == "assistant":
            yield _HistoryRound(message, results)
            results = []
        else:
            results.append((message.text, message.images))


def _repeats(answer: Answer, earlier: Message) -> bool:
    if earlier.calls:
        return list(map(_call_key, earlier.calls)) == list(map(_call_key, answer.calls))
    return answer.outcome is Outcome.TEXT_CALL and earlier.text.strip() == answer.reply.text.strip() != ""


def _call_key(call: ToolCall) -> tuple[str, object]:
    return call.name, call.raw if call.arguments is None else call.arguments


# A turn lists its findings in this order. The one that explains most comes first.
DETECTORS: dict[FindingCode, Callable[[Answer], Finding | None]] = {
    FindingCode.TOOLS_DROPPED: _detect_tools_dropped,
    FindingCode.PROMPT_TRUNCATED: _detect_prompt_truncated,
    FindingCode.CUT_BY_MAX_TOKENS: _detect_cut_by_max_tokens,
    FindingCode.OUTPUT_SWALLOWED: _detect_output_swallowed,
    FindingCode.CALL_IN_REASONING: _detect_call_in_reasoning,
    FindingCode.TOOL_CHOICE_IGNORED: _detect_tool_choice_ignored,
    FindingCode.LOOP: _detect_loop,
    FindingCode.MARKER_LEAKED: _detect_marker_leaked,
    FindingCode.FINISH_REASON_WRONG: _detect_finish_reason_wrong,
}


def detect_findings(answer: Answer) -> list[Finding]:
    return [finding for detect in DETECTORS.values() if (finding := detect(answer))]
