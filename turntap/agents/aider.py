"""aider, as seen in 0.86.2. Its .env files outrank the shell and its config file, and `--env-file` is read last."""

import json
import re
from pathlib import Path

from turntap.agents.arguments import has_option, option_value, with_options, without_option
from turntap.agents.config_files import merge, read_file, read_json_settings, without_nulls
from turntap.agents.definition import Agent, Invocation, OwnSettings, SettingFix, Setup, Target, at_least
from turntap.stacks.definition import step

# LiteLLM's names for the servers that turntap forwards to. Any other prefix is part of the model's name.
_PREFIX = re.compile(r"\A(?:openai|ollama|ollama_chat|hosted_vllm|lm_studio|llamafile)/")
_SET_ENV = re.compile(r"^set-env:(.*(?:\n[ \t-].*)*)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\b(\w+)=([^\n,\]\"'#]*)")


def _folders(invocation: Invocation) -> list[Path]:
    """Return where aider looks for its files. A later folder outranks an earlier one."""
    repositories = [
        folder for folder in (invocation.folder, *invocation.folder.parents) if (folder / ".git").exists()
    ]
    return [invocation.home, *repositories[:1], invocation.folder]


def _last_value(invocation: Invocation, file: str, pattern: str) -> str | None:
    """Return a plain value from the top level of the YAML or .env files of that name."""
    text = "\n".join(read_file(folder / file) for folder in _folders(invocation))
    values: list[str] = re.findall(rf"^{pattern}[ \t]*[\"']?([^\s\"'#]+)", text, re.MULTILINE)
    return values[-1] if values else None


def _variable(invocation: Invocation, name: str) -> str | None:
    return _last_value(invocation, ".env", f"(?:export )?{name} ?=") or invocation.environment.get(name)


def _option(invocation: Invocation, name: str) -> str | None:
    """Return an option's value from the command line, a variable or a config file."""
    return (
        option_value(invocation.arguments, f"--{name}")
        or _variable(invocation, f"AIDER_{name.upper().replace('-', '_')}")
        or _last_value(invocation, ".aider.conf.yml", f"{name}:")
    )


def _read_settings(invocation: Invocation) -> OwnSettings:
    typed, model = option_value(invocation.arguments, "--model"), _option(invocation, "model")
    return OwnSettings(
        typed_model=typed and _PREFIX.sub("", typed),
        model=model and _PREFIX.sub("", model),
        base_url=_option(invocation, "openai-api-base") or _variable(invocation, "OPENAI_API_BASE"),
        key=_option(invocation, "openai-api-key") or _variable(invocation, "OPENAI_API_KEY"),
    )


def _set_up(invocation: Invocation, target: Target) -> Setup:
    typed = option_value(invocation.arguments, "--model")
    model = typed if typed and _PREFIX.match(typed) else f"openai/{target.model}"
    typed_url = option_value(invocation.arguments, "--openai-api-base")
    url = typed_url or target.openai_url
    variables = {
        **dict.fromkeys(("OPENAI_BASE_URL", "AIDER_OPENAI_API_BASE", "HOSTED_VLLM_API_BASE"), url),
        **dict.fromkeys(("LM_STUDIO_API_BASE", "LLAMAFILE_API_BASE"), url),
        **dict.fromkeys(("AIDER_WEAK_MODEL", "AIDER_EDITOR_MODEL"), model),
        "OLLAMA_API_BASE": target.url,
        "AIDER_OPENAI_API_KEY": target.required_key,
    }
    lines = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in variables.items()]
    own_lines = read_file(invocation.folder / (_option(invocation, "env-file") or ""))
    files = {target.scratch / "aider.env": "\n".join([own_lines, *lines, ""])}
    options = {"--model": model, "--env-file": str(target.scratch / "aider.env")}
    # On Ollama's own API, aider sets the size itself.
    if target.context_size and not model.startswith(("ollama/", "ollama_chat/")):
        path = target.scratch / "aider-models.json"
        files[path], options["--model-metadata-file"] = _describe_model(invocation, target, model), str(path)
    added = [word for pair in options.items() for word in pair]
    added += _outrank_set_env(invocation, variables)
    warning = "aider was given a base URL of its own, so it goes past turntap. Leave out --openai-api-base."
    return Setup(
        arguments=with_options(without_option(invocation.arguments, *options), *added),
        files=files,
        warnings=[warning] if typed_url else [],
    )


def _outrank_set_env(invocation: Invocation, ours: dict[str, str]) -> list[str]:
    """Return `--set-env` options in place of a config file's, if that sets a base URL: it outranks .env files."""
    texts = (read_file(folder / ".aider.conf.yml") for folder in _folders(invocation))
    blocks = [block for text in texts for block in _SET_ENV.findall(text)]
    own = {name: value.strip() for name, value in _ASSIGNMENT.findall(blocks[-1])} if blocks else {}
    if has_option(invocation.arguments, "--set-env") or not own.keys() & ours.keys():
        return []
    return [f"--set-env={name}={ours.get(name, value)}" for name, value in own.items()]


def _describe_model(invocation: Invocation, target: Target, model: str) -> str:
    limits = {
        "max_input_tokens": target.context_size,
        "max_output_tokens": target.fit_output(),
        "max_tokens": target.fit_output(),
        "litellm_provider": model.partition("/")[0],
        "mode": "chat",
    }
    own = read_json_settings([invocation.folder / (_option(invocation, "model-metadata-file") or "")])
    return json.dumps(merge(own, {model: without_nulls(limits)}))


AIDER = Agent(
    title="aider",
    program="aider",
    packages=("aider-chat",),
    user_agents=(),
    prompt_openings=("Act as an expert software developer.\n", "Act as an expert code analyst.\n"),
    model_setting="--model, or `model` in .aider.conf.yml",
    compacting_context=at_least(0),
    first_request=2_400,
    other_commands=(),
    is_headless=lambda arguments: has_option(arguments, "-m", "--msg", "--message", "-f", "--message-file"),
    read_settings=_read_settings,
    set_up=_set_up,
    fixes={
        SettingFix.LONGER_TIMEOUT: step(
            "Raise aider's timeout, which is ten minutes, with this option:", "--timeout 1800"
        ),
    },
)
