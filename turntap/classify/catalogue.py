"""The catalogue of everything that can go wrong in a turn, with its blame, its headline and its fix.

A *cause* says why an attempt brought no answer. A *finding* is a fault that hides behind a 200. A *call error*
is a way in which a call breaks its tool's schema. Each is an enum member that equals its stored code and
carries its `entry`. A stack's module may replace an entry's fix with its own.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum, StrEnum, auto
from typing import Any, NamedTuple, Self

_BETTER_SCHEMA = "Describe each argument in the tool's schema, lower the temperature, or use a larger model."


class Blame(StrEnum):
    """Whose fault a failure is."""

    STACK = "stack"
    MODEL = "model"
    HARNESS = "harness"
    UNKNOWN = "unknown"


class Rank(IntEnum):
    """Where a fault stands among those of an answered turn. The earliest is the turn's first cause."""

    REQUEST_HIDDEN = auto()  # the model did not see the whole request, so the turn also leaves the rates
    INPUT_UNSEEN = auto()  # it did not see something that it needed, but was asked fairly for a call
    CALL_MISPLACED = auto()
    CALL_UNPARSED = auto()
    REPLY_ALTERED = auto()
    VALID_CALL_LOST = auto()  # passed over unless the turn's calls are valid
    BAD_CALL = auto()
    HISTORY_ALTERED = auto()  # it may make a model lose its way, and explains no bad call
    STUCK = auto()
    COSMETIC = auto()  # explains no bad call
    SLOW = auto()  # diagnosed after all others
    NOTE = auto()  # only mentioned

    @property
    def is_fault(self) -> bool:
        """Whether something went wrong in the turn. A finding of any other rank is never a first cause."""
        return self < Rank.SLOW


class Workaround(NamedTuple):
    """A channel that avoids a fault which `--repair` does not, and the sentence that recommends it."""

    channel: str
    advice: str
    always: bool = False  # otherwise it is recommended only in place of the native one


CARRY_TOOLS = Workaround("text", "Or leave the server as it is, and let turntap carry the tools:")
REPEAT_TOOLS = Workaround("hint", "Or let turntap repeat the tools in the prompt:")
CONSTRAIN = Workaround("constrained", "Or let turntap hold the model to the tools' schemas:", always=True)


@dataclass(frozen=True)
class CatalogueEntry:
    """One thing that can go wrong. A fix is a format string, which may use {model}, {server} and {context}."""

    code: str
    blame: Blame  # unless its detector knows better
    headline: str
    fix: str
    _: KW_ONLY
    workaround: Workaround | None = None
    fix_by_blame: Mapping[Blame, str] = field(default_factory=dict)  # these replace even a stack's own fix


@dataclass(frozen=True, kw_only=True)
class FindingEntry(CatalogueEntry):
    """A turn may have several findings, so each says how much it explains."""

    rank: Rank


class CatalogueCode(StrEnum):
    """The base of enums whose members are written as entries, and whose values are those entries' codes."""

    entry: CatalogueEntry

    def __new__(cls, entry: Any) -> Self:  # Any, since mypy checks `Cause("code")` against this too
        member = str.__new__(cls, entry.code)
        member._value_, member.entry = entry.code, entry
        return member


