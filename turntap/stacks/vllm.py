"""vLLM: how to identify it, its error messages, and its fixes. The fixes were seen on 0.35."""

import re
from dataclasses import replace

from turntap.classify.stack_info import StackInfo
from turntap.classify.stack_rules import ErrorKind, Fingerprint, KnownError, ReplyPart
from turntap.stacks.definition import ParserOptions, Stack, TokenIdFields, restart_fixes
from turntap.stacks.metadata import Ask, add_template_facts, short_text
from turntap.wire.json_values import as_count
from turntap.wire.types import Api, Json

_PARSER_FLAGS = "--enable-auto-tool-choice --tool-call-parser"
_TEMPLATE_FLAGS = "--chat-template FILE"


async def _identify(ask: Ask, model: str, listing: Json) -> StackInfo:
    version = short_text((await ask("/version")).get("version"))
    info = StackInfo(name=VLLM.name, version=version, context_size=as_count(listing.get("max_model_len")))
    info = await add_template_facts(info, ask, listing)
    release = tuple(map(int, re.findall(r"\d{1,6}", version or "")[:2]))
    if info.takes_tools is False and release < (0, 9):  # before 0.9, /tokenize ignores `tools`
        return replace(info, takes_tools=None, takes_tools_evidence=None)
    return info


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
    ignores_limits=[],
    fetch_template=None,
    token_ids=TokenIdFields(ids="token_ids", text="prompt"),  # 0.35
    raw_prompt_api=Api.COMPLETIONS,
    parser=ParserOptions(flags=_PARSER_FLAGS, template_flags=_TEMPLATE_FLAGS),
    fixes=restart_fixes(_TEMPLATE_FLAGS, context_flag="--max-model-len"),
)
