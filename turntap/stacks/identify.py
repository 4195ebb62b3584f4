"""Asking a server what it is, without generating a token.

Only chosen fields are kept: these replies also hold local paths, and SGLang 0.5.9's holds its API key.
"""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Protocol
from urllib.parse import quote

from turntap.classify.stack_info import StackInfo
from turntap.wire.neutral import Json
from turntap.wire.values import as_count, as_object, as_objects, as_text

PLAYBACK_FIELD = "turntap_stack"
"""In a playback's list of models, it holds what the recorded server said of itself."""

_MAX_TEXT = 120
_QUANTISATION_IN_FILE_NAME = r"(?i)[-_.](I?Q\d(?:_\w{1,8})?|B?F16|F32|MXFP4)(?:-\d+-of-\d+)?\.gguf$"
_TOOL_NAME = "turntap_canary"
_QUESTION = {"messages": [{"role": "user", "content": "Hello"}]}
_PARAMETERS = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
_WITH_TOOL = _QUESTION | {
    "tools": [
        {
            "type": "function",
            "function": {"name": _TOOL_NAME, "description": "Sings.", "parameters": _PARAMETERS},
        }
    ]
}


class Ask(Protocol):
    async def __call__(self, path: str, body: Json | None = None) -> Json: ...


async def identify(ask: Ask, model: str) -> StackInfo:
    listed = as_objects((await ask("/v1/models")).get("data"))
    named = next((each for each in listed if each.get("id") == model), {})
    entry = named or next(iter(listed), {})  # some stacks answer to any name
    if recorded := as_object(entry.get(PLAYBACK_FIELD)):
        return _as_recorded(recorded)
    # The owner comes first because SGLang imitates some of Ollama's routes.
    owner = as_text(entry.get("owned_by")).partition("-")[0]
    for name, (owned_by, read) in _STACKS.items():
        if owner == owned_by:
            return await read(ask, model, entry) or StackInfo(name=name)
    for name in ("ollama", "llama.cpp"):  # theirs are the routes that nothing else has
        if stack := await _STACKS[name][1](ask, model, entry):
            return stack
    return StackInfo(context_size=as_count(named.get("max_model_len")))


async def _ollama(ask: Ask, model: str, _: Json) -> StackInfo | None:
    version = _short((await ask("/api/version")).get("version"))
    if version is None:
        return None
    shown = await ask("/api/show", {"model": model}) if model else {}
    stack = StackInfo(
        name="ollama",
        version=version,
        tool_parser=_first_group(r"^PARSER +(\S+)", shown.get("modelfile")),
        template_hash=_digest(shown.get("template")),
        quantisation=_short(as_object(shown.get("details")).get("quantization_level")),
        context_size=await _ollama_context(ask, model, shown),
    )
    if not isinstance(capabilities := shown.get("capabilities"), list):
        return stack
    takes = "tools" in capabilities
    evidence = f"/api/show {'lists' if takes else 'does not list'} tools among the model's capabilities"
    return replace(stack, takes_tools=takes, takes_tools_evidence=evidence)


async def _ollama_context(ask: Ask, model: str, shown: Json) -> int | None:
    if stated := _first_group(r"^num_ctx +(\d{1,9})\b", shown.get("parameters")):
        return int(stated)
    loaded = as_objects((await ask("/api/ps")).get("models")) if shown else []
    names = (model, f"{model}:latest")
    return next((as_count(each.get("context_length")) for each in loaded if each.get("name") in names), None)


async def _llama_cpp(ask: Ask, model: str, entry: Json) -> StackInfo | None:
    props = await ask("/props")
    if not props.keys() & {"build_info", "chat_template_caps", "default_generation_settings"}:
        return None
    if props.get("role") == "router":  # each model has a server of its own behind it
        props = {"build_info": props.get("build_info")} | await ask(f"/props?model={quote(model, safe='')}")
    # The rendered prompt decides: some builds add tools themselves where the template has none.
    if prompt := as_text((await ask("/apply-template", {"model": model} | _WITH_TOOL)).get("prompt")):
        takes: Any = _TOOL_NAME in prompt
        evidence = f"/apply-template {'puts' if takes else 'does not put'} a request's tools into the prompt"
    else:
        takes = as_object(props.get("chat_template_caps")).get("supports_tools")
        evidence = f"/props gives supports_tools: {str(takes).lower()}"
    return StackInfo(
        name="llama.cpp",
        version=_short(props.get("build_info")),
        takes_tools=takes if isinstance(takes, bool) else None,
        takes_tools_evidence=evidence if isinstance(takes, bool) else None,
        template_hash=_digest(props.get("chat_template")),
        quantisation=_short(props.get("model_ftype"))
        or _first_group(_QUANTISATION_IN_FILE_NAME, props.get("model_path")),
        context_size=as_count(as_object(props.get("default_generation_settings")).get("n_ctx")),
    )


