"""Each cause in a few words, with the fix that holds on any stack."""

from typing import NamedTuple


class Entry(NamedTuple):
    headline: str
    fix: str


_SERVER_LOG = "The server's log has the reason."
_READ_THE_REQUEST = "`turntap show TURN --request` prints what was sent."
_BETTER_SCHEMA = "Describe each argument in the tool's schema, lower the temperature, or use a larger model."

GENERAL = {
    # The request was refused.
    "tools_unsupported": Entry(
        "The server refuses tools for this model",
        "Serve the model with a chat template that takes tools, or use a model that has one.",
    ),
    "parser_flag_missing": Entry(
        "The server has no tool parser switched on",
        "Restart the server with its tool parser on: `--enable-auto-tool-choice --tool-call-parser NAME` for "
        "vLLM, `--tool-call-parser NAME` for SGLang, `--jinja` for llama.cpp.",
    ),
    "template_error": Entry(
        "The chat template fails on this request",
        "Serve the model with its current chat template, from the model's own repository.",
    ),
    "unsupported_feature": Entry(
        "The server lacks something that the request uses",
        "Leave out what the server's message names, or update the server.",
    ),
    "context_overflow": Entry(
        "The request does not fit the context",
        "Raise the server's context length, or send less: a lower max_tokens, fewer tools, a shorter history.",
    ),
    "unknown_model": Entry(
        "The server has no model of this name", "Give the harness a name that the server lists at /v1/models."
    ),
    "unknown_route": Entry(
        "The server has no such route",
        "Check the base URL: OpenAI clients need /v1 at its end, and Anthropic and Ollama clients do not. "
        "If it is right, switch the harness to chat completions, which every stack has.",
    ),
    "bad_history": Entry(
        "The server refuses the conversation's history",
        "Make the harness mend its history before sending it again: replace a call's broken arguments with "
        "`{{}}`, give every call its result, and keep the roles in order.",
    ),
    "bad_schema": Entry(
        "The server refuses a schema",
        "Correct or simplify the schema that the server's message names. " + _READ_THE_REQUEST,
    ),
    "bad_tool_choice": Entry(
        "tool_choice does not fit the tools", "Name a tool that the request offers, or leave tool_choice out."
    ),
    "bad_request": Entry(
        "The server finds the request invalid",
        "Correct the field that the server's message names. " + _READ_THE_REQUEST,
    ),
    "unauthorized": Entry(
        "The server refuses the API key",
        "Give the harness the key that the server was started with. For turntap's own requests, name its "
        "variable with --api-key-env.",
    ),
    "redirected": Entry(
        "The server redirects the request",
        "Give --upstream the address that it redirects to. Often that is the same one with https.",
    ),
    "body_too_large": Entry(
        "The request is too large",
        "Send less, or raise the limit of whoever refused it: a gateway's, or turntap's --max-body.",
    ),
    "refused": Entry("The request was refused", f"{_SERVER_LOG} {_READ_THE_REQUEST}"),
    "turn_cap": Entry(
        "The episode reached its cap on turns",
        "If the task needs more turns, raise the cap. Otherwise tell the model in its prompt when to stop.",
    ),
    "loop_cap": Entry(
        "The episode was stopped in a loop",
        "Make the tool's result say what to do next, and tell the model in its prompt when to stop.",
    ),
    "channel_failed": Entry(
        "The request cannot go through this channel", "Mend what the message names, or use another --channel."
    ),
    # The server failed.
    "parser_crash": Entry(
        "The server's parser crashes on the model's output",
        "Update the server, and check that its parser and chat template are this model's.",
    ),
    "out_of_memory": Entry(
        "The server ran out of memory",
        "Use a shorter context, fewer requests at once, or a smaller quantisation of the model.",
    ),
    "engine_crash": Entry("The server's engine died", f"Restart the server. {_SERVER_LOG}"),
    "model_loading": Entry(
        "The model was not loaded",
        "Start the harness once the model has loaded. If it never does, the server's log says why.",
    ),
    "overloaded": Entry(
        "The server is overloaded", "Send fewer requests at once, or let the server take more at once."
    ),
    "aborted": Entry("The server gave up on the reply", f"Send fewer requests at once. {_SERVER_LOG}"),
    "stream_cut": Entry(
        "The reply broke off",
        "Look for a crash in the server's log, and for a read timeout in any gateway before it.",
    ),
    "no_reply": Entry(
        "The server hung up without a reply",
        "Look for a crash in the server's log, and check whether its address needs https.",
    ),
    "unreachable": Entry("The server could not be reached", "Start the server, or correct --upstream."),
    "unreadable_reply": Entry(
        "The reply is not in this API's form",
        "Check that --upstream is the model's server, and not a web page before it. "
        "`turntap show TURN --response` prints the reply.",
    ),
    "too_big": Entry("The reply is too big to judge", "Set max_tokens, so that a runaway reply ends sooner."),
    "internal_error": Entry("The server failed", _SERVER_LOG),
    # Someone stopped waiting.
    "server_timeout": Entry(
        "The server or a gateway timed out", "Raise its timeout, lower max_tokens, or stream the reply."
    ),
    "deadline": Entry("turntap's --timeout ran out", "Raise --timeout, or lower max_tokens."),
    "client_timeout": Entry(
        "The harness gave up before the model finished",
        "Raise the harness's timeout above the time that a reply takes, as with `OpenAI(timeout=600)`. "
        "Or shorten that time: lower max_tokens, and send fewer requests at once.",
    ),
    "client_left": Entry(
        "The harness hung up during the reply",
        "If nobody stopped it, raise the harness's time limit, or lower max_tokens.",
    ),
    "recorder_stopped": Entry(
        "turntap was stopped during the reply", "Let the harness finish before you stop turntap."
    ),
    "not_captured": Entry(
        "The capture lacks the reply",
        "Save it with content: set store_streamed_bodies in mitmproxy. Or record with `turntap run`.",
    ),
    # The reply was emptied.
    "output_swallowed": Entry(
        "The server swallows what the model writes",
        "Its tool parser drops what it cannot read: either it does not fit this model, or the call was broken. "
        "`turntap diagnose --verify` gets the text back, and names the parser that it needs.",
    ),
    "cut_by_max_tokens": Entry(
        "The reply is cut off by a token limit",
        "Raise max_tokens in the harness (num_predict on Ollama's own API). Thinking counts toward it.",
    ),
    "reasoning_only": Entry(
        "The reply holds reasoning and no answer",
        "If the reasoning reads like the answer, the server's reasoning parser does not fit this model: "
        "switch it off. Otherwise switch the model's thinking off.",
    ),
    "filtered": Entry("A content filter emptied the reply", "Reword the prompt, or relax the filter."),
    "no_output": Entry(
        "The reply is empty",
        "Check the request's stop sequences and the server's chat template. In a stream, ask for "
        "stream_options.include_usage: the token count shows whether output was swallowed.",
    ),
    # The model did not see the whole request.
    "tools_dropped": Entry(
        "The tools never reach the model", "Serve the model with a chat template that renders `tools`."
    ),
    "prompt_truncated": Entry(
        "The server silently cuts the prompt",
        "Raise the server's context length to {context} tokens, or send a shorter history.",
    ),
    # The server misread the model.
    "parser_mismatch": Entry(
        "The server's parser does not fit the model", "Switch on the server's tool parser for this model."
    ),
    "call_in_reasoning": Entry(
        "The call is stuck in the reasoning",
        "Use the reasoning parser that the model's card names, or switch the model's thinking off.",
    ),
    "tool_choice_ignored": Entry(
        "The server ignores tool_choice",
        "Do not rely on it here: offer only the tools that may be called, and ask for the call in the prompt.",
    ),
    "marker_leaked": Entry(
        "Markers leak into the answer",
        "Check that the server's parser, chat template and stop tokens are this model's.",
    ),
    "finish_reason_wrong": Entry(
        "The finish reason is misleading",
        "Make the harness look at the reply's calls, not at its finish reason. A newer server may mend it.",
    ),
    # The harness dropped a call.
    "call_ignored": Entry(
        "The harness ends the episode on a call that it never ran",
        "Make the harness read calls from the text, or ask the model again when a reply has none.",
    ),
    # The model.
    "malformed_call": Entry(
        "The model writes broken calls",
        "Show one correct call in the prompt, lower the temperature, or use a larger model.",
    ),
    "hallucinated_tool": Entry(
        "The model calls tools that were not offered",
        "Check that the prompt names no tool that is missing from the list, and answer such a call with the "
        "names that exist.",
    ),
    "unparseable_arguments": Entry(
        "The model's arguments are not JSON",
        "Lower the temperature, ask for shorter arguments, or use a larger model.",
    ),
    "missing_required_arg": Entry("The model leaves out required arguments", _BETTER_SCHEMA),
    "extra_arg": Entry("The model makes up arguments", _BETTER_SCHEMA),
    "wrong_arg_type": Entry("The model gives arguments of the wrong type", _BETTER_SCHEMA),
    "wrong_arg_value": Entry("The model gives values that the schema forbids", _BETTER_SCHEMA),
    "loop": Entry(
        "The model repeats the same call",
        "Make the tool's result say what to do next, and have the harness stop after a few repeats. "
        "With tool_choice: required the model can never stop, so use auto.",
    ),
    "no_call": Entry(
        "The model never calls a tool",
        "If the task needs a tool, say so in the system prompt, or send tool_choice: required on the first "
        "turn. Failing that, use a larger model, or one trained to call tools.",
    ),
}
