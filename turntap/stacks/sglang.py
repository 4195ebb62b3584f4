"""SGLang: how to identify it, its error messages, and its fixes. The quirks and fixes were seen on 1.0."""

from turntap.classify.catalogue import Cause
from turntap.classify.stack_info import NO_PARSER, StackInfo
from turntap.classify.stack_rules import ErrorKind, Fingerprint, IgnoredReasoning, KnownError, ReplyPart
from turntap.stacks.definition import Stack, TokenIdFields, restart_fixes, step
from turntap.stacks.metadata import Ask, add_template_facts, short_text
from turntap.stacks.parsers.sglang import SGLANG_PARSERS
from turntap.stacks.rendering import Conversion, Rendering, Route
from turntap.wire.json_values import as_count
from turntap.wire.types import Api, Json

_AVOID_COLON = "SGLang reads a colon in a model's name as a LoRA adapter. Use the name that /v1/models lists."


async def _identify(ask: Ask, model: str, listing: Json) -> StackInfo:
    settings = await ask("/server_info") or await ask("/get_server_info")  # the second alone, up to 0.5.2
    parser = settings.get("tool_call_parser") or NO_PARSER
    info = StackInfo(
        name=SGLANG.name,
        version=short_text(settings.get("version")),
        tool_parser=short_text(parser) if "tool_call_parser" in settings else None,
        reasoning_parser=short_text(settings.get("reasoning_parser")),
        quantisation=short_text(settings.get("quantization")),
        context_size=as_count(listing.get("max_model_len")) or as_count(settings.get("context_length")),
    )
    return await add_template_facts(info, ask, listing)  # /tokenize takes `messages` and `tools` from 0.5.12


SGLANG: Stack = Stack(
    name="sglang",
    title="SGLang",
    program="SGLang",
    port=30000,
    owned_by="sglang",
    identify=_identify,
    has_unique_routes=False,
    fingerprints=[
        # It imitates other stacks, so these are tried before theirs.
        Fingerprint(ReplyPart.STACK_HINT, "matched_stop", priority=1),  # 0.5.9 and 1.0
        Fingerprint(ReplyPart.STACK_HINT, "load_duration", priority=1, hint_value=False),  # null on /api/chat
        Fingerprint(ReplyPart.ERROR, "--allow-auto-truncate"),
    ],
    errors=[
        KnownError(ErrorKind.UNDECODABLE_REQUEST, r"^\d+ validation errors?:"),  # 0.5.9, 1.0
        KnownError(ErrorKind.UNPARSABLE_HISTORY, r"function\.arguments must be valid json"),  # 1.0
        # It reads `qwen3:8b` as a model and an adapter.
        KnownError(ErrorKind.UNKNOWN_MODEL, r"lora adapter .{0,200} was requested"),  # 1.0
        KnownError(ErrorKind.SCHEMA_REFUSED, r"invalid .parameters. schema"),  # 1.0
    ],
    refuses_unusable_tools=False,
    ignores_tools_on={Api.OLLAMA_CHAT: "SGLang's /api/chat ignores `tools`."},
    skips_tools=[],
    kept_keywords=None,
    ignores_reasoning=[IgnoredReasoning(Api.CHAT, "thinking", "reasoning_content")],
    reads_num_ctx=False,
    counts_cached_since=(),
    drops_attribution_since=None,
    ignores_limits=[],
    fetch_template=None,
    fetch_revision=None,
    hashes_sample=True,
    rendering=Rendering(
        # It would refuse a limit on the output that is over its context size.
        routes={
            Api.CHAT: Route("/tokenize", ("tokens",), {"max_tokens": None, "max_completion_tokens": None})
        },
        conversions={Api.RESPONSES: Conversion(namespace_separator=".")},
        since="0.5.12",
        tokenize=Route("/tokenize", ("tokens",), {"add_special_tokens": False}, takes="prompt"),
        detokenize=Route("/detokenize", ("text",), {"skip_special_tokens": False}, takes="tokens"),
        special_tokens_field="add_special_tokens",
    ),
    token_ids=TokenIdFields(ids="response_token_ids", text="text", since="0.5.18"),
    chat_fields=None,
    raw_prompt_api=Api.COMPLETIONS,
    load_route=None,
    parser=SGLANG_PARSERS,
    fixes=restart_fixes(SGLANG_PARSERS.template_flags, "--context-length")
    | {Cause.UNKNOWN_MODEL: [step(_AVOID_COLON)]},
    fixes_by_situation={},
)
