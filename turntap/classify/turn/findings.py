"""Detects the findings that one exchange shows. Each detector is a function, listed in `DETECTORS`."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.prompt_findings import detect_prompt_truncated, detect_tools_dropped
from turntap.classify.verdict import ATTEMPTED_CALL, Finding, Outcome
from turntap.text import counted, one_line
from turntap.wire.apis import APIS
from turntap.wire.dialects.markers import find_leaked_marker
from turntap.wire.types import Finish, Message, ToolCall

_MARKER_TOKENS = 5  # an empty answer costs its end token, and perhaps an empty thinking block
_CALL_TAIL = re.compile(r'\s*"(?:arguments|parameters)": ?\{')  # SGLang 1.0 streams this for an unknown tool


def detect_findings(answer: Answer) -> list[Finding]:
    return [finding for detect in DETECTORS.values() if (finding := detect(answer))]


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
    evidence = (
        "The output stopped at a limit that the request did not set: the server's own, or a full context."
    )
    return Finding.new(FindingCode.CUT_BY_MAX_TOKENS, evidence, Blame.STACK)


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
    FindingCode.TOOLS_DROPPED: detect_tools_dropped,
    FindingCode.PROMPT_TRUNCATED: detect_prompt_truncated,
    FindingCode.CUT_BY_MAX_TOKENS: _detect_cut_by_max_tokens,
    FindingCode.OUTPUT_SWALLOWED: _detect_output_swallowed,
    FindingCode.CALL_IN_REASONING: _detect_call_in_reasoning,
    FindingCode.TOOL_CHOICE_IGNORED: _detect_tool_choice_ignored,
    FindingCode.LOOP: _detect_loop,
    FindingCode.MARKER_LEAKED: _detect_marker_leaked,
    FindingCode.FINISH_REASON_WRONG: _detect_finish_reason_wrong,
}
