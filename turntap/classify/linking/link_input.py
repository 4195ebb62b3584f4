"""Extracts all that linking needs from one attempt. That depends on no other attempt, so a worker can do it."""

from dataclasses import dataclass

from turntap.classify.linking.conversation import (
    QUOTE_LENGTH,
    HashedConversation,
    hash_calls,
    hash_text,
    strip_thinking,
)
from turntap.classify.linking.parents import looks_unique
from turntap.classify.linking.retries import ClientHints, make_retry_key
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.wire.apis import APIS
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.types import Finish

_SESSION_HEADERS = ("thread-id", "session-id", "session_id")  # Codex
_HANG_UP_LAG = 0.25  # seconds by which a retry can reach us before we notice the hang-up


@dataclass(slots=True)
class ReplyHashes:
    """The forms in which the next request may repeat a reply."""

    text: int
    length: int
    echoes: list[int]  # as an assistant message would repeat it
    keys: list[int]  # of its ids and its last words


@dataclass(slots=True)
class LinkFeatures:
    """What a turn and an episode are inferred from."""

    conversation: HashedConversation
    client: ClientHints
    retry_key: int
    invites_retry: bool
    connection: str | None  # None where it has closed
    labelled: bool
    reply: ReplyHashes | None  # None where the model did not answer


@dataclass(slots=True)
class LinkInput:
    """An attempt, as linking sees it."""

    scope: int  # attempts in different scopes are never joined
    outcome: Outcome
    ended: float
    free_at: float  # the earliest moment at which the client could have sent what follows
    features: LinkFeatures | None  # None where we sent it ourselves, once, and labelled its episode


def extract_link_input(exchange: Exchange, classified: ClassifiedExchange) -> LinkInput:
    headers = {name.lower(): value for name, value in exchange.request_headers}
    session = next((headers[name] for name in _SESSION_HEADERS if name in headers), None)
    tag = exchange.episode_label or session
    scope = hash_text(f"{exchange.run}\n{exchange.arm}\n{tag}")
    outcome = classified.verdict.outcome
    invites_retry = outcome not in ANSWERED or classified.reply.finish is Finish.LENGTH
    attempt = LinkInput(scope, outcome, exchange.ended, _earliest_next_request(exchange, invites_retry), None)
    if exchange.arm is None:
        conversation = HashedConversation(classified.request, scope)
        attempt.features = LinkFeatures(
            conversation,
            _read_client_hints(exchange, headers, in_session=tag is not None),
            make_retry_key(classified.request, exchange.request_body, scope),
            invites_retry,
            exchange.connection if exchange.ending is Ending.COMPLETE else None,
            exchange.episode_label is not None,
            _hash_reply(conversation, classified) if outcome in ANSWERED else None,
        )
    return attempt


def _read_client_hints(exchange: Exchange, headers: dict[str, str], *, in_session: bool) -> ClientHints:
    count = headers.get("x-stainless-retry-count", "")
    retry_count = int(count) if count.isdecimal() and len(count) < 10 else None
    return ClientHints(exchange.started, exchange.connection, retry_count, headers.get("x-irid"), in_session)


def _earliest_next_request(exchange: Exchange, invites_retry: bool) -> float:
    if not invites_retry:
        return exchange.first_byte or exchange.started
    if exchange.ending is Ending.CLIENT_LEFT:
        return exchange.ended - min(_HANG_UP_LAG, (exchange.ended - exchange.started) / 4)
    return exchange.last_byte or exchange.ended


def _hash_reply(conversation: HashedConversation, classified: ClassifiedExchange) -> ReplyHashes:
    reply, calls = classified.reply, classified.verdict.calls
    answer = strip_thinking(reply.text)
    text = hash_text(answer)
    echoes = [hash_calls(calls)] if calls else []
    if answer:
        echoes.append(text)
    echoes += [hash_text(strip_thinking(other.text)) for other in reply.other_choices if not other.calls]
    echoes += [hash_calls(other.calls) for other in reply.other_choices if other.calls]
    keys = [conversation.id_key(call.id) for call in reply.calls[:1] if looks_unique(call.id)]
    if APIS[conversation.api].stores_responses and reply.id:
        keys.append(conversation.id_key(reply.id))
    if len(answer) >= QUOTE_LENGTH and not reply.calls:
        keys.append(conversation.quote_key(answer[-QUOTE_LENGTH:]))
    return ReplyHashes(text, len(answer), echoes, keys)
