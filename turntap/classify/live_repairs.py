"""The things that `--repair` can do to a turn."""

from collections.abc import Collection, Iterable
from enum import StrEnum

from turntap.classify.verdict import NATIVE_CHANNEL
from turntap.wire.exchange import Notes

TEXT_CHANNEL = "text"
REPAIR_CHANNEL = "repair"


class LiveRepair(StrEnum):
    """One thing that turntap changed on the way. An exchange's notes and a turn's `live_repairs` list these."""

    # To the reply.
    CALL_FROM_TEXT = "call_from_text"
    CALL_FROM_REASONING = "call_from_reasoning"
    NAME_CORRECTED = "name_corrected"
    ARGUMENT_CORRECTED = "argument_corrected"

    # To the request.
    TOOLS_IN_PROMPT = "tools_in_prompt"  # the server refuses or drops `tools`
    PARSER_BYPASSED = "parser_bypassed"  # the parser loses calls, so the tools go in the prompt
    TRANSLATED_TO_CHAT = "translated_to_chat"
    MESSAGES_FOLDED = "messages_folded"
    SCHEMA_RELAXED = "schema_relaxed"
    HISTORY_CALL_REPLACED = "history_call_replaced"


CALL_HANDED_OVER = frozenset({LiveRepair.CALL_FROM_TEXT, LiveRepair.CALL_FROM_REASONING})
CALL_CORRECTED = frozenset({LiveRepair.NAME_CORRECTED, LiveRepair.ARGUMENT_CORRECTED})
REPLY_REPAIRS = CALL_HANDED_OVER | CALL_CORRECTED
_TOOLS_AS_TEXT = frozenset({LiveRepair.TOOLS_IN_PROMPT, LiveRepair.PARSER_BYPASSED})
_CODES = frozenset(LiveRepair)

DESCRIPTIONS = {
    LiveRepair.CALL_FROM_TEXT: "handed over a call that was left in text",
    LiveRepair.CALL_FROM_REASONING: "handed over a call that was left in reasoning",
    LiveRepair.NAME_CORRECTED: "corrected a tool's name",
    LiveRepair.ARGUMENT_CORRECTED: "corrected an argument's type",
    LiveRepair.TOOLS_IN_PROMPT: "carried the tools in the prompt",
    LiveRepair.PARSER_BYPASSED: "went round the tool parser",
    LiveRepair.TRANSLATED_TO_CHAT: "translated the request to chat completions",
    LiveRepair.MESSAGES_FOLDED: "folded the messages",
    LiveRepair.SCHEMA_RELAXED: "relaxed a schema",
    LiveRepair.HISTORY_CALL_REPLACED: "replaced a broken call in the history",
}


def note_live_repairs(notes: Notes, repairs: Iterable[LiveRepair]) -> None:
    """List each of these repairs once in an exchange's notes. With none, the notes stay as they are."""
    if codes := [each.value for each in dict.fromkeys(repairs)]:
        notes["live_repairs"] = codes


def read_live_repairs(notes: Notes) -> tuple[LiveRepair, ...]:
    """Return the repairs that an exchange's notes list. An import may hold anything there."""
    listed = notes.get("live_repairs")
    if type(listed) is not list:
        return ()
    return tuple(dict.fromkeys(LiveRepair(code) for code in listed if type(code) is str and code in _CODES))


def effective_channel(channel: str | None, repairs: Collection[str]) -> str:
    """Return the channel by which a turn's tools reached the model. Under `repair`, that differs from turn to turn."""
    if channel == REPAIR_CHANNEL:
        return NATIVE_CHANNEL if _TOOLS_AS_TEXT.isdisjoint(repairs) else TEXT_CHANNEL
    return channel or NATIVE_CHANNEL
