"""Reading a run a page at a time. Every statement is finished before its rows are used, so none holds a lock."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import orjson

from turntap.classify.classified_turn import ClassifiedTurn, retry_window
from turntap.store import spool
from turntap.store.database import IN_JSON_ARRAY, Connection
from turntap.store.turns import Moment, read_turns

MAX_SEQ = 2**63 - 1
"""The place before which every turn lies. A turn's place is the number of its first attempt."""

_BATCH = 500
_LOOKS_AT_SILENCE = 4
_IN_RUN = "e.run = (SELECT id FROM runs WHERE name = :run)"
_REVISIONS = """(SELECT count(*) || '.' || total(asked) FROM lookups), (SELECT min(ended) FROM backlog),
                (SELECT group_concat(value) FROM state WHERE name IN ('classifier', 'prunes'))"""
# Outcomes and findings that only a whole turn has are let through here, and settled by `Wanted.accepts`.
_CANDIDATES = f"""
SELECT l.seq FROM exchanges e CROSS JOIN links l ON l.seq = e.seq
CROSS JOIN verdicts v ON v.seq = l.deciding CROSS JOIN settings s ON s.id = v.setting
WHERE {_IN_RUN} AND e.seq < :before AND :model IN ('', s.model) AND :arm IN ('', s.arm)
AND (:outcome IN ('', v.outcome) OR :outcome = 'retry_exhaustion' AND l.last != l.seq)
AND (:finding = '' OR instr(v.findings, :finding) OR :finding = 'call_ignored' AND v.unrunnable)
AND (:tool = '' OR EXISTS (SELECT 1 FROM json_each(v.calls) WHERE json_extract(value, '$.name') = :tool))
ORDER BY e.seq DESC LIMIT :limit
"""


@dataclass(frozen=True)
class TurnSearch:
    """What a turn must be. A blank field asks nothing."""

    outcome: str = ""
    finding: str = ""
    model: str = ""
    arm: str = ""
    tool: str = ""  # one that the turn calls

    def accepts(self, turn: ClassifiedTurn) -> bool:
        codes = [finding.code for finding in turn.findings]
        return self.outcome in ("", turn.outcome) and self.finding in ("", *codes)


class EpisodeSlice(NamedTuple):
    """Some consecutive turns of an episode."""

    place: int  # of the episode's first turn
    label: str | None
    turns: list[ClassifiedTurn]
    earlier: int  # how many of the episode's turns come before these
    total: int


class PageReader:
    def __init__(self, db: Connection, path: Path) -> None:
        self._db = db
        self._path = path

    def version(self) -> str:
        """Differs whenever anything in the database may read differently."""
        row = self._db.execute(
            f"""SELECT (SELECT max(seq) FROM exchanges), count(*), total(lost), {_REVISIONS},
                       (SELECT ended FROM exchanges ORDER BY seq DESC LIMIT 1) FROM runs"""
        ).fetchone()
        return repr((row, self._silence(row[-1])))

    def version_of(self, run: str) -> str | None:
        """As `version`, but not moved by other runs' exchanges. None where there is no such run."""
        row = self._db.execute(
            f"""SELECT r.id, lost, seq, {_REVISIONS}, connection, ended FROM runs r
                LEFT JOIN exchanges ON seq = (SELECT max(seq) FROM exchanges WHERE run = r.id) WHERE name = ?""",
            (run,),
        ).fetchone()
        return repr((row, self._silence(row[-1], row[-2] or ""))) if row else None

    def _silence(self, since: float | None, connection: str | None = None) -> tuple[list[str], int]:
        """A turn also changes when its recorder goes, or when no retry has come for long enough."""
        folder = spool.spool_folder(self._path)
        alive = [
            name
            for name in spool.list_recorders(folder)
            if (connection is None or connection.startswith(name)) and spool.is_alive(folder, name)
        ]
        waits = int((time.time() - since) // retry_window(0)) if alive and since else 0
        return alive, min(waits, _LOOKS_AT_SILENCE)

    def candidates(self, run: str, wanted: TurnSearch, before: int) -> Iterator[tuple[int, ClassifiedTurn]]:
        """With their places, the newest first. Each must still pass `wanted.accepts`."""
        asked = asdict(wanted) | {"run": run, "limit": _BATCH}
        while places := [place for (place,) in self._db.execute(_CANDIDATES, asked | {"before": before})]:
            yield from self._turns_at(places).items()
            before = places[-1]

    def episodes(self, run: str, before: int, limit: int, length: int) -> list[EpisodeSlice]:
        """The newest first, each with its last `length` turns."""
        roots = self._db.execute(
            f"""SELECT e.seq, episode_label FROM exchanges e CROSS JOIN links l ON l.seq = e.seq
                WHERE {_IN_RUN} AND e.seq < :before AND l.episode = l.seq ORDER BY e.seq DESC LIMIT :limit""",
            {"run": run, "before": before, "limit": limit},
        ).fetchall()
        members = self._members([root for root, _ in roots])
        return [
            self._strip(root, label, members[root], len(members[root]) - length, length)
            for root, label in roots
        ]

    def episode_around(self, turn_id: str, length: int) -> EpisodeSlice:
        place, root, label = self._db.execute(
            """SELECT l.seq, root.seq, root.episode_label FROM exchanges e JOIN links l USING (seq)
               JOIN exchanges root ON root.seq = l.episode WHERE e.id = ?""",
            (turn_id,),
        ).fetchone()
        places = self._members([root])[root]
        start = min(places.index(place) - length // 2, len(places) - length)
        return self._strip(root, label, places, start, length)

    def replays(self, turn_id: str, start: int, limit: int) -> tuple[list[ClassifiedTurn], int]:
        """Some of the turns that replay this one, and the number of them all."""
        query = "SELECT seq FROM exchanges JOIN links USING (seq) WHERE source_turn = ? ORDER BY seq"
        places = [place for (place,) in self._db.execute(query, (turn_id,))]
        return list(self._turns_at(places[start : start + limit]).values()), len(places)

    def holds(self, exchange_id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM exchanges WHERE id = ?", (exchange_id,)).fetchall())

    def _members(self, roots: Sequence[int]) -> dict[int, list[int]]:
        members: dict[int, list[int]] = {root: [] for root in roots}
        query = f"SELECT episode, seq FROM links WHERE episode {IN_JSON_ARRAY} ORDER BY seq"
        for root, place in self._db.execute(query, (orjson.dumps(roots).decode(),)):
            members[root].append(place)
        return members

    def _strip(
        self, root: int, label: str | None, places: list[int], start: int, length: int
    ) -> EpisodeSlice:
        start = max(start, 0)
        turns = self._turns_at(places[start : start + length])
        return EpisodeSlice(root, label, list(turns.values()), start, len(places))

    def _turns_at(self, places: Sequence[int]) -> dict[int, ClassifiedTurn]:
        return read_turns(self._db, Moment(self._path), places)


Wanted = TurnSearch  # SHIM
Strip = EpisodeSlice  # SHIM
NEWEST = MAX_SEQ  # SHIM
