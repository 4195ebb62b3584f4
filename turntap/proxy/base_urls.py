"""The environment variables that point a harness at the proxy, and the settings that would overrule them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from turntap.errors import InputError
from turntap.files import read_json_values
from turntap.text import one_line
from turntap.wire.json_values import as_object

_SUFFIX_BY_VARIABLE = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "ANTHROPIC_BASE_URL": "",
    "ANTHROPIC_API_BASE": "",  # LiteLLM prefers this to the one above
    "ANTHROPIC_API_URL": "",  # and langchain-anthropic this
    "OLLAMA_HOST": "",
    "OLLAMA_API_BASE": "",
    "OLLAMA_BASE_URL": "/v1",  # pydantic-ai
    "VLLM_BASE_URL": "/v1",  # pydantic-ai, Inspect
    "SGLANG_BASE_URL": "/v1",  # Inspect
    "HOSTED_VLLM_API_BASE": "/v1",  # LiteLLM
    "LLAMAFILE_API_BASE": "/v1",  # LiteLLM
    "LM_STUDIO_API_BASE": "/v1",  # LiteLLM
}

# Clients disagree on whether two of these variables end in /v1. No stack has the paths that result.
_SURPLUS_V1 = re.compile(r"/v1(?=/(?:api|v1)/)")  # LangChain.js, from OLLAMA_BASE_URL
_MISSING_V1 = re.compile(r"/messages(?:/count_tokens)?(?:\?|$)")  # Vercel's SDK, from ANTHROPIC_BASE_URL

_CLAUDE_CODE_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def base_url_variables(url: str) -> dict[str, str]:
    """Return the variables that point clients at the proxy at `url`."""
    return {name: url + suffix for name, suffix in _SUFFIX_BY_VARIABLE.items()}


def command_environment(url: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the harness's environment: the base URLs set to `url`, which no HTTP proxy may come before."""
    environment = dict(inherited) | base_url_variables(url)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in inherited):
        exempt = inherited.get("no_proxy") or inherited.get("NO_PROXY")
        environment["no_proxy"] = environment["NO_PROXY"] = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
    return environment


def correct_v1(path: str, upstream_prefix: str) -> str:
    """Return the path that a client meant, where it added or left out the /v1 of a variable that we set."""
    if _SURPLUS_V1.match(path):
        return path.removeprefix("/v1")
    if _MISSING_V1.match(path) and not upstream_prefix:  # a gateway's own prefix may stand in for /v1
        return f"/v1{path}"
    return path


def claude_code_warnings(command: Sequence[str], inherited: Mapping[str, str], folder: Path) -> Iterator[str]:
    """Name each setting that would take Claude Code past the proxy, if the command starts it in `folder`."""
    if not _starts_claude_code(command):
        return
    for name in _clouds_switched_on(inherited):
        yield f"{name} is set, so Claude Code may go to that cloud, unrecorded. Unset it."
    for path in _claude_code_settings_files(inherited, folder):
        variables = _read_settings_variables(path)
        names = ["ANTHROPIC_BASE_URL"] if variables.get("ANTHROPIC_BASE_URL") else []
        for name in [*names, *_clouds_switched_on(variables)]:
            yield (
                f"{one_line(str(path), 400)} sets {name} under `env`, which Claude Code may prefer to "
                "turntap's address. If nothing is recorded, remove it there."
            )


def _starts_claude_code(command: Sequence[str]) -> bool:
    """Look at every word, since `npx`, `env` or `sh -c` may come first."""
    words = (word for argument in command for word in argument.split())
    return any(word.rpartition("/")[2].partition("@")[0] in ("claude", "claude-code") for word in words)


def _clouds_switched_on(variables: Mapping[str, object]) -> list[str]:
    return [name for name in _CLAUDE_CODE_CLOUDS if str(variables.get(name)).lower() in ("1", "true")]


def _claude_code_settings_files(inherited: Mapping[str, str], folder: Path) -> list[Path]:
    files = [folder / ".claude/settings.local.json", folder / ".claude/settings.json"]
    if inherited.get("CLAUDE_CONFIG_DIR"):
        files.append(Path(inherited["CLAUDE_CONFIG_DIR"], "settings.json"))
    elif inherited.get("HOME"):
        files.append(Path(inherited["HOME"], ".claude/settings.json"))
    return list(dict.fromkeys(files))


def _read_settings_variables(path: Path) -> Mapping[str, object]:
    try:
        settings = next(iter(read_json_values(path)), None) if path.is_file() else None
    except (InputError, OSError):  # another program's file must not stop the run
        return {}
    return as_object(as_object(settings).get("env"))
