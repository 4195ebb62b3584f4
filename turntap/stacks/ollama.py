"""Ollama: how to identify it, its error messages, and its fixes. The quirks and fixes were seen on 0.24."""

import re
from dataclasses import replace

from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.stack_info import JINJA_TEMPLATE, RENDERER, StackInfo
from turntap.classify.stack_rules import (
    ErrorKind,
    Fingerprint,
    IgnoredReasoning,
    KeptKeywords,
    KnownError,
    ReplyPart,
    SkippedTools,
    ToolGroup,
)
from turntap.stacks.definition import ChatFields, Situation, Stack, context_fixes, step
from turntap.stacks.metadata import Ask, first_group, short_hash, short_text
from turntap.stacks.rendering import Conversion, Rendering, Route
from turntap.stacks.versions import is_before
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.types import Api, Json

_JINJA_STATEMENT = re.compile(r"\{%[-+]?\s*(?:for|if|set|macro)\b")
_GO_COMMENT = re.compile(r"\{\{-? ?/\*(?:[^*{]|\*(?!/)|\{(?!\{-? ?/\*))*+\*/ ?-?\}\}")
_GO_ACTION = re.compile(r"\{\{-?\s*+([^{}]*[^{}\s-])")
_ROLE_TEST = re.compile(r'\beq (?:\$\w*+)?\.Role "\w++"')


async def _identify(ask: Ask, model: str, listing: Json) -> StackInfo | None:
    version = short_text((await ask("/api/version")).get("version"))
    if version is None:
        return None
    details = await ask("/api/show", {"model": model}) if model else {}
    template, renderer = as_text(details.get("template")), _modelfile_value("RENDERER", details)
    info = StackInfo(
        name=OLLAMA.name,
        version=version,
        tool_parser=_find_parser(details),
        template_hash=short_hash(f"RENDERER {renderer}\n{template}" if renderer else template),
        prompt_source=_find_prompt_source(version, details),
        drops_system=(not renderer and not _has_jinja(details) and _drops_system(template)) or None,
        has_own_stops=bool(first_group(r"^(stop) ", details.get("parameters"))) or None,
        quantisation=short_text(as_object(details.get("details")).get("quantization_level")),
        context_size=await _context_size(ask, model, details) if details else None,
        trained_context=_trained_context(details),
    )
    capabilities = details.get("capabilities")
    if not isinstance(capabilities, list):
        return info
    takes_tools, can_think = "tools" in capabilities, "thinking" in capabilities
    evidence = f"/api/show {'lists' if takes_tools else 'does not list'} tools among the model's capabilities"
    return replace(info, takes_tools=takes_tools, takes_tools_evidence=evidence, can_think=can_think)


async def _fetch_revision(ask: Ask) -> str | None:
    """Hash the names and digests of all models. Unlike /api/show, /api/tags parses no weights."""
    models = as_objects((await ask("/api/tags")).get("models"))
    return short_hash(
        " ".join(sorted(as_text(each.get("name")) + as_text(each.get("digest")) for each in models))
    )


def _modelfile_value(command: str, details: Json) -> str | None:
    return first_group(rf"^{command} +(\S+)", details.get("modelfile"))


def _find_parser(details: Json) -> str | None:
    """Return the model's built-in parser. Ollama gives gpt-oss one although its Modelfile names none."""
    is_gpt_oss = as_object(details.get("details")).get("family") in ("gptoss", "gpt-oss")
    uses_harmony = is_gpt_oss and all(
        tag in as_text(details.get("template")) for tag in ("<|start|>", "<|end|>")
    )
    if uses_harmony and not _has_jinja(details):
        return _modelfile_value("PARSER", details) or "harmony"
    return _modelfile_value("PARSER", details)


def _has_jinja(details: Json) -> bool:
    return bool(_JINJA_STATEMENT.search(as_text(details.get("template"))))


def _drops_system(template: str) -> bool:
    """Return whether a Go template cannot print a system message. A model imported with none gets {{ .Prompt }}."""
    actions = _GO_ACTION.findall(_GO_COMMENT.sub("", template))
    code = " ".join(actions)
    if not actions or ".System" in code or '"system"' in code:
        return False
    if ".Messages" not in code:
        return True
    # A loop over the messages drops it only if each branch is for some other role by name.
    return bool(_ROLE_TEST.search(code)) and "else" not in actions and ".Role" not in _ROLE_TEST.sub("", code)


