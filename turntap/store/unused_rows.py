"""Finds and deletes the rows that exchanges share, once no exchange names them.

Nothing counts the uses of a chunk, which would slow every recording. So all exchanges are read, and what they name is
marked. A new exchange always has a higher `seq`, so marking can stop, and later go on with what any process has added.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import orjson

from turntap.store.bodies import Manifest, chunk_ids
from turntap.store.database import (
    IN_JSON_ARRAY,
    Connection,
    DamagedRowError,
    get_state,
    read_value,
    set_state,
)
from turntap.store.exchanges import BODY_COLUMNS
from turntap.store.keep_scope import RECORDER
from turntap.text import json_text

_MARK_STEP = 250  # exchanges
_SWEEP_STEP = 2000  # rows
_PAGE_BITS = 4096
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_SELECT_USES = f"""
SELECT seq, lookup, setting, {RECORDER}, CAST(request_headers AS BLOB), CAST(response_headers AS BLOB),
       {", ".join(BODY_COLUMNS)}
FROM exchanges e LEFT JOIN verdicts USING (seq) WHERE seq > ? ORDER BY seq LIMIT {_MARK_STEP}
"""


class IdSet:
    """A set of row ids, as pages of bits. Ids rise for ever, so one array of bits would too."""

    def __init__(self) -> None:
        self._pages: dict[int, int] = {}

    def __contains__(self, row_id: int) -> bool:
        return bool(self._pages.get(row_id // _PAGE_BITS, 0) >> row_id % _PAGE_BITS & 1)

    def update(self, row_ids: Iterable[int]) -> None:
        pages = self._pages
        for row_id in row_ids:
            page, bit = divmod(row_id, _PAGE_BITS)
            pages[page] = pages.get(page, 0) | 1 << bit

    def intersection_update(self, other: "IdSet") -> None:
        both = ((page, bits & other._pages.get(page, 0)) for page, bits in self._pages.items())
        self._pages = {page: bits for page, bits in both if bits}


def named_chunks(manifests: Iterable[Manifest | None]) -> set[int]:
    found: set[int] = set()
    for manifest in filter(None, manifests):
        with suppress(DamagedRowError):  # a damaged body cannot be read, with its chunks or without
            found.update(chunk_ids(manifest))
    return found


class UsedRows:
    """What the exchanges name, as far as they have been marked."""

    def __init__(self, db: Connection) -> None:
        self.chunks, self.headers, self.settings = IdSet(), IdSet(), IdSet()
        self.lookups: set[str | None] = set()
        self.recorders: set[str | None] = set()
        self._db = db
        self._marked_seq = 0

    def mark_more(self) -> bool:
        """Mark the next few exchanges. Return whether that was all: it then holds until the transaction ends."""
        rows = self._db.execute(_SELECT_USES, (self._marked_seq,)).fetchall()
        if rows:
            seqs, lookups, settings, recorders, sent, received, *bodies = zip(*rows, strict=True)
            self.lookups.update(lookups)
            self.recorders.update(recorders)
            self.settings.update(set(settings) - {None})
            self.headers.update(_named_headers({*sent, *received}))
            self.chunks.update(named_chunks(manifest for column in bodies for manifest in column))
            self._marked_seq = seqs[-1]
        return len(rows) < _MARK_STEP


def _named_headers(stored: Iterable[bytes]) -> set[int]:
    found: set[int] = set()
    for lines in stored:
        with suppress(ValueError, TypeError):  # damaged
            found.update(line for line in orjson.loads(lines) if isinstance(line, int))
    return found


def note_deletion(db: Connection) -> None:
    """Tell every process that the row ids in its caches may be gone."""
    set_state(db, "prunes", (get_state(db, "prunes") or 0) + 1)


def sweep_table(db: Connection, table: str, used: IdSet) -> Iterator[None]:
    """Delete the rows whose ids are not used, a few with each step. Take a step only while all are marked."""
    query, after = f"SELECT id FROM {table} WHERE id > ? ORDER BY id LIMIT {_SWEEP_STEP}", 0
    while ids := [row_id for (row_id,) in db.execute(query, (after,))]:
        if unused := [row_id for row_id in ids if row_id not in used]:
            db.execute(f"DELETE FROM {table} WHERE id {IN_JSON_ARRAY}", (json_text(unused),))
            note_deletion(db)
        after = ids[-1]
        yield


def delete_all_unused(db: Connection) -> None:
    """Delete every unused chunk and header, within the caller's one transaction."""
    used = UsedRows(db)
    while not used.mark_more():
        pass
    for _ in chain(sweep_table(db, "chunks", used.chunks), sweep_table(db, "headers", used.headers)):
        pass
    note_deletion(db)


def sweep_link_keys(db: Connection) -> Iterator[None]:
    """Delete the keys of turns that have gone, a few with each step. No index leads from a turn to its keys."""
    find_last = f"""SELECT key, turn FROM link_keys WHERE (key, turn) > (?, ?)
                    ORDER BY key, turn LIMIT 1 OFFSET {_SWEEP_STEP}"""
    delete = """DELETE FROM link_keys WHERE (key, turn) > (?, ?) AND (key, turn) <= (?, ?)
                AND NOT EXISTS (SELECT 1 FROM links WHERE seq = turn)"""
    after, end = (_LOWEST, 0), (_HIGHEST, _HIGHEST)
    while after != end:
        last = db.execute(find_last, after).fetchone() or end
        db.execute(delete, (*after, *last))
        after = last
        yield


def stored_size(db: Connection, chunks: Iterable[int]) -> int:
    """Return roughly how many bytes the chunks take, with their digests and the index on those."""
    query = f"SELECT total(length(data) + 64) FROM chunks WHERE id {IN_JSON_ARRAY}"
    return int(read_value(db, query, (json_text(list(chunks)),)))
