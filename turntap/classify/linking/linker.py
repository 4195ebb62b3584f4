"""Placing one attempt: in an earlier turn, in an earlier episode, or at the start of its own."""

from typing import NamedTuple

from turntap.classify.judge import Reading
from turntap.classify.linking.conversation import (
    QUOTE_LENGTH,
    Conversation,
    Kind,
    answer_of,
    hash_calls,
    hash_echo,
    hash_text,
    key,
)
from turntap.classify.linking.index import Index, Link, Node
from turntap.classify.linking.parents import ParentSearch, looks_unique
from turntap.classify.linking.retries import Sender, find_retried
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.neutral import Api, Finish

_SESSION_HEADERS = ("thread-id", "session-id", "session_id")  # Codex
_HANG_UP_LAG = 0.25  # seconds by which a retry can reach us before we notice the hang-up


class Placement(NamedTuple):
    turn: Node
    retry: Link | None = None  # None for a first attempt
    certain: bool = True
    gave_up: int | None = None  # the attempt that seemed cancelled, and by this retry turns out a timeout


def link(index: Index, seq: int, exchange: Exchange, reading: Reading) -> Placement:
    headers = {name.lower(): value for name, value in exchange.request_headers}
    session = next((headers[name] for name in _SESSION_HEADERS if name in headers), None)
    tag = exchange.episode_label or session
    scope = hash_text(f"{exchange.run}\n{exchange.arm}\n{tag}")
    if exchange.arm is not None:
        return _place_planned(index, seq, exchange, reading, scope)

    count = headers.get("x-stainless-retry-count", "")
    retry_count = int(count) if count.isdecimal() and len(count) < 10 else None
    sender = Sender(
        exchange.started, exchange.connection, retry_count, headers.get("x-irid"), tag is not None
    )
    conversation = Conversation(reading.request, scope)
    retry_key = conversation.retry_key(exchange.request_body)
    keys = []
    if retried := find_retried(index, retry_key, conversation, sender):
        node = retried[0]
        node.gap = max(exchange.started - node.ended, 0.0)
        placement = Placement(*retried, _mark_given_up(node))
    else:
        node = _start_turn(index, seq, conversation, sender)
        placement = Placement(node)
        keys.append(key(Kind.HISTORY, conversation.history))
        if tag is not None:
            keys += _join_tagged(index, node, scope, labelled=exchange.episode_label is not None)

    _add_attempt(node, seq, exchange, reading)
    node.retry_count, node.retry_tag = retry_count, sender.retry_tag
    node.connection = exchange.connection if exchange.ending is Ending.COMPLETE else None
    if reading.verdict.outcome in ANSWERED:
        keys += _reply_keys(node, conversation, reading)
    if _invites_retry(reading):
        keys.append(retry_key)
    index.save(node, keys)
    return placement


def _place_planned(index: Index, seq: int, exchange: Exchange, reading: Reading, scope: int) -> Placement:
    """We sent it ourselves, once, and labelled its episode: nothing is inferred."""
    node = Node(seq, seq)
    _add_attempt(node, seq, exchange, reading)
    index.save(node, _join_tagged(index, node, scope, labelled=True))
    return Placement(node)


def _start_turn(index: Index, seq: int, conversation: Conversation, sender: Sender) -> Node:
    node = Node(seq, seq)
    node.history, node.setting, node.opening = (
        conversation.history,
        conversation.setting,
        conversation.opening,
    )
    node.had_tools = bool(conversation.request.tools)
    if parent := ParentSearch(index, conversation, sender).find():
        node.episode, node.parent = parent.node.episode, parent.node.seq
        node.link, node.certain = parent.link, parent.certain
        if not parent.node.continued:
            parent.node.continued = True
            index.save(parent.node)
    return node


def _join_tagged(index: Index, node: Node, scope: int, *, labelled: bool) -> list[int]:
    """One label or session is one episode. Returns the key to file its first turn under."""
    tag_key = key(Kind.TAG, scope)
    first = index.find(tag_key)
    if not first:
        return [tag_key]
    node.episode = first[0].episode
    if labelled or node.link is None:
        node.link, node.certain = Link.LABEL if labelled else Link.SESSION, labelled
    return []


def _mark_given_up(node: Node) -> int | None:
    if node.last_outcome != Outcome.CANCELLED:
        return None
    node.outcomes = node.outcomes.removesuffix(Outcome.CANCELLED) + Outcome.TIMEOUT
    return node.last


def _add_attempt(node: Node, seq: int, exchange: Exchange, reading: Reading) -> None:
    outcome = reading.verdict.outcome
    if outcome in ANSWERED or ANSWERED.isdisjoint(node.outcomes.split()):
        node.deciding = seq
    node.outcomes = f"{node.outcomes} {outcome}" if node.outcomes else str(outcome)
    node.last, node.ended = seq, exchange.ended
    if not _invites_retry(reading):
        node.free_at = exchange.first_byte or exchange.started
    elif exchange.ending is Ending.CLIENT_LEFT:
        node.free_at = exchange.ended - min(_HANG_UP_LAG, (exchange.ended - exchange.started) / 4)
    else:
        node.free_at = exchange.last_byte or exchange.ended


def _invites_retry(reading: Reading) -> bool:
    return reading.verdict.outcome not in ANSWERED or reading.reply.finish is Finish.LENGTH


def _reply_keys(node: Node, conversation: Conversation, reading: Reading) -> list[int]:
    """Every form in which the next request may repeat this reply."""
    reply, calls = reading.reply, reading.verdict.calls
    answer = answer_of(reply.text)
    node.said, node.said_length = hash_text(answer), len(answer)
    keys = [conversation.id_key(call.id) for call in reply.calls[:1] if looks_unique(call.id)]
    if reading.request.api is Api.RESPONSES and reply.id:
        keys.append(conversation.id_key(reply.id))
    echoes = [hash_calls(calls)] if calls else []
    if answer:
        echoes.append(node.said)
    echoes += [hash_text(answer_of(other.text)) for other in reply.other_choices if not other.calls]
    echoes += [hash_calls(other.calls) for other in reply.other_choices if other.calls]
    # A reply in an episode's first request is a worked example, which other episodes will hold too.
    at = conversation.last_assistant
    example = hash_echo(conversation.messages[at]) if at is not None and node.parent is None else None
    keys += [key(Kind.ECHO, node.history, echo) for echo in echoes]
    keys += [key(Kind.REPLY, conversation.scope, echo) for echo in echoes if echo != example]
    if len(answer) >= QUOTE_LENGTH and not reply.calls:
        keys.append(conversation.quote_key(answer[-QUOTE_LENGTH:]))
    return keys
