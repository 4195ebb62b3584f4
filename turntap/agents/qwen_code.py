"""Qwen Code, as seen in 0.24.4. Its system settings outrank the user's, and a variable says where they are."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from turntap.agents.arguments import has_option, option_value, with_options
from turntap.agents.config_files import merge, read_json_settings, setting, text_setting, without_nulls
from turntap.agents.definition import KEY_VARIABLE, Agent, Invocation, OwnSettings, SettingFix, Setup, Target
from turntap.stacks.definition import step
from turntap.wire.json_values import as_object, as_objects
from turntap.wire.types import Json

_SYSTEM, _DEFAULTS = "QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_SYSTEM_FOLDER = Path(
    "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
)
_OUTPUT = "QWEN_CODE_MAX_OUTPUT_TOKENS"
_IN_SETTINGS = "Add this to ~/.qwen/settings.json, or to the model's own entry if `modelProviders` has one:"
_KEPT_FREE = 33_000
_MIN_BEFORE_COMPACTING = 24_000


def _compacting_context(size: int) -> int | None:
    """Return the context size to tell Qwen Code, so that it does not compact too early.

    Told up to `_KEPT_FREE` tokens, it compacts at 85%. Told more, it keeps that many free: at 8,000 of 40,960.
    """
    if size < _MIN_BEFORE_COMPACTING:
        return None
    return size if size - _KEPT_FREE >= _MIN_BEFORE_COMPACTING else min(size, _KEPT_FREE)


def _system_file(invocation: Invocation) -> Path:
    return invocation.path_from(_SYSTEM, _SYSTEM_FOLDER / "settings.json")


def _read_all_settings(invocation: Invocation) -> Json:
    folders = (invocation.path_from("QWEN_HOME", invocation.home / ".qwen"), invocation.folder / ".qwen")
    return read_json_settings([*(folder / "settings.json" for folder in folders), _system_file(invocation)])


def _find_entry(settings: Json, model: str | None) -> Json:
    entries = as_objects(setting(settings, "modelProviders", "openai"))
    return next((entry for entry in entries if entry.get("id") == model), {})


def _read_settings(invocation: Invocation) -> OwnSettings:
    settings = _read_all_settings(invocation)
    variables = as_object(settings.get("env")) | dict(invocation.environment)
    typed = option_value(invocation.arguments, "-m", "--model")
    model = text_setting(variables, "OPENAI_MODEL") or text_setting(settings, "model", "name")
    entry = _find_entry(settings, typed or model)
    return OwnSettings(
        typed_model=typed,
        model=model,
        base_url=text_setting(entry, "baseUrl")
        or text_setting(variables, "OPENAI_BASE_URL")
        or text_setting(settings, "security", "auth", "baseUrl"),
        key=text_setting(variables, text_setting(entry, "envKey") or "OPENAI_API_KEY")
        or text_setting(settings, "security", "auth", "apiKey"),
    )


def _describe_generation(invocation: Invocation, target: Target) -> Json:
    """Return the user's settings for requests to this model, with limits that fit."""
    settings = _read_all_settings(invocation)
    own = merge(
        as_object(setting(settings, "model", "generationConfig")),
        as_object(_find_entry(settings, target.model).get("generationConfig")),
    )
    output = target.fit_output(
        invocation.environment.get(_OUTPUT) or setting(own, "samplingParams", "max_tokens")
    )
    context = target.fit_context(own.get("contextWindowSize"))
    limits = {
        "contextWindowSize": context and _compacting_context(context),
        "samplingParams": output and {"max_tokens": output},
    }
    return merge(own, without_nulls(limits))


def _set_up(invocation: Invocation, target: Target) -> Setup:
    arguments, system_file = invocation.arguments, _system_file(invocation)
    url = option_value(arguments, "--openai-base-url") or target.openai_url
    key = option_value(arguments, "--openai-api-key") or target.required_key
    generation = _describe_generation(invocation, target)
    entry = {"id": target.model, "baseUrl": url, "envKey": KEY_VARIABLE, "generationConfig": generation}
    ours = {
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"name": target.model, "baseUrl": url},
        **dict.fromkeys(("fastModel", "compactionModel"), ""),  # empty: the main model
        "modelProviders": {"openai": [entry]},
    }
    path = target.scratch / "qwen-settings.json"
    warning = "Qwen Code was given an endpoint of its own, so it may go past turntap. Leave out that option."
    is_other_api = option_value(arguments, "--auth-type") not in (None, "openai")
    is_elsewhere = is_other_api or has_option(arguments, "--openai-base-url")
    if not has_option(arguments, "--auth-type"):
        arguments = with_options(arguments, "--auth-type=openai")
    return Setup(
        arguments=arguments,
        variables={
            _SYSTEM: str(path),
            _DEFAULTS: str(invocation.path_from(_DEFAULTS, system_file.with_name("system-defaults.json"))),
            KEY_VARIABLE: key,
            "OPENAI_API_KEY": key,
            "OPENAI_MODEL": target.model,
        },
        files={path: json.dumps(merge(read_json_settings([system_file]), ours))},
        warnings=[warning] if is_elsewhere else [],
    )


def _is_headless(arguments: Sequence[str]) -> bool:
    if has_option(arguments, "-i", "--prompt-interactive"):
        return False
    return has_option(arguments, "-p", "--prompt", "--acp") or any(
        not word.startswith("-") for word in arguments[:1]
    )


QWEN_CODE = Agent(
    title="Qwen Code",
    program="qwen",
    packages=("@qwen-code/qwen-code",),
    user_agents=("qwencode/",),
    model_setting="OPENAI_MODEL, or `model.name` in ~/.qwen/settings.json",
    compacting_context=_compacting_context,
    first_request=17_600,
    output_margin=10_000,
    other_commands=("auth", "extensions", "hooks", "mcp", "sessions", "update"),
    is_headless=_is_headless,
    read_settings=_read_settings,
    set_up=_set_up,
    fixes={
        SettingFix.TELL_CONTEXT: step(
            f"Tell Qwen Code the context size, so that it compacts its history in time. {_IN_SETTINGS}",
            '"model": {{"generationConfig": {{"contextWindowSize": {context}}}}}',
        ),
        SettingFix.MORE_OUTPUT: step("Raise Qwen Code's output limit:", f"export {_OUTPUT}={{output}}"),
        SettingFix.LONGER_TIMEOUT: step(
            f"Raise Qwen Code's timeouts, which end a wait of two minutes. {_IN_SETTINGS}",
            '"model": {{"generationConfig": {{"timeout": 1800000, "streamIdleTimeoutMs": 1800000}}}}',
        ),
        SettingFix.NO_IMAGES: step(
            f"Start a new conversation, and tell Qwen Code that the model takes no images. {_IN_SETTINGS}",
            '"model": {{"generationConfig": {{"modalities": {{"image": false}}}}}}',
        ),
    },
)
