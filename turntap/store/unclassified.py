"""Reads the table `unclassified`: the exchanges that are kept without a verdict, and why."""

from turntap.store.database import Connection, read_value
from turntap.text import one_line

_SELECT = """SELECT id, error FROM unclassified CROSS JOIN exchanges USING (seq)
             WHERE (:run IS NULL OR run = :run) AND id >= :prefix AND id < :prefix || '~' ORDER BY seq DESC LIMIT 1"""
_MAX_REASON = 300


def count_unclassified(db: Connection) -> int:
    return int(read_value(db, "SELECT count(*) FROM unclassified"))


def unclassified_ids(db: Connection) -> set[str]:
    return {each for (each,) in db.execute("SELECT id FROM unclassified CROSS JOIN exchanges USING (seq)")}


def find_unclassified(db: Connection, *, run_id: int | None = None, prefix: str = "") -> str | None:
    """Name the latest such exchange, of this run or with an id that starts so, and give its reason."""
    row = db.execute(_SELECT, {"run": run_id, "prefix": prefix}).fetchone()
    if row is None:
        return None
    exchange_id, error = row
    reason = error.strip().rpartition("\n")[2]  # of a traceback, the exception
    return f"Exchange {one_line(exchange_id[:12])}: {one_line(reason, _MAX_REASON)}"
