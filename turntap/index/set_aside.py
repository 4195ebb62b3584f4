"""Gives another try to exchanges that were set aside for a reason that may have passed, and may not be theirs."""

import time
from collections.abc import Callable

from turntap.index.held_runs import hold
from turntap.store.database import IN_JSON_ARRAY, Connection, get_state, set_state, transaction
from turntap.text import json_text

# Stored in the table `unclassified`, and found there by these words.
KILLED = "The classifier was killed or stopped each time that it read it, perhaps for lack of memory."
OUT_OF_MEMORY = "The classifier ran out of memory on it."

_RETRY_INTERVAL = 3600.0  # or one that always fails would slow every command
_RETRY_SECONDS = 1.0  # for all of them together: the command was asked for something else
_LAST_RETRY = "set aside: last retry"
# At random, so that one which uses up the time does not always stand before the others.
_SELECT_SET_ASIDE = "SELECT seq FROM unclassified WHERE error IN (?, ?) ORDER BY random()"
_SELECT_RUNS = f"SELECT DISTINCT run FROM exchanges WHERE seq {IN_JSON_ARRAY}"


def retry_set_aside(db: Connection, can_classify: Callable[[int, float], bool]) -> None:
    """Have each run classified from its start if such an exchange can be classified now, as its links may change.

    `can_classify` is given an exchange's `seq`, and the seconds that it may take.
    """
    rows = db.execute(_SELECT_SET_ASIDE, (KILLED, OUT_OF_MEMORY)).fetchall()
    if not rows or abs(time.time() - (get_state(db, _LAST_RETRY) or 0)) < _RETRY_INTERVAL:
        return
    with transaction(db):
        set_state(db, _LAST_RETRY, int(time.time()))
    recovered, deadline = [], time.monotonic() + _RETRY_SECONDS
    for (seq,) in rows:
        seconds_left = deadline - time.monotonic()
        if seconds_left > 0 and can_classify(seq, seconds_left):
            recovered.append(seq)
    with transaction(db):
        for (run,) in db.execute(_SELECT_RUNS, (json_text(recovered),)).fetchall():
            hold(db, run)
