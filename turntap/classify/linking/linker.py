"""Links one attempt: to an earlier turn as its retry, to an earlier episode, or to nothing."""

from dataclasses import dataclass
from typing import NamedTuple

from turntap.classify.linking.conversation import HashedConversation, ReplyHashes, hash_echo, hash_text
from turntap.classify.linking.link_index import (
    KeyKind,
    Link,
    LinkIndex,
    LinkMatch,
    TurnNode,
    hash_arm,
    may_share_episode,
)
from turntap.classify.linking.search import ClientHints, ParentSearch, find_retried, make_retry_key
from turntap.classify.linking.side_call_hints import SideCallHints, read_side_call_hints
from turntap.classify.linking.side_calls import SideCallLabeller
from turntap.classify.live_repairs import REPAIR_CHANNEL
from turntap.classify.plays import read_play_note
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.verdict import ANSWERED, NATIVE_CHANNEL, RESENT, SUPERSEDED, Outcome
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.types import Finish

_SESSION_HEADERS = ("thread-id", "session-id", "session_id")  # Codex
_HANG_UP_LAG = 0.25  # seconds by which a retry can reach us before we notice the hang-up


@dataclass(slots=True)
class LinkFeatures:
    """What a turn and an episode are inferred from."""

    conversation: HashedConversation
    client: ClientHints
    retry_key: int
    invites_retry: bool
    connection: str | None  # None where it has closed
    labelled: bool
    command_scope: int  # the scope, within one `turntap run` or `record()`
    reply: ReplyHashes | None  # None where the model did not answer
    side_call: SideCallHints


@dataclass(slots=True)
class LinkInput:
    """An attempt, as linking sees it."""

    scope: int  # attempts in different scopes are never joined
    outcome: Outcome
    ended: float
    free_at: float  # the earliest moment at which the client could have sent what follows
    features: LinkFeatures | None  # None where we sent it ourselves, once, and labelled its episode
    resent: bool = False  # turntap sent the request a second time
    own_key: int | None = None  # by which an attempt that --repair sends after this one finds it
    repaired_key: int | None = None  # the `own_key` of the attempt before, if --repair sent this one
    withheld: bool = False  # it did, and the harness did not get the reply


def extract_link_input(exchange: Exchange, classified: ClassifiedExchange) -> LinkInput:
    """Extract all that linking needs. That depends on no other attempt, so a worker can do it."""
    headers = {name.lower(): value for name, value in exchange.request_headers}
    session = next((headers[name] for name in _SESSION_HEADERS if name in headers), None)
    # Every arm of a study has the same labels, and so has a play that is started again.
    play = read_play_note(exchange)
    label = play["id"] if play else exchange.episode_label
    tag = label or session
    scope = hash_text(f"{exchange.run}\n{exchange.arm or exchange.channel or NATIVE_CHANNEL}\n{tag}")
    command_scope = hash_text(str(exchange.notes.get("command")), scope)
    # Only a label joins the turns of two commands.
    if exchange.episode_label is None and exchange.arm is None:
        scope = command_scope
    outcome = classified.verdict.outcome
    invites_retry = outcome not in ANSWERED or classified.reply.finish is Finish.LENGTH
    attempt = LinkInput(scope, outcome, exchange.ended, _earliest_next_request(exchange, invites_retry), None)
    attempt.resent = bool(exchange.notes.get("resent"))
    if exchange.channel == REPAIR_CHANNEL:
        attempt.own_key = None if outcome is Outcome.NATIVE_CALL else _exchange_key(exchange.id, scope)
        if "repair_of" in exchange.notes:
            attempt.repaired_key = _exchange_key(str(exchange.notes["repair_of"]), scope)
            attempt.withheld = bool(exchange.notes.get("withheld"))
    if exchange.arm is None:
        calls = classified.verdict.corrected_calls or classified.verdict.calls
        arm = hash_arm(exchange.upstream, str(exchange.notes.get("model") or classified.request.model))
        conversation = HashedConversation(classified.request, scope)
        # A subagent may have a session of its own, so this scope leaves that out.
        family = f"{exchange.run}\n{exchange.channel}\n{label}\n{exchange.notes.get('command')}"
        attempt.features = LinkFeatures(
            conversation,
            _read_client_hints(exchange, headers, arm, in_session=tag is not None),
            make_retry_key(classified.request, exchange.request_body, KeyKind.RETRY.key(command_scope, arm)),
            invites_retry,
            exchange.connection if exchange.ending is Ending.COMPLETE else None,
            exchange.episode_label is not None,
            command_scope,
            conversation.hash_reply(classified.reply, calls) if outcome in ANSWERED else None,
            read_side_call_hints(
                classified.request,
                classified.reply.text,
                calls,
                headers,
                hash_text(family),
            ),
        )
    return attempt


def _exchange_key(exchange_id: str, scope: int) -> int:
    return KeyKind.EXCHANGE.key(hash_text(exchange_id, scope))


def _read_client_hints(
    exchange: Exchange, headers: dict[str, str], arm: int, *, in_session: bool
) -> ClientHints:
    count = headers.get("x-stainless-retry-count", "")
    retry_count = int(count) if count.isdecimal() and len(count) < 10 else None
    return ClientHints(
        exchange.started, exchange.connection, retry_count, headers.get("x-irid"), in_session, arm
    )


def _earliest_next_request(exchange: Exchange, invites_retry: bool) -> float:
    if not invites_retry:
        return exchange.first_byte or exchange.started
    if exchange.ending is Ending.CLIENT_LEFT:
        return exchange.ended - min(_HANG_UP_LAG, (exchange.ended - exchange.started) / 4)
    return exchange.last_byte or exchange.ended


