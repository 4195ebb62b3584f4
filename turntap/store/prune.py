"""Deleting runs, and whatever only they used."""

from collections.abc import Sequence

import orjson

from turntap.errors import UnfinishedError
from turntap.store.bodies import chunk_ids
from turntap.store.database import Connection, SqliteError, get_state, set_state, transaction
from turntap.store.exchanges import BODY_COLUMNS

_DOOMED_RUNS = "SELECT id FROM runs WHERE name IN (SELECT value FROM json_each(:names))"
_DOOMED = f"SELECT seq FROM exchanges WHERE run IN ({_DOOMED_RUNS})"
_DELETIONS = (
    f"DELETE FROM link_keys WHERE turn IN ({_DOOMED})",
    *(
        f"DELETE FROM {table} WHERE seq IN ({_DOOMED})"
        for table in ("links", "verdicts", "backlog", "awaiting", "unclassified", "exchanges")
    ),
    f"DELETE FROM settings WHERE run IN ({_DOOMED_RUNS})",
    f"DELETE FROM runs WHERE id IN ({_DOOMED_RUNS})",
    """DELETE FROM headers WHERE id NOT IN (
           SELECT value FROM exchanges, json_each(request_headers)
           UNION SELECT value FROM exchanges, json_each(response_headers))""",
)


def prune(db: Connection, names: Sequence[str]) -> int:
    before = _size(db)
    with transaction(db):
        for deletion in _DELETIONS:
            db.execute(deletion, {"names": orjson.dumps(names).decode()})
        _sweep_chunks(db)
        # Tells every indexer that the row ids it remembers may be gone.
        set_state(db, "prunes", (get_state(db, "prunes") or 0) + 1)
    try:
        db.execute("VACUUM")
    except SqliteError as error:
        raise UnfinishedError(
            f"The runs are deleted, and new recordings will reuse their space, but the file was not shrunk: {error}. "
            "That needs free space of twice its size, and no other writer."
        ) from None
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return before - _size(db)


def _size(db: Connection) -> int:
    return int(
        db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
    )


def _sweep_chunks(db: Connection) -> None:
    (highest,) = db.execute("SELECT coalesce(max(id), 0) FROM chunks").fetchone()
    used = bytearray(highest + 1)
    for manifests in db.execute(f"SELECT {', '.join(BODY_COLUMNS)} FROM exchanges"):
        for manifest in filter(None, manifests):
            for chunk_id in chunk_ids(manifest):
                used[chunk_id] = 1
    db.executemany(
        "DELETE FROM chunks WHERE id = ?", ((chunk_id,) for chunk_id, kept in enumerate(used) if not kept)
    )
