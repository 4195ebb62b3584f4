"""Caps that end an episode that goes on and on. They need only the request's own history."""

from collections import Counter
from dataclasses import dataclass

import orjson

from turntap.classify.catalogue import Cause
from turntap.text import counted, one_line
from turntap.wire.types import Request


@dataclass(frozen=True)
class EpisodeCaps:
    """The limits of --max-turns and --max-repeats."""

    turns: int | None = None
    repeats: int | None = None  # how often one call may be made with the same arguments

    def find_reached_cap(self, request: Request) -> tuple[Cause, str] | None:
        """Return the cause and the message with which to refuse this request, if it has reached a cap."""
        replies = [message for message in request.messages if message.role == "assistant"]
        if self.turns and len(replies) >= self.turns:
            had = counted(len(replies), "turn")
            return Cause.TURN_CAP, f"This episode has had {had}, so it ends here. Raise --max-turns to go on."
        if not self.repeats:
            return None
        calls: Counter[tuple[str, bytes]] = Counter()
        for call in (call for reply in replies for call in reply.calls):
            arguments = call.raw if call.arguments is None else call.arguments
            calls[call.name, orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS)] += 1
        for (name, _), times in calls.most_common(1):
            if times > self.repeats:
                loop = f"This episode has made the same call of {one_line(name)} {times} times"
                return Cause.LOOP_CAP, f"{loop}, so it ends here. Raise --max-repeats to go on."
        return None
