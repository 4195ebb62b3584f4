"""The `RepairPlan`, and the edits that it makes to a request."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from turntap.channels.draft import RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.registry import Channel, ConstrainedChannel, NativeChannel, TextChannel
from turntap.channels.repair.fold import Fold, fold_messages
from turntap.channels.repair.history_calls import replace_bad_arguments
from turntap.channels.repair.relax import KeywordForm, relax_schemas
from turntap.channels.rewriting import (
    RewrittenRequest,
    channel_applies,
    refusing_deep_nesting,
    rewrite_body,
    rewrite_request,
)
from turntap.classify.live_repairs import LiveRepair
from turntap.classify.reasons.refusals import RefusalReason
from turntap.stacks.registry import may_have_built_in_parser
from turntap.wire.apis import APIS, read_request_body
from turntap.wire.apis.translation import hoist_message_tools
from turntap.wire.types import Api, Request, Tool

_NATIVE, _TEXT, _CONSTRAINED = NativeChannel(), TextChannel(), ConstrainedChannel()


@dataclass(frozen=True, kw_only=True)
class RepairPlan:
    """The changes that a server is known to need. Each is made only to a request that has the fault."""

    tools_in_prompt: bool = False
    system_in_user: bool = False  # the template drops the system message, and with it the tools in the prompt
    bypasses_parser: bool = False
    constrains_reply: bool = False  # the parser runs without tools, and the model writes its tag unasked
    results_as_text: bool = False  # the template has no tool role
    translated_apis: frozenset[Api] = frozenset()
    translated_tools: frozenset[tuple[Api, str]] = frozenset()  # as `tool_forms` names them
    fold: Fold = Fold.NONE
    relaxed: frozenset[KeywordForm] = frozenset()
    call_faults: frozenset[RefusalReason] = frozenset()  # earlier calls that have these are replaced
    dropped_fields: frozenset[str] = frozenset()  # only from a request that is rewritten for another reason

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass
class PlannedRequest:
    """What to send under a plan, and how to treat the reply."""

    sent: RewrittenRequest = field(default_factory=RewrittenRequest)
    channel: Channel = _NATIVE  # text or constrained, where the tools are in the prompt
    live_repairs: list[LiveRepair] = field(default_factory=list)  # those that changed this request
    needs_translator: bool = False  # the reply is in another API, or has its calls in text


def tool_forms(tools: Iterable[Tool]) -> set[str]:
    """Name the ways in which these tools are declared. A server takes all tools of one form, or none."""
    return {
        "in history" if tool.in_history else "namespace" if tool.namespace else tool.kind for tool in tools
    }


def rewrite_for_plan(request: Request, plan: RepairPlan, options: RewriteOptions) -> PlannedRequest:
    """Rewrite a request as a plan says. One that the plan cannot be applied to stays as it is.

    Raise ChannelError only if `options` ask for a change that cannot be made.
    """
    if plan and not request.read_error and APIS[request.api].writer:
        try:
            with refusing_deep_nesting():
                return _apply_plan(request, plan, options)
        except ChannelError:
            pass
    sent = rewrite_request(request, _NATIVE, options)
    repairs = [LiveRepair.TRANSLATED_TO_CHAT] if sent.path else []
    return PlannedRequest(sent, _NATIVE, repairs, needs_translator=bool(sent.path))


def _apply_plan(original: Request, plan: RepairPlan, options: RewriteOptions) -> PlannedRequest:
    request, repairs = original, []
    why_text = _find_need_for_text(request, plan, options)
    if plan.call_faults and (body := replace_bad_arguments(request, plan.call_faults)):
        request = read_request_body(request.api, body)
        repairs.append(LiveRepair.HISTORY_CALL_REPLACED)
    if plan.relaxed and not why_text and (body := relax_schemas(request, plan.relaxed)):
        request = read_request_body(request.api, body)
        repairs.append(LiveRepair.SCHEMA_RELAXED)

    has_dropped_tools = any(
        (request.api, form) in plan.translated_tools for form in tool_forms(request.tools)
    )
    to_chat = options.to_chat or request.api in plan.translated_apis or (has_dropped_tools and not why_text)
    channel = (_CONSTRAINED if plan.constrains_reply else _TEXT) if why_text else _NATIVE
    # Models do better with the call's tag, so it is left out only where a parser would still take the call.
    untagged = plan.bypasses_parser and may_have_built_in_parser(options.stack)
    options = replace(
        options, to_chat=to_chat, one_call=True, untagged=untagged, system_in_user=plan.system_in_user
    )
    rewritten = rewrite_body(request, channel, options)
    is_flattened = has_dropped_tools and not why_text and request.api is Api.CHAT
    if is_flattened:
        hoist_message_tools(request, rewritten.body)
    if (to_chat and rewritten.api is not request.api) or (is_flattened and rewritten.body != request.body):
        repairs.append(LiveRepair.TRANSLATED_TO_CHAT)
    repairs += why_text
    if why_text and plan.system_in_user:
        repairs.append(LiveRepair.MESSAGES_FOLDED)

    # Last, since translation and the text channel both write system messages.
    if plan.fold and (body := fold_messages(rewritten.api, rewritten.body, plan.fold)):
        rewritten.body = body
        repairs.append(LiveRepair.MESSAGES_FOLDED)
    if repairs:
        for name in sorted(plan.dropped_fields.intersection(rewritten.body)):
            del rewritten.body[name]
            rewritten.lost.append(name)
    needs_translator = bool(why_text) or rewritten.api is not request.api
    return PlannedRequest(rewritten.encode(original), channel, list(dict.fromkeys(repairs)), needs_translator)


def _find_need_for_text(request: Request, plan: RepairPlan, options: RewriteOptions) -> list[LiveRepair]:
    """Return the repairs for which this request must go through the text channel."""
    repairs = []
    if plan.tools_in_prompt and channel_applies(request, _TEXT, options):
        repairs.append(LiveRepair.TOOLS_IN_PROMPT)
    if plan.bypasses_parser and request.tools and request.messages:
        repairs.append(LiveRepair.PARSER_BYPASSED)
    if not repairs and plan.results_as_text and any(message.role == "tool" for message in request.messages):
        repairs += [LiveRepair.MESSAGES_FOLDED, LiveRepair.TOOLS_IN_PROMPT]
    return repairs
