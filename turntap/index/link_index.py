"""Keeps linking's index in SQLite, so that any process can take up where another left off."""

from collections.abc import Sequence
from dataclasses import fields
from operator import attrgetter

import orjson

from turntap.classify.linking.link_index import MAX_CANDIDATES, TurnNode
from turntap.store.database import Connection

_COLUMNS = [field.name for field in fields(TurnNode)]
_values = attrgetter(*_COLUMNS)
_SAVE = f"INSERT OR REPLACE INTO links ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_FIND = (
    f"SELECT {', '.join(_COLUMNS)} FROM link_keys JOIN links ON seq = turn "
    f"WHERE key = ? ORDER BY turn DESC LIMIT {MAX_CANDIDATES}"
)
_KNOWN = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM link_keys k WHERE k.key = value)"


class SqlLinkIndex:
    """A `LinkIndex` on the tables `links` and `link_keys`."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def find(self, key: int) -> list[TurnNode]:
        return [TurnNode(*row) for row in self._db.execute(_FIND, (key,))]

    def known(self, keys: Sequence[int]) -> set[int]:
        return {key for (key,) in self._db.execute(_KNOWN, (orjson.dumps(keys).decode(),))}

    def save(self, node: TurnNode, keys: Sequence[int] = ()) -> None:
        self._db.execute(_SAVE, _values(node))
        if keys:
            rows = [(key, node.seq) for key in keys]
            self._db.executemany("INSERT OR IGNORE INTO link_keys VALUES (?, ?)", rows)

    def mark_continued(self, node: TurnNode) -> None:
        self._db.execute("UPDATE links SET continued = 1 WHERE seq = ?", (node.seq,))

    def remove_key(self, key: int, node: TurnNode) -> None:
        self._db.execute("DELETE FROM link_keys WHERE key = ? AND turn = ?", (key, node.seq))
