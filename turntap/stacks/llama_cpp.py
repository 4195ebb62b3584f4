"""llama.cpp: how to identify it, its error messages, and its fixes. The fixes were seen on commit 3c585b3."""

from typing import Any
from urllib.parse import quote

from turntap.classify.catalogue import Cause
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.stack_info import JINJA_TEMPLATE, StackInfo
from turntap.classify.stack_rules import (
    ErrorKind,
    Fingerprint,
    IgnoredReasoning,
    KnownError,
    ReplyPart,
    SkippedTools,
    ToolGroup,
)
from turntap.stacks import metadata
from turntap.stacks.definition import (
    SEND_LESS_OR_RESTART,
    Situation,
    Stack,
    context_fixes,
    restart_fixes,
    step,
)
from turntap.stacks.metadata import CANARY_NAME, CANARY_REQUEST, Ask, first_group, short_hash, short_text
from turntap.stacks.rendering import Conversion, Rendering, Route
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.json_values import as_count, as_object, as_text
from turntap.wire.types import Api, Json

_QUANTISATION_IN_FILE_NAME = r"(?i)[-_.](I?Q\d(?:_\w{1,8})?|B?F16|F32|MXFP4)(?:-\d+-of-\d+)?\.gguf$"


async def _identify(ask: Ask, model: str, listing: Json) -> StackInfo | None:
    props = await ask("/props")
    if not props.keys() & {"build_info", "chat_template_caps", "default_generation_settings"}:
        return None
    query = ""
    if props.get("role") == "router":  # each model has a server of its own behind it
        query = "?autoload=false"  # or asking would load the model, and may unload another
        own_props = await ask(f"/props{query}&model={quote(model, safe='')}")
        props = {"build_info": props.get("build_info")} | own_props
    # The rendered prompt decides: some builds add tools themselves where the template has none.
    if props.get("is_sleeping") is True:  # rendering would load the model again
        takes_tools: Any = None
    elif prompt := as_text(
        (await ask(f"/apply-template{query}", {"model": model} | CANARY_REQUEST)).get("prompt")
    ):
        takes_tools = CANARY_NAME in prompt
        verb = "puts" if takes_tools else "does not put"
        evidence = f"/apply-template {verb} a request's tools into the prompt"
    else:
        takes_tools = as_object(props.get("chat_template_caps")).get("supports_tools")
        evidence = f"/props gives supports_tools: {str(takes_tools).lower()}"
    is_known = isinstance(takes_tools, bool)
    quantisation = short_text(props.get("model_ftype"))
    return StackInfo(
        name=LLAMA_CPP.name,
        version=short_text(props.get("build_info")),
        takes_tools=takes_tools if is_known else None,
        takes_tools_evidence=evidence if is_known else None,
        template_hash=short_hash(props.get("chat_template")),
        quantisation=quantisation or first_group(_QUANTISATION_IN_FILE_NAME, props.get("model_path")),
        context_size=as_count(as_object(props.get("default_generation_settings")).get("n_ctx")),
        trained_context=as_count(as_object(listing.get("meta")).get("n_ctx_train")),
        slots=as_count(props.get("total_slots")),
        prompt_source=JINJA_TEMPLATE if as_text(props.get("chat_template")) else None,
    )


async def _fetch_template(ask: Ask, model: str) -> ChatTemplate | None:
    props = await ask(f"/props?model={quote(model, safe='')}" if model else "/props")
    source = as_text(props.get("chat_template"))
    if not source:
        return None
    added = (await ask("/tokenize", {"model": model, "content": "", "add_special": True})).get("tokens")
    adds_bos = bool(added) if type(added) is list else None
    tool_source = as_text(props.get("chat_template_tool_use")) or None
    return ChatTemplate(source, tool_source, metadata.special_tokens(props), adds_bos)


_TEMPLATE_FLAGS = "--jinja --chat-template-file FILE"
_USE_OWN_TEMPLATE = step(
    "llama.cpp derives its parser from the chat template. Restart it with the model's own tool template:",
    _TEMPLATE_FLAGS,
)
# --parallel divides --ctx-size among the slots. Giving both is right however the server was started.
_ONE_SLOT_FLAGS = "--ctx-size {context} --parallel 1"
_FOR_UNKNOWN_SLOTS = (
    step(SEND_LESS_OR_RESTART, _ONE_SLOT_FLAGS),
    step("To keep several slots, multiply --ctx-size by their number: they divide it among them."),
)
_FOR_SEVERAL_SLOTS = (
    step(SEND_LESS_OR_RESTART, "--ctx-size {context_of_all_slots} --parallel {slots}"),
    step(
        "That gives each of its {slots} slots {context} tokens. One slot takes less memory:", _ONE_SLOT_FLAGS
    ),
)

