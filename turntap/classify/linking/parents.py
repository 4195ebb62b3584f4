"""Finds the turn that a new turn continues. The rules run from the surest to the weakest."""

import re

from turntap.classify.linking.conversation import HashedConversation, KeyKind, hash_echo, hash_text, make_key
from turntap.classify.linking.link_index import MAX_CANDIDATES, Link, LinkIndex, LinkMatch, TurnNode
from turntap.classify.linking.retries import ClientHints
from turntap.classify.verdict import Outcome
from turntap.wire.apis import APIS

_ID_IN_TEXT = re.compile(r"(?:call|toolu|fc|chatcmpl-tool)[_-][A-Za-z0-9_]{6,}")
_UNIQUE_ID = re.compile(r"(?!.*[_:-]\d{1,4}$).{8,}")  # not call_1 or functions.search:0
_LONG_QUOTE = 80  # a shorter reply could turn up in an unrelated prompt by chance


def looks_unique(call_id: str) -> bool:
    return _UNIQUE_ID.match(call_id) is not None


def _whose_reply_begins(nodes: list[TurnNode], text: str) -> list[TurnNode]:
    """Return the turns whose reply the text begins with."""
    replied = (node for node in nodes if node.reply_length)
    return [node for node in replied if hash_text(text[: node.reply_length]) == node.reply_hash]


class ParentSearch:
    """The search for one turn's parent. Each `_by_` method is a rule, and returns None where it does not apply."""

    def __init__(self, index: LinkIndex, conversation: HashedConversation, client: ClientHints) -> None:
        self._index = index
        self._conversation = conversation
        self._client = client

    def find(self) -> LinkMatch | None:
        response_id = self._conversation.previous_response_id
        if response_id:
            named = self._index.find(self._conversation.id_key(response_id))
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
        if message.calls and looks_unique(message.calls[0].id):
            nodes = self._candidates(conversation.id_key(message.calls[0].id))
            same = [node for node in nodes if node.history == history]
            if same:
                return LinkMatch(self._likeliest(same), Link.CALL_ID, len(same) == 1)
        nodes = self._candidates(make_key(KeyKind.ECHO, history, hash_echo(message)))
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
        endings = [(make_key(KeyKind.HISTORY, history), end) for history, end in histories]
        known = self._index.known([history_key for history_key, _ in endings]) if endings else set()
        for history_key, end in endings:
            if history_key not in known:
                continue
            nodes = self._uncontinued(history_key)
            if end is None and nodes:
                return LinkMatch(self._likeliest(nodes), Link.PREFIX, False)
            parent = None if end is None else self._by_grown_message(nodes, end)
            if parent:
                return parent
        return None

    def _by_grown_message(self, nodes: list[TurnNode], end: int) -> LinkMatch | None:
        if not nodes:
            return None
        added = self._conversation.messages[-1].text.strip().encode()[end:].decode().lstrip()
        quoting = _whose_reply_begins(nodes, added)
        if quoting:
            return LinkMatch(self._likeliest(quoting), Link.GROWN, len(quoting) == 1)
        if not APIS[self._conversation.api].bare_prompt:
            # After a plain answer, a longer question is more likely a new one.
            nodes = [node for node in nodes if node.last_outcome != Outcome.NO_CALL]
        return LinkMatch(self._likeliest(nodes), Link.GROWN, False) if nodes else None

    def _by_id_anywhere(self) -> LinkMatch | None:
        """Match a history that was rewritten, and still holds the id of a recorded call."""
        conversation = self._conversation
        ids = []
        for message in reversed(conversation.recent_messages):
            ids += [message.call_id, *(call.id for call in message.calls)]
            ids += reversed(_ID_IN_TEXT.findall(message.text))
        keys = [conversation.id_key(call_id) for call_id in ids if looks_unique(call_id)]
        known = self._index.known(keys) if keys else set()
        for id_key in keys:
            nodes = self._index.find(id_key) if id_key in known else []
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
        nodes = self._uncontinued(make_key(KeyKind.HISTORY, conversation.histories[at]))
        calls = conversation.messages[at].calls
        if calls and calls[0].arguments and looks_unique(calls[0].id):
            # It echoes a whole call, which these turns did not make.
            nodes = [node for node in nodes if node.last_outcome != Outcome.NATIVE_CALL]
        if not nodes:
            return None
        quoting = _whose_reply_begins(nodes, conversation.messages[at].text.lstrip())
        return LinkMatch(self._likeliest(quoting or nodes), Link.PREFIX, False)

    def _by_reply_alone(self) -> LinkMatch | None:
        """Match the latest reply, where older messages were trimmed or blanked."""
        conversation = self._conversation
        if conversation.last_assistant is None:
            return None
        echo = hash_echo(conversation.messages[conversation.last_assistant])
        nodes = self._uncontinued(make_key(KeyKind.REPLY, conversation.scope, echo))
        same_task = [node for node in nodes if node.opening == conversation.opening]
        nodes = same_task or [node for node in nodes if node.setting == conversation.setting]
        return LinkMatch(self._likeliest(nodes), Link.REWRITTEN, False) if nodes else None

    def _by_quote(self) -> LinkMatch | None:
        """Match a whole reply, such as a plan or a summary, that is quoted inside one of the messages."""
        conversation = self._conversation
        quotes = list(conversation.quotes())
        known = self._index.known([quote.key for quote in quotes]) if quotes else set()
        if not known:
            return None
        for quote_key, text, end in quotes:
            if quote_key not in known:
                continue
            known.discard(quote_key)
            nodes = [node for node in self._uncontinued(quote_key) if self._is_quoted(node, text, end)]
            if nodes:
                return LinkMatch(self._likeliest(nodes), Link.QUOTED, False)
        return None

    def _is_quoted(self, node: TurnNode, text: str, end: int) -> bool:
        conversation = self._conversation
        quoted = text[end - node.reply_length : end]
        if node.history == conversation.history or hash_text(quoted) != node.reply_hash:
            return False
        side_call = conversation.has_tools and not node.had_tools
        same_agent = node.opening == conversation.opening or (
            conversation.has_system and node.setting == conversation.setting
        )
        # A bare prompt holds each reply, also once functions were added to its opening.
        repeated_in_prompt = APIS[conversation.api].bare_prompt and node.last_outcome == Outcome.NO_CALL
        return side_call or (same_agent and (repeated_in_prompt or node.reply_length >= _LONG_QUOTE))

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
        started = self._client.started
        return [node for node in nodes if not node.continued and node.free_at <= started] or continued[:1]

    def _likeliest(self, nodes: list[TurnNode]) -> TurnNode:
        """Choose by setting, then connection, then the latest: an older one more likely ended its episode."""
        if len(nodes) == 1:
            return nodes[0]
        setting, connection = self._conversation.setting, self._client.connection
        return max(nodes, key=lambda node: (node.setting == setting, node.connection == connection))
