"""Chooses the flags of turntap's own that avoid a fault and leave the server as it is: `--repair`, or a channel."""

from turntap.classify.catalogue import CATALOGUE, Cause, FindingCode
from turntap.classify.live_repairs import REPAIR_CHANNEL
from turntap.classify.repair_steps import RepairStep, find_repair_step
from turntap.classify.stack_info import JINJA_TEMPLATE
from turntap.classify.verdict import NATIVE_CHANNEL
from turntap.stacks.definition import FixStep, Situation, step
from turntap.stacks.fixes import FixContext, serve_command
from turntap.stacks.registry import STACKS
from turntap.text import counted
from turntap.wire.apis import APIS
from turntap.wire.types import Api

_WHAT_REPAIR_DOES = {
    RepairStep.CARRY_TOOLS: "carry the tools",
    RepairStep.BYPASS_PARSER: "go round the parser",
    RepairStep.TRANSLATE_API: "translate each request to chat completions",
    RepairStep.TRANSLATE_TOOLS: "send the tools as plain functions",
    RepairStep.FOLD_MESSAGES: "fold the messages into roles that the template takes",
    RepairStep.RELAX_SCHEMA: "relax the schema",
    RepairStep.REPLACE_CALLS: "fix the calls in the history",
}
_OPT_IN = (
    "The call stands in a sentence or a code fence, as an example would, so turntap leaves it as text. If this "
    "model writes its real calls that way, opt in. The harness will then run examples too:"
)
_RAW_SKIPS_PARSER = (
    "Some parsers, such as those built into Ollama, run even without tools. The raw channel skips them, given "
    "the model's Jinja template:"
)
_PARSER_FAULTS = (Cause.PARSER_CRASH, FindingCode.OUTPUT_SWALLOWED)


def workarounds(context: FixContext) -> list[FixStep]:
    """Return the steps that avoid the fault without changing the server or the harness."""
    steps = _repair_steps(context) if context.channel == NATIVE_CHANNEL else []
    if context.quoted_turns:
        channel = REPAIR_CHANNEL if context.channel == NATIVE_CHANNEL else context.channel
        steps.append(step(_OPT_IN, f"{serve_command(context.upstream, channel)} --accept-quoted-calls"))
    return steps or _channel_steps(context)


def _repair_steps(context: FixContext) -> list[FixStep]:
    if APIS[Api(context.api)].writer is None:
        return []
    if context.repairable_turns is not None:
        if not context.repairable_turns:
            return []
        action = "fix the calls"
        if context.repairable_turns != context.turns:
            action += f" in {counted(context.repairable_turns, 'turn')} of these"
    elif repair_step := find_repair_step(context.cause, context.reason, has_tools=context.tools_sent):
        action = _WHAT_REPAIR_DOES[repair_step]
    else:
        return []
    advice = f"Or let turntap {action}. Add --repair to `turntap run`, or use:"
    return [step(advice, serve_command(context.upstream, REPAIR_CHANNEL))]


def _channel_steps(context: FixContext) -> list[FixStep]:
    if context.cause in _PARSER_FAULTS and context.channel not in (NATIVE_CHANNEL, "raw"):
        raw = step(_RAW_SKIPS_PARSER, serve_command(context.upstream, "raw", "FILE"))
        return [raw] if _may_parse_without_tools(context) else []
    workaround = (context.entry if context.entry.fix else CATALOGUE[context.cause]).workaround
    if workaround is None or workaround.channel == context.channel:
        return []
    # Where --repair put the tools in the prompt, a channel that sends `tools` would meet the fault again.
    is_native = context.channel == NATIVE_CHANNEL or (
        context.channel == REPAIR_CHANNEL and context.tools_sent
    )
    if not is_native and not workaround.always:
        return []
    return [step(workaround.advice, serve_command(context.upstream, workaround.channel))]


def _may_parse_without_tools(context: FixContext) -> bool:
    """Return whether the model may have a built-in parser. A crash shows one that no look-up named."""
    info, has_crashed = context.stack, context.cause == Cause.PARSER_CRASH
    if info.name not in STACKS:
        return has_crashed
    if Situation.BUILT_IN_PARSER not in STACKS[info.name].fixes_by_situation:
        return False
    return bool(info.tool_parser) or (has_crashed and info.prompt_source != JINJA_TEMPLATE)
