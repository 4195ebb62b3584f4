"""Loads recorded turns' requests whole, with any history that `previous_response_id` stood for."""

from dataclasses import dataclass, replace

from turntap.channels.errors import ChannelError
from turntap.classify.turn.classifier import ClassifiedExchange, classify_exchange
from turntap.stacks.registry import STACK_RULES
from turntap.store.database import DamagedRowError
from turntap.store.store import Store
from turntap.wire.apis import detect_api, read_request
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.tools import merge_tools
from turntap.wire.types import Api, Message, Request, Tool


@dataclass
class RecordedRequest:
    """A turn's request, as bytes and parsed, with the exchange that it came from."""

    exchange: Exchange
    body: bytes  # the client's, uncompressed
    request: Request
    resolved: bool = False  # `previous_response_id` was replaced by the messages that it stood for


def load_recorded_request(store: Store, turn_id: str) -> RecordedRequest:
    """Load a turn's request. Raise ChannelError if the recording does not hold all of it."""
    exchange = _load_exchange(store, turn_id)
    if exchange.ending is Ending.REFUSED and not exchange.request_body:
        raise ChannelError("The request was over the size limit, and was not kept.")
    try:
        body = decompress(exchange.request_body, exchange.request_headers)
    except UnreadableError as error:
        raise ChannelError(f"The request {error}.") from None
    request = read_request(detect_api("POST", exchange.path) or Api.CHAT, body)
    if not request.previous_response_id:
        return RecordedRequest(exchange, body, request)
    earlier, inherited = _load_history(store, turn_id, request)
    split, tools = _count_instructions(request), merge_tools([*inherited, *request.tools])
    messages = [*request.messages[:split], *earlier, *request.messages[split:]]
    whole = replace(request, messages=messages, tools=tools, previous_response_id=None)
    return RecordedRequest(exchange, body, whole, resolved=True)


def _load_exchange(store: Store, turn_id: str) -> Exchange:
    try:
        return store.deciding_exchange(turn_id)
    except DamagedRowError as error:
        raise ChannelError(str(error)) from error


def _load_history(store: Store, turn_id: str, request: Request) -> tuple[list[Message], list[Tool]]:
    """Rebuild the conversation that the server kept, with its tools. Earlier instructions are no part of it."""
    turns = []
    tools: list[Tool] = []
    while request.previous_response_id:
        parent = store.parent_id(turn_id)
        if parent is None:
            raise ChannelError("Its previous_response_id names a reply that is not in the recording.")
        turn_id, exchange = parent, _load_exchange(store, parent)
        earlier = classify_exchange(exchange, STACK_RULES)
        # A turn that continues the same response is a sibling, whose reply was dropped.
        if earlier and earlier.request.previous_response_id != request.previous_response_id:
            answer = _reply_as_message(earlier, exchange, request)
            request = earlier.request
            tools[:0] = [tool for tool in request.tools if tool.in_history]
            turns.append([*request.messages[_count_instructions(request) :], answer])
    return [message for turn in reversed(turns) for message in turn], tools


def _reply_as_message(earlier: ClassifiedExchange, exchange: Exchange, following: Request) -> Message:
    reply = earlier.reply
    if "response_id" not in exchange.notes or not earlier.verdict.calls:
        return Message("assistant", reply.text, reply.calls, reasoning=reply.reasoning)
    # A live channel handed the calls back under ids of its own, which the results repeat.
    ids = [message.call_id for message in following.messages if message.role == "tool"]
    delivered = earlier.verdict.corrected_calls or earlier.verdict.calls
    calls = [replace(call, id=call_id) for call, call_id in zip(delivered, ids, strict=False)]
    return Message("assistant", calls=calls)


def _count_instructions(request: Request) -> int:
    return 1 if request.body.get("instructions") else 0