async def _vllm(ask: Ask, model: str, entry: Json) -> StackInfo:
    version = _short((await ask("/version")).get("version"))
    stack = StackInfo(name="vllm", version=version, context_size=as_count(entry.get("max_model_len")))
    return await _with_template_facts(stack, ask, entry)


async def _sglang(ask: Ask, model: str, entry: Json) -> StackInfo:
    info = await ask("/server_info") or await ask("/get_server_info")  # the second alone, up to 0.5.2
    stack = StackInfo(
        name="sglang",
        version=_short(info.get("version")),
        tool_parser=_short(info["tool_call_parser"] or "none") if "tool_call_parser" in info else None,
        reasoning_parser=_short(info.get("reasoning_parser")),
        quantisation=_short(info.get("quantization")),
        context_size=as_count(entry.get("max_model_len")) or as_count(info.get("context_length")),
    )
    return await _with_template_facts(stack, ask, entry)


async def _with_template_facts(stack: StackInfo, ask: Ask, entry: Json) -> StackInfo:
    """These servers do not give their template out, but they will count its tokens."""
    model = {"model": entry.get("id")}
    plain = (await ask("/tokenize", model | _QUESTION)).get("tokens")
    tooled = (await ask("/tokenize", model | _WITH_TOOL)).get("tokens") if plain else None
    if not (isinstance(plain, list) and isinstance(tooled, list) and tooled):
        return stack
    stack = replace(stack, template_hash=_digest(str(tooled)))
    takes = len(tooled) > len(plain)  # not any difference: a template may print the time
    if not takes and _ignores_tools_in_tokenize(stack):
        return stack
    evidence = f"/tokenize counts {len(tooled)} tokens for a request with a tool and {len(plain)} without"
    return replace(stack, takes_tools=takes, takes_tools_evidence=evidence)


def _ignores_tools_in_tokenize(stack: StackInfo) -> bool:
    """As vLLM does before 0.9. SGLang never does: it takes `messages` and `tools` alike from 0.5.12."""
    release = tuple(map(int, re.findall(r"\d{1,6}", stack.version or "")[:2]))
    return stack.name == "vllm" and release < (0, 9)


_STACKS: dict[str, tuple[str, Callable[[Ask, str, Json], Awaitable[StackInfo | None]]]] = {
    # name: (`owned_by` in /v1/models, how to ask)
    "ollama": ("library", _ollama),
    "llama.cpp": ("llamacpp", _llama_cpp),
    "vllm": ("vllm", _vllm),
    "sglang": ("sglang", _sglang),
}


def _as_recorded(recorded: Json) -> StackInfo:
    takes = recorded.get("takes_tools")
    return StackInfo(
        name=_short(recorded.get("name")) or "unknown",
        version=_short(recorded.get("version")),
        tool_parser=_short(recorded.get("tool_parser")),
        reasoning_parser=_short(recorded.get("reasoning_parser")),
        takes_tools=takes if isinstance(takes, bool) else None,
        takes_tools_evidence=_short(recorded.get("takes_tools_evidence")),
        template_hash=_short(recorded.get("template_hash")),
        quantisation=_short(recorded.get("quantisation")),
        context_size=as_count(recorded.get("context_size")),
    )


def _short(value: Any) -> str | None:
    return as_text(value)[:_MAX_TEXT] or None


def _first_group(pattern: str, value: Any) -> str | None:
    found = re.search(pattern, as_text(value), re.MULTILINE)
    return _short(found[1]) if found else None


def _digest(template: Any) -> str | None:
    return hashlib.sha256(template.encode()).hexdigest()[:12] if as_text(template) else None