# fmt: off
class FindingCode(CatalogueCode):
    """A fault that hides behind a 200. Its detector is in `classify.turn.findings` or `classify.episode`.

    Add new ones at the end: this is the order of the CSV columns.
    """

    entry: FindingEntry

    TOOLS_DROPPED = FindingEntry(
        "tools_dropped", Blame.STACK, "The tools never reach the model",
        "Serve the model with a chat template that renders `tools`.",
        rank=Rank.REQUEST_HIDDEN)
    PROMPT_TRUNCATED = FindingEntry(
        "prompt_truncated", Blame.STACK, "The server silently cuts the prompt",
        "Raise the server's context length to {context} tokens, or send a shorter history.",
        rank=Rank.REQUEST_HIDDEN,
        fix_by_blame={Blame.HARNESS: (
            "The request asks for this, by `truncation` or `truncate_prompt_tokens`. Leave that out, and "
            "shorten the history in the harness.")})
    OUTPUT_SWALLOWED = FindingEntry(
        "output_swallowed", Blame.STACK, "The server swallows what the model writes",
        "Its tool parser drops what it cannot read: either it does not fit this model, or the call was "
        "broken. `turntap diagnose --verify` gets the text back, and names the parser that it needs.",
        rank=Rank.REPLY_ALTERED)
    CUT_BY_MAX_TOKENS = FindingEntry(
        "cut_by_max_tokens", Blame.HARNESS, "The reply is cut off by a token limit",
        "Raise max_tokens in the harness (num_predict on Ollama's own API). Thinking counts toward it.",
        rank=Rank.REPLY_ALTERED,
        fix_by_blame={Blame.STACK: (
            "The request did not set this limit. Give a higher max_tokens in the harness. If the cut stays, "
            "the context is full: raise the server's context length.")})
    CALL_IN_REASONING = FindingEntry(
        "call_in_reasoning", Blame.STACK, "The call is stuck in the reasoning",
        "Use the reasoning parser that the model's card names, or switch the model's thinking off.",
        rank=Rank.CALL_MISPLACED)
    TOOL_CHOICE_IGNORED = FindingEntry(
        "tool_choice_ignored", Blame.STACK, "The server ignores tool_choice",
        "Do not rely on it here: offer only the tools that may be called, and ask for the call in the "
        "prompt.", rank=Rank.REPLY_ALTERED, workaround=CONSTRAIN)
    MARKER_LEAKED = FindingEntry(
        "marker_leaked", Blame.STACK, "Markers leak into the answer",
        "Check that the server's parser, chat template and stop tokens are this model's.", rank=Rank.COSMETIC)
    FINISH_REASON_WRONG = FindingEntry(
        "finish_reason_wrong", Blame.STACK, "The finish reason is misleading",
        "Make the harness look at the reply's calls, not at its finish reason. A newer server may fix it.",
        rank=Rank.COSMETIC)
    LOOP = FindingEntry(
        "loop", Blame.MODEL, "The model repeats itself in a loop",
        "First check with `turntap prompt TURN` that the model sees its results. If it does, make each "
        "result say what to do next, and have the harness stop after a few repeats. With "
        "tool_choice: required the model can never stop, so use auto. If the harness keeps asking for a last "
        "call, let it accept an answer in prose. `--max-repeats 3` makes turntap end such an episode.", rank=Rank.STUCK)
    CALL_IGNORED = FindingEntry(
        "call_ignored", Blame.HARNESS, "The harness ends the episode on a call that it never ran",
        "Make the harness read calls from the text, or ask the model again when a reply has none.",
        rank=Rank.VALID_CALL_LOST)
    OUTPUT_REPEATS = FindingEntry(
        "output_repeats", Blame.MODEL, "The model repeats itself until the server stops it",
        "Use the sampling settings that the model's card gives, or add a presence penalty. If the repeats "
        "are wanted, relax the request's repetition_detection.", rank=Rank.REPLY_ALTERED)
    MAX_TOKENS_IGNORED = FindingEntry(
        "max_tokens_ignored", Blame.STACK, "The server ignores the request's token limit",
        "Send the limit in a field that this server reads. Ollama reads max_tokens on /v1/chat/completions, "
        "and options.num_predict on its own API.", rank=Rank.COSMETIC)
    TOOLS_SKIPPED = FindingEntry(
        "tools_skipped", Blame.STACK, "Some of the tools never reach the model",
        "The others do, so these turns count in the rates. If the model needs the missing ones, make the "
        "harness declare each as a plain function in `tools`.", rank=Rank.NOTE)
    PROMPT_PART_LOST = FindingEntry(
        "prompt_part_lost", Blame.STACK, "The server leaves part of the conversation out of the prompt",
        "Serve the model with its current chat template. `turntap prompt TURN` shows what is lost.",
        rank=Rank.REQUEST_HIDDEN)
    SCHEMA_KEYWORD_DROPPED = FindingEntry(
        "schema_keyword_dropped", Blame.STACK, "The server hides the rule that the call breaks",
        "Say the rule in the argument's description too, and write out any $ref in place.",
        rank=Rank.INPUT_UNSEEN)
    HISTORY_INCOMPLETE = FindingEntry(
        "history_incomplete", Blame.HARNESS, "The harness leaves calls or results out of the history",
        "Make the harness send back each of the model's calls, followed by its result.", rank=Rank.INPUT_UNSEEN)
    HISTORY_ALTERED = FindingEntry(
        "history_altered", Blame.HARNESS, "The history differs from what the model wrote",
        "Make the harness send back each reply as it came.", rank=Rank.HISTORY_ALTERED)
    TOOL_NAME_MANGLED = FindingEntry(
        "tool_name_mangled", Blame.STACK, "The server's parser garbles the tool's name",
        "Update the server, and check that its parser is this model's. Until then, make the harness trim the "
        "name before it looks the tool up.", rank=Rank.REPLY_ALTERED, workaround=CARRY_TOOLS)
    CALL_NOT_IN_PROMPTED_FORMAT = FindingEntry(
        "call_not_in_prompted_format", Blame.MODEL, "The model does not write calls as the prompt asks",
        "Switch the harness to native tool calls, or use a model that was trained on the prompt's format.",
        rank=Rank.CALL_MISPLACED)
    DUPLICATE_CALLS_IN_REPLY = FindingEntry(
        "duplicate_calls_in_reply", Blame.MODEL, "The model makes one call many times in a reply",
        "Make the harness run each distinct call once. Or send parallel_tool_calls: false "
        "(disable_parallel_tool_use on the Messages API), which not every server obeys.", rank=Rank.STUCK)
    TOOL_KEEPS_FAILING = FindingEntry(
        "tool_keeps_failing", Blame.MODEL, "A tool fails again and again",
        "Make the tool's error say how to correct the call, and have the harness stop after a few failures. "
        "If edits do not match the file, let the model write whole files (aider: `--edit-format whole`). "
        "Failing that, use a larger model.", rank=Rank.STUCK,
        fix_by_blame={Blame.UNKNOWN: (
            "The error is about something that the tool needs, and not about the call. Run the tool by hand, "
            "and fix what the error names.")})
    CACHE_BROKEN = FindingEntry(
        "cache_broken", Blame.HARNESS, "The server reads the whole prompt again on each turn",
        "Keep the start of the request the same from turn to turn, and add new text only at its end.",
        rank=Rank.SLOW)


