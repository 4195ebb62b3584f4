"""The reasons that lie in how a harness sends the model's replies back, and in how a server names its calls."""

from turntap.classify.catalogue import CARRY_TOOLS, Blame, CatalogueCode, CatalogueEntry


# fmt: off
class HistoryReason(CatalogueCode):
    """What became of reasoning, a call, a result or an id. `classify.turn.history` detects these."""

    REASONING_DROPPED = CatalogueEntry(
        "reasoning_dropped", Blame.HARNESS, "The harness drops the model's reasoning between calls",
        "Make the harness send each reply's reasoning back with its calls, as it came, at least until the user "
        "speaks again. If it cannot, switch the model's thinking off.")
    REASONING_WRONG_FIELD = CatalogueEntry(
        "reasoning_wrong_field", Blame.HARNESS, "The reasoning goes back in a field that the server does not read",
        "Make the harness move the reasoning from {where} to the field that the server reads. That is usually "
        "the one in which the server's own replies have it.")
    CALLS_MISSING_FROM_HISTORY = CatalogueEntry(
        "calls_missing_from_history", Blame.HARNESS, "The harness leaves the model's calls out of the history",
        "Make the harness send the whole reply back before its results, with its `tool_calls` (`tool_use` blocks "
        "on Messages, `function_call` items on Responses). A gateway in between may be what strips them.")
    TOOL_RESULT_MISSING = CatalogueEntry(
        "tool_result_missing", Blame.HARNESS, "The harness sends a call back without its result",
        "Make the harness follow every call with a result under the call's id. If the tool failed or was not "
        "run, say that in the result.")
    CALL_ID_REUSED = CatalogueEntry(
        "call_id_reused", Blame.STACK, "Different calls share one id",
        "Update {server}, so that each call in a conversation gets its own id. Until then, make the harness "
        "number the repeats, in the same form, in both the call and its result.",
        fix_by_blame={Blame.HARNESS: "Make the harness keep the id that the server gave each call, and send each "
                                     "call and each result once."})
    CALL_IDS_REWRITTEN = CatalogueEntry(
        "call_ids_rewritten", Blame.HARNESS, "The harness changes the ids of the model's calls",
        "Make the harness send each id back exactly as the server gave it, in both the call and its result. "
        "Switch off anything that cleans up or shortens ids.")
    OWN_CALL_ID_REFUSED = CatalogueEntry(
        "own_call_id_refused", Blame.STACK, "The server refuses the call id that it gave out",
        "Update {server}, or serve the model with a chat template that does not check ids. Until then, make the "
        "harness replace each id, in the call and its result, with one of the form that the message asks for.",
        workaround=CARRY_TOOLS)
    NAMESPACE_TOOLS_UNSUPPORTED = CatalogueEntry(
        "namespace_tools_unsupported", Blame.STACK, "The server does not support tools in a namespace",
        "Make the harness declare each tool as a plain function in `tools`, or update {server} to a version "
        "that supports namespace tools.")
# fmt: on