LLAMA_CPP: Stack = Stack(
    name="llama.cpp",
    title="llama.cpp",
    program="llama-server",
    port=8080,
    owned_by="llamacpp",
    identify=_identify,
    has_unique_routes=True,
    fingerprints=[
        Fingerprint(ReplyPart.SYSTEM_FINGERPRINT, r"(b\d+-[0-9a-f]{6,40})"),
        Fingerprint(ReplyPart.SERVER_HEADER, "llama.cpp"),
        Fingerprint(ReplyPart.STACK_HINT, "timings"),
        Fingerprint(ReplyPart.ERROR, "--jinja", priority=-1),  # less telling than the other stacks' flags
        # The others' ids are numbers or hex.
        Fingerprint(ReplyPart.REPLY_ID, r"resp_(?=\w*[G-Z])[A-Za-z0-9]{32}"),
    ],
    errors=[
        KnownError(ErrorKind.UNSUPPORTED_TYPE, r"cannot determine type of 'item'"),  # on Responses
        KnownError(ErrorKind.UNPARSABLE_HISTORY, r"failed to parse messages|^missing (?:tool call|'role')"),
        KnownError(ErrorKind.UNPARSABLE_HISTORY, r"'content' or 'tool_calls'"),
        KnownError(ErrorKind.UNPARSABLE_TOOLS, r"failed to parse tools\b|schema conversion failed"),
        KnownError(ErrorKind.PARSER_CRASH, r"failed to parse input at pos"),
        KnownError(ErrorKind.PARSER_CRASH, r"failed to parse (?:the )?(?:model|generated) output"),
        KnownError(ErrorKind.PARSER_CRASH, r"invalid diff"),  # when a streamed call shrinks
        KnownError(ErrorKind.PARSER_CRASH, r"does not match the expected .{0,30}format"),
        KnownError(ErrorKind.PARSER_CRASH, r"unexpected content at end of input"),
        KnownError(ErrorKind.CONTEXT_FULL_WHILE_GENERATING, r"context size has been exceeded"),
        KnownError(ErrorKind.PARSER_OFF, r"--jinja"),  # builds before that became the default
        KnownError(ErrorKind.TEMPLATE_QUOTED, r"^(?:value is not callable|cannot subscript)"),
        KnownError(ErrorKind.TEMPLATE_QUOTED, r"^unknown (?:method|\S+ filter)"),
        KnownError(ErrorKind.HISTORY_REFUSED, r"prefill is incompatible"),
        KnownError(ErrorKind.UNSUPPORTED_FEATURE, r"cannot use .{0,40} with (?:tools|stream)"),
        KnownError(ErrorKind.UNSUPPORTED_FEATURE, r"of tool must be|only one .{0,40} is allowed"),
        KnownError(ErrorKind.BAD_REQUEST, r"^invalid '\w+' type|can be specified, but not both"),
        # A field of the wrong type, or a missing one.
        KnownError(ErrorKind.BAD_REQUEST, r"json\.exception\.(?:type_error\.302|out_of_range\.403)"),
    ],
    refuses_unusable_tools=False,
    ignores_tools_on={},
    skips_tools=[
        SkippedTools(Api.RESPONSES, ToolGroup.NOT_FUNCTIONS),  # b9222
        *(SkippedTools(api, ToolGroup.IN_MESSAGES) for api in (Api.CHAT, Api.MESSAGES)),
    ],
    kept_keywords=None,
    ignores_reasoning=[  # b9222
        IgnoredReasoning(Api.CHAT, field, "reasoning_content") for field in ("reasoning", "thinking")
    ],
    reads_num_ctx=False,
    counts_cached_since=(),
    drops_attribution_since=None,
    ignores_limits=[],
    fetch_template=_fetch_template,
    fetch_revision=None,
    hashes_sample=False,
    rendering=Rendering(
        routes={Api.CHAT: Route("/apply-template", ("prompt",), {})},
        conversions={
            Api.MESSAGES: Conversion(
                joined_roles=("system", "tool"),
                edits_system=(r"^(x-anthropic-billing-header:.{0,200}?cch=)\w{5};", r"\1fffff;"),
                text_before_results=True,
            ),
            Api.RESPONSES: Conversion(keeps_developer_role=True),
        },
        tokenize=Route("/tokenize", ("tokens",), {"add_special": False}, takes="content"),
        special_tokens_field="add_special",
    ),
    token_ids=None,
    chat_fields=None,
    raw_prompt_api=Api.COMPLETIONS,
    load_route=None,
    parser=None,
    fixes={
        **restart_fixes(_TEMPLATE_FLAGS, context_flag="--ctx-size"),
        **context_fixes(*_FOR_UNKNOWN_SLOTS),
        Cause.TOOLS_UNSUPPORTED: [step("Update llama.cpp, and start it with:", "--jinja")],
        Cause.PARSER_FLAG_MISSING: [step("Restart llama.cpp with:", "--jinja")],
        Cause.PARSER_MISMATCH: [_USE_OWN_TEMPLATE],
        Cause.PARSER_CRASH: [_USE_OWN_TEMPLATE],
        RefusalReason.TRAILING_ASSISTANT_MESSAGE: [
            step(RefusalReason.TRAILING_ASSISTANT_MESSAGE.entry.fix),
            step("Or restart llama.cpp with:", "--no-prefill-assistant"),
        ],
        RefusalReason.IMAGE_IN_HISTORY: [
            step(RefusalReason.IMAGE_IN_HISTORY.entry.fix),
            step("If this is a vision model, restart llama.cpp with its projector:", "--mmproj FILE"),
        ],
    },
    fixes_by_situation={
        Situation.SEVERAL_SLOTS: context_fixes(*_FOR_SEVERAL_SLOTS),
        Situation.ONE_SLOT: context_fixes(step(SEND_LESS_OR_RESTART, "--ctx-size {context}")),
    },
)
