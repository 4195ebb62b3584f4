"""Deletes runs, with the chunks and headers that only they used."""

from collections.abc import Sequence

from turntap.errors import UnfinishedError
from turntap.store.bodies import chunk_ids
from turntap.store.database import IN_JSON_ARRAY, Connection, SqliteError, get_state, set_state, transaction
from turntap.store.exchanges import BODY_COLUMNS
from turntap.store.schema import DERIVED_TABLES_BY_SEQ
from turntap.text import json_text

_DELETE_UNUSED_HEADERS = """DELETE FROM headers WHERE id NOT IN (
    SELECT value FROM exchanges, json_each(request_headers)
    UNION SELECT value FROM exchanges, json_each(response_headers))"""


def delete_derived_rows(db: Connection, run_ids: Sequence[int]) -> None:
    """Delete all that was derived from these runs, and take them out of the backlog."""
    runs, their_seqs = (json_text(run_ids),), f"IN (SELECT seq FROM exchanges WHERE run {IN_JSON_ARRAY})"
    db.execute(f"DELETE FROM link_keys WHERE turn {their_seqs}", runs)
    for table in (*DERIVED_TABLES_BY_SEQ, "backlog"):
        db.execute(f"DELETE FROM {table} WHERE seq {their_seqs}", runs)
    db.execute(f"DELETE FROM settings WHERE run {IN_JSON_ARRAY}", runs)


def prune_runs(db: Connection, names: Sequence[str]) -> int:
    """Delete the runs and shrink the file. Return the number of bytes freed."""
    before = _file_size(db)
    with transaction(db):
        found = db.execute(f"SELECT id FROM runs WHERE name {IN_JSON_ARRAY}", (json_text(names),))
        run_ids = [run_id for (run_id,) in found]
        delete_derived_rows(db, run_ids)
        db.execute(f"DELETE FROM exchanges WHERE run {IN_JSON_ARRAY}", (json_text(run_ids),))
        db.execute(f"DELETE FROM runs WHERE id {IN_JSON_ARRAY}", (json_text(run_ids),))
        db.execute(_DELETE_UNUSED_HEADERS)
        _delete_unused_chunks(db)
        # Tells every indexer that the row ids in its caches may be gone.
        set_state(db, "prunes", (get_state(db, "prunes") or 0) + 1)
    try:
        db.execute("VACUUM")
    except SqliteError as error:
        raise UnfinishedError(
            f"The runs are deleted, and new recordings will reuse their space, but the file was not shrunk: {error}. "
            "That needs free space of twice its size, and no other writer."
        ) from None
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return before - _file_size(db)


def _file_size(db: Connection) -> int:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(db.execute(query).fetchone()[0])


def _delete_unused_chunks(db: Connection) -> None:
    (highest,) = db.execute("SELECT coalesce(max(id), 0) FROM chunks").fetchone()
    used = bytearray(highest + 1)
    for manifests in db.execute(f"SELECT {', '.join(BODY_COLUMNS)} FROM exchanges"):
        for manifest in filter(None, manifests):
            for chunk_id in chunk_ids(manifest):
                used[chunk_id] = 1
    unused = ((chunk_id,) for chunk_id, is_used in enumerate(used) if not is_used)
    db.executemany("DELETE FROM chunks WHERE id = ?", unused)
