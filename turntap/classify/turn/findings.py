"""Faults that hide behind a 200. Each is a function of the answer, and a row in `_CHECKS`."""

import re
from collections.abc import Iterator, Sequence

from turntap.classify.turn.answer import Answer
from turntap.classify.turn.prompt_findings import prompt_truncated, tools_dropped
from turntap.classify.verdict import ATTEMPTED_CALL, Blame, Finding, FindingCode, Outcome
from turntap.text import counted, one_line
from turntap.wire.dialects import leaked_marker
from turntap.wire.neutral import Api, Finish, Message, ToolCall

_MARKER_TOKENS = 5  # an empty answer costs its end token, and perhaps an empty thinking block
_CALL_TAIL = re.compile(r'\s*"(?:arguments|parameters)": ?\{')  # SGLang 1.0 streams this for an unknown tool


def output_swallowed(answer: Answer) -> Finding | None:
    reply = answer.reply
    if answer.outcome is Outcome.NO_CALL and _CALL_TAIL.match(reply.text) and answer.tools_in_field:
        return Finding(FindingCode.OUTPUT_SWALLOWED, Blame.STACK, "The content is the second half of a call.")
    if answer.outcome is not Outcome.EMPTY or reply.other_choices or reply.finish is Finish.FILTERED:
        return None
    # No tokenizer spends more than one token on a byte.
    thinking = reply.reasoning_tokens or len(reply.reasoning.encode())
    explained = thinking + len(reply.text.encode()) + _MARKER_TOKENS * (2 if thinking else 1)
    if (reply.output_tokens or 0) <= explained:
        return None
    returned = "only a little reasoning" if thinking else "nothing"
    evidence = f"The server counted {reply.output_tokens:,} output tokens and returned {returned}."
    return Finding(FindingCode.OUTPUT_SWALLOWED, Blame.STACK, evidence)


def cut_by_max_tokens(answer: Answer) -> Finding | None:
    reply, limit = answer.reply, answer.sent.max_tokens
    if reply.finish is not Finish.LENGTH:
        if not _is_cut_unannounced(answer):
            return None
        evidence = f"A call breaks off, and the output used all of its {limit:,} tokens."
        return Finding(FindingCode.CUT_BY_MAX_TOKENS, Blame.HARNESS, evidence)
    if limit and (reply.output_tokens or limit) >= limit:
        evidence = f"The output stopped at the request's limit of {counted(limit, 'token')}."
        return Finding(FindingCode.CUT_BY_MAX_TOKENS, Blame.HARNESS, evidence)
    evidence = (
        "The output stopped at a limit that the request did not set: the server's own, or a full context."
    )
    return Finding(FindingCode.CUT_BY_MAX_TOKENS, Blame.STACK, evidence)


def _is_cut_unannounced(answer: Answer) -> bool:
    reply, limit = answer.reply, answer.sent.max_tokens
    if not limit or reply.output_tokens != limit or reply.other_choices or reply.finish is Finish.LENGTH:
        return False
    return answer.cut or (bool(reply.calls) and reply.calls[-1].arguments is None)


def call_in_reasoning(answer: Answer) -> Finding | None:
    if not (answer.in_thinking and answer.calls):
        return None
    evidence = "The call is in the reasoning, and no answer follows it."
    moved_by_server = answer.tools_in_field or bool(answer.reply.reasoning)
    return Finding(FindingCode.CALL_IN_REASONING, Blame.STACK if moved_by_server else Blame.MODEL, evidence)


def tool_choice_ignored(answer: Answer) -> Finding | None:
    sent, reply = answer.sent, answer.reply
    if sent.tool_choice == "auto" or not sent.tools:
        return None
    if sent.tool_choice == "none":
        evidence = "tool_choice was none, and the reply has a structured call." if reply.calls else ""
    elif not answer.tools_in_field or sent.constrained:
        evidence = ""
    elif answer.outcome not in ATTEMPTED_CALL:
        had_the_chance = reply.finish not in (Finish.LENGTH, Finish.FILTERED)
        evidence = "tool_choice required a call, and the reply has none." if had_the_chance else ""
    else:
        others = (call.name for call in answer.calls if sent.chosen_tool not in (None, call.name))
        other = next(others, None)
        evidence = (
            "" if other is None else f"tool_choice named {sent.chosen_tool}, and the reply calls {other}."
        )
    return Finding(FindingCode.TOOL_CHOICE_IGNORED, Blame.STACK, one_line(evidence)) if evidence else None


def marker_leaked(answer: Answer) -> Finding | None:
    text = answer.reply.text
    if not text or answer.outcome not in (Outcome.NATIVE_CALL, Outcome.NO_CALL):
        return None
    if answer.sent.api is Api.COMPLETIONS or answer.sent.body.get("raw") is True:  # nothing parses these
        return None
    marker = leaked_marker(text)
    if marker is None or any(m.role == "user" and marker in m.text for m in answer.sent.messages[-1:]):
        return None
    return Finding(
        FindingCode.MARKER_LEAKED, Blame.STACK, f"The content holds the marker {one_line(marker)}."
    )


def finish_reason_wrong(answer: Answer) -> Finding | None:
    reply = answer.reply
    if reply.finish is Finish.CALLS and not reply.calls:
        evidence = "The finish reason announces calls, and the reply has no structured call."
    elif reply.finish is not None and _is_cut_unannounced(answer):
        evidence = "The output was cut at its token limit, and the finish reason does not say so."
    # OpenAI itself says `stop` after a forced call.
    elif reply.finish is Finish.STOP and reply.calls and answer.sent.tool_choice != "required":
        evidence = "The reply has a structured call, and the finish reason is a plain stop."
    else:
        return None
    return Finding(FindingCode.FINISH_REASON_WRONG, Blame.STACK, evidence)


def loop(answer: Answer) -> Finding | None:
    if not answer.calls:
        return None
    rounds = _rounds_back(answer.sent.messages)
    last = next(rounds, None)
    if last is None or not last[1] or not _repeats(answer, last[0]):
        return None
    before = next(rounds, None)
    if before is None or before[1] != last[1] or not _repeats(answer, before[0]):
        return None
    evidence = f"The same call of {answer.calls[0].name} was made twice just before, with the same result."
    return Finding(FindingCode.LOOP, Blame.MODEL, one_line(evidence))


def _rounds_back(messages: Sequence[Message]) -> Iterator[tuple[Message, list[object]]]:
    """Each assistant message with what came in answer to it, from the last to the first."""
    results: list[object] = []
    for message in reversed(messages):
        if message.role == "assistant":
            yield message, results
            results = []
        else:
            results.append((message.text, message.images))


def _repeats(answer: Answer, earlier: Message) -> bool:
    if earlier.calls:
        return list(map(_essence, earlier.calls)) == list(map(_essence, answer.calls))
    return answer.outcome is Outcome.TEXT_CALL and earlier.text.strip() == answer.reply.text.strip() != ""


def _essence(call: ToolCall) -> tuple[str, object]:
    return call.name, call.raw if call.arguments is None else call.arguments


_CHECKS = (  # the one that explains most comes first
    tools_dropped,
    prompt_truncated,
    cut_by_max_tokens,
    output_swallowed,
    call_in_reasoning,
    tool_choice_ignored,
    loop,
    marker_leaked,
    finish_reason_wrong,
)


def findings_of(answer: Answer) -> list[Finding]:
    return [finding for check in _CHECKS if (finding := check(answer))]
