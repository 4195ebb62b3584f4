"""Is this attempt a retry, and of which turn?"""

from dataclasses import dataclass

from turntap.classify.classified_turn import retry_window
from turntap.classify.linking.conversation import HashedConversation, KeyKind, make_key
from turntap.classify.linking.link_index import Link, LinkIndex, TurnNode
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
    """Equal for two requests that ask the very same thing."""
    return make_key(KeyKind.RETRY, hash_request(request, raw_body), scope)


def find_retried(
    index: LinkIndex, retry_key: int, conversation: HashedConversation, sender: ClientHints
) -> tuple[TurnNode, Link, bool] | None:
    """The turn, how that was decided, and whether it is certain. A failure gets one successor at most."""
    failed = [node for node in index.find(retry_key) if node.free_at <= sender.started]
    if sender.retry_count:
        before = sender.retry_count - 1
        counted = [node for node in failed if node.retry_count == before]
        if not counted and not failed:
            # The client gave up just as a good reply was leaving us.
            answered = index.find(make_key(KeyKind.HISTORY, conversation.history))
            counted = [node for node in answered if node.retry_count == before and _unfollowed(node, sender)]
        if counted or failed:
            return _take(index, retry_key, counted or failed, failed, sender), Link.RETRY_HEADER, True

    waiting = [node for node in failed if _unfollowed(node, sender) and not _is_a_stranger(node, sender)]
    if not waiting:
        return None
    node = _take(index, retry_key, waiting, failed, sender)
    if node.last_outcome in _UNUSABLE:
        return node, Link.AFTER_UNUSABLE, False
    # Separate samples that are each refused look just like one request that is retried.
    backing_off = node.gap > 0 and sender.started - node.ended > max(1.5 * node.gap, 0.5)
    one_of_a_kind = sender.in_session or conversation.last_assistant is not None
    return node, Link.SAME_REQUEST, backing_off or one_of_a_kind


def _unfollowed(node: TurnNode, sender: ClientHints) -> bool:
    return not node.continued and abs(sender.started - node.ended) <= retry_window(node.gap)


def _is_a_stranger(node: TurnNode, sender: ClientHints) -> bool:
    """Whether an SDK's first attempt is more likely another sample of the prompt than the node's retry."""
    if sender.retry_count != 0 or node.retry_count is None:
        return False
    if node.last_outcome in ANSWERED:
        return True
    elsewhere = node.connection is not None and node.connection != sender.connection
    if node.last_outcome == Outcome.EMPTY:
        return elsewhere
    sdk_will_retry = node.last_outcome == Outcome.SERVER_ERROR and node.retry_count < _SDK_RETRIES
    return elsewhere and sdk_will_retry and sender.started - node.ended < _SDK_BACKOFF


def _take(
    index: LinkIndex, retry_key: int, nodes: list[TurnNode], filed: list[TurnNode], sender: ClientHints
) -> TurnNode:
    def likeness(node: TurnNode) -> tuple[bool, bool]:
        return node.retry_tag == sender.retry_tag, node.connection == sender.connection

    node = max(nodes, key=likeness)
    if any(node is other for other in filed):
        index.unfile(retry_key, node)
    return node
