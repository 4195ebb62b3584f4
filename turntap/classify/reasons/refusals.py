"""The reasons why a server refuses a request: its roles, its earlier calls, an image, a schema, or its API."""

from turntap.classify.catalogue import Blame, CatalogueCode, CatalogueEntry

_ARGUMENTS_BY_API = (
    'Chat completions and Responses take JSON text, "{{\\"a\\": 1}}". Messages and /api/chat take an object, '
    '{{"a": 1}}.'
)


# fmt: off
class RefusalReason(CatalogueCode):
    """What in a request the server refuses. `classify.turn.refusals` detects these."""

    ROLE_ORDER_REFUSED = CatalogueEntry(
        "role_order_refused", Blame.HARNESS, "The chat template refuses the messages' roles or their order",
        "In every turn, make the harness send {where} as the evidence says. Or serve the model "
        "with a chat template that takes these roles in any order.",
        fix_by_blame={Blame.STACK: (
            "Make the harness put the text of {where} at the start of the first user message. Or serve the "
            "model with a chat template that takes a system message.")})
    TRAILING_ASSISTANT_MESSAGE = CatalogueEntry(
        "trailing_assistant_message", Blame.HARNESS, "The server refuses a history that ends with the assistant",
        "The server takes {where} for the start of a reply that the model is to continue. Make the harness "
        "send that text as a user message, or add a user message after it.")
    DEVELOPER_ROLE_REFUSED = CatalogueEntry(
        "developer_role_refused", Blame.STACK, "The server refuses the developer role",
        "Make the harness move the text of each developer message, such as {where}, into one system prompt at "
        "the start (`instructions` on Responses). Or update {server} and the model's chat template.")
    HISTORY_ARGUMENTS_WRONG_TYPE = CatalogueEntry(
        "history_arguments_wrong_type", Blame.HARNESS, "Earlier calls' arguments have the wrong type for this API",
        "Make the harness send {where}, and every other call's arguments, in this API's form. "
        + _ARGUMENTS_BY_API)
    HISTORY_ARGUMENTS_DOUBLE_ENCODED = CatalogueEntry(
        "history_arguments_double_encoded", Blame.HARNESS, "Earlier calls' arguments are encoded as JSON twice",
        "The arguments in a reply are JSON already. Make the harness send {where} back as it came, without "
        "another json.dumps or JSON.stringify.")
    BROKEN_CALL_IN_HISTORY = CatalogueEntry(
        "broken_call_in_history", Blame.HARNESS, "A broken call in the history gets every later request refused",
        "Make the harness replace the arguments at {where} with `{{}}`, and say in the call's result that they "
        "were broken. Until then, start a new conversation.")
    IMAGE_IN_HISTORY = CatalogueEntry(
        "image_in_history", Blame.HARNESS, "An image in the history gets every later request refused",
        "Make the harness replace {where}, and any other image, with a line of text, or start a new "
        "conversation. To send images, serve a vision model, and put them in user messages.")
    SCHEMA_KEYWORD_REFUSED = CatalogueEntry(
        "schema_keyword_refused", Blame.STACK, "The server refuses a keyword in a tool's schema",
        "Correct or remove {where}, and say the rule in the argument's description. If the schema is not "
        "yours, leave that tool out.")
    API_MISSING = CatalogueEntry(
        "api_missing", Blame.STACK, "The server lacks the API that the harness uses",
        "Switch the harness to chat completions (/v1/chat/completions), which every stack has. If it needs "
        "/v1/messages or /v1/responses, update {server}: current releases of the stacks have both. "
        "Only Ollama has /api/chat and /api/generate.")
# fmt: on
