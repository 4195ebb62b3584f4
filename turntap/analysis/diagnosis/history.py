"""What a turn's request says of the turns before it."""

from itertools import takewhile

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.store import Store
from turntap.wire.apis import read_request
from turntap.wire.types import Api


def follows_result(store: Store, turn: ClassifiedTurn) -> bool:
    """Whether the model had just been given a tool's result, so that prose may be the right answer."""
    exchange = store.deciding_exchange(turn.id)
    request = read_request(Api(turn.api), exchange.request_body, exchange.request_headers)
    latest = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    if any(message.role == "tool" for message in latest):
        return True
    # A harness that asks for calls in text gives their results as user messages.
    parent = None if request.tools else store.parent_of(turn.id)
    return parent is not None and bool(store.turn(parent).calls)
