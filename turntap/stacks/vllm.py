"""vLLM: how to identify it, its error messages, and its fixes. The fixes were seen on 0.35."""

from dataclasses import replace

from turntap.classify.stack_info import JINJA_TEMPLATE, StackInfo
from turntap.classify.stack_rules import ErrorKind, Fingerprint, IgnoredReasoning, KnownError, ReplyPart
from turntap.stacks.definition import Stack, TokenIdFields, restart_fixes
from turntap.stacks.metadata import Ask, add_template_facts, read_template, short_text
from turntap.stacks.parsers.vllm import VLLM_PARSERS
from turntap.stacks.rendering import Conversion, Rendering, Route
from turntap.stacks.versions import is_before
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.json_values import as_count
from turntap.wire.types import Api, Json


async def _identify(ask: Ask, model: str, listing: Json) -> StackInfo:
    version = short_text((await ask("/version")).get("version"))
    info = StackInfo(name=VLLM.name, version=version, context_size=as_count(listing.get("max_model_len")))
    info = await add_template_facts(info, ask, listing)
    if await _read_tokenizer_info(ask):
        info = replace(info, prompt_source=JINJA_TEMPLATE)
    may_ignore_tools = is_before(version, "0.9.0") is not False  # in /tokenize
    if info.takes_tools is False and may_ignore_tools:
        return replace(info, takes_tools=None, takes_tools_evidence=None)
    return info


async def _read_tokenizer_info(ask: Ask) -> ChatTemplate | None:
    config = await ask("/tokenizer_info")  # only with --enable-tokenizer-info-endpoint
    return read_template(config.get("chat_template"), config)


async def _fetch_template(ask: Ask, model: str) -> ChatTemplate | None:
    template = await _read_tokenizer_info(ask)
    if template is None:
        return None
    added = (await ask("/tokenize", {"model": model or None, "prompt": "", "add_special_tokens": True})).get(
        "tokens"
    )
    return replace(template, adds_bos=bool(added)) if type(added) is list else template


VLLM: Stack = Stack(
    name="vllm",
    title="vLLM",
    program="vLLM",
    port=8000,
    owned_by="vllm",
    identify=_identify,
    has_unique_routes=False,
    fingerprints=[
        Fingerprint(ReplyPart.SYSTEM_FINGERPRINT, r"vllm-(\d[\w.+]*)(?:-.*)?"),  # from 0.24
        Fingerprint(ReplyPart.STACK_HINT, "stop_reason"),  # 0.9 and 0.35
        Fingerprint(ReplyPart.STACK_HINT, "kv_transfer_params"),
        Fingerprint(ReplyPart.CALL_ID, "chatcmpl-tool-"),
        Fingerprint(ReplyPart.ERROR, "--enable-auto-tool-choice"),
    ],
    errors=[
        KnownError(ErrorKind.UNDECODABLE_REQUEST, r"^\d+ validation errors?:"),  # 0.35
        KnownError(ErrorKind.UNDECODABLE_REQUEST, r"^\[\{'type':"),  # 0.9
        # 0.35's Rust front end.
        KnownError(ErrorKind.UNDECODABLE_REQUEST, r"failed to deserialize the json body"),
        KnownError(ErrorKind.ENGINE_CRASH, r"background loop (?:has errored|is stopped)"),  # its first engine
        # Its default launch, in 0.9 and 0.35.
        KnownError(ErrorKind.PARSER_OFF, r"--enable-auto-tool-choice|--tool-call-parser"),
        KnownError(ErrorKind.PARSER_OFF, r"\bwith a tool.call.parser"),
        KnownError(ErrorKind.PARSER_OFF, r"tool parsing is disabled"),  # 0.35's Rust front end
        KnownError(ErrorKind.WRONG_PARSER, r"parser could not locate"),  # 0.9
        # It takes the prompt's length off the context.
        KnownError(ErrorKind.PROMPT_TOO_LONG, r"max_tokens must be at least 1, got -"),
        KnownError(ErrorKind.HISTORY_REFUSED, r"last message is from the assistant"),
        KnownError(ErrorKind.SCHEMA_REFUSED, r"schema contains features not supported"),
    ],
    refuses_unusable_tools=False,
    ignores_tools_on={},
    skips_tools=[],
    kept_keywords=None,
    ignores_reasoning=[
        IgnoredReasoning(Api.CHAT, "reasoning_content", "reasoning", since=(0, 16), before=(0, 22))
    ],
    reads_num_ctx=False,
    counts_cached_since=(),
    ignores_limits=[],
    drops_attribution_since=(0, 17, 2),
    fetch_template=_fetch_template,
    fetch_revision=None,
    hashes_sample=True,
    rendering=Rendering(
        routes={Api.CHAT: Route("/tokenize", ("tokens",), {})},
        conversions={
            Api.MESSAGES: Conversion(
                joined_roles=("system",), edits_system=(r"^x-anthropic-billing-header:(?: \w+=[^;\s]*;)+", "")
            ),
            Api.RESPONSES: Conversion(namespace_separator="__"),
        },
        since="0.9.0",  # /tokenize ignored `tools` before
        tokenize=Route("/tokenize", ("tokens",), {"add_special_tokens": False}, takes="prompt"),
        detokenize=Route("/detokenize", ("prompt",), {}, takes="tokens"),
        special_tokens_field="add_special_tokens",
    ),
    token_ids=TokenIdFields(ids="token_ids", text="prompt", since="0.10.2"),
    chat_fields=None,
    raw_prompt_api=Api.COMPLETIONS,
    load_route=None,
    parser=VLLM_PARSERS,
    fixes=restart_fixes(VLLM_PARSERS.template_flags, context_flag="--max-model-len"),
    fixes_by_situation={},
)
