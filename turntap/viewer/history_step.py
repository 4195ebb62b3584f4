"""Finds what a request adds to the one before it, so that a transcript can show each message once. It has no I/O."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from turntap.classify.linking.conversation import hash_calls, strip_thinking
from turntap.wire.types import Message, ToolCall


@dataclass
class HistoryStep:
    """What a request holds that the request before it, and the reply to that, did not. Numbers index `messages`."""

    messages: list[Message]  # the request's. One that was seen in part is cut down to the rest.
    added: list[int] = field(default_factory=list)
    results: dict[int, int] = field(default_factory=dict)  # by the position of its call in the reply
    rewritten: list[int] = field(default_factory=list)  # new or changed, in the midst of the old history
    dropped: int = 0  # how many more of the earlier messages are gone


def find_step(
    earlier: Sequence[Message], reply_text: str, calls: Sequence[ToolCall], later: Sequence[Message]
) -> HistoryStep:
    """Compare two histories. `reply_text` and `calls` are what the earlier one got in reply."""
    unequal = (at for at, (old, new) in enumerate(zip(earlier, later, strict=False)) if old != new)
    same = next(unequal, min(len(earlier), len(later)))
    unmatched, echo = Counter(map(_key, earlier[same:])), _Echo(reply_text, calls)
    step, old_history_end = HistoryStep(list(later)), 0
    last_spoken = max((at for at in range(same, len(later)) if later[at].role == "assistant"), default=-1)

    for at, message in enumerate(later[same:], same):
        key = _key(message)
        # A harness may move its standing messages past the reply. The same "Go on." at the end is new.
        is_standing = message.role == "system" or (
            at <= last_spoken and not (message.calls or message.call_id)
        )
        if unmatched[key] and (not echo.found or is_standing):
            unmatched[key] -= 1
            if message.role != "system" and not echo.found:
                old_history_end = len(step.added)
        elif message.role == "assistant" and (rest := echo.remove_from(message)) is not None:
            if echo.found == 1:
                old_history_end = len(step.added)
            if rest.text or rest.calls:
                step.messages[at] = rest
                step.added.append(at)
        elif message.role == "tool" and (call := echo.answered_call(message)) is not None:
            step.results[call] = at
        else:
            step.added.append(at)

    step.rewritten, step.added = step.added[:old_history_end], step.added[old_history_end:]
    is_last_gone = earlier and unmatched[_key(earlier[-1])]
    if is_last_gone and step.added and (grown := _growth(earlier[-1], later[step.added[0]], reply_text)):
        step.messages[step.added[0]] = grown
        unmatched[_key(earlier[-1])] = 0
    step.dropped = max(unmatched.total() - len(step.rewritten), 0)
    return step


class _Echo:
    """Recognises a reply where the next request repeats it, perhaps in several messages, and its calls' results."""

    def __init__(self, text: str, calls: Sequence[ToolCall]) -> None:
        self.found = 0  # how many messages have repeated some of it
        self._text = text
        self._waiting = dict(enumerate(calls))  # the calls that are not repeated yet
        self._by_id = {call.id: position for position, call in enumerate(calls) if call.id}
        self._unanswered: dict[str, list[int]] = {}  # the repeated calls, by the harness's id

    def remove_from(self, message: Message) -> Message | None:
        """Return what else the message holds, or None if it holds nothing of the reply."""
        others = [call for call in message.calls if not self._take(call)]
        text = strip_thinking(message.text)
        has_text = bool(text) and text in self._text
        is_blank = not text and not message.calls and bool(self.found or not strip_thinking(self._text))
        if len(others) == len(message.calls) and not is_blank and (others or not has_text):
            return None
        self.found += 1
        return replace(message, text="" if has_text else text, calls=others, reasoning="")

    def answered_call(self, result: Message) -> int | None:
        """Return the position of the call that a result answers. Without ids, results come in the calls' order."""
        if positions := self._unanswered.get(result.call_id):
            return positions.pop(0)
        if not result.call_id:
            return next((positions.pop(0) for positions in self._unanswered.values() if positions), None)
        # A request that names a stored response repeats nothing of it.
        position = self._by_id.get(result.call_id)
        if position is None or position not in self._waiting:
            return None
        del self._waiting[position]
        return position

    def _take(self, repeated: ToolCall) -> bool:
        def named() -> Iterator[tuple[int, ToolCall]]:  # lazy, since the first one usually matches
            return ((at, call) for at, call in self._waiting.items() if call.name == repeated.name)

        equal = (at for at, call in named() if (call.arguments or None) == (repeated.arguments or None))
        same_id = (at for at, call in named() if call.id and call.id == repeated.id)
        position = next(chain(equal, same_id), None)  # a harness may fill in a default argument
        if position is None:
            return False
        del self._waiting[position]
        self._unanswered.setdefault(repeated.id, []).append(position)
        return True


def _key(message: Message) -> Hashable:
    calls = message.calls and hash_calls(message.calls)
    return message.role, message.text.strip(), calls or None, message.call_id, tuple(message.images)


def _growth(old: Message, new: Message, reply_text: str) -> Message | None:
    """Return what a message has gained at its end besides the reply, as a bare prompt does on each turn."""
    start = old.text.rstrip()
    if not (old.role == new.role == "user" and start and new.text.startswith(start)):
        return None
    gained = new.text[len(start) :].lstrip().removeprefix(reply_text.strip())
    return replace(new, text=gained) if gained.strip() else None
