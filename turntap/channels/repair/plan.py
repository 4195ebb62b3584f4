"""Chooses the changes that a request needs: from what the look-up shows, and from each failed attempt."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from turntap.channels.draft import RewriteOptions
from turntap.channels.repair.fold import Fold
from turntap.channels.repair.relax import keyword_forms, suspect_forms
from turntap.channels.repair.request_edits import PlannedRequest, RepairPlan, rewrite_for_plan, tool_forms
from turntap.classify.catalogue import Blame, Cause, FindingCode
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.repair_steps import RepairStep, find_repair_step
from turntap.classify.skipped_tools import skipped_tools
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.turn.refusals.arguments import find_bad_arguments
from turntap.classify.turn.refusals.complaint import Complaint, read_complaint
from turntap.classify.turn.refusals.roles import find_role_fault
from turntap.classify.turn.refusals.schemas import find_refused_keywords
from turntap.stacks.registry import STACKS
from turntap.wire.apis import APIS
from turntap.wire.apis.translation import OPTIONAL_FIELDS, THINKING_FIELDS, is_carried
from turntap.wire.types import Request, Tool, format_path

__all__ = ["PlannedRequest", "RepairPlan", "next_plan", "plan_for_stack", "rewrite_for_plan"]

_ABOUT_THINKING = re.compile(r"\b(?:think(?:ing)?|reasoning|effort)\b")
_VAGUE_CAUSES = (Cause.UNSUPPORTED_FEATURE, Cause.BAD_REQUEST, Cause.REFUSED)
_TEMPLATE_CAUSES = (Cause.TEMPLATE_ERROR, Cause.BAD_HISTORY)
_NOT_AN_OBJECT = {RefusalReason.BROKEN_CALL_IN_HISTORY, RefusalReason.HISTORY_ARGUMENTS_DOUBLE_ENCODED}


def plan_for_stack(plan: RepairPlan, request: Request, stack: StackInfo) -> RepairPlan:
    """Add to a plan what the look-up shows that this request needs, which saves a failed attempt."""
    if not request.tools or APIS[request.api].writer is None:
        return plan
    if stack.takes_tools is False:
        return replace(plan, tools_in_prompt=True)
    profile = STACKS.get(stack.name)
    if profile is None:
        return plan
    ignores_all = request.api in profile.ignores_tools_on
    dropped = request.tools if ignores_all else skipped_tools(profile, stack.version, request)
    return _translating(plan, request, filter(is_carried, dropped), plain_too=ignores_all)


def next_plan(plan: RepairPlan, classified: ClassifiedExchange) -> RepairPlan | None:
    """Return the smallest plan that sends something new after this failed attempt, or None if repair cannot help."""
    request = classified.request
    if request.read_error or APIS[request.api].writer is None:
        return None
    options = RewriteOptions(stack=classified.verdict.stack)
    failed = None
    for candidate in _find_candidates(plan, classified):
        failed = failed or rewrite_for_plan(request, plan, options).sent
        sent = rewrite_for_plan(request, candidate, options).sent
        if sent.body is not None and (sent.path, sent.body) != (failed.path, failed.body):
            return candidate
    return None


def _find_candidates(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    """Yield the plans that may get past the attempt's faults, the smallest first."""
    verdict, has_tools = classified.verdict, bool(classified.request.tools)
    faults = [(verdict.cause, verdict.reason), *((each.code, each.reason) for each in verdict.findings)]
    for code, reason in faults:
        # The model got on without the skipped tools, so its reply stands.
        if code != FindingCode.TOOLS_SKIPPED and (
            step := find_repair_step(code, reason, has_tools=has_tools)
        ):
            yield from _STEPS[step](plan, classified)
    if classified.reply.error and not verdict.reason:
        yield from _after_unexplained_refusal(plan, classified)
    if _may_be_swallowed(classified):
        yield replace(plan, bypasses_parser=True)


def _may_be_swallowed(classified: ClassifiedExchange) -> bool:
    """Tell whether an empty reply lacks the count of tokens that would show a lost call, as most streams do."""
    return (
        classified.verdict.cause == Cause.NO_OUTPUT
        and classified.reply.output_tokens is None
        and bool(classified.sent.tools)
        and classified.sent.tool_choice != "none"
    )


