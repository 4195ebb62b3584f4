"""Ending an episode that goes on and on. All that counts is in the request's own history."""

from collections import Counter
from dataclasses import dataclass

import orjson

from turntap.classify.causes import Cause
from turntap.text import counted, one_line
from turntap.wire.types import Request

_SORTED = orjson.OPT_SORT_KEYS


@dataclass(frozen=True)
class EpisodeCaps:
    turns: int | None = None
    repeats: int | None = None  # how often one call may be made with the same arguments

    def reached_by(self, request: Request) -> tuple[Cause, str] | None:
        replies = [message for message in request.messages if message.role == "assistant"]
        if self.turns and len(replies) >= self.turns:
            had = counted(len(replies), "turn")
            return Cause.TURN_CAP, f"This episode has had {had}, so it ends here. Raise --max-turns to go on."
        if not self.repeats:
            return None
        made = Counter(
            (call.name, orjson.dumps(call.raw if call.arguments is None else call.arguments, option=_SORTED))
            for reply in replies
            for call in reply.calls
        )
        for (name, _), times in made.most_common(1):
            if times > self.repeats:
                return Cause.LOOP_CAP, (
                    f"This episode has made the same call of {one_line(name)} {times} times, so it ends here. "
                    "Raise --max-repeats to go on."
                )
        return None


Caps = EpisodeCaps  # SHIM
