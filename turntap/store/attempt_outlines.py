"""Reads the times and verdicts of a turn's attempts, without their bodies."""

from typing import NamedTuple

from turntap.store.database import Connection

_SELECT = """
WITH turn AS (SELECT seq, deciding FROM exchanges JOIN links USING (seq) WHERE id = ?)
SELECT e.seq, e.seq = (SELECT deciding FROM turn), e.started, e.ended, e.status, v.outcome, v.cause
FROM verdicts v JOIN exchanges e USING (seq)
WHERE seq IN (
    SELECT seq FROM turn UNION SELECT seq FROM verdicts WHERE turn IN (SELECT seq FROM turn) AND retry IS NOT NULL)
ORDER BY e.ended, e.seq
"""


class AttemptOutline(NamedTuple):
    seq: int
    is_deciding: bool  # its verdict is the turn's
    started: float
    ended: float
    status: int | None
    outcome: str
    cause: str | None


def read_attempt_outlines(db: Connection, turn_id: str) -> list[AttemptOutline]:
    """Return a turn's attempts, in the order in which they ended."""
    return [
        AttemptOutline(seq, bool(decides), *rest) for seq, decides, *rest in db.execute(_SELECT, (turn_id,))
    ]
