"""Why an attempt failed, and whose fault that is."""

import re
from enum import StrEnum
from typing import NamedTuple

from turntap.classify.verdict import Blame


class Cause(StrEnum):
    TOOLS_UNSUPPORTED = "tools_unsupported"
    PARSER_FLAG_MISSING = "parser_flag_missing"
    PARSER_MISMATCH = "parser_mismatch"
    TEMPLATE_ERROR = "template_error"
    UNSUPPORTED_FEATURE = "unsupported_feature"
    CONTEXT_OVERFLOW = "context_overflow"
    UNKNOWN_MODEL = "unknown_model"
    UNKNOWN_ROUTE = "unknown_route"
    BAD_HISTORY = "bad_history"
    BAD_SCHEMA = "bad_schema"
    BAD_TOOL_CHOICE = "bad_tool_choice"
    BAD_REQUEST = "bad_request"
    UNAUTHORIZED = "unauthorized"
    REDIRECTED = "redirected"
    BODY_TOO_LARGE = "body_too_large"
    REFUSED = "refused"
    TURN_CAP = "turn_cap"
    LOOP_CAP = "loop_cap"
    CHANNEL_FAILED = "channel_failed"

    PARSER_CRASH = "parser_crash"
    OUT_OF_MEMORY = "out_of_memory"
    ENGINE_CRASH = "engine_crash"
    MODEL_LOADING = "model_loading"
    OVERLOADED = "overloaded"
    ABORTED = "aborted"
    STREAM_CUT = "stream_cut"
    NO_REPLY = "no_reply"
    UNREACHABLE = "unreachable"
    UNREADABLE_REPLY = "unreadable_reply"
    TOO_BIG = "too_big"
    INTERNAL_ERROR = "internal_error"

    SERVER_TIMEOUT = "server_timeout"
    DEADLINE = "deadline"
    CLIENT_TIMEOUT = "client_timeout"
    CLIENT_LEFT = "client_left"
    RECORDER_STOPPED = "recorder_stopped"
    NOT_CAPTURED = "not_captured"

    OUTPUT_SWALLOWED = "output_swallowed"
    CUT_BY_MAX_TOKENS = "cut_by_max_tokens"
    REASONING_ONLY = "reasoning_only"
    FILTERED = "filtered"
    NO_OUTPUT = "no_output"


_BLAMED = {
    Blame.HARNESS: (
        Cause.CONTEXT_OVERFLOW,
        Cause.UNKNOWN_MODEL,
        Cause.BAD_HISTORY,
        Cause.BAD_SCHEMA,
        Cause.BAD_TOOL_CHOICE,
        Cause.BAD_REQUEST,
        Cause.UNAUTHORIZED,
        Cause.REDIRECTED,
        Cause.BODY_TOO_LARGE,
        Cause.CHANNEL_FAILED,
        Cause.CLIENT_LEFT,
        Cause.CUT_BY_MAX_TOKENS,
    ),
    Blame.MODEL: (Cause.TURN_CAP, Cause.LOOP_CAP),
    Blame.UNKNOWN: (
        Cause.UNKNOWN_ROUTE,
        Cause.REFUSED,
        Cause.TOO_BIG,
        Cause.CLIENT_TIMEOUT,
        Cause.RECORDER_STOPPED,
        Cause.NOT_CAPTURED,
        Cause.REASONING_ONLY,
        Cause.NO_OUTPUT,
    ),
}
BLAME = dict.fromkeys(Cause, Blame.STACK) | {
    cause: blame for blame, causes in _BLAMED.items() for cause in causes
}


class Sign(NamedTuple):
    """Words in a server's error that give its cause."""

    cause: Cause
    words: re.Pattern[str]
    refusal: bool  # nothing was generated, so this is a rejection even under a 5xx


def _refusal(cause: Cause, *patterns: str) -> Sign:
    return Sign(cause, re.compile("|".join(patterns), re.DOTALL), True)


def _failure(cause: Cause, *patterns: str) -> Sign:
    return _refusal(cause, *patterns)._replace(refusal=False)


_TOOLS = r"(?:tools?|functions?)(?:[ _-](?:use|call(?:ing|s)?))?\b"
_NOT_SUPPORTED = r"(?:not (?:\w+ )?(?:supported|implemented|enabled|available|allowed)|unsupported|disabled)"
_CONTEXT = r"(?:context[ _](?:length|size|window|limit)|n_ctx|max_model_len|max_seq_len)"

