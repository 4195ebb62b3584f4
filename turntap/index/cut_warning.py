"""Warns once, while recording, that the server is cutting prompts."""

from turntap.classify.catalogue import FindingCode
from turntap.classify.describe import SHORT_ID
from turntap.classify.reasons.context import ContextReason
from turntap.store.store import Store

OPENING = "PROMPT CUT:"
# So many attempts are read again, since a late look-up may change their verdicts.
_FIRST_LOOK_BACK, _LOOK_BACK = 5000, 100


class CutWarning:
    """Watches the turns of one recorder."""

    def __init__(self, recorder: str) -> None:
        self._recorder = recorder
        self._checked_seq: int | None = None
        self._has_warned = False

    def check(self, store: Store) -> str | None:
        """Return the warning, the first time that a recent turn calls for it."""
        if self._has_warned:
            return None
        latest, checked = store.latest_seq(), self._checked_seq
        after = latest - _FIRST_LOOK_BACK if checked is None else min(checked, latest) - _LOOK_BACK
        self._checked_seq = latest
        reasons = (ContextReason.CONTEXT_CUT_SILENTLY, ContextReason.CONTEXT_CUT_USER_MESSAGE)
        turn = store.first_turn_with_reason(self._recorder, after, reasons)
        if turn is None:
            return None
        self._has_warned = True
        cut = next((each for each in turn.findings if each.code is FindingCode.PROMPT_TRUNCATED), turn)
        return (
            f"{OPENING} the model {'probably ' if cut.guess else ''}did not see all of turn {turn.id[:SHORT_ID]}. "
            f"{cut.evidence} `turntap diagnose` gives the fix. This is said only once."
        )
