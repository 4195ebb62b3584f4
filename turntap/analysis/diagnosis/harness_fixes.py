"""The fixes that are settings of a known harness."""

import shlex

from turntap.agents.definition import MAX_OUTPUT, Agent, SettingFix, default_output
from turntap.agents.registry import find_sender
from turntap.classify.catalogue import Blame, Cause
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.reasons.speed import SpeedReason
from turntap.http.headers import header
from turntap.stacks.definition import FixStep, step
from turntap.stacks.fixes import PROMPT_TOO_LONG, FixContext
from turntap.text import json_text, one_line
from turntap.wire.parsed_exchange import ParsedExchange

STABLE_KEYS = step("Make the harness write each schema's keys in a fixed order, as `sort_keys=True` does.")

_SDK_TIMEOUT = "Raise the client's timeout, as with `{}(timeout=1800)`, or the harness's setting for it."
_TIMEOUT_BY_USER_AGENT = {  # by how the header begins, in lower case
    **dict.fromkeys(("openai/python", "asyncopenai/python"), step(_SDK_TIMEOUT.format("OpenAI"))),
    **dict.fromkeys(("anthropic/python", "asyncanthropic/python"), step(_SDK_TIMEOUT.format("Anthropic"))),
}
_CAUSES = (
    *PROMPT_TOO_LONG,
    Cause.CLIENT_TIMEOUT,
    Cause.CUT_BY_MAX_TOKENS,
    Cause.UNAUTHORIZED,
    Cause.UNKNOWN_MODEL,
)
_UNKNOWN_SIZE = "CONTEXT_SIZE"


def depends_on_harness(context: FixContext) -> bool:
    """Return whether `harness_fixes` may have a step, and so whether a request is worth reading."""
    return context.cause in _CAUSES or context.reason in (
        SpeedReason.SLOW_PREFILL,
        RefusalReason.IMAGE_IN_HISTORY,
    )


def harness_fixes(context: FixContext, example: ParsedExchange | None) -> list[FixStep]:
    """Return the steps that name the settings of whichever harness sent the example."""
    user_agent = (header(example.exchange.request_headers, "user-agent") if example else None) or ""
    prompt = "".join(message.text for message in example.request.messages[:1]) if example else ""
    agent = find_sender(user_agent, prompt)
    steps = _agent_fixes(agent, context, example) if agent and example else []
    if not steps and context.reason == SpeedReason.SLOW_PREFILL:
        return [_longer_timeout(context.cause, user_agent)]
    return steps


def _agent_fixes(agent: Agent, context: FixContext, example: ParsedExchange) -> list[FixStep]:
    cause, size, limit = context.cause, context.stack.context_size, example.request.max_tokens
    if cause == Cause.UNKNOWN_MODEL:
        words = f"{agent.title} takes the name from {agent.model_setting}. Give it one that the server has:"
        return [step(words, _run_command(agent, context, "--model", "MODEL"))]
    if cause == Cause.UNAUTHORIZED:
        words = f"Export the server's key, and name its variable, so that {agent.title} sends that one:"
        return [step(words, _run_command(agent, context, "--model", context.model, "--api-key-env", "NAME"))]
    if cause == Cause.CLIENT_TIMEOUT:
        return _fill(agent, SettingFix.LONGER_TIMEOUT, context)
    if context.reason == RefusalReason.IMAGE_IN_HISTORY:
        return _fill(agent, SettingFix.NO_IMAGES, context)
    if cause == Cause.CUT_BY_MAX_TOKENS and context.blame == Blame.HARNESS and limit:
        output = min(2 * limit, MAX_OUTPUT)
        if size:
            window = agent.compacting_context(size) or size
            output = min(output, size // 2, window - (example.reply.prompt_tokens or 0) - agent.output_margin)
        return _fill(agent, SettingFix.MORE_OUTPUT, context, size, output) if output > limit else []
    if cause in PROMPT_TOO_LONG and size is None:
        return _fill(agent, SettingFix.TELL_CONTEXT, context, None, 8192)
    if cause in PROMPT_TOO_LONG and size and "command" not in example.exchange.notes:  # or `run` has told it
        told = agent.compacting_context(size)
        return _fill(agent, SettingFix.TELL_CONTEXT, context, told, default_output(size)) if told else []
    return []


def _fill(
    agent: Agent, fix: SettingFix, context: FixContext, size: int | None = None, output: int = 0
) -> list[FixStep]:
    if fix not in agent.fixes:
        return []
    values = {
        "model": json_text(one_line(context.model, 400)),
        "context": size or _UNKNOWN_SIZE,
        "output": output,
    }
    words, commands = agent.fixes[fix]
    return [step(words, *(command.format_map(values) for command in commands))]


def _run_command(agent: Agent, context: FixContext, *flags: str) -> str:
    words = ["turntap", "run", "--upstream", context.upstream or "URL", *flags, "--", agent.program]
    return shlex.join(one_line(word, 400) for word in words)


def _longer_timeout(cause: str, user_agent: str) -> FixStep:
    """Return the step that makes whoever stopped waiting wait longer."""
    if cause == Cause.DEADLINE:
        return step("Raise turntap's --timeout.")
    if cause != Cause.CLIENT_TIMEOUT:
        return step("Raise the timeout of the server or its gateway, such as nginx's `proxy_read_timeout`.")
    known = (fix for start, fix in _TIMEOUT_BY_USER_AGENT.items() if user_agent.lower().startswith(start))
    return next(known, step("Raise the harness's timeout, and any limit that it has on a silent stream."))
