"""Reads the few recorded requests that a diagnosis needs, and answers its questions about them."""

from itertools import takewhile

from turntap.analysis.stored_exchange import read_exchange
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.tool_need import may_need_tool
from turntap.classify.turn.prompt_size import requested_context
from turntap.store.store import Store


def follows_tool_result(store: Store, turn: ClassifiedTurn) -> bool:
    """Return whether the model had just been given a tool's result, so that prose may be the right answer."""
    parsed = read_exchange(store, turn)
    if parsed is None:
        return False
    request = parsed.request
    latest = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    if any(message.role == "tool" for message in latest):
        return True
    # A harness that asks for calls in text gives their results as user messages.
    parent = None if request.tools else store.parent_id(turn.id)
    return parent is not None and bool(store.turn(parent).calls)


def is_call_missing(store: Store, turn: ClassifiedTurn) -> bool:
    """Return whether a turn that was answered in prose shows a sign that a call was wanted."""
    parsed = read_exchange(store, turn)
    return parsed is not None and may_need_tool(parsed.request, parsed.reply.text)


def recorded_context(store: Store, turn: ClassifiedTurn) -> int | None:
    """Return `options.num_ctx` as the server got it. Only Ollama's own API reads that."""
    parsed = read_exchange(store, turn)
    return requested_context(parsed.upstream_request) if parsed else None
