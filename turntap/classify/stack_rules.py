"""Matches servers' error messages and fingerprints. `turntap.stacks` lies above, and hands each stack's in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from turntap.classify.catalogue import Cause
from turntap.classify.stack_info import StackInfo
from turntap.http.headers import Headers, header
from turntap.wire.types import Api, Reply

_MAX_SYSTEM_FINGERPRINT = 100
_UNRECOGNISED = StackInfo()


@dataclass(frozen=True, eq=False)  # an enum would merge two kinds that compared equal
class _KindDefinition:
    cause: Cause
    is_refusal: bool  # nothing was generated, so this is a rejection even under a 5xx
    patterns: tuple[str, ...]  # searched for in the message, in lower case


def _refusal(cause: Cause, *patterns: str) -> _KindDefinition:
    return _KindDefinition(cause, True, patterns)


def _failure(cause: Cause, *patterns: str) -> _KindDefinition:
    return _KindDefinition(cause, False, patterns)


_TOOLS = r"(?:tools?|functions?)(?:[ _-](?:use|call(?:ing|s)?))?\b"
_NOT_SUPPORTED = r"(?:not (?:\w+ )?(?:supported|implemented|enabled|available|allowed)|unsupported|disabled)"
_CONTEXT = r"(?:context[ _](?:length|size|window|limit)|n_ctx|max_model_len|max_seq_len)"


class ErrorKind(Enum):
    """A kind of error message. The first that matches decides, whichever stack sent the message.

    The patterns here belong to no one stack. Each stack's module adds its own to these kinds.
    """

    # These quote the request or the model's output, and so may hold any words. They must come first.
    UNDECODABLE_HISTORY = _refusal(Cause.BAD_HISTORY)
    UNDECODABLE_TOOLS = _refusal(Cause.BAD_SCHEMA)
    UNDECODABLE_REQUEST = _refusal(Cause.BAD_REQUEST)
    UNPARSABLE_OUTPUT = _failure(  # unlike PARSER_CRASH, its words cannot be about the request
        Cause.PARSER_CRASH,
        r"^(?:incomplete|malformed) [\w.-]+ tool.call(?::| block)|\b(?:incomplete|malformed)_tool_call$",
    )
    UNSUPPORTED_TYPE = _refusal(
        Cause.UNSUPPORTED_FEATURE, r"(?:unsupported|unknown) (?:tool|input item) type\b"
    )
    UNPARSABLE_HISTORY = _refusal(Cause.BAD_HISTORY)  # noqa: PIE796
    UNPARSABLE_TOOLS = _refusal(Cause.BAD_SCHEMA)  # noqa: PIE796
    PARSER_CRASH = _failure(
        Cause.PARSER_CRASH,
        r"(?:error|failed|unable) (?:\w+ ){0,2}(?:pars|extract)\w* (?:\w+ ){0,2}(?:tool|function)[ _]?call",
        r"(?:tool|function)[ _]call pars\w+ (?:failed|error)",
        r"unexpected (?:empty grammar stack|tokens? .{0,40}(?:message header|expecting start token))",
        r"harmonyerror",
    )
    # A JSON or XML library's words, with no word of what it read.
    DECODER_ERROR = _failure(Cause.PARSER_CRASH)

    OUT_OF_MEMORY = _failure(
        Cause.OUT_OF_MEMORY,
        r"out ?of ?(?:\w+ )?memory|\boom\b|more system memory|(?:failed|unable) to allocate|bad_alloc",
    )
    ENGINE_CRASH = _failure(
        Cause.ENGINE_CRASH,
        r"engine ?(?:core|dead|loop)|(?:cuda|hip|rocm|nccl) error|ggml_assert|segmentation fault",
    )
    MODEL_LOADING = _failure(
        Cause.MODEL_LOADING,
        r"^loading model|(?:model|server) is (?:\w+ )?(?:loading|starting)",
        r"(?:error loading|(?:failed|unable) to load) model",
    )
    OVERLOADED = _failure(
        Cause.OVERLOADED,
        r"queue is full|\bbusy\b|backlog limit|overloaded|rate.?limit|too many requests|no slots? available",
    )
    TIMEOUT = _failure(Cause.SERVER_TIMEOUT, r"timeout reached|timed out|deadline exceeded")
    CONTEXT_FULL_WHILE_GENERATING = _failure(Cause.CONTEXT_OVERFLOW)

    PARSER_OFF = _refusal(Cause.PARSER_FLAG_MISSING)
    WRONG_PARSER = _refusal(Cause.PARSER_MISMATCH)
    PROMPT_TOO_LONG = _refusal(
        Cause.CONTEXT_OVERFLOW,
        rf"(?:exceed|longer than|greater than|larger than|maximum|overflow|fit).{{0,60}}{_CONTEXT}",
        rf"{_CONTEXT}.{{0,20}}(?:exceed|is only|overflow|too small)",
        r"maximum (?:model|allowed|input|sequence) length",  # vLLM's engine; SGLang 1.0
        r"(?:prompt|input|max_\w*tokens'?) (?:\w+ )?(?:is )?too (?:long|large)",
        r"exceeds? (?:the )?max\w* context|tokens \+ .max_new_tokens. must be",
    )
    UNSUPPORTED_MESSAGE = _refusal(
        Cause.BAD_HISTORY,
        r"empty tool_calls|system role (?:is )?not supported",  # the second is Gemma 2's template
    )
    TOOLS_UNSUPPORTED = _refusal(
        Cause.TOOLS_UNSUPPORTED,
        rf"(?:not|n't) support (?:\w+ )?{_TOOLS}(?![ _]choice)",  # Ollama 0.24: the template has no .Tools
        rf"unsupported param\w*:? ['\"`]?{_TOOLS}",  # llama.cpp, 2024
        rf"\b{_TOOLS}['\"`]? (?:param\w* )?(?:is |are )?(?:currently )?{_NOT_SUPPORTED}",
        r"no endpoints found that support tool",  # OpenRouter
    )
    UNKNOWN_MODEL = _refusal(
        Cause.UNKNOWN_MODEL,
        r"\bmodel(?: \S{1,200})? (?:was |is )?(?:not found|does not exist)",  # Ollama 0.24; vLLM
        r"(?:unknown|no such|invalid) model\b(?! arch)|model_not_found",
    )
    TEMPLATE_QUOTED = _refusal(Cause.TEMPLATE_ERROR)  # the quote may hold any refusal that the template has
    HISTORY_REFUSED = _refusal(
        Cause.BAD_HISTORY,
        r"roles must alternate|system message must be|no user query found|jinja exception|raise_exception",
        r"tool_call_id|tool_use_id|tool_result|tool call ids? (?:should|must|was)|no tool (?:output|call) found",
        r"(?:unexpected|expected last) (?:message )?role|with role .tool.|assistant messages at the end",
        r"only supports single tool-calls",  # Llama 3.1's template
        r"same number of function calls and responses",  # Mistral's tokenizer
    )
    TEMPLATE_ERROR = _refusal(
        Cause.TEMPLATE_ERROR,
        r"jinja|chat[ _]template|template ?error|^template: |at row \d+, column|parser for this template",
        r"item pairs from a mapping|'\w+ object' has no attribute",  # Jinja2's own words
    )
    SCHEMA_REFUSED = _refusal(
        Cause.BAD_SCHEMA,
        r"grammar error|failed to (?:compile|parse) (?:\w+ )?grammar",  # vLLM; SGLang; llama.cpp
        r"unrecognized schema|invalid (?:json )?schema|error resolving ref|pattern must start with",
    )
    ENGINE_EXCEPTION = _failure(  # it may sound like one of the refusals below
        Cause.INTERNAL_ERROR,
        r"\b(?:runtime|type|assertion|attribute)error:|not implemented for '|not supported between instances",
    )
    UNSUPPORTED_FEATURE = _refusal(
        Cause.UNSUPPORTED_FEATURE,
        r"(?:is|are) not (?:\w+ )?(?:supported|implemented)|does not support|^not (?:supported|implemented)",
        r"unsupported (?:param|content|value|field|tool|role)|only .{0,80} (?:is|are) supported",
    )
    BAD_TOOL_CHOICE = _refusal(Cause.BAD_TOOL_CHOICE, r"tool[ _]choice|not found in tools list")
    BAD_REQUEST = _refusal(
        Cause.BAD_REQUEST,
        r"invalid_request_error|bad ?_?request",  # a gateway's 5xx around the server's 400
        r"(?:missing|required) (?:required )?(?:field|param)|['\"`] is required",
        r"(?:messages?|content|prompt|tools?)['\"`]? must (?:be|contain|have) ",
    )


class KnownError(NamedTuple):
    """One of a stack's error messages. Note beside it the versions that showed it."""

    kind: ErrorKind
    pattern: str  # searched for in the message, in lower case


