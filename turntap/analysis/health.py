"""Whether nothing went wrong in a turn, whoever's fault. The rate `healthy` and the summary of a run count this."""

from turntap.classify.catalogue import Cause
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.verdict import Outcome

_NOT_OBSERVED = (Cause.RECORDER_STOPPED, Cause.NOT_CAPTURED)


def is_healthy(turn: ClassifiedTurn) -> bool | None:
    """Return whether the turn has no first cause, or None if turntap did not see how it ended."""
    if turn.cause in _NOT_OBSERVED and turn.outcome is not Outcome.RETRY_EXHAUSTION:
        return None
    return first_cause(turn) is None