# The first match decides. Errors that quote the request or the model's output, and so may hold any words,
# come first.
SIGNS = (
    _refusal(Cause.BAD_HISTORY, r"cannot unmarshal .{0,80}\.tool_calls\b"),  # Ollama
    _refusal(Cause.BAD_SCHEMA, r"cannot unmarshal .{0,80}\.tools\."),  # Ollama
    _refusal(
        Cause.BAD_REQUEST,
        r"^\d+ validation errors?:",  # vLLM 0.35, SGLang 1.0
        r"^\[\{'type':",  # vLLM 0.9
        r"failed to deserialize the json body",  # vLLM 0.35's Rust front end
        r"cannot unmarshal .{0,40}\w*request\.",  # Ollama
    ),
    _refusal(
        Cause.BAD_HISTORY,
        r"function\.arguments must be valid json",  # SGLang 1.0
        r"invalid tool call arguments",  # Ollama
        r"failed to parse messages|^missing (?:tool call|'role')|'content' or 'tool_calls'",  # llama.cpp
    ),
    _refusal(Cause.BAD_SCHEMA, r"failed to parse tools\b|schema conversion failed"),  # llama.cpp
    _failure(
        Cause.PARSER_CRASH,
        r"(?:error|failed|unable) (?:\w+ ){0,2}(?:pars|extract)\w* (?:\w+ ){0,2}(?:tool|function)[ _]?call",
        r"(?:tool|function)[ _]call pars\w+ (?:failed|error)",
        r"failed to parse (?:input at pos|(?:the )?(?:model|generated) output)",  # llama.cpp
        r"invalid diff",  # llama.cpp, when a streamed call shrinks
        r"does not match the expected .{0,30}format",  # llama.cpp
        r"xml syntax error",  # Ollama's Qwen3-Coder parser
        r"unexpected (?:empty grammar stack|tokens? .{0,40}(?:message header|expecting start token))",
        r"unexpected content at end of input",  # llama.cpp
        r"^tool '\S{1,200}' not found(?! in tools list)",  # Ollama's gpt-oss parser
        r"harmonyerror",
    ),
    _failure(
        Cause.OUT_OF_MEMORY,
        r"out ?of ?(?:\w+ )?memory|\boom\b|more system memory|(?:failed|unable) to allocate|bad_alloc",
    ),
    _failure(
        Cause.ENGINE_CRASH,
        r"runner (?:process )?(?:has )?(?:terminated|unexpectedly stopped|no longer running)",  # Ollama
        r"error was encountered while running the model|^post predict:",  # Ollama
        r"background loop (?:has errored|is stopped)",  # vLLM's first engine
        r"engine ?(?:core|dead|loop)|(?:cuda|hip|rocm|nccl) error|ggml_assert|segmentation fault",
    ),
    _failure(
        Cause.MODEL_LOADING,
        r"^loading model|(?:model|server) is (?:\w+ )?(?:loading|starting)",
        r"(?:error loading|(?:failed|unable) to load) model",
    ),
    _failure(
        Cause.OVERLOADED,
        r"queue is full|\bbusy\b|backlog limit|overloaded|rate.?limit|too many requests|no slots? available",
    ),
    _failure(Cause.SERVER_TIMEOUT, r"timeout reached|timed out|deadline exceeded"),
    _failure(Cause.CONTEXT_OVERFLOW, r"context size has been exceeded"),  # llama.cpp, while generating
    _refusal(
        Cause.PARSER_FLAG_MISSING,
        r"--enable-auto-tool-choice|--tool-call-parser|\bwith a tool.call.parser",  # vLLM's default launch
        r"tool parsing is disabled",  # vLLM 0.35's Rust front end
        r"--jinja",  # llama.cpp, before that became the default
    ),
    _refusal(Cause.PARSER_MISMATCH, r"parser could not locate"),  # vLLM 0.9
    _refusal(
        Cause.CONTEXT_OVERFLOW,
        rf"(?:exceed|longer than|greater than|larger than|maximum|overflow|fit).{{0,60}}{_CONTEXT}",
        rf"{_CONTEXT}.{{0,20}}(?:exceed|is only|overflow|too small)",
        r"maximum (?:model|allowed|input|sequence) length",  # vLLM's engine; SGLang 1.0
        r"(?:prompt|input|max_\w*tokens'?) (?:\w+ )?(?:is )?too (?:long|large)",
        r"exceeds? (?:the )?max\w* context|tokens \+ .max_new_tokens. must be",
        r"max_tokens must be at least 1, got -",  # vLLM, which takes the prompt's length off the context
    ),
    _refusal(Cause.BAD_HISTORY, r"empty tool_calls|system role (?:is )?not supported"),  # Gemma 2's template
    _refusal(
        Cause.TOOLS_UNSUPPORTED,
        rf"(?:not|n't) support (?:\w+ )?{_TOOLS}(?![ _]choice)",  # Ollama 0.24: the template has no .Tools
        rf"unsupported param\w*:? ['\"`]?{_TOOLS}",  # llama.cpp, 2024
        rf"\b{_TOOLS}['\"`]? (?:param\w* )?(?:is |are )?(?:currently )?{_NOT_SUPPORTED}",
        r"no endpoints found that support tool",  # OpenRouter
    ),
    _refusal(
        Cause.UNKNOWN_MODEL,
        r"\bmodel(?: \S{1,200})? (?:was |is )?(?:not found|does not exist)",  # Ollama 0.24; vLLM
        r"(?:unknown|no such|invalid) model\b(?! arch)|model_not_found",
        r"lora adapter .{0,200} was requested",  # SGLang 1.0 reads `qwen3:8b` as a model and an adapter
    ),
    _refusal(  # these quote the template, with any refusal that it holds
        Cause.TEMPLATE_ERROR,
        r"^(?:value is not callable|unknown (?:method|\S+ filter)|cannot subscript)",  # llama.cpp
    ),
    _refusal(
        Cause.BAD_HISTORY,
        r"roles must alternate|system message must be|no user query found|jinja exception|raise_exception",
        r"tool_call_id|tool_use_id|tool_result|tool call ids? (?:should|must|was)|no tool (?:output|call) found",
        r"(?:unexpected|expected last) role|with role .tool.|assistant messages at the end",
        r"only supports single tool-calls",  # Llama 3.1's template
        r"same number of function calls and responses",  # Mistral's tokenizer
        r"last message is from the assistant|prefill is incompatible",  # vLLM; llama.cpp
    ),
    _refusal(
        Cause.TEMPLATE_ERROR,
        r"jinja|chat[ _]template|template ?error|^template: |at row \d+, column|parser for this template",
        r"item pairs from a mapping|'\w+ object' has no attribute",  # Jinja2's own words
    ),
    _refusal(
        Cause.BAD_SCHEMA,
        r"invalid .parameters. schema",  # SGLang 1.0
        r"grammar error|failed to (?:compile|parse) (?:\w+ )?grammar",  # vLLM; SGLang; llama.cpp
        r"unrecognized schema|invalid (?:json )?schema|error resolving ref|pattern must start with",
        r"schema contains features not supported",  # vLLM
    ),
    _failure(  # an engine's exception may sound like a refusal
        Cause.INTERNAL_ERROR,
        r"\b(?:runtime|type|assertion|attribute)error:|not implemented for '|not supported between instances",
    ),
    _refusal(
        Cause.UNSUPPORTED_FEATURE,
        r"(?:is|are) not (?:\w+ )?(?:supported|implemented)|does not support|^not (?:supported|implemented)",
        r"unsupported (?:param|content|value|field|tool|role)|only .{0,80} (?:is|are) supported",
        r"cannot use .{0,40} with (?:tools|stream)|of tool must be|only one .{0,40} is allowed",  # llama.cpp
        r"missing data required for image input",  # Ollama
    ),
    _refusal(Cause.BAD_TOOL_CHOICE, r"tool[ _]choice|not found in tools list"),
    _refusal(
        Cause.BAD_REQUEST,
        r"invalid_request_error|bad ?_?request",  # a gateway's 5xx around the server's 400
        r"(?:missing|required) (?:required )?(?:field|param)|['\"`] is required",
        r"(?:messages?|content|prompt|tools?)['\"`]? must (?:be|contain|have) ",
        r"^invalid '\w+' type|can be specified, but not both",  # llama.cpp
        r"json\.exception\.(?:type_error\.302|out_of_range\.403)",  # llama.cpp: a wrong or missing field
    ),
)

JSON_COMPLAINT = re.compile(
    r"json|unterminated string|expecting (?:value|property|'.')|extra data|invalid character|unexpected eof"
)
"""Says little alone: the broken JSON may be the request, a call in its history, or the model's output."""

BY_STATUS = {
    400: Cause.BAD_REQUEST,
    401: Cause.UNAUTHORIZED,
    403: Cause.UNAUTHORIZED,
    404: Cause.UNKNOWN_ROUTE,
    405: Cause.UNKNOWN_ROUTE,
    413: Cause.BODY_TOO_LARGE,
    422: Cause.BAD_REQUEST,
    429: Cause.OVERLOADED,
    501: Cause.UNSUPPORTED_FEATURE,
    529: Cause.OVERLOADED,
}


def sign_in(words: str) -> Sign | None:
    """`words` are a server's message, in lower case."""
    return next((sign for sign in SIGNS if sign.words.search(words)), None)