class CallError(CatalogueCode):
    """A way in which a call breaks its tool's schema. `classify.turn.validation` detects them."""

    HALLUCINATED_TOOL = CatalogueEntry(
        "hallucinated_tool", Blame.MODEL, "The model calls tools that were not offered",
        "Check that the prompt names no tool that is missing from the list, and answer such a call with the "
        "names that exist.", workaround=CONSTRAIN,
        fix_by_blame={Blame.STACK: (
            "The server parsed a call although the request had no `tools`. Send the tools in that field, or "
            "start the server without its tool parser.")})
    UNPARSEABLE_ARGUMENTS = CatalogueEntry(
        "unparseable_arguments", Blame.MODEL, "The model's arguments are not JSON",
        "Lower the temperature, ask for shorter arguments, or use a larger model.", workaround=CONSTRAIN)
    MISSING_REQUIRED_ARG = CatalogueEntry(
        "missing_required_arg", Blame.MODEL, "The model leaves out required arguments", _BETTER_SCHEMA,
        workaround=CONSTRAIN)
    EXTRA_ARG = CatalogueEntry(
        "extra_arg", Blame.MODEL, "The model makes up arguments", _BETTER_SCHEMA, workaround=CONSTRAIN)
    WRONG_ARG_TYPE = CatalogueEntry(
        "wrong_arg_type", Blame.MODEL, "The model gives arguments of the wrong type", _BETTER_SCHEMA,
        workaround=CONSTRAIN)
    WRONG_ARG_VALUE = CatalogueEntry(
        "wrong_arg_value", Blame.MODEL, "The model gives values that the schema forbids", _BETTER_SCHEMA,
        workaround=CONSTRAIN)


_OUTCOME_ENTRIES = (  # the outcomes that are diagnosed under their own name
    CatalogueEntry(
        "malformed_call", Blame.MODEL, "The model writes broken calls",
        "Show one correct call in the prompt, lower the temperature, or use a larger model.",
        workaround=CONSTRAIN),
    CatalogueEntry(
        "no_call", Blame.MODEL, "The model never calls a tool",
        "If the task needs a tool, say so in the system prompt, or send tool_choice: required on the first "
        "turn. Failing that, use a larger model, or one trained to call tools.", workaround=REPEAT_TOOLS),
)


