"""Finds the earlier turn that an attempt retries, or else the one that it continues: its parent."""

import re
from dataclasses import dataclass

from turntap.classify.classified_turn import retry_window
from turntap.classify.linking.conversation import HashedConversation, QuoteEnd, hash_echo, hash_text
from turntap.classify.linking.link_index import (
    MAX_CANDIDATES,
    KeyKind,
    Link,
    LinkIndex,
    LinkMatch,
    TurnNode,
    may_share_episode,
)
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.wire.apis import APIS
from turntap.wire.request_diff import hash_request
from turntap.wire.types import Request

_UNUSABLE = {*ANSWERED, Outcome.EMPTY}  # filed as retriable only when empty or cut by max_tokens
_SDK_RETRIES = 2  # the openai and anthropic SDKs' default
_SDK_BACKOFF = 1.5  # seconds, within which both of those retries come
_ID_IN_TEXT = re.compile(r"(?:call|toolu|fc|chatcmpl-tool)[_-][A-Za-z0-9_]{6,}")
_LONG_QUOTE = 80  # a shorter reply could turn up in an unrelated prompt by chance


@dataclass(slots=True)
class ClientHints:
    """What the request's headers and timing say about the client."""

    started: float
    connection: str | None
    retry_count: int | None
    retry_tag: str | None  # kept over an SDK's retries of one request
    in_session: bool
    arm: int  # from `hash_arm`


def make_retry_key(request: Request, raw_body: bytes, scope: int) -> int:
    """Return a key that is equal for two requests that ask the very same thing."""
    return KeyKind.RETRY.key(hash_request(request, raw_body), scope)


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
            answered = index.find(KeyKind.HISTORY.key(conversation.history))
            answered = [node for node in answered if node.arm == client.arm]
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
    tag, connection = client.retry_tag, client.connection
    node = max(nodes, key=lambda node: (node.retry_tag == tag, node.connection == connection))
    if any(node is other for other in filed):
        index.remove_key(retry_key, node)
    return node


def _quoted_at_start(nodes: list[TurnNode], text: str) -> list[TurnNode]:
    """Return the turns whose reply the text begins with."""
    replied = (node for node in nodes if node.reply_length)
    return [node for node in replied if hash_text(text[: node.reply_length]) == node.reply_hash]


