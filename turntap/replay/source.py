"""A recorded turn, made ready to be sent again."""

from dataclasses import dataclass, replace

from turntap.channels import ChannelError
from turntap.store.store import Store
from turntap.wire.apis import api_of, read_reply, read_request
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.neutral import Api, Message, Request
from turntap.wire.values import UnreadableError


@dataclass
class Source:
    turn_id: str
    exchange: Exchange
    body: bytes  # the client's, uncompressed
    request: Request
    resolved: bool = False  # the messages were completed from earlier turns


def load_source(store: Store, turn_id: str) -> Source:
    """Raises ChannelError where the recording does not hold the whole request."""
    exchange = store.deciding_exchange(turn_id)
    if exchange.ending is Ending.REFUSED and not exchange.request_body:
        raise ChannelError("The request was over the size limit, and was not kept.")
    try:
        body = decompress(exchange.request_body, exchange.request_headers)
    except UnreadableError as error:
        raise ChannelError(f"The request {error}.") from None
    request = read_request(_api_of(exchange.path), body)
    if not request.previous_response_id:
        return Source(turn_id, exchange, body, request)
    lead = 1 if request.body.get("instructions") else 0
    messages = [
        *request.messages[:lead],
        *_earlier_messages(store, turn_id, request),
        *request.messages[lead:],
    ]
    whole = replace(request, messages=messages, previous_response_id=None)
    return Source(turn_id, exchange, body, whole, resolved=True)


def _api_of(path: str) -> Api:
    return api_of("POST", path) or Api.CHAT


def _earlier_messages(store: Store, turn_id: str, request: Request) -> list[Message]:
    """What the server was keeping for the client. Earlier instructions are no part of that."""
    stretches = []
    wanted = request.previous_response_id
    while wanted:
        parent = store.parent_of(turn_id)
        if parent is None:
            raise ChannelError("Its previous_response_id names a reply that is not in the recording.")
        turn_id, exchange = parent, store.deciding_exchange(parent)
        reply_api = _api_of(exchange.sent_path or exchange.path)
        reply = read_reply(reply_api, exchange.response_body, exchange.response_headers)
        earlier = read_request(_api_of(exchange.path), exchange.request_body, exchange.request_headers)
        if earlier.previous_response_id != wanted:  # otherwise a sibling, whose reply was dropped
            answer = Message("assistant", reply.text, reply.calls, reasoning=reply.reasoning)
            stretches.append([*earlier.messages[1 if earlier.body.get("instructions") else 0 :], answer])
            wanted = earlier.previous_response_id
    return [message for stretch in reversed(stretches) for message in stretch]