class Cause(CatalogueCode):
    """Why an attempt brought no answer. `classify.turn.failures` detects most of these."""

    # The request was refused.
    TOOLS_UNSUPPORTED = CatalogueEntry(
        "tools_unsupported", Blame.STACK, "The server refuses tools for this model",
        "Serve the model with a chat template that takes tools, or use a model that has one.")
    PARSER_FLAG_MISSING = CatalogueEntry(
        "parser_flag_missing", Blame.STACK, "The server has no tool parser switched on",
        "Restart the server with its tool parser on: `--enable-auto-tool-choice --tool-call-parser NAME` for "
        "vLLM, `--tool-call-parser NAME` for SGLang, `--jinja` for llama.cpp.")
    PARSER_MISMATCH = CatalogueEntry(
        "parser_mismatch", Blame.STACK, "The server's parser does not fit the model",
        "Switch on the server's tool parser for this model.")
    TEMPLATE_ERROR = CatalogueEntry(
        "template_error", Blame.STACK, "The chat template fails on this request",
        "Serve the model with its current chat template, from the model's own repository.")
    UNSUPPORTED_FEATURE = CatalogueEntry(
        "unsupported_feature", Blame.STACK, "The server lacks something that the request uses",
        "Leave out what the server's message names, or update the server.")
    CONTEXT_OVERFLOW = CatalogueEntry(
        "context_overflow", Blame.HARNESS, "The request does not fit the context",
        "Raise the server's context length, or send less: a lower max_tokens, fewer tools, a shorter history.")
    UNKNOWN_MODEL = CatalogueEntry(
        "unknown_model", Blame.HARNESS, "The server has no model of this name",
        "Give the harness a name that the server lists at /v1/models.")
    UNKNOWN_ROUTE = CatalogueEntry(
        "unknown_route", Blame.UNKNOWN, "The server has no such route",
        "Check the base URL. OpenAI clients and Vercel's @ai-sdk/anthropic need /v1 at its end. Other "
        "Anthropic clients, and clients of Ollama's own API, do not. If it is right, switch the harness to "
        "chat completions, which every stack has.")
    BAD_HISTORY = CatalogueEntry(
        "bad_history", Blame.HARNESS, "The server refuses the conversation's history",
        "Make the harness fix its history before sending it again: replace a call's broken arguments with "
        "`{{}}`, give every call its result, and keep the roles in order.")
    BAD_SCHEMA = CatalogueEntry(
        "bad_schema", Blame.HARNESS, "The server refuses a schema",
        "Correct or simplify the schema that the server's message names. `turntap show TURN --request` "
        "prints what was sent.")
    BAD_TOOL_CHOICE = CatalogueEntry(
        "bad_tool_choice", Blame.HARNESS, "tool_choice does not fit the tools",
        "Name a tool that the request offers, or leave tool_choice out.")
    BAD_REQUEST = CatalogueEntry(
        "bad_request", Blame.HARNESS, "The server finds the request invalid",
        "Correct the field that the server's message names. `turntap show TURN --request` prints what was sent.")
    UNAUTHORIZED = CatalogueEntry(
        "unauthorized", Blame.HARNESS, "The server refuses the API key",
        "Give the harness the key that the server was started with. For turntap's own requests, name its "
        "variable with --api-key-env.")
    REDIRECTED = CatalogueEntry(
        "redirected", Blame.HARNESS, "The server redirects the request",
        "Give --upstream the address that it redirects to. Often that is the same one with https.")
    BODY_TOO_LARGE = CatalogueEntry(
        "body_too_large", Blame.HARNESS, "The request is too large",
        "Send less, or raise the limit of whoever refused it: a gateway's, or turntap's --max-body.")
    REFUSED = CatalogueEntry(
        "refused", Blame.UNKNOWN, "The request was refused",
        "The server's log has the reason. `turntap show TURN --request` prints what was sent.")
    TURN_CAP = CatalogueEntry(
        "turn_cap", Blame.MODEL, "The episode reached its cap on turns",
        "If the task needs more turns, raise the cap. Otherwise tell the model in its prompt when to stop.")
    LOOP_CAP = CatalogueEntry(
        "loop_cap", Blame.MODEL, "The episode was stopped in a loop",
        "Make the tool's result say what to do next, and tell the model in its prompt when to stop.")
    CHANNEL_FAILED = CatalogueEntry(
        "channel_failed", Blame.HARNESS, "The request cannot go through this channel",
        "Fix what the message names, or use another --channel.")

    # The server failed.
    PARSER_CRASH = CatalogueEntry(
        "parser_crash", Blame.STACK, "The server's parser crashes on the model's output",
        "Update the server, and check that its parser and chat template are this model's.")
    OUT_OF_MEMORY = CatalogueEntry(
        "out_of_memory", Blame.STACK, "The server ran out of memory",
        "Use a shorter context, fewer requests at once, or a smaller quantisation of the model.")
    ENGINE_CRASH = CatalogueEntry(
        "engine_crash", Blame.STACK, "The server's engine died",
        "Restart the server. The server's log has the reason.")
    MODEL_LOADING = CatalogueEntry(
        "model_loading", Blame.STACK, "The model was not loaded",
        "Start the harness once the model has loaded. If it never does, the server's log says why.")
    OVERLOADED = CatalogueEntry(
        "overloaded", Blame.STACK, "The server is overloaded",
        "Send fewer requests at once, or let the server take more at once.")
    ABORTED = CatalogueEntry(
        "aborted", Blame.STACK, "The server gave up on the reply",
        "Send fewer requests at once. The server's log has the reason.")
    STREAM_CUT = CatalogueEntry(
        "stream_cut", Blame.STACK, "The reply broke off",
        "Look for a crash in the server's log, and for a read timeout in any gateway before it.")
    NO_REPLY = CatalogueEntry(
        "no_reply", Blame.STACK, "The server hung up without a reply",
        "Look for a crash in the server's log, and check whether its address needs https.")
    UNREACHABLE = CatalogueEntry(
        "unreachable", Blame.STACK, "The server could not be reached", "Start the server, or correct --upstream.")
    INVALID_HTTP = CatalogueEntry(
        "invalid_http", Blame.STACK, "The reply is not valid HTTP",
        "Check that --upstream is the server's HTTP port, with the right scheme. If it is, the server or a "
        "gateway before it writes what the evidence quotes: update that one.")
    UNREADABLE_REPLY = CatalogueEntry(
        "unreadable_reply", Blame.STACK, "The reply is not in this API's form",
        "Check that --upstream is the model's server, and not a web page before it. `turntap show TURN "
        "--response` prints the reply.")
    TOO_BIG = CatalogueEntry(
        "too_big", Blame.UNKNOWN, "The reply is too big to judge",
        "Set max_tokens, so that a runaway reply ends sooner.")
    INTERNAL_ERROR = CatalogueEntry(
        "internal_error", Blame.STACK, "The server failed", "The server's log has the reason.")

    # Someone stopped waiting.
    SERVER_TIMEOUT = CatalogueEntry(
        "server_timeout", Blame.STACK, "The server or a gateway timed out",
        "Raise its timeout, lower max_tokens, or stream the reply.")
    DEADLINE = CatalogueEntry(
        "deadline", Blame.STACK, "turntap's --timeout ran out", "Raise --timeout, or lower max_tokens.")
    CLIENT_TIMEOUT = CatalogueEntry(
        "client_timeout", Blame.UNKNOWN, "The harness gave up before the model finished",
        "Raise the harness's timeout above the time that a reply takes, as with `OpenAI(timeout=600)`. Or "
        "shorten that time: lower max_tokens, and send fewer requests at once.")
    CLIENT_LEFT = CatalogueEntry(
        "client_left", Blame.HARNESS, "The harness hung up during the reply",
        "If nobody stopped it, raise the harness's time limit, or lower max_tokens.")
    RECORDER_STOPPED = CatalogueEntry(
        "recorder_stopped", Blame.UNKNOWN, "turntap was stopped during the reply",
        "Let the harness finish before you stop turntap. A study also stops it at --time-limit.")
    NOT_CAPTURED = CatalogueEntry(
        "not_captured", Blame.UNKNOWN, "The capture lacks the reply",
        "Save it with content: set store_streamed_bodies in mitmproxy. Or record with `turntap run`.")

    # The reply is empty. Where a finding explains that, it is the cause too.
    OUTPUT_SWALLOWED = FindingCode.OUTPUT_SWALLOWED.entry
    CUT_BY_MAX_TOKENS = FindingCode.CUT_BY_MAX_TOKENS.entry
    REASONING_ONLY = CatalogueEntry(
        "reasoning_only", Blame.UNKNOWN, "The reply holds reasoning and no answer",
        "If the reasoning reads like the answer, the server's reasoning parser does not fit this model: "
        "switch it off. Otherwise switch the model's thinking off.")
    FILTERED = CatalogueEntry(
        "filtered", Blame.STACK, "A content filter emptied the reply", "Reword the prompt, or relax the filter.")
    NO_OUTPUT = CatalogueEntry(
        "no_output", Blame.UNKNOWN, "The reply is empty",
        "Check the request's stop sequences and the server's chat template. In a stream, ask for "
        "stream_options.include_usage: the token count shows whether output was swallowed.")
# fmt: on


_ENTRIES = [member.entry for member in (*Cause, *FindingCode, *CallError)]
CATALOGUE = {entry.code: entry for entry in (*_ENTRIES, *_OUTCOME_ENTRIES)}
