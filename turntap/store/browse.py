"""Reads a run a page at a time, for the viewer. Each statement ends before its rows are used, and holds no lock."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from heapq import nlargest
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.database import IN_JSON_ARRAY, Connection, get_state
from turntap.store.in_flight import TurnInFlight, read_in_flight
from turntap.store.runs import IN_RUN
from turntap.store.scope import Subset
from turntap.store.spool import live_recorders
from turntap.store.turns import read_turns
from turntap.text import json_text

MAX_SEQ = 2**63 - 1  # every turn lies before it

_BATCH_SIZE = 500
# These change when stored turns are classified again or deleted.
_REVISIONS = """(SELECT count(*) || '.' || total(asked) FROM lookups), (SELECT min(ended) FROM backlog),
                (SELECT group_concat(value) FROM state WHERE name IN ('classifier', 'prunes'))"""
_COUNT_WAITING = """SELECT count(*) FROM turn_verdicts CROSS JOIN exchanges USING (seq)
                    WHERE waits_until IS NOT NULL"""
_SEARCH = f"""
SELECT l.seq FROM exchanges e CROSS JOIN links l ON l.seq = e.seq CROSS JOIN verdicts v ON v.seq = l.deciding
CROSS JOIN settings s ON s.id = v.setting LEFT JOIN turn_verdicts t ON t.seq = l.seq
WHERE e.{IN_RUN} AND e.seq < :before AND e.seq >= :lowest
AND :model IN ('', s.model) AND :arm IN ('', s.arm)
AND :outcome IN ('', coalesce(t.outcome, v.outcome))
AND (:finding = '' OR instr(coalesce(t.findings, v.findings), '"code":' || json_quote(:finding)))
AND (:tool = '' OR EXISTS (SELECT 1 FROM json_each(v.calls) WHERE json_extract(value, '$.name') = :tool))
AND (:only IS NULL OR e.seq IN (SELECT value FROM json_each(:only)))
ORDER BY e.seq DESC LIMIT {_BATCH_SIZE}
"""


@dataclass(frozen=True)
class TurnSearch:
    """What to search for. A blank field matches every turn."""

    outcome: str = ""
    finding: str = ""
    model: str = ""
    arm: str = ""
    tool: str = ""  # one that the turn calls


class EpisodeSlice(NamedTuple):
    """Some consecutive turns of an episode."""

    first_seq: int  # the `seq` of the episode's first turn
    turns: list[ClassifiedTurn]
    earlier: int  # how many of the episode's turns come before these
    total: int


class PageReader:
    """The viewer's queries."""

    def __init__(self, db: Connection, path: Path) -> None:
        self._db = db
        self._path = path

    def version(self) -> str:
        """Return a text that changes whenever anything in the database may read differently."""
        query = f"""SELECT (SELECT max(seq) FROM exchanges), count(*), total(lost), {_REVISIONS}, ({_COUNT_WAITING})
                    FROM runs"""
        in_flight = hash(tuple(turn.id for turn in self.in_flight()))
        return repr((self._db.execute(query).fetchone(), live_recorders(self._path), in_flight))

    def in_flight(self) -> list[TurnInFlight]:
        return read_in_flight(self._db, self._path)

    def count_prunes(self) -> int:
        return get_state(self._db, "prunes") or 0

    def arm_settings(self, run: str) -> list[tuple[str, str, str]]:
        """Return each `(arm, model, channel)` that the run's turns have."""
        query = f"SELECT DISTINCT arm, model, channel FROM settings WHERE {IN_RUN}"
        return self._db.execute(query, {"run": run}).fetchall()

    def run_version(self, run: str) -> str | None:
        """Return a version that other runs' exchanges do not change, or None if there is no such run."""
        query = f"""SELECT connection, r.id, lost, seq, {_REVISIONS}, ({_COUNT_WAITING} AND run = r.id) FROM runs r
                    LEFT JOIN exchanges ON seq = (SELECT max(seq) FROM exchanges WHERE run = r.id) WHERE name = ?"""
        row = self._db.execute(query, (run,)).fetchone()
        if row is None:
            return None
        connection, *counts = row
        return repr((counts, (connection or "").startswith(live_recorders(self._path))))

    def search_turns(
        self, run: str, search: TurnSearch, before: int, only: Sequence[int] | None = None
    ) -> Iterator[tuple[int, ClassifiedTurn]]:
        """Yield the matching turns before this `seq`, each with its own, newest first."""
        found = self.search_seqs(run, search, before, only)
        while seqs := list(islice(found, _BATCH_SIZE)):
            yield from read_turns(self._db, seqs).items()

    def search_seqs(
        self, run: str, search: TurnSearch, before: int, only: Sequence[int] | None = None
    ) -> Iterator[int]:
        """Yield the `seq` of each matching turn, newest first. If `only` is given, no other turn matches."""
        parameters = asdict(search) | {"run": run, "only": None if only is None else json_text(only)}
        parameters["lowest"] = min(only or [0])
        if only is not None:
            before = min(before, max(only, default=0) + 1)
        while seqs := [seq for (seq,) in self._db.execute(_SEARCH, parameters | {"before": before})]:
            yield from seqs
            before = seqs[-1]

    def episodes(
        self, run: str, before: int, limit: int, length: int, subset: Subset | None = None
    ) -> list[EpisodeSlice]:
        """Return the episodes that begin before this `seq`, newest first, each with its last `length` turns.

        With a subset of the run, only its episodes and its turns are returned.
        """
        if subset:
            roots = nlargest(limit, (root for root in subset.episodes if root < before))
        else:
            query = f"""SELECT seq FROM exchanges CROSS JOIN links USING (seq)
                        WHERE {IN_RUN} AND seq < :before AND episode = seq ORDER BY seq DESC LIMIT :limit"""
            roots = [
                seq for (seq,) in self._db.execute(query, {"run": run, "before": before, "limit": limit})
            ]
        slices = []
        for root, seqs in self._turn_seqs(roots).items():
            shown = [seq for seq in seqs if not subset or subset.has_turn(seq)][-length:]
            turns = list(read_turns(self._db, shown).values())
            slices.append(EpisodeSlice(root, turns, seqs.index(shown[0]) if shown else 0, len(seqs)))
        return slices

    def surrounding_turns(self, turn_id: str, length: int) -> EpisodeSlice:
        """Return `length` turns of an episode, with this one in the middle."""
        query = "SELECT seq, episode FROM exchanges JOIN links USING (seq) WHERE id = ?"
        seq, root = self._db.execute(query, (turn_id,)).fetchone()
        seqs = self._turn_seqs([root])[root]
        start = min(seqs.index(seq) - length // 2, len(seqs) - length)
        return self._slice(root, seqs, start, length)

    def has_exchange(self, exchange_id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM exchanges WHERE id = ?", (exchange_id,)).fetchall())

    def _turn_seqs(self, roots: Sequence[int]) -> dict[int, list[int]]:
        by_episode: dict[int, list[int]] = {root: [] for root in roots}
        query = f"SELECT episode, seq FROM links WHERE episode {IN_JSON_ARRAY} ORDER BY seq"
        for root, seq in self._db.execute(query, (json_text(roots),)):
            by_episode[root].append(seq)
        return by_episode

    def _slice(self, root: int, seqs: list[int], start: int, length: int) -> EpisodeSlice:
        start = max(start, 0)
        turns = read_turns(self._db, seqs[start : start + length])
        return EpisodeSlice(root, list(turns.values()), start, len(seqs))
