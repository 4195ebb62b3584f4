"""Finds the turns that have waited long enough for a retry or a result. Every command does, so it imports little."""

import time
from pathlib import Path

from turntap.store.database import Connection
from turntap.store.spool import live_recorders


def is_settled(waits_until: float, connection: str | None, recorders: tuple[str, ...]) -> bool:
    """Whether a turn's harness can send no more: its retry window has passed, or its recorder has gone."""
    return time.time() > waits_until or not (connection or "").startswith(recorders)


def find_due_turns(db: Connection, path: Path) -> list[int]:
    """Return the turns that were waiting for a retry or a result, and are now settled."""
    query = "SELECT seq, waits_until, connection FROM turn_verdicts WHERE waits_until IS NOT NULL"
    waiting = db.execute(query).fetchall()
    recorders = live_recorders(path) if waiting else ()
    return [seq for seq, until, connection in waiting if is_settled(until, connection, recorders)]
