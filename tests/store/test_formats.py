"""A database of each released format, with what it held when it was made. Never remake one: add the next."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.servers import stored
from turntap import classify
from turntap.index.open_store import open_store
from turntap.store.schema import MIGRATIONS

FOLDER = Path(__file__).parent / "formats"

pytestmark = pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))


@pytest.mark.parametrize("reclassified", [False, True])
def test_it_opens_whole(db, version, reclassified, monkeypatch):
    shutil.copy(FOLDER / f"{version}.db", db)
    monkeypatch.setattr(classify, "VERSION", classify.VERSION + reclassified)
    with open_store(db, print) as store:
        turns = [
            [t.id, t.run, t.episode, t.outcome, len(t.attempt_outcomes), t.stack.version, t.source_turn]
            for t in store.turns()
        ]
    bodies = {
        e.id: hashlib.sha256(e.request_body + (e.sent_body or b"") + e.response_body).hexdigest()[:16]
        for e in stored(db)
    }
    assert {"turns": turns, "bodies": bodies} == json.loads((FOLDER / f"{version}.json").read_text())


def test_once_opened_it_has_the_schema_of_a_new_one(tmp_path, version):
    def schema(path):
        with open_store(path, print, create=True), closing(sqlite3.connect(path)) as db:
            return db.execute("SELECT name, sql FROM sqlite_master ORDER BY name").fetchall()

    assert schema(Path(shutil.copy(FOLDER / f"{version}.db", tmp_path))) == schema(tmp_path / "new.db")
