"""The fixes that are settings of a known harness."""

from turntap.classify.catalogue import Cause
from turntap.stacks.definition import FixStep, step

NO_ATTRIBUTION = step(
    "That is Claude Code's attribution header. Switch it off, here or under `env` in ~/.claude/settings.json:",
    "export CLAUDE_CODE_ATTRIBUTION_HEADER=0",
)
STABLE_KEYS = step("Make the harness write each schema's keys in a fixed order, as `sort_keys=True` does.")

_SDK_TIMEOUT = "Raise the client's timeout, as with `{}(timeout=1800)`, or the harness's setting for it."
_TIMEOUT_BY_USER_AGENT = {  # by how the header begins, in lower case
    "claude-cli/": step(
        "Raise Claude Code's timeouts, which end a silent stream after five minutes:",
        "export API_TIMEOUT_MS=1800000 CLAUDE_STREAM_IDLE_TIMEOUT_MS=1800000 API_FORCE_IDLE_TIMEOUT=0",
    ),
    "codex": step("Set `stream_idle_timeout_ms = 1800000` for the provider in ~/.codex/config.toml."),
    "opencode/": step(
        "Raise `timeout` and `chunkTimeout`, in ms, in the provider's `options` in opencode.json."
    ),
    "qwencode/": step(
        "Raise `generationConfig.timeout`, in ms, for the model in ~/.qwen/settings.json, and the idle limit:",
        "export QWEN_STREAM_IDLE_TIMEOUT_MS=1800000",
    ),
    **dict.fromkeys(("openai/python", "asyncopenai/python"), step(_SDK_TIMEOUT.format("OpenAI"))),
    **dict.fromkeys(("anthropic/python", "asyncanthropic/python"), step(_SDK_TIMEOUT.format("Anthropic"))),
}


def longer_timeout(cause: str, user_agent: str) -> FixStep:
    """Return the step that makes whoever stopped waiting wait longer."""
    if cause == Cause.DEADLINE:
        return step("Raise turntap's --timeout.")
    if cause != Cause.CLIENT_TIMEOUT:
        return step("Raise the timeout of the server or its gateway, such as nginx's `proxy_read_timeout`.")
    known = (fix for start, fix in _TIMEOUT_BY_USER_AGENT.items() if user_agent.lower().startswith(start))
    return next(known, step("Raise the harness's timeout, and any limit that it has on a silent stream."))
