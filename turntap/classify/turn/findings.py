"""Detects the findings that one exchange shows. `DETECTORS`, at the end, lists these and those of other modules."""

import re
from collections.abc import Callable

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.context_cut import detect_prompt_truncated
from turntap.classify.turn.hidden_keywords import detect_schema_keyword_dropped
from turntap.classify.turn.history.call_ids import detect_reused_id
from turntap.classify.turn.history.gaps import detect_history_incomplete
from turntap.classify.turn.history.reasoning import detect_ignored_field
from turntap.classify.turn.history.tool_names import detect_tool_name_mangled
from turntap.classify.turn.missing_tools import detect_tools_dropped, detect_tools_skipped
from turntap.classify.turn.prompted_format import detect_call_not_in_prompted_format
from turntap.classify.turn.refusals.arguments import detect_double_encoding
from turntap.classify.turn.stop_in_reasoning import explain_stop_in_reasoning
from turntap.classify.turn.stuck.duplicates import detect_duplicate_calls
from turntap.classify.turn.stuck.failing_tools import detect_tool_keeps_failing
from turntap.classify.turn.stuck.loops import detect_loop
from turntap.classify.verdict import ATTEMPTED_CALL, Finding, Outcome
from turntap.text import counted, one_line
from turntap.wire.apis import APIS
from turntap.wire.apis.request_fields import read_max_tokens
from turntap.wire.dialects.markers import find_leaked_marker
from turntap.wire.tools import find_tool
from turntap.wire.types import Api, Finish, Reply, Request

_MARKER_TOKENS = 5  # an empty answer costs its end token, and perhaps an empty thinking block
# Pieces of UTF-8 that are shorter than real tokens: up to three letters, or any other byte.
_SHORT_TOKEN = re.compile(rb" ?[A-Za-z][a-z]{0,2}|.", re.DOTALL)
_ESTIMATE_MARGIN = 1.25
_MIN_CALL_TOKENS = 10
_MAX_OVERRUN = 8  # tokens past a limit, which a server that decodes several at a step may count
_CUT_SHORT = (Finish.LENGTH, Finish.REPETITION)
_CALL_TAIL = re.compile(r'\s*"(?:arguments|parameters)": ?\{')  # SGLang 1.0 streams this for an unknown tool


def _detect_output_swallowed(answer: Answer) -> Finding | None:
    reply = answer.reply
    if answer.outcome is Outcome.NO_CALL and _CALL_TAIL.match(reply.text) and answer.tools_in_field:
        return Finding.new(FindingCode.OUTPUT_SWALLOWED, "The content is the second half of a call.")
    if answer.outcome is not Outcome.EMPTY or reply.other_choices or reply.finish is Finish.FILTERED:
        return None
    if _is_cut_silently(answer):  # a parser holds back a call until its end, which never came
        return None
    has_reasoning = bool(reply.reasoning_tokens or answer.only_reasoning)
    marker_tokens = 2 * _MARKER_TOKENS if has_reasoning else _MARKER_TOKENS
    unexplained = (reply.output_tokens or 0) - (reply.reasoning_tokens or 0) - marker_tokens
    # A stop sequence is counted, and left out of the reply.
    unexplained -= max((_count_short_tokens(each.encode()) for each in answer.cutting_stops), default=0)
    uncounted = (reply.text if reply.reasoning_tokens else reply.reasoning + reply.text).encode()
    counted_words = f"The server counted {reply.output_tokens or 0:,} output tokens and returned"
    if unexplained > len(uncounted):  # no tokenizer spends more than one token on a byte
        returned = "only a little reasoning" if has_reasoning else "nothing"
        return Finding.new(FindingCode.OUTPUT_SWALLOWED, f"{counted_words} {returned}.")
    if reply.finish in _CUT_SHORT or not has_reasoning:
        return None
    most = round(_count_short_tokens(uncounted) * _ESTIMATE_MARGIN)
    if unexplained <= most + _MIN_CALL_TOKENS:
        return None
    evidence = f"{counted_words} only reasoning, of at most about {most + (reply.reasoning_tokens or 0):,}."
    return Finding.new(FindingCode.OUTPUT_SWALLOWED, evidence, guess=True)


