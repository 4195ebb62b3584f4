"""Caps that end an episode that goes on and on. They need only the request's own history."""

from dataclasses import dataclass

from turntap.classify.catalogue import Cause
from turntap.classify.turn.rounds import History
from turntap.classify.turn.stuck.cycles import find_cycles, name_steps
from turntap.text import counted
from turntap.wire.types import Request


@dataclass(frozen=True)
class EpisodeCaps:
    """The limits of --max-turns and --max-repeats."""

    turns: int | None = None
    repeats: int | None = None  # how often a loop may go round

    def find_reached_cap(self, request: Request) -> tuple[Cause, str] | None:
        """Return the cause and the message with which to refuse this request, if it has reached a cap."""
        replies = [message for message in request.messages if message.role == "assistant"]
        if self.turns and len(replies) >= self.turns:
            had = counted(len(replies), "turn")
            return Cause.TURN_CAP, f"This episode has had {had}, so it ends here. Raise --max-turns to go on."
        if not self.repeats:
            return None
        history = History(request)
        for cycle in find_cycles(history, min_passes=self.repeats + 1):
            loop = f"This episode has repeated itself more than {counted(self.repeats, 'time')}"
            steps = f"({name_steps(history, cycle)}) with the same results"
            return Cause.LOOP_CAP, f"{loop} {steps}, so it ends here. Raise --max-repeats to go on."
        return None