class Placement(NamedTuple):
    """The turn to which an attempt belongs."""

    turn: TurnNode
    retry: Link | None = None  # None for a first attempt
    certain: bool = True


def link_attempt(index: LinkIndex, seq: int, attempt: LinkInput) -> Placement:
    """Link an attempt, and file its turn in the index. Give attempts in the order in which they ended."""
    features = attempt.features
    keys = [] if attempt.own_key is None else [attempt.own_key]
    repaired = _find_repaired(index, attempt)
    if features is None:
        node = repaired or TurnNode(seq, episode=seq)
        _add_attempt(node, seq, attempt)
        index.save(node, keys if repaired else keys + _join_replayed(index, node, attempt.scope))
        return Placement(node, Link.REPAIR if repaired else None)

    conversation, client = features.conversation, features.client
    if repaired:
        node, placement = repaired, Placement(repaired, Link.REPAIR)
        index.remove_key(features.retry_key, node)  # the harness never saw that failure
    elif retried := find_retried(index, features.retry_key, conversation, client):
        node = retried.node
        node.gap = max(client.started - node.ended, 0.0)
        placement = Placement(node, retried.link, retried.certain)
    else:
        parent = ParentSearch(index, conversation, client).find()
        node = _start_turn(index, seq, features, parent)
        placement = Placement(node)
        keys.append(KeyKind.HISTORY.key(conversation.history))
        if client.in_session:
            keys += _join_tagged(index, node, attempt.scope, features)
        keys += SideCallLabeller(index, conversation, features.side_call, client.started).label(node, parent)

    _add_attempt(node, seq, attempt)
    node.retry_count, node.retry_tag = client.retry_count, client.retry_tag
    node.connection = features.connection
    if features.reply:
        node.reply_hash, node.reply_length = features.reply.text, features.reply.length
        keys += _reply_keys(node, conversation, features.reply)
        keys += features.side_call.tasks_given
    if features.invites_retry:
        keys.append(features.retry_key)
    index.save(node, keys)
    return placement


def _find_repaired(index: LinkIndex, attempt: LinkInput) -> TurnNode | None:
    """Return the turn for which --repair sent this attempt, with the attempt counted as such."""
    found = [] if attempt.repaired_key is None else index.find(attempt.repaired_key)
    if not found:
        return None
    node = found[0]
    node.repair_attempts += 1
    if node.outcomes.endswith(Outcome.CANCELLED):
        node.outcomes = node.outcomes.removesuffix(Outcome.CANCELLED) + SUPERSEDED
    return node


def _start_turn(index: LinkIndex, seq: int, features: LinkFeatures, parent: LinkMatch | None) -> TurnNode:
    conversation = features.conversation
    node = TurnNode(seq, episode=seq, history=conversation.history, had_tools=conversation.has_tools)
    node.setting, node.opening = conversation.setting, conversation.opening
    node.arm = features.client.arm
    if parent:
        node.episode, node.parent = parent.node.episode, parent.node.seq
        node.link, node.certain = parent.link, parent.certain
        if not parent.node.continued:
            index.mark_continued(parent.node)
    return node


def _join_replayed(index: LinkIndex, node: TurnNode, scope: int) -> list[int]:
    """Join a turn that we sent to the episode of its label. If it is the first, return the key to file it under."""
    tag_key = KeyKind.TAG.key(scope)
    first = index.find(tag_key)
    if not first:
        return [tag_key]
    node.episode, node.link = first[0].episode, Link.LABEL
    return []


def _join_tagged(index: LinkIndex, node: TurnNode, scope: int, features: LinkFeatures) -> list[int]:
    """Join a turn to the episode of its label or session. If it is its arm's first, return keys to file it under."""
    arm_key, tag_key = KeyKind.ARM_TAG.key(scope, node.arm), KeyKind.TAG.key(features.command_scope)
    earlier, keys = index.find(arm_key), []
    if not earlier:
        earlier, keys = index.find(tag_key), [arm_key, tag_key]
        # A second model joins the episode, unless it is given the same task from the start.
        if any(
            other.history == node.history or not may_share_episode(other.arm, node.arm) for other in earlier
        ):
            return keys
    if earlier:
        node.episode = earlier[0].episode
        if features.labelled or node.link is None:
            node.link, node.certain = Link.LABEL if features.labelled else Link.SESSION, features.labelled
    return keys


def _add_attempt(node: TurnNode, seq: int, attempt: LinkInput) -> None:
    outcome = attempt.outcome
    may_decide = outcome in ANSWERED or ANSWERED.isdisjoint(node.outcomes.split())
    if not node.outcomes or (may_decide and not attempt.withheld):
        node.deciding = seq
    added = f"{RESENT} {outcome}" if attempt.resent else str(outcome)
    node.outcomes = f"{node.outcomes} {added}" if node.outcomes else added
    node.last, node.ended, node.free_at = seq, attempt.ended, attempt.free_at


def _reply_keys(node: TurnNode, conversation: HashedConversation, reply: ReplyHashes) -> list[int]:
    # A reply in an episode's first request is a worked example, which other episodes will hold too.
    at = conversation.last_assistant
    example = hash_echo(conversation.messages[at]) if at is not None and node.parent is None else None
    return [
        *reply.keys,
        *(KeyKind.ECHO.key(node.history, echo) for echo in reply.echoes),
        *(KeyKind.REPLY.key(conversation.scope, echo) for echo in reply.echoes if echo != example),
    ]
