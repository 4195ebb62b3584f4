"""The causes: why an attempt brought no answer. `classify.turn.failures` detects most of them."""

from turntap.classify.catalogue.entry import CARRY_TOOLS, Blame, CatalogueCode, CatalogueEntry
from turntap.classify.catalogue.findings import FindingCode


# fmt: off
class Cause(CatalogueCode):
    """Why an attempt was refused, failed, timed out, was cancelled or came back empty."""

    # The request was refused.
    TOOLS_UNSUPPORTED = CatalogueEntry(
        "tools_unsupported", Blame.STACK, "The server refuses tools for this model",
        "Serve the model with a chat template that takes tools, or use a model that has one.",
        workaround=CARRY_TOOLS)
    PARSER_FLAG_MISSING = CatalogueEntry(
        "parser_flag_missing", Blame.STACK, "The server has no tool parser switched on",
        "Restart the server with its tool parser on: `--enable-auto-tool-choice --tool-call-parser NAME` for "
        "vLLM, `--tool-call-parser NAME` for SGLang, `--jinja` for llama.cpp.", workaround=CARRY_TOOLS)
    PARSER_MISMATCH = CatalogueEntry(
        "parser_mismatch", Blame.STACK, "The server's parser does not fit the model",
        "Switch on the server's tool parser for this model.", workaround=CARRY_TOOLS)
    TEMPLATE_ERROR = CatalogueEntry(
        "template_error", Blame.STACK, "The chat template fails on this request",
        "Serve the model with its current chat template, from the model's own repository.")
    UNSUPPORTED_FEATURE = CatalogueEntry(
        "unsupported_feature", Blame.STACK, "The server lacks something that the request uses",
        "Leave out what the server's message names, or update the server.")
    CONTEXT_OVERFLOW = CatalogueEntry(
        "context_overflow", Blame.HARNESS, "The request does not fit the context",
        "Raise the server's context length, or send less: a lower max_tokens, fewer tools, a shorter "
        "history.")
    UNKNOWN_MODEL = CatalogueEntry(
        "unknown_model", Blame.HARNESS, "The server has no model of this name",
        "Give the harness a name that the server lists at /v1/models.")
    UNKNOWN_ROUTE = CatalogueEntry(
        "unknown_route", Blame.UNKNOWN, "The server has no such route",
        "Check the base URL: OpenAI clients need /v1 at its end, and Anthropic and Ollama clients do not. If "
        "it is right, switch the harness to chat completions, which every stack has.")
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
        "Correct the field that the server's message names. `turntap show TURN --request` prints what was "
        "sent.")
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
        "Update the server, and check that its parser and chat template are this model's.",
        workaround=CARRY_TOOLS)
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
        "unreachable", Blame.STACK, "The server could not be reached",
        "Start the server, or correct --upstream.")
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
        "Let the harness finish before you stop turntap.")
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
        "filtered", Blame.STACK, "A content filter emptied the reply",
        "Reword the prompt, or relax the filter.")
    NO_OUTPUT = CatalogueEntry(
        "no_output", Blame.UNKNOWN, "The reply is empty",
        "Check the request's stop sequences and the server's chat template. In a stream, ask for "
        "stream_options.include_usage: the token count shows whether output was swallowed.")
# fmt: on
