"""Reads from a turn's stored prompt which findings are so, and which are not."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.catalogue import FindingCode
from turntap.classify.prompt.rendered import LostKind, LostPart
from turntap.classify.prompt_answer import PromptAnswer
from turntap.classify.reasons.context import ContextReason
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.hidden_keywords import find_hidden_rule
from turntap.classify.turn.missing_instructions import find_instructions_not_rendered
from turntap.classify.verdict import Finding, PromptVerdict
from turntap.text import counted, one_line
from turntap.wire.tools import find_schema_path
from turntap.wire.types import JsonPath, Tool, format_path

_SOURCE = "The prompt that the server rendered"
_MAX_NAMED = 3
_TOOL_CODES = (FindingCode.TOOLS_DROPPED, FindingCode.TOOLS_SKIPPED)


def judge_by_prompt(answer: Answer, findings: Sequence[Finding], prompt: PromptAnswer) -> PromptVerdict:
    """`findings` are those that the traffic shows."""
    lost = [part for part in prompt.lost if not part.harmless]
    cut = _find_cut(answer, lost, prompt)
    found = [cut, _find_lost_history(answer, lost)]
    decided = {FindingCode.PROMPT_PART_LOST}
    if prompt.was_cut is not None:
        decided.add(FindingCode.PROMPT_TRUNCATED)
    if answer.tools_in_field and not answer.via_channel:  # a channel writes the tools into a message
        found = [_find_lost_tools(answer, findings, prompt.lost), *found, _find_hidden_rule(answer, lost)]
        decided.update((*_TOOL_CODES, FindingCode.SCHEMA_KEYWORD_DROPPED))
    elif answer.tools_in_prompt:
        found = [find_instructions_not_rendered(answer, lost), *found]
        decided.add(FindingCode.TOOLS_DROPPED)
    shown = list(filter(None, found))
    ruled_out = sorted(decided - {finding.code for finding in shown})
    return PromptVerdict(shown, ruled_out, only_confirms=prompt.doubt is not None)


def _find_cut(answer: Answer, lost: Sequence[LostPart], prompt: PromptAnswer) -> Finding | None:
    dropped = [part.where for part in lost if part.to_fit and part.what is not LostKind.TOKENS]
    if not dropped and not prompt.was_cut:
        return None
    sentences = []
    if dropped:
        messages = f"{counted(len(dropped), 'message')} that did not fit the context"
        sentences.append(f"{_SOURCE} lacks {messages}: {_list(dropped)}.")
    if prompt.was_cut:
        sentences.append(f"The server cut the prompt after it had rendered it. {prompt.cut_evidence}")
    reason, where = ContextReason.CONTEXT_CUT_SILENTLY, next(iter(dropped), None)
    return Finding.new(FindingCode.PROMPT_TRUNCATED, " ".join(sentences), reason=reason, where=where)


def _find_lost_history(answer: Answer, lost: Sequence[LostPart]) -> Finding | None:
    """Many sound templates leave out the model's own prose and reasoning, so those do not count."""
    sent = answer.sent
    by_others = (at for at, message in enumerate(sent.messages) if message.role != "assistant")
    needed = {format_path(sent.message_path(position)) for position in by_others}
    for kind in (LostKind.RESULT, LostKind.MESSAGE, LostKind.CALL):
        places = [part.where for part in lost if part.what is kind and not part.to_fit]
        if places := [where for where in places if kind is not LostKind.MESSAGE or where in needed]:
            evidence = f"{_SOURCE} lacks all or part of {counted(len(places), kind.value)}: {_list(places)}."
            reason = ContextReason.TOOL_RESULT_NOT_RENDERED if kind is LostKind.RESULT else None
            return Finding.new(FindingCode.PROMPT_PART_LOST, evidence, reason=reason, where=places[0])
    return None


def _find_lost_tools(answer: Answer, findings: Sequence[Finding], lost: Sequence[LostPart]) -> Finding | None:
    absent = [part for part in lost if part.what is LostKind.TOOL]
    missing = [part for part in absent if not part.harmless]
    if not missing:
        return None
    names, tools = [part.tool for part in missing], answer.sent.tools
    evidence = (
        f"{_SOURCE} lacks {len(missing):,} of the request's {counted(len(tools), 'tool')}: {_list(names)}."
    )
    expected = next((each for each in findings if each.code in _TOOL_CODES), None)
    if expected and not expected.guess:
        return expected  # the stack's own rule also knows whether the model needed them
    has_others = len(absent) < len(tools)
    code = FindingCode.TOOLS_SKIPPED if has_others or answer.reply.calls else FindingCode.TOOLS_DROPPED
    return Finding.new(code, evidence, where=missing[0].where if has_others else None)


@dataclass(frozen=True)
class _LostPaths:
    """The paths within one tool's schema whose places in the request are among the lost."""

    root: JsonPath
    places: set[str]

    def __contains__(self, path: object) -> bool:
        return isinstance(path, tuple) and format_path((*self.root, *path)) in self.places


def _find_hidden_rule(answer: Answer, lost: Sequence[LostPart]) -> Finding | None:
    places = {part.where for part in lost if part.what in (LostKind.SCHEMA_KEYWORD, LostKind.PARAMETER)}

    def hidden_in(tool: Tool) -> _LostPaths:
        return _LostPaths(find_schema_path(answer.sent.body, tool) or (), places)

    rule = find_hidden_rule(answer, hidden_in)
    return rule and rule.finding(answer.sent, f"{_SOURCE} lacks", guess=False)


def _list(names: Sequence[str]) -> str:
    return one_line(", ".join(names[:_MAX_NAMED]), 300) + (", and others" if len(names) > _MAX_NAMED else "")