def _carry_tools(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    yield plan_for_stack(plan, classified.request, classified.verdict.stack)
    yield replace(plan, tools_in_prompt=True)
    if not classified.reply.error:
        yield replace(plan, system_in_user=True)


def _bypass_parser(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    yield replace(plan, bypasses_parser=True)
    yield replace(plan, bypasses_parser=True, constrains_reply=True)


def _translate_api(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    yield replace(plan, translated_apis=plan.translated_apis | {classified.request.api})


def _translate_tools(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    request = classified.request
    yield _translating(plan, request, filter(is_carried, request.tools))
    yield _translating(plan, request, request.tools)  # translation leaves out a built-in tool


def _translating(
    plan: RepairPlan, request: Request, tools: Iterable[Tool], *, plain_too: bool = False
) -> RepairPlan:
    """Return a plan that translates each request with a tool that is declared like one of these."""
    forms = {(request.api, form) for form in tool_forms(tools) if plain_too or form != "function"}
    return (
        plan
        if forms <= plan.translated_tools
        else replace(plan, translated_tools=plan.translated_tools | forms)
    )


def _fold_messages(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    sent = classified.sent
    fault = find_role_fault(sent, _read_complaint(classified))
    if fault and fault.reason is RefusalReason.TRAILING_ASSISTANT_MESSAGE:
        has_two = [message.role for message in sent.messages[-2:]] == ["assistant"] * 2
        yield replace(plan, fold=plan.fold | (Fold.ONE_PREFILL if has_two else Fold.NO_PREFILL))
        return
    roles = _roles_at(sent, fault.where) if fault else set()
    if fault and fault.blame is Blame.STACK:  # the first message is refused for being a system message
        yield replace(plan, fold=plan.fold | Fold.NO_SYSTEM)
    if roles != {"tool"}:
        yield from _fold_further(plan, classified, system_first=roles <= {"system"})
    yield replace(plan, results_as_text=True)


def _fold_further(
    plan: RepairPlan, classified: ClassifiedExchange, *, system_first: bool
) -> Iterator[RepairPlan]:
    if system_first:
        yield replace(plan, fold=plan.fold | Fold.SYSTEM_FIRST)
    strict = replace(plan, fold=plan.fold | Fold.ALTERNATE)
    yield strict
    if plan.fold:  # so it may be the server's own conversion to chat that makes the fault
        yield from _translate_api(strict, classified)


def _roles_at(request: Request, where: str | None) -> set[str]:
    messages = enumerate(request.messages)
    return {
        message.role for position, message in messages if format_path(request.message_path(position)) == where
    }


def _relax_schemas(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    sent, cause = classified.sent, Cause(classified.verdict.cause)
    refused = find_refused_keywords(sent, _read_complaint(classified), cause)
    yield replace(plan, relaxed=plan.relaxed | keyword_forms(refused))
    if refused or not sent.constrained:  # otherwise the refused schema may be the response format's
        for forms in suspect_forms(sent.tools):
            yield replace(plan, relaxed=plan.relaxed | forms)


def _replace_calls(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    faults = {bad.reason for bad in find_bad_arguments(classified.request)}
    yield replace(plan, call_faults=plan.call_faults | faults | _NOT_AN_OBJECT)


def _after_unexplained_refusal(plan: RepairPlan, classified: ClassifiedExchange) -> Iterator[RepairPlan]:
    """Yield what is worth a request although the classifier found no reason. `diagnose` promises none of it."""
    sent, cause, complaint = classified.sent, classified.verdict.cause, _read_complaint(classified)
    words = complaint.words
    if cause in (*_VAGUE_CAUSES, *_TEMPLATE_CAUSES):
        named = OPTIONAL_FIELDS.intersection([*re.findall(r"\w+", words), *complaint.fields])
        named |= THINKING_FIELDS if _ABOUT_THINKING.search(words) else set()
        yield replace(plan, dropped_fields=plan.dropped_fields | named.intersection(sent.body))
    if cause in _VAGUE_CAUSES and "tool" in words and "type" in words:
        yield from _translate_tools(plan, classified)
    if cause in _TEMPLATE_CAUSES:
        yield from _fold_further(plan, classified, system_first=True)


def _read_complaint(classified: ClassifiedExchange) -> Complaint:
    return read_complaint(classified.reply.error or "", classified.sent)


_STEPS: dict[RepairStep, Callable[[RepairPlan, ClassifiedExchange], Iterator[RepairPlan]]] = {
    RepairStep.CARRY_TOOLS: _carry_tools,
    RepairStep.BYPASS_PARSER: _bypass_parser,
    RepairStep.TRANSLATE_API: _translate_api,
    RepairStep.TRANSLATE_TOOLS: _translate_tools,
    RepairStep.FOLD_MESSAGES: _fold_messages,
    RepairStep.RELAX_SCHEMA: _relax_schemas,
    RepairStep.REPLACE_CALLS: _replace_calls,
}