def _find_prompt_source(version: str, details: Json) -> str | None:
    """Return None for a Go template. From 0.30, /api/show gives the GGUF's Jinja where that is in use."""
    if _modelfile_value("RENDERER", details):
        return RENDERER
    uses_jinja = _has_jinja(details) and not _find_parser(details) and not is_before(version, "0.30.0")
    return JINJA_TEMPLATE if uses_jinja else None


async def _fetch_template(ask: Ask, model: str) -> ChatTemplate | None:
    version = as_text((await ask("/api/version")).get("version")) if model else ""
    details = await ask("/api/show", {"model": model}) if version else {}
    if _find_prompt_source(version, details) != JINJA_TEMPLATE:
        return None
    source = details["template"]
    needed = [name for name in ("bos_token", "eos_token") if name in source]
    if needed:  # only this answer has the vocabulary, which is megabytes long
        details = await ask("/api/show", {"model": model, "verbose": True})
    settings = as_object(details.get("model_info"))
    vocabulary, adds_bos = settings.get("tokenizer.ggml.tokens"), settings.get("tokenizer.ggml.add_bos_token")
    tokens = {}
    for name in needed:
        if not (type(vocabulary) is list and vocabulary):
            return None  # the prompt would silently lack its special tokens
        index = settings.get(f"tokenizer.ggml.{name}_id")
        if type(index) is int and 0 <= index < len(vocabulary):
            tokens[name] = as_text(vocabulary[index])
    return ChatTemplate(source, None, tokens, adds_bos if type(adds_bos) is bool else None)


def _trained_context(details: Json) -> int | None:
    settings = as_object(details.get("model_info"))
    return as_count(settings.get(f"{as_text(settings.get('general.architecture'))}.context_length"))


async def _context_size(ask: Ask, model: str, details: Json) -> int | None:
    if stated := first_group(r"^num_ctx +(\d{1,9})\b", details.get("parameters")):
        return min(int(stated), _trained_context(details) or int(stated))  # it gives no more than that
    return await _loaded_context(ask, model)


async def _loaded_context(ask: Ask, model: str) -> int | None:
    for loaded in as_objects((await ask("/api/ps")).get("models")):
        if loaded.get("name") in (model, f"{model}:latest"):
            return as_count(loaded.get("context_length"))
    return None


_ADD_TOOLS_TO_TEMPLATE = step(
    "Its template has no .Tools, and no request can change that. Use a model that `ollama show` lists with "
    "tools, or add .Tools and .ToolCalls to a copy of this one:",
    "ollama show --modelfile {model} > tools.Modelfile",
    "$EDITOR tools.Modelfile",
    "ollama create {model}-tools -f tools.Modelfile",
)
_LONGER_CONTEXT_FOR_MODEL = step(
    "Ollama's context is too short. A request to /api/chat may set options.num_ctx, but /v1 ignores that. "
    "For any API, make a copy of the model with a longer context, and use that:",
    r"printf 'FROM %s\nPARAMETER num_ctx {context}\n' {model} > long.Modelfile",
    "ollama create {model}-long -f long.Modelfile",
)
_LONGER_CONTEXT_FOR_ALL = step(
    "Or, for every model that sets no num_ctx of its own, restart Ollama:",
    "OLLAMA_CONTEXT_LENGTH={context} ollama serve",
)
_UPDATE_TEMPLATE = step(
    "Ollama reads only the form that the model's template shows under .ToolCalls. Update Ollama, and pull the "
    "model again. If the template is your own, make it show what the model writes:",
    "ollama show --template {model}",
)
_COMPARE_TEMPLATE = step(
    "Ollama drops a call that is broken or names an unknown tool, and any call in a form that the "
    "model's template does not show under .ToolCalls. Compare the template with what the model wrote:",
    "ollama show --template {model}",
)
_LONGER_CONTEXT_IN_REQUEST = step(
    "The request sets options.num_ctx to {requested_context}, which outranks the model's and the server's "
    "settings. Raise it in the harness, to:",
    '"options": {{"num_ctx": {context}}}',
)
_CHECK_MODELFILE = "ollama show --modelfile {model} | grep -E '^(PARSER|RENDERER) '"
_CHECK_BUILT_IN_PARSER = step(
    "Ollama reads this model's output with its built-in parser `{parser}`, which loses a call that is broken "
    "or in another form. Editing the template does not change that parser. Update Ollama, and pull the model "
    "again. If the Modelfile is your own, check that its PARSER and RENDERER are this model's:",
    _CHECK_MODELFILE,
)
_CHECK_RENDERER = step(
    "A RENDERER built into Ollama makes this model's prompt, so editing its template changes nothing. Update "
    "Ollama, and pull the model again. If the Modelfile is your own, give it the PARSER and RENDERER of this "
    "model's entry in Ollama's library:",
    _CHECK_MODELFILE,
)
_CHECK_JINJA = step(
    "This model runs on the Jinja template in its GGUF file, from which Ollama's llama.cpp derives the parser. "
    "Update Ollama, and get a GGUF file with the model's current tool template. This shows the one in use:",
    "ollama show --template {model}",
)
_PARSER_FAULTS = (Cause.PARSER_MISMATCH, Cause.PARSER_CRASH, Cause.OUTPUT_SWALLOWED)
_TEMPLATE_FAULTS = (Cause.TOOLS_UNSUPPORTED, FindingCode.TOOLS_DROPPED, Cause.TEMPLATE_ERROR)
_PULL_MODEL = step("Use a name that `ollama list` shows, or fetch this one:", "ollama pull {model}")

