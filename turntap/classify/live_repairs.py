"""The things that `--repair` can do to a turn."""

from enum import StrEnum


class LiveRepair(StrEnum):
    """One thing that turntap changed on the way. An exchange's notes and a turn's `live_repairs` list these."""

    # To the reply.
    CALL_FROM_TEXT = "call_from_text"
    CALL_FROM_REASONING = "call_from_reasoning"
    NAME_CORRECTED = "name_corrected"
    ARGUMENT_CORRECTED = "argument_corrected"

    # To the request.
    TOOLS_IN_PROMPT = "tools_in_prompt"  # the server refuses or drops `tools`
    PARSER_BYPASSED = (
        "parser_bypassed"  # the tools go in the prompt too, since the server's parser loses calls
    )
    TRANSLATED_TO_CHAT = "translated_to_chat"
    MESSAGES_FOLDED = "messages_folded"
    SCHEMA_RELAXED = "schema_relaxed"
    HISTORY_CALL_REPLACED = "history_call_replaced"
