"""The reasons why a prompt that the server made holds less than the request."""

from turntap.classify.catalogue import CARRY_TOOLS, Blame, CatalogueCode, CatalogueEntry


# fmt: off
class ContextReason(CatalogueCode):
    """An empty fix means that of the cause: a longer context, in the stack's own terms."""

    CONTEXT_CUT_SILENTLY = CatalogueEntry(
        "context_cut_silently", Blame.STACK, "The server silently cuts the prompt", "")
    CONTEXT_CUT_USER_MESSAGE = CatalogueEntry(
        "context_cut_user_message", Blame.STACK,
        "The server cuts the user's message to fit the context, and then misses it", "")
    TOOL_RESULT_NOT_RENDERED = CatalogueEntry(
        "tool_result_not_rendered", Blame.STACK, "The tools' results never reach the model",
        "Serve the model with a chat template that renders messages of the role `tool`. If the harness sends a "
        "result as a list of parts, try a plain string. `turntap prompt TURN` shows what is lost.",
        workaround=CARRY_TOOLS)
# fmt: on
