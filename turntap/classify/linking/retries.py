"""Finds the turn that an attempt retries, if any."""

from dataclasses import dataclass

from turntap.classify.classified_turn import retry_window
from turntap.classify.linking.conversation import HashedConversation, KeyKind, make_key
from turntap.classify.linking.link_index import Link, LinkIndex, LinkMatch, TurnNode
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.wire.request_diff import hash_request
from turntap.wire.types import Request

_UNUSABLE = {*ANSWERED, Outcome.EMPTY}  # filed as retriable only when empty or cut by max_tokens
_SDK_RETRIES = 2  # the openai and anthropic SDKs' default
_SDK_BACKOFF = 1.5  # seconds, within which both of those retries come


@dataclass(slots=True)
class ClientHints:
    """What the request's headers and timing say about the client."""

    started: float
    connection: str | None
    retry_count: int | None
    retry_tag: str | None  # kept over an SDK's retries of one request
    in_session: bool


def make_retry_key(request: Request, raw_body: bytes, scope: int) -> int:
    """Return a key that is equal for two requests that ask the very same thing."""
    return make_key(KeyKind.RETRY, hash_request(request, raw_body), scope)


def find_retried(
    index: LinkIndex, retry_key: int, conversation: HashedConversation, client: ClientHints
) -> LinkMatch | None:
    """Find the turn that this attempt retries. A failure gets one successor at most."""
    failed = [node for node in index.find(retry_key) if node.free_at <= client.started]
    if client.retry_count:
        before = client.retry_count - 1
        previous = [node for node in failed if node.retry_count == before]
        if not previous and not failed:
            # The client gave up just as a good reply was leaving us.
            answered = index.find(make_key(KeyKind.HISTORY, conversation.history))
            previous = [node for node in _retriable(answered, client) if node.retry_count == before]
        if previous or failed:
            node = _claim(index, retry_key, previous or failed, failed, client)
            return LinkMatch(node, Link.RETRY_HEADER, certain=True)

    waiting = [node for node in _retriable(failed, client) if not _is_another_sample(node, client)]
    if not waiting:
        return None
    node = _claim(index, retry_key, waiting, failed, client)
    if node.last_outcome in _UNUSABLE:
        return LinkMatch(node, Link.AFTER_UNUSABLE, certain=False)
    # Separate samples that are each refused look just like one request that is retried.
    backing_off = node.gap > 0 and client.started - node.ended > max(1.5 * node.gap, 0.5)
    is_unique = client.in_session or conversation.last_assistant is not None
    return LinkMatch(node, Link.SAME_REQUEST, certain=backing_off or is_unique)


def _retriable(nodes: list[TurnNode], client: ClientHints) -> list[TurnNode]:
    recent = (node for node in nodes if abs(client.started - node.ended) <= retry_window(node.gap))
    return [node for node in recent if not node.continued]


def _is_another_sample(node: TurnNode, client: ClientHints) -> bool:
    """Whether an SDK's first attempt is more likely another sample of the prompt than the node's retry."""
    if client.retry_count != 0 or node.retry_count is None:
        return False
    if node.last_outcome in ANSWERED:
        return True
    other_connection = node.connection is not None and node.connection != client.connection
    if node.last_outcome == Outcome.EMPTY:
        return other_connection
    sdk_will_retry = node.last_outcome == Outcome.SERVER_ERROR and node.retry_count < _SDK_RETRIES
    return other_connection and sdk_will_retry and client.started - node.ended < _SDK_BACKOFF


def _claim(
    index: LinkIndex, retry_key: int, nodes: list[TurnNode], filed: list[TurnNode], client: ClientHints
) -> TurnNode:
    """Choose the node most like this client's, and keep it from being retried again."""

    def similarity(node: TurnNode) -> tuple[bool, bool]:
        return node.retry_tag == client.retry_tag, node.connection == client.connection

    node = max(nodes, key=similarity)
    if any(node is other for other in filed):
        index.remove_key(retry_key, node)
    return node
