"""The environment variables that point a harness at the proxy."""

import re
from collections.abc import Mapping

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
