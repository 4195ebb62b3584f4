"""A stored look-up keeps every field, in a form that the first release can read."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from turntap.classify.stack_info import StackInfo
from turntap.store.lookups import find_lookup

RELEASED = Path(__file__).parent / "formats" / "1.db"


def stack_keys(path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return {key for (stack,) in db.execute("SELECT stack FROM lookups") for key in json.loads(stack)}


def test_later_fields_are_kept_apart_and_replaced_with_their_look_up(recorder, store, db, tmp_path):
    released = tmp_path / "released.db"
    released.write_bytes(RELEASED.read_bytes())
    for stack in (StackInfo(name="llama.cpp", slots=4, trained_context=8192), StackInfo(name="llama.cpp")):
        with recorder() as writing:
            writing.write_lookup("a", "http://127.0.0.1:8080", "m", 1.0, stack)
        store.catch_up()
        with closing(sqlite3.connect(db)) as connection:
            assert find_lookup(connection, "a").stack == stack
        assert stack_keys(db) == stack_keys(released)
