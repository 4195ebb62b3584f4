"""opencode, as seen in 1.19.5. It merges OPENCODE_CONFIG_CONTENT over its config files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from turntap.agents.arguments import has_option, option_value, with_options, without_option
from turntap.agents.config_files import (
    merge,
    parse_settings,
    read_file,
    read_json_settings,
    setting,
    text_setting,
    without_nulls,
)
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
from turntap.errors import InputError
from turntap.stacks.definition import step
from turntap.wire.json_values import as_object
from turntap.wire.types import Json

_CONTENT = "OPENCODE_CONFIG_CONTENT"
_MODEL_FLAGS = ("-m", "--model")
_SERVERS = ("serve", "web", "acp")  # these take no --model
_KEPT_PROVIDER_OPTIONS = ("timeout", "chunkTimeout", "headerTimeout")
_NAMES_MODEL = re.compile(r"\A---\s*\n(?:(?!---).*\n)*?model:")
_compacting_context = at_least(12_288)
_IN_CONFIG = (
    f"Add this to opencode.json. If it uses a provider of your own, put that name in place of `{PROVIDER}`:"
)
_LIMITS = (
    '"provider": {{"turntap": {{"models": {{{model}: '
    '{{"limit": {{"context": {context}, "output": {output}}}}}}}}}}}'
)


def _config_folders(invocation: Invocation) -> Iterator[Path]:
    yield invocation.path_from("XDG_CONFIG_HOME", invocation.home / ".config") / "opencode"
    for folder in reversed([invocation.folder, *invocation.folder.parents]):
        yield from (folder, folder / ".opencode")
    if invocation.environment.get("OPENCODE_CONFIG_DIR"):
        yield invocation.folder / invocation.environment["OPENCODE_CONFIG_DIR"]


def _inline_config(invocation: Invocation) -> Json:
    config = parse_settings(invocation.environment.get(_CONTENT) or "{}")
    if config is None:  # going on without it could drop a permission rule
        raise InputError(f"${_CONTENT} is not a JSON object. Correct it, or unset it.")
    return config


def _read_config(invocation: Invocation) -> Json:
    names = ("opencode.json", "opencode.jsonc")
    paths = [folder / name for folder in _config_folders(invocation) for name in names]
    paths.insert(len(names), invocation.folder / invocation.environment.get("OPENCODE_CONFIG", ""))
    return merge(read_json_settings(paths), _inline_config(invocation))


def _read_settings(invocation: Invocation) -> OwnSettings:
    config, typed = _read_config(invocation), option_value(invocation.arguments, *_MODEL_FLAGS)
    configured = text_setting(config, "model")
    options = as_object(setting(config, "provider", (typed or configured or "").partition("/")[0], "options"))

    def expand(name: str) -> str:
        value = text_setting(options, name) or ""
        return re.sub(r"\{env:(\w+)\}", lambda found: invocation.environment.get(found[1], ""), value)

    return OwnSettings(
        typed_model=typed and typed.split("/", 1)[-1],
        model=configured and configured.split("/", 1)[-1],
        base_url=expand("baseURL"),
        key=expand("apiKey") or invocation.environment.get("OPENAI_API_KEY"),
    )


def _describe_provider(config: Json, target: Target) -> Json:
    """Return our provider. It keeps the timeouts and the model's settings from one of the user's with that model."""
    providers = (as_object(each) for each in as_object(config.get("provider")).values())
    alike = (each for each in providers if target.model in as_object(each.get("models")))
    own = merge(*alike, as_object(setting(config, "provider", PROVIDER)))
    model = {
        key: value
        for key, value in as_object(setting(own, "models", target.model)).items()
        if key != "provider"
    }
    if context := target.fit_context(setting(model, "limit", "context")):
        model["limit"] = {
            "context": context,
            "output": target.fit_output(setting(model, "limit", "output")) or 0,
        }
    options = without_nulls({key: setting(own, "options", key) for key in _KEPT_PROVIDER_OPTIONS})
    return {
        "npm": "@ai-sdk/openai-compatible",
        "options": options | {"baseURL": target.openai_url, "apiKey": f"{{env:{KEY_VARIABLE}}}"},
        "models": {target.model: model},
    }


def _agents_with_own_model(invocation: Invocation, config: Json) -> list[str]:
    """Return the names of the user's agents that choose a model, in JSON or in Markdown."""
    names = [name for name in as_object(config.get("agent")) if setting(config, "agent", name, "model")]
    for folder in _config_folders(invocation):
        if folder != invocation.folder and folder not in invocation.folder.parents:
            for root in (folder / "agent", folder / "agents"):
                files = (path for path in root.rglob("*.md") if _NAMES_MODEL.match(read_file(path)))
                names += [str(path.relative_to(root).with_suffix("")) for path in files]
    return names


def _set_up(invocation: Invocation, target: Target) -> Setup:
    config, model = _read_config(invocation), f"{PROVIDER}/{target.model}"
    ours = {
        "model": model,
        "small_model": model,
        "enabled_providers": [PROVIDER],  # or a session or the model picker could lead past the proxy
        "provider": {PROVIDER: _describe_provider(config, target)},
        "agent": {name: {"model": model} for name in _agents_with_own_model(invocation, config)},
    }
    if target.context_size and not _compacting_context(target.context_size):
        ours["compaction"] = {"auto": False}
    arguments = invocation.arguments
    if has_option(arguments, *_MODEL_FLAGS) or not arguments or arguments[0] not in _SERVERS:
        arguments = with_options(without_option(arguments, *_MODEL_FLAGS), "--model", model)
    return Setup(
        arguments=arguments,
        variables={
            _CONTENT: json.dumps(merge(_inline_config(invocation), ours)),
            KEY_VARIABLE: target.required_key,
        },
    )


OPENCODE = Agent(
    title="opencode",
    program="opencode",
    packages=("opencode-ai",),
    user_agents=("opencode/",),
    model_setting="`model` and `small_model` in opencode.json",
    compacting_context=_compacting_context,
    first_request=7_000,
    other_commands=(
        *("agent", "attach", "auth", "completion", "db", "debug", "export", "github", "import", "mcp"),
        *("models", "plugin", "providers", "session", "stats", "uninstall", "upgrade"),
    ),
    is_headless=lambda arguments: bool({"run", *_SERVERS} & set(arguments)),
    read_settings=_read_settings,
    set_up=_set_up,
    fixes={
        SettingFix.TELL_CONTEXT: step(
            f"Tell opencode the context size, so that it compacts its history in time. {_IN_CONFIG}", _LIMITS
        ),
        SettingFix.MORE_OUTPUT: step(f"Raise opencode's output limit. {_IN_CONFIG}", _LIMITS),
        SettingFix.LONGER_TIMEOUT: step(
            f"Raise opencode's timeouts. {_IN_CONFIG}",
            '"provider": {{"turntap": {{"options": '
            '{{"timeout": 1800000, "headerTimeout": 1800000, "chunkTimeout": 1800000}}}}}}',
        ),
        SettingFix.NO_IMAGES: step(
            'Start a new conversation, and remove "image" from the model\'s `modalities` in opencode.json.'
        ),
    },
)