def _count_short_tokens(text: bytes) -> int:
    return _SHORT_TOKEN.subn(b"", text)[1]


def _detect_cut_by_max_tokens(answer: Answer) -> Finding | None:
    reply, limit = answer.reply, _effective_limit(answer)
    if reply.finish is not Finish.LENGTH:
        if not _is_cut_silently(answer):
            return None
        if answer.outcome in ATTEMPTED_CALL:
            evidence = f"A call breaks off, and the output used all of its {limit:,} tokens."
        else:
            evidence = f"The output used its whole limit of {counted(limit or 0, 'token')}, and no call came."
        return Finding.new(FindingCode.CUT_BY_MAX_TOKENS, evidence, guess=_may_have_ended_at_limit(answer))
    if limit and (reply.output_tokens or limit) >= limit and not _overran(reply, limit):
        evidence = f"The output stopped at the request's limit of {counted(limit, 'token')}."
        return Finding.new(FindingCode.CUT_BY_MAX_TOKENS, evidence)
    text = "The output stopped at a limit that the request did not set: the server's own, or a full context."
    return Finding.new(FindingCode.CUT_BY_MAX_TOKENS, text, Blame.STACK)


def _effective_limit(answer: Answer) -> int | None:
    """Return the request's limit on the output, less any that is in a field that the stack never reads."""
    sent, ignored = answer.sent, _ignored_limits(answer)
    if not ignored or answer.reply.output_tokens == sent.max_tokens:  # a newer version may read it
        return sent.max_tokens
    return read_max_tokens({key: value for key, value in sent.body.items() if key not in ignored})


def _ignored_limits(answer: Answer) -> list[str]:
    return list(filter(answer.sent.body.get, answer.profile.ignores_limits)) if answer.profile else []


def _overran(reply: Reply, limit: int) -> bool:
    """Return whether the output went on past a limit. Some servers do not hold reasoning to it."""
    answer_tokens = (reply.output_tokens or 0) - (reply.reasoning_tokens or 0)
    return answer_tokens > (limit + _MAX_OVERRUN) * (1 + len(reply.other_choices))


def _is_cut_silently(answer: Answer) -> bool:
    reply = answer.reply
    if not reply.output_tokens or reply.other_choices or reply.finish in (*_CUT_SHORT, Finish.FILTERED):
        return False
    if reply.output_tokens != _effective_limit(answer):
        return False
    if answer.outcome in ATTEMPTED_CALL:
        return answer.cut or (bool(reply.calls) and reply.calls[-1].arguments is None)
    # On Responses, Ollama and llama.cpp always say `completed`.
    return answer.sent.api is Api.RESPONSES or not _may_have_ended_at_limit(answer)


def _may_have_ended_at_limit(answer: Answer) -> bool:
    """Return whether the last token that the limit allowed may have been the model's end token."""
    return answer.outcome is Outcome.NO_CALL or answer.reply.output_tokens == 1


def _detect_max_tokens_ignored(answer: Answer) -> Finding | None:
    limit, reply = answer.sent.max_tokens, answer.reply
    may_be_made_up = answer.stack.name == UNKNOWN_STACK  # as a mock's count is
    if not limit or may_be_made_up or not _overran(reply, limit):
        return None
    evidence = (
        f"The request's limit is {counted(limit, 'token')}, and the server counted {reply.output_tokens:,}."
    )
    if ignored := _ignored_limits(answer):
        evidence += f" {answer.stack.name} does not read {ignored[0]}."
    return Finding.new(FindingCode.MAX_TOKENS_IGNORED, evidence)


def _detect_output_repeats(answer: Answer) -> Finding | None:
    if answer.reply.finish is not Finish.REPETITION:
        return None
    evidence = "The finish reason says that the server stopped output that kept repeating itself."
    return Finding.new(FindingCode.OUTPUT_REPEATS, evidence)


