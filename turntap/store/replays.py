"""Follows the links between a turn and its replays, which may have been replayed in their turn."""

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.database import Connection, read_value
from turntap.store.turns import read_turns

_SOURCE_RUN = """
SELECT theirs.name FROM runs r CROSS JOIN exchanges e ON e.run = r.id
CROSS JOIN exchanges source ON source.id = e.source_turn CROSS JOIN runs theirs ON theirs.id = source.run
WHERE r.name = ? AND r.kind = 'replay' AND theirs.id != r.id LIMIT 1
"""
_DESCENDANTS = """
WITH RECURSIVE family (id) AS (
    SELECT :id UNION SELECT e.id FROM family JOIN exchanges e ON e.source_turn = family.id
)
SELECT seq FROM family CROSS JOIN exchanges USING (id) CROSS JOIN links USING (seq) WHERE id != :id ORDER BY seq
"""
_WITH_SOURCE = """
SELECT source.seq, own.seq FROM exchanges own CROSS JOIN exchanges source ON source.id = own.source_turn
WHERE own.id = ?
"""
_SIBLING = """
SELECT other.id FROM exchanges own CROSS JOIN exchanges other INDEXED BY exchanges_by_source
CROSS JOIN links l ON l.seq = other.seq
WHERE own.id = ? AND other.source_turn = ? AND other.run = own.run AND other.arm = own.arm
AND other.repeat IS own.repeat
"""
_EARLIER = """
SELECT earlier.id FROM exchanges own CROSS JOIN links l ON l.seq = own.seq
CROSS JOIN exchanges earlier ON earlier.seq = (SELECT max(seq) FROM links WHERE episode = l.episode AND seq < l.seq)
WHERE own.id = ?
"""


class ReplayReader:
    """The queries on replays."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def source_run(self, run: str) -> str | None:
        """Return the run that holds a replay's source turns. Its plan may be wrong, since an import can rename."""
        name: str | None = read_value(self._db, _SOURCE_RUN, (run,))
        return name

    def sources(self, turn_id: str) -> list[str]:
        """Return the id of the turn's source, of that one's source, and so on. The last may have been pruned."""
        chain, query = [turn_id], "SELECT source_turn FROM exchanges WHERE id = ?"
        while (source := read_value(self._db, query, (chain[-1],))) and source not in chain:
            chain.append(source)
        return chain[1:]

    def descendants(self, turn_id: str) -> list[int]:
        """Return the `seq` of each replay of the turn, and of each replay of those, oldest first."""
        return [seq for (seq,) in self._db.execute(_DESCENDANTS, {"id": turn_id})]

    def read(self, seqs: list[int]) -> list[ClassifiedTurn]:
        return list(read_turns(self._db, seqs).values())

    def with_source(self, turn_id: str) -> tuple[ClassifiedTurn, ClassifiedTurn] | None:
        """Return a turn's source and the turn itself, or None if it has no source here."""
        turns = self.read(list(self._db.execute(_WITH_SOURCE, (turn_id,)).fetchone() or ()))
        return (turns[0], turns[1]) if len(turns) == 2 else None

    def sibling(self, turn_id: str, source_id: str) -> str | None:
        """Return the replay of `source_id` that has this turn's run, arm and repeat."""
        found: str | None = read_value(self._db, _SIBLING, (turn_id, source_id))
        return found

    def earlier_in_episode(self, turn_id: str) -> str | None:
        found: str | None = read_value(self._db, _EARLIER, (turn_id,))
        return found
