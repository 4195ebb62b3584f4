"""Claude Code, as seen in 2.1.358. `env` in its settings outranks the shell, and `--settings` outranks those."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from turntap.agents.arguments import has_option, option_value, without_option
from turntap.agents.config_files import (
    merge,
    parse_settings,
    read_file,
    read_json_settings,
    text_setting,
)
from turntap.agents.definition import Agent, Invocation, OwnSettings, SettingFix, Setup, Target, at_least
from turntap.errors import InputError
from turntap.stacks.definition import step
from turntap.text import one_line
from turntap.wire.json_values import as_object
from turntap.wire.types import Json

_CLOUDS = tuple(f"CLAUDE_CODE_USE_{name}" for name in ("BEDROCK", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS"))
_MODEL_VARIABLES = (
    "ANTHROPIC_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    *(f"ANTHROPIC_DEFAULT_{alias}_MODEL" for alias in ("HAIKU", "SONNET", "OPUS", "FABLE")),
)
_ALIASES = ("default", "haiku", "sonnet", "opus", "fable", "opusplan", "best")
_CONTEXT, _OUTPUT = "CLAUDE_CODE_MAX_CONTEXT_TOKENS", "CLAUDE_CODE_MAX_OUTPUT_TOKENS"
# It compacts when 13,000 tokens are left beside the output limit, and gives up if that happens every few turns.
_compacting_context = at_least(49_152)
_COMPACTS_LATE = (
    "In so short a context Claude Code would compact its history without end, so it will wait until the server "
    "refuses a request. A server that cuts prompts never does. For long sessions, serve 49,152 tokens or more."
)
_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
_CREDENTIAL_HEADER = re.compile(
    r"^[^:\n]*(?:auth|key|token|secret|cookie).*\n?", re.IGNORECASE | re.MULTILINE
)
_MANAGED_SETTINGS = (
    Path("/etc/claude-code/managed-settings.json"),
    Path("/Library/Application Support/ClaudeCode/managed-settings.json"),
)
NO_ATTRIBUTION = step(
    "That is Claude Code's attribution header. Switch it off, here or under `env` in ~/.claude/settings.json:",
    "export CLAUDE_CODE_ATTRIBUTION_HEADER=0",
)


def _settings_files(invocation: Invocation) -> list[Path]:
    user = invocation.path_from("CLAUDE_CONFIG_DIR", invocation.home / ".claude")
    project = invocation.folder / ".claude"
    return list(
        dict.fromkeys([user / "settings.json", project / "settings.json", project / "settings.local.json"])
    )


def _typed_settings(invocation: Invocation) -> Json:
    value = option_value(invocation.arguments, "--settings")
    if value is None:
        return {}
    settings = parse_settings(
        value if value.lstrip().startswith("{") else read_file(invocation.folder / value)
    )
    if settings is None:  # going on without them could drop a permission rule
        raise InputError(
            "Cannot read Claude Code's --settings. Give it a JSON object, or a file that holds one."
        )
    return settings


def _effective_variables(invocation: Invocation, settings: Json) -> Json:
    return dict(invocation.environment) | as_object(settings.get("env"))


def _read_settings(invocation: Invocation) -> OwnSettings:
    typed = _typed_settings(invocation)
    settings = merge(read_json_settings(_settings_files(invocation)), typed)
    variables = _effective_variables(invocation, settings)
    typed_model = (
        option_value(invocation.arguments, "--model")
        or text_setting(typed, "env", "ANTHROPIC_MODEL")
        or text_setting(typed, "model")
    )
    return OwnSettings(
        typed_model=_unless_alias(typed_model),
        model=_unless_alias(text_setting(variables, "ANTHROPIC_MODEL") or text_setting(settings, "model")),
        base_url=text_setting(variables, "ANTHROPIC_BASE_URL"),
        key=text_setting(variables, "ANTHROPIC_AUTH_TOKEN") or text_setting(variables, "ANTHROPIC_API_KEY"),
    )


def _unless_alias(model: str | None) -> str | None:
    return None if model and model.partition("[")[0] in _ALIASES else model


def _set_up(invocation: Invocation, target: Target) -> Setup:
    own = _effective_variables(invocation, read_json_settings(_settings_files(invocation)))
    variables = {"ANTHROPIC_BASE_URL": target.url} | dict.fromkeys(_clouds_switched_on(own), "0")
    settings: Json = {}
    if target.model:
        variables |= dict.fromkeys(_MODEL_VARIABLES, target.model)
        variables["CLAUDE_CODE_SUBAGENT_MODEL_FORCE"] = "1"  # also where a subagent's own file names a model
    if target.context_size:  # or it may rewrite `opus` to `opus[1m]` in the user's settings
        variables["CLAUDE_CODE_DISABLE_1M_CONTEXT"] = "1"
    if target.key and target.key != _read_settings(invocation).key:
        # A token outranks a login and needs no approval, as a new API key does. The others would be sent beside it.
        variables |= {
            "ANTHROPIC_AUTH_TOKEN": target.key,
            "ANTHROPIC_API_KEY": "",
            "CLAUDE_CODE_OAUTH_TOKEN": "",
        }
        variables[_HEADERS] = _CREDENTIAL_HEADER.sub("", text_setting(own, _HEADERS) or "").strip()
        settings["apiKeyHelper"] = ""
    context, output = target.fit_context(own.get(_CONTEXT)), target.fit_output(own.get(_OUTPUT))
    variables |= {name: str(size) for name, size in {_CONTEXT: context, _OUTPUT: output}.items() if size}
    warnings = []
    if context and not _compacting_context(context):
        variables["CLAUDE_CODE_DISABLE_UNKNOWN_MODEL_WINDOW_ENFORCEMENT"] = "1"
        warnings.append(_COMPACTS_LATE)
    typed, path = _typed_settings(invocation), target.scratch / "claude-settings.json"
    places = {"--settings": typed} | {str(each): read_json_settings([each]) for each in _MANAGED_SETTINGS}
    return Setup(
        arguments=["--settings", str(path), *without_option(invocation.arguments, "--settings")],
        variables=variables,
        files={path: json.dumps(merge(settings, {"env": variables}, typed))},
        warnings=[*warnings, *_overruling_settings(places)],
    )


def bypass_warnings(invocation: Invocation) -> Iterator[str]:
    """Name each setting that takes Claude Code past the proxy where only the shell points it there."""
    for name in _clouds_switched_on(invocation.environment):
        yield f"{name} is set, so Claude Code may go to that cloud, unrecorded. Unset it."
    yield from _overruling_settings(
        {str(path): read_json_settings([path]) for path in _settings_files(invocation)}
    )


def _overruling_settings(places: Mapping[str, Json]) -> Iterator[str]:
    for place, settings in places.items():
        variables = as_object(settings.get("env"))
        names = ["ANTHROPIC_BASE_URL"] if variables.get("ANTHROPIC_BASE_URL") else []
        for name in [*names, *_clouds_switched_on(variables)]:
            yield (
                f"{one_line(place, 400)} sets {name} under `env`, which Claude Code prefers to "
                "turntap's address. If nothing is recorded, remove it there."
            )


def _clouds_switched_on(variables: Mapping[str, object]) -> list[str]:
    return [name for name in _CLOUDS if str(variables.get(name)).lower() in ("1", "true", "yes", "on")]


CLAUDE_CODE = Agent(
    title="Claude Code",
    program="claude",
    packages=("@anthropic-ai/claude-code", "claude-code"),
    user_agents=("claude-cli/",),
    model_setting="ANTHROPIC_MODEL, and for small tasks and subagents from ANTHROPIC_DEFAULT_HAIKU_MODEL and the like",
    compacting_context=_compacting_context,
    first_request=11_800,
    needs_model=False,
    other_commands=("auth", "doctor", "install", "mcp", "plugin", "setup-token", "update"),
    is_headless=lambda arguments: has_option(arguments, "-p", "--print"),
    read_settings=_read_settings,
    set_up=_set_up,
    bypass_warnings=bypass_warnings,
    fixes={
        SettingFix.TELL_CONTEXT: step(
            "Tell Claude Code the context size, so that it compacts its history in time:",
            f"export {_CONTEXT}={{context}} {_OUTPUT}={{output}}",
        ),
        SettingFix.MORE_OUTPUT: step("Raise Claude Code's output limit:", f"export {_OUTPUT}={{output}}"),
        SettingFix.LONGER_TIMEOUT: step(
            "Raise Claude Code's timeouts, which end a silent stream after five minutes:",
            "export API_TIMEOUT_MS=1800000 CLAUDE_STREAM_IDLE_TIMEOUT_MS=1800000 API_FORCE_IDLE_TIMEOUT=0",
        ),
        SettingFix.NO_IMAGES: step(
            "Start a new conversation, and keep Claude Code from reading images with this option:",
            "--disallowedTools 'Read(*.png),Read(*.jpg),Read(*.jpeg),Read(*.gif),Read(*.webp)'",
        ),
    },
)