# A release that ignores the flag generates instead, so each route also limits the output to one token.
_RENDER_ONLY, _RENDERED = {"_debug_render_only": True}, ("_debug_info", "rendered_template")
_NATIVE_RENDER_ONLY = _RENDER_ONLY | {"options": {"num_predict": 1}}
_EVERY_ROLE = ("system", "user", "tool")
_RENDERING = Rendering(
    routes={
        Api.OLLAMA_CHAT: Route("/api/chat", _RENDERED, _NATIVE_RENDER_ONLY),
        Api.OLLAMA_GENERATE: Route("/api/generate", _RENDERED, _NATIVE_RENDER_ONLY),
        Api.CHAT: Route("/v1/chat/completions", _RENDERED, _RENDER_ONLY | {"max_tokens": 1}),
    },
    conversions={
        Api.MESSAGES: Conversion(joined_roles=_EVERY_ROLE),
        Api.RESPONSES: Conversion(
            joined_roles=_EVERY_ROLE,
            namespace_separator=".",
            keeps_developer_role=True,
            reasoning_field="encrypted_content",
        ),
    },
    since="0.11.5",
    loaded_context=_loaded_context,
)

OLLAMA: Stack = Stack(
    name="ollama",
    title="Ollama",
    program="Ollama",
    port=11434,
    owned_by="library",
    identify=_identify,
    has_unique_routes=True,
    fingerprints=[
        Fingerprint(ReplyPart.SYSTEM_FINGERPRINT, "fp_ollama"),  # 0.24
        Fingerprint(ReplyPart.STACK_HINT, "load_duration"),
        Fingerprint(ReplyPart.ERROR, "registry.ollama.ai/"),
    ],
    errors=[
        KnownError(ErrorKind.UNDECODABLE_HISTORY, r"cannot unmarshal .{0,80}\.tool_calls\b"),
        KnownError(ErrorKind.UNDECODABLE_TOOLS, r"cannot unmarshal .{0,80}\.tools\."),
        KnownError(ErrorKind.UNDECODABLE_REQUEST, r"cannot unmarshal .{0,40}\w*request\."),
        KnownError(ErrorKind.UNPARSABLE_OUTPUT, r"returned invalid tool call arguments"),  # from 0.30
        # Its built-in parsers, in 0.33: Qwen3-Coder's, GLM's, Laguna's and Glimmer's.
        KnownError(ErrorKind.UNPARSABLE_OUTPUT, r"xml syntax error|expected element type <"),
        KnownError(ErrorKind.UNPARSABLE_OUTPUT, r"failed to parse xml:|incomplete glm tool call"),
        KnownError(ErrorKind.UNPARSABLE_OUTPUT, r"mismatched arg_key and arg_value"),
        KnownError(ErrorKind.UNPARSABLE_OUTPUT, r"(?:empty|parse) laguna (?:json )?tool call"),
        KnownError(ErrorKind.UNPARSABLE_OUTPUT, r"\bglimmer (?:function|call to|recipient) "),
        KnownError(ErrorKind.UNPARSABLE_OUTPUT, r"(?:missing|malformed|unterminated) atem "),
        KnownError(ErrorKind.UNSUPPORTED_TYPE, r"unknown content type:"),  # on Responses
        KnownError(ErrorKind.UNPARSABLE_HISTORY, r"invalid tool call arguments"),
        # On Responses.
        KnownError(ErrorKind.UNPARSABLE_HISTORY, r"^failed to parse function call arguments:"),
        KnownError(ErrorKind.UNPARSABLE_HISTORY, r"tool_use block missing required"),  # on Messages
        KnownError(ErrorKind.UNPARSABLE_TOOLS, r"invalid input_schema for tool|unmarshal tool parameters"),
        # Qwen3's parsers pass on the words of Go's libraries.
        KnownError(ErrorKind.DECODER_ERROR, r"^eof(?: api_error| server_error)?$|failed to parse json:"),
        KnownError(ErrorKind.DECODER_ERROR, r"^(?:unexpected end of json input|invalid character ')"),
        KnownError(
            ErrorKind.DECODER_ERROR, r"^(?:json: cannot unmarshal|value looks like|empty function name)"
        ),
        KnownError(ErrorKind.PARSER_CRASH, r"^tool '\S{1,200}' not found(?! in tools list)"),  # gpt-oss's
        KnownError(ErrorKind.ENGINE_CRASH, r"runner (?:process )?(?:has )?(?:terminated|no longer running)"),
        KnownError(ErrorKind.ENGINE_CRASH, r"runner (?:process )?(?:has )?unexpectedly stopped"),
        KnownError(ErrorKind.ENGINE_CRASH, r"error was encountered while running the model|^post predict:"),
        KnownError(ErrorKind.UNSUPPORTED_FEATURE, r"missing data required for image input"),
    ],
    refuses_unusable_tools=True,
    reads_num_ctx=True,
    drops_attribution_since=None,
    ignores_tools_on={},
    skips_tools=[
        SkippedTools(Api.RESPONSES, ToolGroup.IN_NAMESPACES, before=(0, 32, 7)),
        *(SkippedTools(api, ToolGroup.IN_MESSAGES) for api in (Api.CHAT, Api.OLLAMA_CHAT, Api.MESSAGES)),
    ],
    kept_keywords=KeptKeywords(  # every API decodes a schema into the structs of api/types.go; read up to 0.33
        at_top={"type": (), "properties": (), "required": (), "items": (0, 6, 6), "$defs": (0, 6, 6)},
        in_arguments=dict.fromkeys(("type", "description", "enum"), ())
        | {"items": (0, 6, 6), "anyOf": (0, 11, 3), "properties": (0, 13, 5), "required": (0, 20, 0)},
        filtered_within=("properties", "anyOf"),
        unless_model_ends=(":cloud", "-cloud"),
    ),
    ignores_reasoning=[
        # Later ones were not read.
        IgnoredReasoning(Api.CHAT, "reasoning_content", "reasoning", before=(0, 34)),
        IgnoredReasoning(Api.CHAT, "thinking", "reasoning"),
        *(
            IgnoredReasoning(Api.OLLAMA_CHAT, field, "thinking")
            for field in ("reasoning", "reasoning_content")
        ),
    ],
    ignores_limits=["max_completion_tokens"],  # 0.24 and 0.33
    counts_cached_since=(0, 33, 3),
    fetch_template=_fetch_template,
    fetch_revision=_fetch_revision,
    hashes_sample=False,
    rendering=_RENDERING,
    token_ids=None,
    chat_fields=ChatFields(
        unread=("top_k", "min_p", "typical_p", "repeat_penalty", "repetition_penalty", "verbosity"),
        nearest_efforts={"minimal": "low", "xhigh": "high"},
    ),
    raw_prompt_api=Api.OLLAMA_GENERATE,  # /v1/completions wraps a prompt in the model's template again
    load_route="/api/generate",
    parser=None,
    fixes={
        Cause.TOOLS_UNSUPPORTED: [_ADD_TOOLS_TO_TEMPLATE],
        FindingCode.TOOLS_DROPPED: [_ADD_TOOLS_TO_TEMPLATE],
        **context_fixes(_LONGER_CONTEXT_FOR_MODEL, _LONGER_CONTEXT_FOR_ALL),
        Cause.PARSER_MISMATCH: [_UPDATE_TEMPLATE],
        Cause.OUTPUT_SWALLOWED: [_COMPARE_TEMPLATE],
        Cause.UNKNOWN_MODEL: [_PULL_MODEL],
    },
    fixes_by_situation={
        Situation.REQUEST_SETS_CONTEXT: context_fixes(_LONGER_CONTEXT_IN_REQUEST),
        Situation.BUILT_IN_PARSER: dict.fromkeys(_PARSER_FAULTS, (_CHECK_BUILT_IN_PARSER,)),
        Situation.RENDERER: dict.fromkeys((*_TEMPLATE_FAULTS, *_PARSER_FAULTS), (_CHECK_RENDERER,)),
        Situation.JINJA_TEMPLATE: dict.fromkeys((*_TEMPLATE_FAULTS, *_PARSER_FAULTS), (_CHECK_JINJA,)),
    },
)