def _detect_call_in_reasoning(answer: Answer) -> Finding | None:
    if not (answer.call_in_thinking and answer.calls):
        return None
    if stop := explain_stop_in_reasoning(answer):
        code = FindingCode.CALL_IN_REASONING
        return Finding.new(code, stop.evidence, guess=stop.guess, reason=stop.reason, where=stop.where)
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
        if reply.finish in (*_CUT_SHORT, Finish.FILTERED) or _is_cut_silently(answer):
            return None  # the model had no chance
        evidence = "tool_choice required a call, and the reply has none."
    else:
        chosen = sent.chosen_tool
        others = [call.name for call in answer.calls if chosen and not _is_same_tool(chosen, call.name, sent)]
        if not others:
            return None
        evidence = f"tool_choice named {sent.chosen_tool}, and the reply calls {others[0]}."
    return Finding.new(FindingCode.TOOL_CHOICE_IGNORED, one_line(evidence))


def _is_same_tool(name: str, other: str, request: Request) -> bool:
    tool = find_tool(request.tools, name)
    return name == other or (tool is not None and other in (tool.name, *tool.aliases))


def _detect_marker_leaked(answer: Answer) -> Finding | None:
    sent, text = answer.sent, answer.reply.text
    if not text or answer.quotes_call or answer.outcome not in (Outcome.NATIVE_CALL, Outcome.NO_CALL):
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
        return Finding.new(FindingCode.FINISH_REASON_WRONG, evidence, guess=_may_have_ended_at_limit(answer))
    # OpenAI itself says `stop` after a forced call.
    elif reply.finish is Finish.STOP and reply.calls and answer.sent.tool_choice != "required":
        evidence = "The reply has a structured call, and the finish reason is a plain stop."
    else:
        return None
    return Finding.new(FindingCode.FINISH_REASON_WRONG, evidence)


def _detect_history_altered(answer: Answer) -> Finding | None:
    return detect_double_encoding(answer) or detect_ignored_field(answer) or detect_reused_id(answer)


# A turn lists its findings in this order. The one that explains most comes first.
DETECTORS: dict[FindingCode, Callable[[Answer], Finding | None]] = {
    FindingCode.TOOLS_DROPPED: detect_tools_dropped,
    FindingCode.PROMPT_TRUNCATED: detect_prompt_truncated,
    FindingCode.SCHEMA_KEYWORD_DROPPED: detect_schema_keyword_dropped,
    FindingCode.HISTORY_INCOMPLETE: detect_history_incomplete,
    FindingCode.CUT_BY_MAX_TOKENS: _detect_cut_by_max_tokens,
    FindingCode.OUTPUT_REPEATS: _detect_output_repeats,
    FindingCode.OUTPUT_SWALLOWED: _detect_output_swallowed,
    FindingCode.CALL_IN_REASONING: _detect_call_in_reasoning,
    FindingCode.TOOL_NAME_MANGLED: detect_tool_name_mangled,
    FindingCode.TOOL_CHOICE_IGNORED: _detect_tool_choice_ignored,
    FindingCode.HISTORY_ALTERED: _detect_history_altered,
    FindingCode.CALL_NOT_IN_PROMPTED_FORMAT: detect_call_not_in_prompted_format,
    FindingCode.DUPLICATE_CALLS_IN_REPLY: detect_duplicate_calls,
    FindingCode.LOOP: detect_loop,
    FindingCode.TOOL_KEEPS_FAILING: detect_tool_keeps_failing,
    FindingCode.MARKER_LEAKED: _detect_marker_leaked,
    FindingCode.FINISH_REASON_WRONG: _detect_finish_reason_wrong,
    FindingCode.MAX_TOKENS_IGNORED: _detect_max_tokens_ignored,
    FindingCode.TOOLS_SKIPPED: detect_tools_skipped,
}


def detect_findings(answer: Answer) -> list[Finding]:
    return [finding for detect in DETECTORS.values() if (finding := detect(answer))]