class ReplyPart(IntEnum):
    """Where a fingerprint is looked for, in the order in which the parts are searched."""

    SYSTEM_FINGERPRINT = auto()  # a pattern for the whole field, with a group for the version if it has one
    SERVER_HEADER = auto()
    STACK_HINT = auto()  # a key that the API's reader noted among the reply's stack hints
    CALL_ID = auto()  # the start of the first call's id
    ERROR = auto()  # words in the error message
    REPLY_ID = auto()  # a pattern for the whole id


class Fingerprint(NamedTuple):
    """Something in a reply that gives its stack away."""

    part: ReplyPart
    text: str
    priority: int = 0  # within a part the highest is tried first, and then the stack registered first
    hint_value: bool = True  # what a stack hint must be


class ToolGroup(Enum):
    """A way to declare tools that some servers do not read. The value names it in evidence."""

    NOT_FUNCTIONS = "tools that are not plain functions"
    IN_NAMESPACES = "the tools in a namespace"
    IN_MESSAGES = "tools that are declared in a message"


class SkippedTools(NamedTuple):
    """Tools that a stack silently leaves out of the prompt on one API."""

    api: str
    group: ToolGroup
    before: tuple[int, ...] = ()  # the first version that reads them, if one does


class KeptKeywords(NamedTuple):
    """The keywords of a tool's schema that a stack passes on, each with the first release that does."""

    at_top: Mapping[str, tuple[int, ...]]
    in_arguments: Mapping[str, tuple[int, ...]]
    # The schemas under these are filtered too, and those under others kept whole.
    filtered_within: Sequence[str]
    unless_model_ends: tuple[str, ...]  # another server answers for such a model