class ParentSearch:
    """The search for one turn's parent. Each `_by_` method is a rule, and `find` tries the surest first."""

    def __init__(self, index: LinkIndex, conversation: HashedConversation, client: ClientHints) -> None:
        self._index = index
        self._conversation = conversation
        self._client = client

    def find(self) -> LinkMatch | None:
        response_id = self._conversation.previous_response_id
        named = self._find(self._conversation.id_key(response_id)) if response_id else []
        if named:
            return self._by_dropped_reply() or LinkMatch(named[0], Link.RESPONSE_ID, True)
        echoed = self._by_echo()
        if echoed and not echoed.node.continued and (echoed.certain or self._only_results_follow()):
            return echoed
        return (
            self._by_dropped_reply()
            or echoed
            or self._by_id_anywhere()
            or self._by_prefix()
            or self._by_reply_alone()
            or self._by_quote()
        )

    def _by_echo(self) -> LinkMatch | None:
        """Match a history that is an earlier request, then that request's reply."""
        conversation = self._conversation
        at = conversation.last_assistant
        if at is None:
            return None
        message, history = conversation.messages[at], conversation.histories[at]
        for call_key in conversation.call_keys(call.id for call in message.calls[:1]):
            same = [node for node in self._candidates(call_key) if node.history == history]
            if same:
                return LinkMatch(self._likeliest(same), Link.CALL_ID, len(same) == 1)
        nodes = self._candidates(KeyKind.ECHO.key(history, hash_echo(message)))
        if not nodes:
            return None
        node = self._likeliest(nodes)
        if node.continued:
            return LinkMatch(node, Link.BRANCH, False)
        return LinkMatch(node, Link.ECHO, len(nodes) == 1)

    def _only_results_follow(self) -> bool:
        following = self._conversation.messages[(self._conversation.last_assistant or 0) + 1 :]
        return len(following) == 1 or all(message.role == "tool" for message in following)

    def _by_dropped_reply(self) -> LinkMatch | None:
        """Match a history that leaves a reply out, and either adds a message or extends the last."""
        conversation = self._conversation
        first = 1 if conversation.last_assistant is None else conversation.last_assistant + 1
        earlier = [(history, None) for history in reversed(conversation.histories[first:-1])]
        histories = conversation.shorter_endings() + earlier
        endings = [(KeyKind.HISTORY.key(history), end) for history, end in histories]
        known = self._index.known([history_key for history_key, _ in endings]) if endings else set()
        for history_key, end in endings:
            nodes = self._uncontinued(history_key) if history_key in known else []
            if not nodes:
                continue
            parent = self._guess(nodes, Link.PREFIX) if end is None else self._by_grown_message(nodes, end)
            if parent:
                return parent
        return None

    def _by_grown_message(self, nodes: list[TurnNode], end: int) -> LinkMatch | None:
        added = self._conversation.messages[-1].text.strip().encode()[end:].decode().lstrip()
        quoting = _quoted_at_start(nodes, added)
        if quoting:
            return LinkMatch(self._likeliest(quoting), Link.GROWN, len(quoting) == 1)
        if not APIS[self._conversation.api].bare_prompt:
            # After a plain answer, a longer question is more likely a new one.
            nodes = [node for node in nodes if node.last_outcome != Outcome.NO_CALL]
        return self._guess(nodes, Link.GROWN)

    def _guess(self, nodes: list[TurnNode], link: Link) -> LinkMatch | None:
        """Choose a parent of whose reply the request shows nothing. That is too little to join two models."""
        nodes = [node for node in nodes if node.arm == self._client.arm]
        return LinkMatch(self._likeliest(nodes), link, False) if nodes else None

    def _by_id_anywhere(self) -> LinkMatch | None:
        """Match a history that was rewritten, and still holds the id of a recorded call."""
        ids = []
        for message in reversed(self._conversation.recent_messages):
            ids += [message.call_id, *(call.id for call in message.calls)]
            ids += reversed(_ID_IN_TEXT.findall(message.text))
        keys = self._conversation.call_keys(ids)
        known = self._index.known(keys) if keys else set()
        for id_key in keys:
            nodes = self._find(id_key) if id_key in known else []
            if len(nodes) == 1:
                # Where this turn's own predecessor made no call, the id is an older turn's.
                nearer = self._by_prefix() if nodes[0].continued else None
                if nearer and nearer.node.episode == nodes[0].episode:
                    return nearer
                return LinkMatch(nodes[0], Link.CALL_ID, True)
        return None

    def _by_prefix(self) -> LinkMatch | None:
        """Match a history that is an earlier request, then the harness's own account of the reply."""
        conversation = self._conversation
        at = conversation.last_assistant
        if at is None:
            return None
        while at and conversation.messages[at - 1].role == "assistant":
            at -= 1
        nodes = self._uncontinued(KeyKind.HISTORY.key(conversation.histories[at]))
        # A model that never answered did not write this reply.
        nodes = [node for node in nodes if node.arm == self._client.arm or node.last_outcome in ANSWERED]
        calls = conversation.messages[at].calls
        if calls and calls[0].arguments and conversation.call_keys([calls[0].id]):
            # It echoes a whole call, which these turns did not make.
            nodes = [node for node in nodes if node.last_outcome != Outcome.NATIVE_CALL]
        if not nodes:
            return None
        quoting = _quoted_at_start(nodes, conversation.messages[at].text.lstrip())
        return LinkMatch(self._likeliest(quoting or nodes), Link.PREFIX, False)

    def _by_reply_alone(self) -> LinkMatch | None:
        """Match the latest reply, where older messages were trimmed or blanked."""
        conversation = self._conversation
        if conversation.last_assistant is None:
            return None
        echo = hash_echo(conversation.messages[conversation.last_assistant])
        nodes = self._uncontinued(KeyKind.REPLY.key(conversation.scope, echo))
        same_task = [node for node in nodes if node.opening == conversation.opening]
        nodes = same_task or [node for node in nodes if node.setting == conversation.setting]
        return LinkMatch(self._likeliest(nodes), Link.REWRITTEN, False) if nodes else None

    def _by_quote(self) -> LinkMatch | None:
        """Match a whole reply, such as a plan or a summary, that is quoted inside one of the messages."""
        quotes = list(self._conversation.quotes())
        known = self._index.known([quote.key for quote in quotes]) if quotes else set()
        if not known:
            return None
        for quote in quotes:
            if quote.key in known:
                known.discard(quote.key)
                nodes = [node for node in self._uncontinued(quote.key) if self._is_quoted(node, quote)]
                if nodes:
                    return LinkMatch(self._likeliest(nodes), Link.QUOTED, False)
        return None

    def _is_quoted(self, node: TurnNode, quote: QuoteEnd) -> bool:
        conversation = self._conversation
        quoted = quote.text[quote.end - node.reply_length : quote.end]
        if node.history == conversation.history or hash_text(quoted) != node.reply_hash:
            return False
        side_call = conversation.has_tools and not node.had_tools
        same_setting = conversation.has_system and node.setting == conversation.setting
        same_agent = same_setting or node.opening == conversation.opening
        # A bare prompt holds each reply, also once functions were added to its opening.
        repeated_in_prompt = APIS[conversation.api].bare_prompt and node.last_outcome == Outcome.NO_CALL
        return side_call or (same_agent and (repeated_in_prompt or node.reply_length >= _LONG_QUOTE))

    def _find(self, node_key: int) -> list[TurnNode]:
        return [node for node in self._index.find(node_key) if may_share_episode(node.arm, self._client.arm)]

    def _uncontinued(self, node_key: int) -> list[TurnNode]:
        return [node for node in self._candidates(node_key) if not node.continued]

    def _candidates(self, node_key: int) -> list[TurnNode]:
        """Return the turns under the key that nothing continues yet; failing those, one that something does."""
        while True:
            nodes = self._index.find(node_key)
            continued = [node for node in nodes if node.continued]
            for node in continued[1:]:
                self._index.remove_key(node_key, node)
            if len(nodes) < MAX_CANDIDATES or len(continued) <= 1:
                break
        started, arm = self._client.started, self._client.arm
        waiting = [node for node in nodes if not node.continued and node.free_at <= started]
        allowed = [node for node in waiting if may_share_episode(node.arm, arm)]
        return allowed or [node for node in continued[:1] if may_share_episode(node.arm, arm)]

    def _likeliest(self, nodes: list[TurnNode]) -> TurnNode:
        """Choose by arm, setting and connection, then the latest: an older one more likely ended its episode."""
        if len(nodes) == 1:
            return nodes[0]
        arm, setting, connection = self._client.arm, self._conversation.setting, self._client.connection
        return max(
            nodes, key=lambda node: (node.arm == arm, node.setting == setting, node.connection == connection)
        )
