"""Reads all the turns of one episode, and the side calls that serve it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.database import Connection
from turntap.store.exchanges import ExchangeReader
from turntap.store.schema import EPISODE_LABEL
from turntap.store.turns import read_turns
from turntap.text import json_text

# A concurrent replay's turns are stored as they end, so they take the order in which their sources began.
_SELECT_TURNS = """SELECT l.seq, l.parent, last.ended, l.deciding
                   FROM exchanges root CROSS JOIN links l ON l.episode = root.seq
                   JOIN exchanges last ON last.seq = l.last JOIN exchanges own ON own.seq = l.seq
                   LEFT JOIN exchanges source ON source.id = own.source_turn WHERE root.id = ?
                   ORDER BY CASE WHEN own.source_turn IS NOT NULL THEN coalesce(source.started, own.started) END,
                   source.seq, l.seq"""
_SELECT_SIDE_EPISODES = """SELECT side.id FROM links l CROSS JOIN exchanges side ON side.seq = l.seq
                           WHERE l.seq = l.episode AND l.parent_episode != l.episode
                           AND l.parent_episode = (SELECT seq FROM exchanges WHERE id = ?) ORDER BY side.started"""
_SELECT_SENDERS = """SELECT CAST(e.request_headers AS BLOB), l.setting FROM json_each(?) AS wanted
                     CROSS JOIN links l ON l.seq = wanted.value CROSS JOIN exchanges e ON e.seq = l.seq"""
_SELECT_NAMES = f"""SELECT root.id, {EPISODE_LABEL} FROM json_each(?) AS wanted
                    CROSS JOIN links l ON l.seq = wanted.value CROSS JOIN exchanges root ON root.seq = l.episode"""


class SenderMarks(NamedTuple):
    user_agent: str
    system_prompt: int  # a hash of it and the model's name


class EpisodeTurn(NamedTuple):
    """A turn, with its place in its episode."""

    turn: ClassifiedTurn
    parent: int | None  # the position of the turn that it continues
    ended: float  # when its last attempt did
    deciding: int  # the `seq` of the attempt whose verdict it has


class EpisodeReader:
    """The queries for a whole episode."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def turns(self, episode_id: str) -> list[EpisodeTurn]:
        rows = self._db.execute(_SELECT_TURNS, (episode_id,)).fetchall()
        turns = read_turns(self._db, [seq for seq, *_ in rows])
        positions = {seq: position for position, seq in enumerate(turns)}
        return [
            EpisodeTurn(turns[seq], positions.get(parent), ended, deciding)
            for seq, parent, ended, deciding in rows
            if seq in turns
        ]

    def names(self, seqs: Sequence[int]) -> list[tuple[str, str | None]]:
        """Return the id and the label of each turn's episode, in a tenth of the time that reading the turns takes."""
        return self._db.execute(_SELECT_NAMES, (json_text(seqs),)).fetchall()

    def senders(self, seqs: Sequence[int]) -> Iterator[SenderMarks]:
        """Yield what tells who sent each of these turns, in their order. It reads no body."""
        query = "SELECT id, value FROM headers WHERE name = 'user-agent' COLLATE NOCASE"
        user_agents: dict[int, str] = dict(self._db.execute(query))
        for lines, setting in self._db.execute(_SELECT_SENDERS, (json_text(seqs),)):
            found = (user_agents[line] for line in _header_ids(lines) if line in user_agents)
            yield SenderMarks(next(found, ""), setting)

    def exchange_reader(self) -> ExchangeReader:
        """Return a reader that unpacks a repeated history once. Use it within one snapshot."""
        return ExchangeReader(self._db)

    def side_episodes(self, episode_id: str) -> list[str]:
        """Return the ids of the subagents and side calls that serve this episode, oldest first."""
        return [side_id for (side_id,) in self._db.execute(_SELECT_SIDE_EPISODES, (episode_id,))]


def _header_ids(lines: bytes) -> list[int]:
    try:
        return [line for line in orjson.loads(lines) if isinstance(line, int)]
    except (ValueError, TypeError):  # a damaged row, which whatever reads the whole exchange will name
        return []
