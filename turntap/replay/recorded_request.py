"""A recorded turn, made ready to be sent again."""

from dataclasses import dataclass, replace

from turntap.channels.errors import ChannelError
from turntap.classify.turn.classifier import ClassifiedExchange, judge
from turntap.store.store import Store
from turntap.wire.apis import detect_api, read_request
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.types import Api, Message, Request


@dataclass
class RecordedRequest:
    turn_id: str
    exchange: Exchange
    body: bytes  # the client's, uncompressed
    request: Request
    resolved: bool = False  # the messages were completed from earlier turns


def load_recorded_request(store: Store, turn_id: str) -> RecordedRequest:
    """Raises ChannelError where the recording does not hold the whole request."""
    exchange = store.deciding_exchange(turn_id)
    if exchange.ending is Ending.REFUSED and not exchange.request_body:
        raise ChannelError("The request was over the size limit, and was not kept.")
    try:
        body = decompress(exchange.request_body, exchange.request_headers)
    except UnreadableError as error:
        raise ChannelError(f"The request {error}.") from None
    request = read_request(detect_api("POST", exchange.path) or Api.CHAT, body)
    if not request.previous_response_id:
        return RecordedRequest(turn_id, exchange, body, request)
    lead = _lead(request)
    messages = [
        *request.messages[:lead],
        *_earlier_messages(store, turn_id, request),
        *request.messages[lead:],
    ]
    whole = replace(request, messages=messages, previous_response_id=None)
    return RecordedRequest(turn_id, exchange, body, whole, resolved=True)


def _earlier_messages(store: Store, turn_id: str, request: Request) -> list[Message]:
    """What the server was keeping for the client. Earlier instructions are no part of that."""
    stretches = []
    while wanted := request.previous_response_id:
        parent = store.parent_of(turn_id)
        if parent is None:
            raise ChannelError("Its previous_response_id names a reply that is not in the recording.")
        turn_id, exchange = parent, store.deciding_exchange(parent)
        earlier = judge(exchange)
        if (
            earlier and earlier.request.previous_response_id != wanted
        ):  # else a sibling, whose reply was dropped
            answer = _as_the_client_got_it(earlier, exchange, request)
            request = earlier.request
            stretches.append([*request.messages[_lead(request) :], answer])
    return [message for stretch in reversed(stretches) for message in stretch]


def _as_the_client_got_it(earlier: ClassifiedExchange, exchange: Exchange, following: Request) -> Message:
    reply = earlier.reply
    if "response_id" not in exchange.notes or not earlier.verdict.calls:
        return Message("assistant", reply.text, reply.calls, reasoning=reply.reasoning)
    # A live channel handed the calls back under ids of its own, which the results repeat.
    ids = [message.call_id for message in following.messages if message.role == "tool"]
    calls = [replace(call, id=call_id) for call, call_id in zip(earlier.verdict.calls, ids, strict=False)]
    return Message("assistant", calls=calls)


def _lead(request: Request) -> int:
    return 1 if request.body.get("instructions") else 0


load_source = load_recorded_request  # SHIM
