"""Placing one attempt: in an earlier turn, in an earlier episode, or at the start of its own."""

from typing import NamedTuple

from turntap.classify.linking.conversation import HashedConversation, KeyKind, hash_echo, make_key
from turntap.classify.linking.link_index import Link, LinkIndex, TurnNode
from turntap.classify.linking.link_input import LinkInput, ReplyHashes
from turntap.classify.linking.parents import ParentSearch
from turntap.classify.linking.retries import ClientHints, find_retried
from turntap.classify.verdict import ANSWERED, Outcome


class Placement(NamedTuple):
    turn: TurnNode
    retry: Link | None = None  # None for a first attempt
    certain: bool = True
    gave_up: int | None = None  # the attempt that seemed cancelled, and by this retry turns out a timeout


def link_attempt(index: LinkIndex, seq: int, sighting: LinkInput) -> Placement:
    clues = sighting.clues
    if clues is None:
        node = TurnNode(seq, seq)
        _add_attempt(node, seq, sighting)
        index.save(node, _join_tagged(index, node, sighting.scope, labelled=True))
        return Placement(node)

    conversation, sender = clues.conversation, clues.sender
    keys = []
    if retried := find_retried(index, clues.retry_key, conversation, sender):
        node = retried[0]
        node.gap = max(sender.started - node.ended, 0.0)
        placement = Placement(*retried, _mark_given_up(node))
    else:
        node = _start_turn(index, seq, conversation, sender)
        placement = Placement(node)
        keys.append(make_key(KeyKind.HISTORY, conversation.history))
        if sender.in_session:
            keys += _join_tagged(index, node, sighting.scope, labelled=clues.labelled)

    _add_attempt(node, seq, sighting)
    node.retry_count, node.retry_tag, node.connection = sender.retry_count, sender.retry_tag, clues.connection
    if clues.said:
        node.said, node.said_length = clues.said.text, clues.said.length
        keys += _reply_keys(node, conversation, clues.said)
    if clues.invites_retry:
        keys.append(clues.retry_key)
    index.save(node, keys)
    return placement


def _start_turn(
    index: LinkIndex, seq: int, conversation: HashedConversation, sender: ClientHints
) -> TurnNode:
    node = TurnNode(
        seq,
        seq,
        history=conversation.history,
        setting=conversation.setting,
        opening=conversation.opening,
        had_tools=conversation.has_tools,
    )
    if parent := ParentSearch(index, conversation, sender).find():
        node.episode, node.parent = parent.node.episode, parent.node.seq
        node.link, node.certain = parent.link, parent.certain
        if not parent.node.continued:
            index.mark_continued(parent.node)
    return node


def _join_tagged(index: LinkIndex, node: TurnNode, scope: int, *, labelled: bool) -> list[int]:
    """One label or session is one episode. Returns the key to file its first turn under."""
    tag_key = make_key(KeyKind.TAG, scope)
    first = index.find(tag_key)
    if not first:
        return [tag_key]
    node.episode = first[0].episode
    if labelled or node.link is None:
        node.link, node.certain = Link.LABEL if labelled else Link.SESSION, labelled
    return []


def _mark_given_up(node: TurnNode) -> int | None:
    if node.last_outcome != Outcome.CANCELLED:
        return None
    node.outcomes = node.outcomes.removesuffix(Outcome.CANCELLED) + Outcome.TIMEOUT
    return node.last


def _add_attempt(node: TurnNode, seq: int, sighting: LinkInput) -> None:
    outcome = sighting.outcome
    if outcome in ANSWERED or ANSWERED.isdisjoint(node.outcomes.split()):
        node.deciding = seq
    node.outcomes = f"{node.outcomes} {outcome}" if node.outcomes else str(outcome)
    node.last, node.ended, node.free_at = seq, sighting.ended, sighting.free_at


def _reply_keys(node: TurnNode, conversation: HashedConversation, said: ReplyHashes) -> list[int]:
    # A reply in an episode's first request is a worked example, which other episodes will hold too.
    at = conversation.last_assistant
    example = hash_echo(conversation.messages[at]) if at is not None and node.parent is None else None
    return [
        *said.keys,
        *(make_key(KeyKind.ECHO, node.history, echo) for echo in said.echoes),
        *(make_key(KeyKind.REPLY, conversation.scope, echo) for echo in said.echoes if echo != example),
    ]
