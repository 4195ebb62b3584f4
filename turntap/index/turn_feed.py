"""Follows one recorder's turns in the database, and gives each of them once, when its verdict is final.

It only reads, so it does not matter which process indexed a turn.
"""

import math
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.settling import SettlingFacts, UnfinishedRequest, settles_at
from turntap.store import database
from turntap.store.database import IN_JSON_ARRAY, Connection, read_value
from turntap.store.in_flight import read_unfinished
from turntap.store.turns import read_turns
from turntap.text import json_text

_BATCH_SIZE = 500
_MAX_DISORDER = 120.0  # seconds by which an exchange may have ended before one that was written earlier
_RECHECK_INTERVAL = 0.5  # for a turn that waits for a look-up, or for a request in flight

_IS_IN_BACKLOG = "EXISTS (SELECT 1 FROM backlog b WHERE b.ended = e.ended AND b.seq = e.seq)"
_SELECT_NEW = f"""
SELECT e.seq, e.id, e.ended, {_IS_IN_BACKLOG}, v.turn, l.parent,
       v.seq IS NULL AND EXISTS (SELECT 1 FROM unclassified WHERE seq = e.seq)
FROM exchanges e LEFT JOIN verdicts v ON v.seq = e.seq LEFT JOIN links l ON l.seq = v.turn
WHERE e.seq > ? AND e.connection GLOB ? || '*' ORDER BY e.seq LIMIT {_BATCH_SIZE}
"""
_SELECT_LAST = "SELECT seq, id FROM exchanges ORDER BY seq DESC LIMIT 1"
_SELECT_UNCLASSIFIED = f"SELECT seq FROM exchanges e WHERE seq {IN_JSON_ARRAY} AND {_IS_IN_BACKLOG}"
# After the first, the columns are those of `SettlingFacts`.
_SELECT_FACTS = f"""
SELECT l.seq, l.continued, e.started, l.ended, l.gap, l.retry_count,
       json_extract(e.notes, '$.sent_again') IS NOT NULL,
       EXISTS (SELECT 1 FROM awaiting WHERE lookup = e.lookup AND seq = e.seq),
       EXISTS (SELECT 1 FROM turn_verdicts WHERE seq = l.seq AND waits_until IS NOT NULL)
FROM links l CROSS JOIN exchanges e ON e.seq = l.last WHERE l.seq {IN_JSON_ARRAY}
"""


@dataclass
class FeedPosition:
    """How far a feed has come. Another feed can go on from it."""

    seq: int = 0  # the last exchange that was looked at
    id: str | None = None  # and its id, which shows whether the database is still the same
    newest: float = 0.0  # when the last of the recorder's exchanges up to there ended
    unsettled: list[int] = field(default_factory=list)

    @classmethod
    def at_end_of(cls, path: Path) -> Self:
        with closing(database.connect(path, create=False)) as db, database.translate_errors(path):
            return cls(*db.execute(_SELECT_LAST).fetchone() or ())


class FeedBatch(NamedTuple):
    """What has happened since the last batch."""

    settled: Sequence[ClassifiedTurn]
    unsettled: Sequence[ClassifiedTurn]  # all that are still held, with their verdicts so far
    is_drained: bool  # the feed has caught up with the recorder
    unclassified: int = 0  # new exchanges on which the classifier failed


class _HeldTurn(NamedTuple):
    turn: ClassifiedTurn
    check_at: float


