"""Cline, as seen in 3.0.76. It saves its provider and model at each start, so it gets a temporary file for them."""

import json
from collections.abc import Sequence
from pathlib import Path

from turntap.agents.arguments import has_option, option_value, option_values
from turntap.agents.config_files import read_json_settings, setting, text_setting, without_nulls
from turntap.agents.definition import Agent, Invocation, OwnSettings, SettingFix, Setup, Target, at_least
from turntap.stacks.definition import step
from turntap.wire.json_values import as_object
from turntap.wire.types import Json

_PROVIDERS_FILE = "CLINE_PROVIDER_SETTINGS_PATH"
_PROVIDER = "openai-compatible"
_compacting_context = at_least(8192)


def _providers_file(invocation: Invocation) -> Path:
    default_root = invocation.path_from("CLINE_DIR", invocation.home / ".cline")
    root = invocation.folder / (option_value(invocation.arguments, "--config") or default_root)
    data = invocation.path_from("CLINE_DATA_DIR", root / "data")
    return invocation.path_from(_PROVIDERS_FILE, data / "settings/providers.json")


def _own_provider(invocation: Invocation) -> Json:
    saved = read_json_settings([_providers_file(invocation)])
    name = option_value(invocation.arguments, "-P", "--provider") or text_setting(saved, "lastUsedProvider")
    return as_object(setting(saved, "providers", name or _PROVIDER, "settings"))


def _read_settings(invocation: Invocation) -> OwnSettings:
    own = _own_provider(invocation)
    return OwnSettings(
        typed_model=option_value(invocation.arguments, "-m", "--model"),
        model=text_setting(own, "model"),
        base_url=text_setting(own, "baseUrl"),
        key=text_setting(own, "apiKey") or invocation.environment.get("OPENAI_API_KEY"),
    )


def _set_up(invocation: Invocation, target: Target) -> Setup:
    own = _own_provider(invocation)
    kept = own if own.get("model") == target.model else {}
    context = target.fit_context(kept.get("contextWindow"))
    settings = {
        "provider": _PROVIDER,
        "baseUrl": target.openai_url,
        "apiKey": target.required_key,
        "model": target.model,
        "contextWindow": context and _compacting_context(context),  # it fits its output limit to this
        "timeout": kept.get("timeout"),
        "reasoning": kept.get("reasoning"),
    }
    entry = {
        "settings": without_nulls(settings),
        "updatedAt": "2000-01-01T00:00:00Z",
        "tokenSource": "manual",
    }
    providers = {"version": 1, "lastUsedProvider": _PROVIDER, "providers": {_PROVIDER: entry}}
    path, arguments = target.scratch / "providers.json", invocation.arguments
    warning = (
        "With --provider, --data-dir or --zen, Cline does not use turntap's provider. Leave that option out."
    )
    is_elsewhere = option_value(arguments, "-P", "--provider") not in (None, _PROVIDER)
    return Setup(
        arguments=arguments,
        # Its shared background process would keep the settings with which it was started.
        variables={_PROVIDERS_FILE: str(path), "CLINE_SESSION_BACKEND_MODE": "local"},
        files={path: json.dumps(providers)},
        warnings=[warning] if is_elsewhere or has_option(arguments, "--data-dir", "-z", "--zen") else [],
    )


def _is_headless(arguments: Sequence[str]) -> bool:
    """Tell whether it was given a prompt. One of a single word is missed, which only delays turntap's output."""
    if has_option(arguments, "-i", "--tui", "--id"):
        return False
    values = option_values(arguments, "-s", "--system", "-c", "--cwd", "--config", "--hooks-dir")
    return has_option(arguments, "--json", "--acp") or any(
        " " in word and word not in values for word in arguments
    )


CLINE = Agent(
    title="Cline",
    program="cline",
    packages=(),
    user_agents=("cline/",),
    prompt_openings=("You are Cline",),
    model_setting="what `cline auth` saved",
    compacting_context=_compacting_context,
    first_request=2_800,
    other_commands=(
        "auth",
        "config",
        "doctor",
        "history",
        "hub",
        "mcp",
        "plugin",
        "skill",
        "update",
        "version",
    ),
    is_headless=_is_headless,
    read_settings=_read_settings,
    set_up=_set_up,
    fixes={
        SettingFix.TELL_CONTEXT: step(
            "Tell Cline the context size, so that it compacts its history in time. Add this to the provider's "
            "`settings` in ~/.cline/data/settings/providers.json:",
            '"contextWindow": {context}',
        ),
    },
)
