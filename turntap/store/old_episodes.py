"""Finds the oldest episodes that `--keep` may delete, and deletes each one whole, with its side calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turntap.store.database import IN_JSON_ARRAY, Connection, read_value
from turntap.store.exchanges import BODY_COLUMNS
from turntap.store.keep_scope import IN_SCOPE, RECORDER, KeepScope
from turntap.store.prompt_answers import ANSWER_PATH
from turntap.store.schema import DERIVED_TABLES_BY_SEQ
from turntap.store.unused_rows import named_chunks, note_deletion
from turntap.text import json_text

_SCAN_STEP = 2000
_SELECT_SIDE_EPISODES = f"""SELECT episode, parent_episode FROM links INDEXED BY side_episodes
    WHERE seq = episode AND parent_episode != episode AND episode > ? ORDER BY episode LIMIT {_SCAN_STEP}"""
# The last turn of each episode, and the exchanges that are in no episode, such as GET /v1/models.
_SELECT_ENDS = f"""
SELECT seq FROM exchanges e CROSS JOIN runs r ON r.id = e.run LEFT JOIN links l USING (seq)
WHERE seq >= :first AND seq < :first + {_SCAN_STEP} AND e.ended < :before AND {IN_SCOPE} AND iif(
    l.seq IS NULL,
    NOT EXISTS (SELECT 1 FROM verdicts WHERE seq = e.seq)
        AND NOT EXISTS (SELECT 1 FROM exchanges WHERE id = e.source_turn),
    seq = (SELECT max(seq) FROM links WHERE episode = l.episode))
ORDER BY seq
"""
_SELECT_ATTEMPTS = """
WITH turns (seq) AS (SELECT seq FROM links WHERE episode IN (SELECT value FROM json_each(?)))
SELECT seq FROM turns UNION SELECT seq FROM verdicts WHERE turn IN turns AND retry IS NOT NULL
"""
_SELECT_FACTS = f"""
SELECT r.name, min(e.started), max(e.ended), min(coalesce({IN_SCOPE}, 0)), max(t.waits_until IS NOT NULL),
       max(iif(NOT l.continued AND v.calls IS NOT NULL, l.ended, NULL)), group_concat(DISTINCT {RECORDER})