def parse_release(version: str | None) -> tuple[int, ...] | None:
    """Return a version's numbers, or None if it has none. A build from source says 0.0.0."""
    release = tuple(map(int, re.findall(r"\d{1,6}", version or "")[:3]))
    return release if any(release) else None


class IgnoredReasoning(NamedTuple):
    """A field of an assistant message from which a stack does not read reasoning, on one API."""

    api: str
    field: str
    instead: str  # the field that it reads
    since: tuple[int, ...] = ()  # the versions of which that is known, if not of all
    before: tuple[int, ...] = ()

    def applies_to(self, api: str, version: str | None) -> bool:
        if api != self.api or not self.before:
            return api == self.api
        release = parse_release(version)
        return release is not None and self.since <= release < self.before


@dataclass(frozen=True, kw_only=True)
class StackProfile:
    """The part of a stack's definition that verdicts depend on."""

    name: str  # as stored, and as given to --upstream
    fingerprints: Sequence[Fingerprint]
    errors: Sequence[KnownError]
    refuses_unusable_tools: bool  # it never drops tools silently, but refuses those that it cannot render
    ignores_tools_on: Mapping[str, str]  # each API on which it drops `tools`, with the evidence to give
    skips_tools: Sequence[SkippedTools]
    ignores_reasoning: Sequence[IgnoredReasoning]
    kept_keywords: KeptKeywords | None  # None: a schema reaches the template whole
    ignores_limits: Sequence[str]  # fields that limit the output elsewhere, and that it never reads
    reads_num_ctx: bool  # a request on Ollama's own API sets its context size
    counts_cached_since: tuple[int, ...]  # before this release, its `cached_tokens` is always 0
    drops_attribution_since: tuple[int, ...] | None  # it drops Claude Code's billing header


