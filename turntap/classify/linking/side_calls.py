"""Labels titles, subagents and compaction summaries, and finds the episode that each one serves.

It moves no link. Where the evidence is thin a turn stays `main`, and where two episodes fit it gets no parent.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

from turntap.classify.linking.conversation import HashedConversation, hash_text
from turntap.classify.linking.link_index import KeyKind, Link, LinkIndex, LinkMatch, TurnNode
from turntap.classify.linking.side_call_hints import SideCallHints
from turntap.classify.purpose import Purpose
from turntap.classify.verdict import Outcome

_UNKNOWN_CALLER = 0
_BACKGROUND_START = 10.0  # seconds within which a subagent starts, if its caller does not wait for it
_TITLE_WINDOW = 120.0  # the most seconds between the end of one and the start of the other
_MAX_QUOTES = 200


class SideCallLabeller:
    """Labels one new turn, and any earlier one that it shows to have been a side call."""

    def __init__(
        self, index: LinkIndex, conversation: HashedConversation, hints: SideCallHints, started: float
    ) -> None:
        self._index = index
        self._conversation = conversation
        self._hints = hints
        self._started = started

    def label(self, node: TurnNode, previous: LinkMatch | None) -> list[int]:
        """Set the node's purpose and parent episode. Return the keys to file it under."""
        hints, keys = self._hints, []
        node.summarised = hints.messages if hints.asks_about_history else 0
        if previous:
            self._follow(node, previous)
        if node.caller is None and (hints.tasks or hints.declared):
            node.caller = self._find_caller()

        if hints.declared and hints.declared is not Purpose.SUBAGENT:
            node.purpose = hints.declared
            node.parent_episode = node.episode if node.link else self._find_served_episode()
        elif node.caller is not None:
            node.purpose, node.parent_episode = Purpose.SUBAGENT, node.caller or None
        if hints.titles and node.purpose in (Purpose.MAIN, Purpose.TITLE):
            keys += self._find_titled(node)
        elif hints.questions and node.purpose == Purpose.MAIN:
            keys += self._find_title(node)

        is_agent = node.had_tools and node.purpose in (Purpose.MAIN, Purpose.SUBAGENT)
        has_own_session = node.purpose == Purpose.MAIN or hints.parent_session is not None
        if hints.session and is_agent and has_own_session and not (previous and previous.node.had_tools):
            keys.append(hints.session)
        return keys

    def _follow(self, node: TurnNode, previous: LinkMatch) -> None:
        """Stay within the previous turn's subagent, and label that turn if its reply has replaced the history."""
        earlier = previous.node
        is_quoted = previous.link is Link.QUOTED or (
            previous.link is Link.REWRITTEN and not earlier.had_tools
        )
        is_shorter = node.had_tools and self._hints.messages < earlier.summarised
        if is_quoted and is_shorter and earlier.parent and earlier.last_outcome == Outcome.NO_CALL:
            self._relabel(earlier, Purpose.COMPACTION, earlier.episode)
        # A turn that only quotes a subagent's answer is its caller's.
        if previous.link is not Link.QUOTED or earlier.purpose == Purpose.COMPACTION:
            node.caller = earlier.caller

    def _find_caller(self) -> int | None:
        """Return the episode that started this turn as a subagent, `_UNKNOWN_CALLER`, or None if it is no subagent."""
        is_declared = self._hints.declared is Purpose.SUBAGENT
        callers = [
            each
            for each in self._find_all(self._hints.tasks)
            if each.free_at <= self._started
            and (is_declared or not each.continued or self._started - each.ended < _BACKGROUND_START)
        ]
        if not callers and not is_declared:
            return None
        return _only_episode(callers) or self._find_session_episode() or _UNKNOWN_CALLER

    def _find_served_episode(self) -> int | None:
        """Return the episode of a side call's session, or else the one whose whole reply it quotes."""
        if self._hints.declared is Purpose.TITLE:  # its episode may not have begun
            return None
        if episode := self._find_session_episode():
            return episode
        quotes = list(islice(self._conversation.quotes(), _MAX_QUOTES))
        known = self._index.known([quote.key for quote in quotes]) if quotes else set()
        return _only_episode(
            node
            for quote in quotes
            if quote.key in known
            for node in self._index.find(quote.key)
            if hash_text(quote.text[quote.end - node.reply_length : quote.end]) == node.reply_hash
        )

    def _find_session_episode(self) -> int | None:
        session = self._hints.parent_session or self._hints.session
        return next((node.episode for node in self._index.find(session)), None) if session else None

    def _find_titled(self, title: TurnNode) -> list[int]:
        """Find the episode whose first message this turn quotes. Failing that, return the keys to wait under."""
        keys = self._hints.titles
        found = [each for each in self._find_all(keys) if self._is_title_of(title, each, each.ended)]
        if not found:
            return [KeyKind.TITLE.key(key) for key in keys]
        title.purpose, title.parent_episode = Purpose.TITLE, _only_episode(found)
        if title.parent_episode:  # it has its title, so the next one is another episode's
            for key in keys:
                self._index.remove_key(key, found[0])
        return []

    def _find_title(self, node: TurnNode) -> list[int]:
        """Label an earlier turn that quoted this first one. Failing that, return the keys to wait under."""
        waiting = self._find_all([KeyKind.TITLE.key(key) for key in self._hints.questions])
        titles = [t for t in waiting if t.parent_episode is None and self._is_title_of(t, node, t.ended)]
        for title in titles:
            self._relabel(title, Purpose.TITLE, node.episode if len(titles) == 1 else None)
        return [] if titles else list(self._hints.questions)

    def _is_title_of(self, title: TurnNode, first: TurnNode, earlier_ended: float) -> bool:
        if not self._hints.session and self._started - earlier_ended > _TITLE_WINDOW:
            return False
        # A harness may ask one question twice, once without tools.
        is_asked_twice = (title.history, title.setting) == (first.history, first.setting)
        return title.purpose == Purpose.TITLE or (first.had_tools and not is_asked_twice)

    def _relabel(self, node: TurnNode, purpose: Purpose, parent_episode: int | None) -> None:
        node.purpose, node.parent_episode = purpose, parent_episode
        self._index.save_purpose(node)

    def _find_all(self, keys: Sequence[int]) -> list[TurnNode]:
        if len(keys) == 1:
            return self._index.find(keys[0])
        return list({node.seq: node for key in keys for node in self._index.find(key)}.values())


def _only_episode(nodes: Iterable[TurnNode]) -> int | None:
    episodes = {node.episode for node in nodes}
    return episodes.pop() if len(episodes) == 1 else None
