"""Links one attempt: to an earlier turn as its retry, to an earlier episode, or to nothing."""

from typing import NamedTuple

from turntap.classify.linking.conversation import HashedConversation, KeyKind, hash_echo, make_key
from turntap.classify.linking.link_index import Link, LinkIndex, TurnNode
from turntap.classify.linking.link_input import LinkInput, ReplyHashes
from turntap.classify.linking.parents import ParentSearch
from turntap.classify.linking.retries import ClientHints, find_retried
from turntap.classify.verdict import ANSWERED


class Placement(NamedTuple):
    """The turn to which an attempt belongs."""

    turn: TurnNode
    retry: Link | None = None  # None for a first attempt
    certain: bool = True


def link_attempt(index: LinkIndex, seq: int, attempt: LinkInput) -> Placement:
    """Link an attempt, and file its turn in the index. Give attempts in the order in which they ended."""
    features = attempt.features
    if features is None:
        node = TurnNode(seq, seq)
        _add_attempt(node, seq, attempt)
        index.save(node, _join_tagged(index, node, attempt.scope, labelled=True))
        return Placement(node)

    conversation, client = features.conversation, features.client
    keys = []
    retried = find_retried(index, features.retry_key, conversation, client)
    if retried:
        node = retried.node
        node.gap = max(client.started - node.ended, 0.0)
        placement = Placement(node, retried.link, retried.certain)
    else:
        node = _start_turn(index, seq, conversation, client)
        placement = Placement(node)
        keys.append(make_key(KeyKind.HISTORY, conversation.history))
        if client.in_session:
            keys += _join_tagged(index, node, attempt.scope, labelled=features.labelled)

    _add_attempt(node, seq, attempt)
    node.retry_count, node.retry_tag = client.retry_count, client.retry_tag
    node.connection = features.connection
    if features.reply:
        node.reply_hash, node.reply_length = features.reply.text, features.reply.length
        keys += _reply_keys(node, conversation, features.reply)
    if features.invites_retry:
        keys.append(features.retry_key)
    index.save(node, keys)
    return placement


def _start_turn(
    index: LinkIndex, seq: int, conversation: HashedConversation, client: ClientHints
) -> TurnNode:
    node = TurnNode(
        seq,
        seq,
        history=conversation.history,
        setting=conversation.setting,
        opening=conversation.opening,
        had_tools=conversation.has_tools,
    )
    parent = ParentSearch(index, conversation, client).find()
    if parent:
        node.episode, node.parent = parent.node.episode, parent.node.seq
        node.link, node.certain = parent.link, parent.certain
        if not parent.node.continued:
            index.mark_continued(parent.node)
    return node


def _join_tagged(index: LinkIndex, node: TurnNode, scope: int, *, labelled: bool) -> list[int]:
    """Join a turn to the episode of its label or session. If it is the first, return the key to file it under."""
    tag_key = make_key(KeyKind.TAG, scope)
    first = index.find(tag_key)
    if not first:
        return [tag_key]
    node.episode = first[0].episode
    if labelled or node.link is None:
        node.link, node.certain = Link.LABEL if labelled else Link.SESSION, labelled
    return []


def _add_attempt(node: TurnNode, seq: int, attempt: LinkInput) -> None:
    outcome = attempt.outcome
    if outcome in ANSWERED or ANSWERED.isdisjoint(node.outcomes.split()):
        node.deciding = seq
    node.outcomes = f"{node.outcomes} {outcome}" if node.outcomes else str(outcome)
    node.last, node.ended, node.free_at = seq, attempt.ended, attempt.free_at


def _reply_keys(node: TurnNode, conversation: HashedConversation, reply: ReplyHashes) -> list[int]:
    # A reply in an episode's first request is a worked example, which other episodes will hold too.
    at = conversation.last_assistant
    example = hash_echo(conversation.messages[at]) if at is not None and node.parent is None else None
    return [
        *reply.keys,
        *(make_key(KeyKind.ECHO, node.history, echo) for echo in reply.echoes),
        *(make_key(KeyKind.REPLY, conversation.scope, echo) for echo in reply.echoes if echo != example),
    ]