class StackRules:
    """The profiles of all stacks, merged for matching."""

    def __init__(self, profiles: Sequence[StackProfile]) -> None:
        self.profiles = {profile.name: profile for profile in profiles}
        self._fingerprints: dict[ReplyPart, dict[Fingerprint, StackInfo]] = {part: {} for part in ReplyPart}
        names = {fingerprint: profile.name for profile in profiles for fingerprint in profile.fingerprints}
        for fingerprint in sorted(names, key=lambda fingerprint: -fingerprint.priority):
            self._fingerprints[fingerprint.part][fingerprint] = StackInfo(name=names[fingerprint])
        # A server sends the same one with every reply.
        self._by_system_fingerprint = lru_cache(maxsize=64)(self._match_system_fingerprint)

    def error_kind(self, message: str) -> ErrorKind | None:
        """Return the first kind of error that a server's message, in lower case, matches."""
        return next((kind for kind, regex in self.error_patterns.items() if regex.search(message)), None)

    def counts_cached_tokens(self, stack: StackInfo, api: Api) -> bool:
        """Return whether a 0 is a count. The Responses API requires the field, so servers with none fill it in."""
        profile = self.profiles.get(stack.name)
        return stack.release >= profile.counts_cached_since if profile else api is not Api.RESPONSES

    def drops_attribution(self, stack: StackInfo, api: Api) -> bool:
        """Return whether the server leaves Claude Code's billing header out of the prompt."""
        profile = self.profiles.get(stack.name) if api is Api.MESSAGES else None
        since = profile.drops_attribution_since if profile else None
        return since is not None and (not stack.release or stack.release >= since)

    def recognise(self, headers: Headers, reply: Reply) -> StackInfo:
        """Return the stack that a reply gives away, or an unknown one."""
        system_fingerprint = reply.stack_hints.get("system_fingerprint", "")[:_MAX_SYSTEM_FINGERPRINT]
        if stack := self._by_system_fingerprint(system_fingerprint):
            return stack
        server = header(headers, "server")
        for fingerprint, stack in self._fingerprints[ReplyPart.SERVER_HEADER].items():
            if server == fingerprint.text:
                return stack
        if reply.stack_hints:
            for fingerprint, stack in self._fingerprints[ReplyPart.STACK_HINT].items():
                if reply.stack_hints.get(fingerprint.text) is fingerprint.hint_value:
                    return stack
        return self._recognise_by_text(reply)

    def _recognise_by_text(self, reply: Reply) -> StackInfo:
        for fingerprint, stack in self._fingerprints[ReplyPart.CALL_ID].items():
            if reply.calls and reply.calls[0].id.startswith(fingerprint.text):
                return stack
        if reply.error:
            for fingerprint, stack in self._fingerprints[ReplyPart.ERROR].items():
                if fingerprint.text in reply.error:
                    return stack
        for fingerprint, stack in self._fingerprints[ReplyPart.REPLY_ID].items():
            if re.fullmatch(fingerprint.text, reply.id):
                return stack
        return _UNRECOGNISED

    def _match_system_fingerprint(self, text: str) -> StackInfo | None:
        for fingerprint, stack in self._fingerprints[ReplyPart.SYSTEM_FINGERPRINT].items():
            if found := re.fullmatch(fingerprint.text, text):
                return StackInfo(name=stack.name, version=found[1] if found.lastindex else None)
        return None

    @cached_property
    def error_patterns(self) -> dict[ErrorKind, re.Pattern[str]]:
        """Each kind's patterns as one. Compiled at the first error, since every command imports the rules."""
        known = [error for profile in self.profiles.values() for error in profile.errors]
        compiled = {}
        for kind in ErrorKind:
            patterns = [*kind.value.patterns, *(error.pattern for error in known if error.kind is kind)]
            if patterns:  # an empty pattern would match every message
                compiled[kind] = re.compile("|".join(dict.fromkeys(patterns)), re.DOTALL)
        return compiled
