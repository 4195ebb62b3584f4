"""Codex, as seen in 0.177.3. It reads no base URL variable, and `-c` outranks its config files."""

import json
from collections.abc import Sequence

from turntap.agents.arguments import has_option, option_value, option_values, with_options, without_option
from turntap.agents.config_files import merge, read_toml_settings, setting, text_setting, without_nulls
from turntap.agents.definition import (
    KEY_VARIABLE,
    PROVIDER,
    Agent,
    Invocation,
    OwnSettings,
    SettingFix,
    Setup,
    Target,
    at_least,
)
from turntap.stacks.definition import step
from turntap.wire.types import Json

_KEPT_PROVIDER_SETTINGS = ("stream_idle_timeout_ms", "stream_max_retries", "request_max_retries")
_compacting_context = at_least(10_240)


def _read_config(invocation: Invocation) -> Json:
    folder = invocation.path_from("CODEX_HOME", invocation.home / ".codex")
    profile = option_value(invocation.arguments, "-p", "--profile")
    names = ["config.toml", f"{profile}.config.toml"] if profile else ["config.toml"]
    return merge(*(read_toml_settings(folder / name) for name in names))


def _typed_overrides(arguments: Sequence[str]) -> dict[str, str]:
    pairs = (value.partition("=") for value in option_values(arguments, "-c", "--config"))
    return {key.strip(): value.strip().strip("\"'") for key, _, value in pairs}


def _own_provider(config: Json) -> tuple[str, str]:
    return "model_providers", text_setting(config, "model_provider") or "openai"


def _read_settings(invocation: Invocation) -> OwnSettings:
    config, arguments = _read_config(invocation), invocation.arguments
    provider = _own_provider(config)
    key = invocation.environment.get(text_setting(config, *provider, "env_key") or "OPENAI_API_KEY")
    return OwnSettings(
        typed_model=option_value(arguments, "-m", "--model") or _typed_overrides(arguments).get("model"),
        model=text_setting(config, "model"),
        base_url=text_setting(config, *provider, "base_url"),
        key=text_setting(config, *provider, "experimental_bearer_token") or key,
    )


def _set_up(invocation: Invocation, target: Target) -> Setup:
    config, arguments = _read_config(invocation), invocation.arguments
    provider = {"name": PROVIDER, "base_url": target.openai_url, "env_key": KEY_VARIABLE}
    provider |= {key: setting(config, *_own_provider(config), key) for key in _KEPT_PROVIDER_SETTINGS}
    context = target.fit_context(config.get("model_context_window"))
    overrides = {
        "model": target.model,
        "review_model": target.model,
        "model_provider": PROVIDER,
        "model_context_window": context and _compacting_context(context),
        **{f"model_providers.{PROVIDER}.{key}": value for key, value in provider.items()},
    }
    ours = [
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in without_nulls(overrides).items()
    ]
    # All go in one place, the user's last, since a subcommand's own -c would hide those before it.
    flags = [word for each in (*ours, *option_values(arguments, "-c", "--config")) for word in ("-c", each)]
    is_elsewhere = _typed_overrides(arguments).get("model_provider", PROVIDER) != PROVIDER
    warning = "Codex was given a provider of its own, so it may go past turntap. Leave out --oss and model_provider."
    return Setup(
        arguments=with_options(without_option(arguments, "-c", "--config"), *flags),
        variables={KEY_VARIABLE: target.required_key},
        warnings=[warning] if is_elsewhere or has_option(arguments, "--oss") else [],
    )


CODEX = Agent(
    title="Codex",
    program="codex",
    packages=("@openai/codex", "codex.js"),
    user_agents=("codex",),
    model_setting="`model` in ~/.codex/config.toml",
    compacting_context=_compacting_context,
    first_request=7_800,
    other_commands=(
        "completion",
        "doctor",
        "features",
        "help",
        "login",
        "logout",
        "mcp",
        "plugin",
        "sandbox",
        "update",
    ),
    is_headless=lambda arguments: bool({"exec", "e", "review", "app-server"} & set(arguments)),
    read_settings=_read_settings,
    set_up=_set_up,
    fixes={
        SettingFix.TELL_CONTEXT: step(
            "Tell Codex the context size, so that it compacts its history in time. Put this at the top of "
            "~/.codex/config.toml:",
            "model_context_window = {context}",
        ),
        SettingFix.LONGER_TIMEOUT: step(
            "Raise Codex's limit on a silent stream, which is five minutes, with this option. If Codex uses a "
            f"provider of your own, put its name in place of `{PROVIDER}`:",
            f"-c model_providers.{PROVIDER}.stream_idle_timeout_ms=1800000",
        ),
        SettingFix.NO_IMAGES: step(
            "Start a new conversation, and keep Codex from reading images with this option:",
            "-c features.view_image=false",
        ),
    },
)
