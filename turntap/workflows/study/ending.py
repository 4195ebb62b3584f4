"""Decides, with no I/O, how a play ended, and whether it says anything about its task."""

from dataclasses import dataclass

from turntap.classify.catalogue import Cause
from turntap.classify.plays import PlayEnding
from turntap.classify.verdict import ANSWERED, Outcome

_CAPS = (Cause.TURN_CAP, Cause.LOOP_CAP)
# The server was not there for this harness, whatever it had asked.
_NOT_SERVING = (
    Cause.UNREACHABLE,
    Cause.MODEL_LOADING,
    Cause.OVERLOADED,
    Cause.UNAUTHORIZED,
    Cause.UNKNOWN_MODEL,
)
_NOT_SERVING_STATUSES = (502, 503)
_SERVER_FAILURES = (Outcome.REJECTION, Outcome.SERVER_ERROR)
_KILLED_BY_SIGNAL = range(129, 160)


@dataclass(frozen=True)
class LastAttempt:
    """The verdict on the last request of a play."""

    outcome: Outcome
    cause: str | None = None
    status: int | None = None
    evidence: str = ""

    @property
    def shows_no_server(self) -> bool:
        """Whether the server was down, busy or not set up for us. Such a play is not counted."""
        is_wrong_port = self.cause == Cause.INVALID_HTTP and self.status is None
        return is_wrong_port or self.cause in _NOT_SERVING or self.status in _NOT_SERVING_STATUSES


def decide_ending(last: LastAttempt | None, exit_status: int | None) -> PlayEnding:
    """Return how a play ended. An `exit_status` of None means that the time limit stopped the harness."""
    if last and last.cause in _CAPS:  # also if the harness then kept trying until the time limit
        return PlayEnding.CAPPED
    if exit_status is None:
        return PlayEnding.TIMED_OUT
    if last is None:
        return PlayEnding.NO_REQUEST
    if last.outcome in _SERVER_FAILURES:
        return PlayEnding.REFUSED
    if last.outcome is Outcome.TIMEOUT and exit_status != 0:
        return PlayEnding.TIMED_OUT
    if last.outcome is Outcome.NO_CALL and exit_status not in _KILLED_BY_SIGNAL:
        return PlayEnding.ANSWERED
    # Some harnesses take the answer as a call, such as `final_answer`.
    return PlayEnding.ANSWERED if last.outcome in ANSWERED and exit_status == 0 else PlayEnding.ABANDONED