class TurnFeed:
    """The feed of the turns whose first attempt one recorder forwarded."""

    def __init__(self, path: Path, recorder: str, position: FeedPosition) -> None:
        self.position = position
        self.is_drained = False  # it has seen all of the recorder's exchanges that are stored
        self._path, self._recorder = path, recorder
        self._unclassified = 0
        self._seen_until = -math.inf
        self._inherited_until = position.newest  # what an earlier feed saw is not in `_recent`
        self._recent: OrderedDict[str, float] = OrderedDict()  # when each exchange near `newest` ended
        self._held: dict[int, _HeldTurn | None] = dict.fromkeys(position.unsettled)

    def read(self, db: Connection, indexed_at: float) -> Iterator[FeedBatch]:
        """Yield at least one batch, with `position` already past it.

        The database must hold all that ended before `indexed_at`. Infinity says that no more will come.
        """
        more = True
        while more:
            with database.snapshot(db):
                settled = self._start_over_if_changed(db)
                self._unclassified = 0
                changed, more = self._read_new_attempts(db)
                now = indexed_at if self.is_drained else -math.inf
                changed.update(seq for seq, held in self._held.items() if not held or held.check_at < now)
                settled += self._settle(db, sorted(changed), now) if changed else ()
            self.position.unsettled = list(self._held)
            unsettled = [held.turn for held in self._held.values() if held]
            yield FeedBatch(settled, unsettled, self.is_drained, self._unclassified)

    def _start_over_if_changed(self, db: Connection) -> list[ClassifiedTurn]:
        """Handle a database that was replaced, or lost its end. Return the held turns that it no longer has."""
        position = self.position
        if read_value(db, "SELECT id FROM exchanges WHERE seq = ?", (position.seq,)) == position.id:
            return []
        position.seq, position.id = 0, None
        self._seen_until = self._inherited_until
        query = f"SELECT seq, id FROM exchanges WHERE seq {IN_JSON_ARRAY} AND connection GLOB ? || '*'"
        ids = dict(db.execute(query, (json_text(list(self._held)), self._recorder)))
        gone = [
            seq for seq, held in self._held.items() if seq not in ids or (held and held.turn.id != ids[seq])
        ]
        return [held.turn for held in map(self._held.pop, gone) if held]

    def _read_new_attempts(self, db: Connection) -> tuple[set[int], bool]:
        """Hold the new turns. Return the held ones that may have changed, and whether there is more to read."""
        position, changed, self.is_drained = self.position, set[int](), False
        position.newest = min(position.newest, time.time())  # the clock may have been set back
        rows = db.execute(_SELECT_NEW, (position.seq, self._recorder)).fetchall()
        for seq, exchange_id, ended, is_in_backlog, turn, parent, is_unclassified in rows:
            if self._is_new(exchange_id, ended):
                if is_in_backlog:
                    return changed, False
                self._remember(exchange_id, ended)
                self._unclassified += is_unclassified
                if turn == seq:
                    self._held[seq] = None
                changed.update(each for each in (turn, parent) if each in self._held)
            position.seq, position.id = seq, exchange_id
        if len(rows) < _BATCH_SIZE:
            position.seq, position.id = db.execute(_SELECT_LAST).fetchone() or (0, None)
            self.is_drained = True
        return changed, not self.is_drained

    def _is_new(self, exchange_id: str, ended: float) -> bool:
        """Whether it was not seen before. An import renumbers the run that it adds to, and a backup may be restored."""
        seen_until = min(max(self._seen_until, self.position.newest - _MAX_DISORDER), self.position.newest)
        return ended > seen_until and exchange_id not in self._recent

    def _remember(self, exchange_id: str, ended: float) -> None:
        self.position.newest = max(self.position.newest, min(ended, time.time()))
        self._recent[exchange_id] = ended
        while next(iter(self._recent.values()), math.inf) < self.position.newest - _MAX_DISORDER:
            self._recent.popitem(last=False)

    def _settle(self, db: Connection, seqs: list[int], now: float) -> list[ClassifiedTurn]:
        """Read these turns again. Return those that are final at `now`, and hold the others."""
        turns, settled = read_turns(db, seqs), list[ClassifiedTurn]()
        facts = {seq: SettlingFacts(*rest) for seq, *rest in db.execute(_SELECT_FACTS, (json_text(seqs),))}
        unclassified = {seq for (seq,) in db.execute(_SELECT_UNCLASSIFIED, (json_text(seqs),))}
        in_flight: list[UnfinishedRequest] | None = None
        for seq in seqs:
            if seq in unclassified:
                continue
            if seq not in turns:  # deleted, so the verdict that we last saw stands
                settled += [held.turn] if (held := self._held.pop(seq)) else ()
                continue
            until = settles_at(turns[seq], facts[seq], ())
            is_final = until == 0
            if 0 < until < now:
                if in_flight is None:
                    in_flight = read_unfinished(db, self._path, self._recorder)
                is_final = settles_at(turns[seq], facts[seq], in_flight) < now
            if is_final:
                settled.append(turns[seq])
                del self._held[seq]
            else:
                soon = max(now, facts[seq].ended) + _RECHECK_INTERVAL
                is_waiting_for_time = until >= now and not facts[seq].awaits_lookup
                self._held[seq] = _HeldTurn(turns[seq], until if is_waiting_for_time else soon)
        return settled