FROM json_each(:seqs) CROSS JOIN exchanges e ON e.seq = value CROSS JOIN runs r ON r.id = e.run
LEFT JOIN links l ON l.seq = e.seq LEFT JOIN verdicts v ON v.seq = l.deciding LEFT JOIN turn_verdicts t ON t.seq = e.seq
"""
_SELECT_DEPENDANTS = f"""
SELECT other.seq, other.path = '{ANSWER_PATH}' FROM exchanges e
CROSS JOIN exchanges other INDEXED BY exchanges_by_source ON other.source_turn = e.id WHERE e.seq {IN_JSON_ARRAY}
"""
_DELETE_AWAITING = f"""DELETE FROM awaiting
                       WHERE (lookup, seq) IN (SELECT lookup, seq FROM exchanges WHERE seq {IN_JSON_ARRAY})"""
_DELETE_EMPTY_RUN = """DELETE FROM runs WHERE name = ? AND NOT lost
                       AND NOT EXISTS (SELECT 1 FROM exchanges WHERE run = runs.id) RETURNING id"""


class WholeEpisode(NamedTuple):
    """All that is deleted together: an episode with its side calls and stored prompts, or one exchange of none."""

    seqs: list[int]
    run: str
    started: float
    ended: float
    is_waiting: bool  # for a retry or a result, on which a verdict depends
    last_open_call: float | None  # when the latest turn ended whose call has had no result
    recorders: list[str]


class OldEpisodes:
    """One pass over the episodes within a scope, in the order in which their last turns were stored."""

    def __init__(self, db: Connection, scope: KeepScope) -> None:
        self._db = db
        self._scope = scope
        self._side_episodes: defaultdict[int, list[int]] = defaultdict(list)  # by the episode that they serve
        self._last_side_episode = 0
        self._last_turns: dict[int, int] = {}  # by episode, for those that go with a later one

    def find_ends(self, before: float) -> Iterator[list[int]]:
        """Yield the last turns of episodes, where they ended before this time. Each list is one small step."""
        while not self._read_side_episodes():
            yield []
        last, first = read_value(self._db, "SELECT max(seq) FROM exchanges"), 0
        while (first := read_value(self._db, "SELECT min(seq) FROM exchanges WHERE seq >= ?", (first,))) and (
            first <= (last or 0)
        ):
            rows = self._db.execute(_SELECT_ENDS, self._scope._asdict() | {"first": first, "before": before})
            yield [seq for (seq,) in rows]
            first += _SCAN_STEP

    def read(self, end: int) -> WholeEpisode | None:
        """Return what ends with this exchange. Return None if part of it is later, out of scope, or replayed."""
        seqs = self._find_attempts(end)
        parameters = self._scope._asdict() | {"seqs": json_text(seqs)}
        run, started, ended, in_scope, is_waiting, open_call, recorders = self._db.execute(
            _SELECT_FACTS, parameters
        ).fetchone()
        dependants = dict(self._db.execute(_SELECT_DEPENDANTS, (json_text(seqs),)))
        if not in_scope or not all(dependants.values()):
            return None
        return WholeEpisode(
            [*seqs, *dependants],
            run,
            started,
            ended,
            bool(is_waiting),
            open_call,
            (recorders or "").split(","),
        )

    def delete(self, episode: WholeEpisode) -> set[int]:
        """Delete it, and its run if that is now empty. Return the chunks that it named, which stay for now."""
        db, seqs = self._db, (json_text(episode.seqs),)
        db.execute(_DELETE_AWAITING, seqs)
        for table in DERIVED_TABLES_BY_SEQ:
            if table != "awaiting":  # which has no index on `seq`
                db.execute(f"DELETE FROM {table} WHERE seq {IN_JSON_ARRAY}", seqs)
        query = f"DELETE FROM exchanges WHERE seq {IN_JSON_ARRAY} RETURNING {', '.join(BODY_COLUMNS)}"
        chunks = named_chunks(manifest for row in db.execute(query, seqs) for manifest in row)
        if episode.run != self._scope.run:
            for (run_id,) in db.execute(_DELETE_EMPTY_RUN, (episode.run,)).fetchall():
                db.execute("DELETE FROM settings WHERE run = ?", (run_id,))
        note_deletion(db)
        return chunks

    def _read_side_episodes(self) -> bool:
        """Read some more, since no index leads from an episode to its side calls. Return whether that was all."""
        rows = self._db.execute(_SELECT_SIDE_EPISODES, (self._last_side_episode,)).fetchall()
        for episode, served in rows:
            self._side_episodes[served].append(episode)
            self._last_side_episode = episode
        return len(rows) < _SCAN_STEP

    def _find_attempts(self, end: int) -> list[int]:
        episode = read_value(self._db, "SELECT episode FROM links WHERE seq = ?", (end,))
        if episode is None:
            return [end]
        if self._last_turns.get(episode, end) > end:
            return []
        episodes = self._find_related(episode)
        query = "SELECT max((SELECT max(seq) FROM links WHERE episode = value)) FROM json_each(?)"
        last_turn = read_value(self._db, query, (json_text(episodes),))
        if last_turn != end:
            self._last_turns.update(dict.fromkeys(episodes, last_turn))
            return []
        return [seq for (seq,) in self._db.execute(_SELECT_ATTEMPTS, (json_text(episodes),))]

    def _find_related(self, episode: int) -> Sequence[int]:
        """Return the episode, those that it serves and those that serve any of them, to any depth."""
        while not self._read_side_episodes():
            pass
        found, unread = {episode}, [episode]
        while unread:
            current = unread.pop()
            served = read_value(self._db, "SELECT parent_episode FROM links WHERE seq = ?", (current,))
            new = {served or current, *self._side_episodes.get(current, ())} - found
            found |= new
            unread += new
        return list(found)
