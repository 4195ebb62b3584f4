"""What can be wrong with a turn that was answered: findings, call errors, and two of its outcomes."""

from turntap.classify.catalogue.entry import (
    CARRY_TOOLS,
    CONSTRAIN,
    READ_CALLS,
    REPEAT_TOOLS,
    Blame,
    CatalogueCode,
    CatalogueEntry,
    FindingEntry,
    Rank,
)

_BETTER_SCHEMA = "Describe each argument in the tool's schema, lower the temperature, or use a larger model."


# fmt: off
class FindingCode(CatalogueCode):
    """A fault that hides behind a 200. Its detector is in `classify.turn.findings` or `classify.episode`.

    Add new ones at the end: this is the order of the CSV columns.
    """

    entry: FindingEntry

    TOOLS_DROPPED = FindingEntry(
        "tools_dropped", Blame.STACK, "The tools never reach the model",
        "Serve the model with a chat template that renders `tools`.",
        rank=Rank.REQUEST_HIDDEN, workaround=CARRY_TOOLS)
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
        rank=Rank.REPLY_ALTERED, workaround=CARRY_TOOLS)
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
        "loop", Blame.MODEL, "The model repeats the same call",
        "Make the tool's result say what to do next, and have the harness stop after a few repeats. With "
        "tool_choice: required the model can never stop, so use auto.", rank=Rank.STUCK)
    CALL_IGNORED = FindingEntry(
        "call_ignored", Blame.HARNESS, "The harness ends the episode on a call that it never ran",
        "Make the harness read calls from the text, or ask the model again when a reply has none.",
        rank=Rank.VALID_CALL_LOST, workaround=READ_CALLS)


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


OUTCOME_ENTRIES = (  # the outcomes that are diagnosed under their own name
    CatalogueEntry(
        "malformed_call", Blame.MODEL, "The model writes broken calls",
        "Show one correct call in the prompt, lower the temperature, or use a larger model.",
        workaround=CONSTRAIN),
    CatalogueEntry(
        "no_call", Blame.MODEL, "The model never calls a tool",
        "If the task needs a tool, say so in the system prompt, or send tool_choice: required on the first "
        "turn. Failing that, use a larger model, or one trained to call tools.", workaround=REPEAT_TOOLS),
)
# fmt: on
