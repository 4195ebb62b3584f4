"""Opening, creating and migrating the database, and its SQL views."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import replies
from tests.support.episodes import turn
from tests.support.servers import stored
from turntap.errors import InputError
from turntap.index.open_store import open_store
from turntap.store import database
from turntap.store.store import prepare_database


def query(db, *statements):
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        connection.row_factory = sqlite3.Row
        return [[dict(row) for row in connection.execute(each)] for each in statements][-1]


def newer(db):
    prepare_database(db)
    query(db, "PRAGMA user_version = 99")


def halved(db):
    prepare_database(db)
    db.write_bytes(db.read_bytes()[:3000])


@pytest.mark.parametrize("create", [True, False])
@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda db: db.write_text("Notes that I want to keep.\n" * 50), "not a turntap database"),
        (lambda db: db.write_text("\n"), "not a turntap database"),
        (lambda db: query(db, "CREATE TABLE runs (a)"), "not a turntap database"),
        (lambda db: query(db, "PRAGMA journal_mode = WAL", "CREATE TABLE t (a)"), "not a turntap database"),
        (lambda db: query(db, "PRAGMA application_id = 7"), "not a turntap database"),
        (newer, r"newer turntap \(format 99.*Upgrade turntap"),
        (halved, "damaged or half copied"),
    ],
)
def test_a_file_that_we_cannot_use_is_left_as_it_is(db, make, complaint, create):
    make(db)
    before = db.read_bytes(), db.stat().st_mode
    with pytest.raises(InputError, match=complaint):
        database.connect(db, create=create)
    assert (db.read_bytes(), db.stat().st_mode) == before
    assert list(db.parent.iterdir()) == [db]


def test_reading_creates_nothing(db):
    with pytest.raises(InputError, match="There is no database"):
        stored(db)
    assert not db.exists()


def test_a_path_that_is_a_folder_or_in_a_missing_folder_is_explained(tmp_path):
    with pytest.raises(InputError, match="is not a file"):
        prepare_database(tmp_path)
    with pytest.raises(InputError, match="Cannot create"):
        prepare_database(tmp_path / "missing" / "a.db")


def test_many_first_users_create_one_database(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        for number in range(5):
            list(pool.map(prepare_database, [tmp_path / f"{number}.db"] * 8))
            assert query(tmp_path / f"{number}.db", "PRAGMA journal_mode") == [{"journal_mode": "wal"}]


def test_an_older_format_is_migrated(recorder, db, monkeypatch):
    with recorder() as writing:
        writing.write_exchange(exchange := turn())
    stored(db)
    monkeypatch.setattr(
        database, "MIGRATIONS", (*database.MIGRATIONS, lambda db: db.create_table("later", {"a": str}))
    )
    assert stored(db) == [exchange]
    assert query(db, "SELECT * FROM later") == []
    assert query(db, "PRAGMA user_version") == [{"user_version": len(database.MIGRATIONS)}]


def test_the_views_agree_with_the_commands(recorder, db, turns):
    with recorder() as writing:
        writing.write_exchange(
            turn("called", reply=replies.answering(None, replies.tool_call(), tokens=(9, 3)))
        )
        for run, statuses in (("recovered", (500, 200)), ("exhausted", (500, 500, 500))):
            for count, status in enumerate(statuses):
                headers = [("x-stainless-retry-count", str(count))]
                writing.write_exchange(turn(run, status=status, request_headers=headers))
    listed = turns()
    assert [each["outcome"] for each in listed] == ["native_call", "no_call", "retry_exhaustion"]
    columns = "id run arm episode model stack channel outcome cause attempts valid".split()  # noqa: SIM905
    viewed = query(db, f"SELECT {', '.join(columns)} FROM turns ORDER BY started")
    assert viewed == [{column: each[column] for column in columns} for each in listed]
    attempts = query(db, "SELECT turn, outcome FROM attempts ORDER BY started")
    assert [tuple(row.values()) for row in attempts] == [
        (each["id"], outcome) for each in listed for outcome in each["attempt_outcomes"]
    ]


def test_the_manuals_query_runs(recorder, db):
    with recorder() as writing:
        writing.write_exchange(turn(reply=replies.answering(None, replies.tool_call())))
    stored(db)
    manual = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    example = manual.partition("```sql")[2].partition("```")[0]
    assert query(db, example) == [{"model": "m", "tool": "get_weather", "calls": 1, "valid": 1.0}]
    for view in ("turns", "attempts"):
        columns = ", ".join(f"`{column}`" for column in query(db, f"SELECT * FROM {view}")[0])
        assert f"| `{view}` | {columns} |" in manual


def test_a_database_in_a_folder_that_cannot_be_written_is_read(db, cli, turns, monkeypatch):
    assert cli("demo", "--db", db).status == 0
    expected = turns()
    monkeypatch.setattr(database.os, "access", lambda *_: False)  # permissions do not bind root
    with open_store(db, pytest.fail) as store:
        assert [turn.id for turn in store.turns()] == [turn["id"] for turn in expected]
        assert list(db.parent.iterdir()) == [db]


def test_a_migration_that_fails_changes_nothing(db, monkeypatch):
    def failing(tables):
        tables["later"].insert({"a": 1})
        raise KeyError

    prepare_database(db)
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, failing))
    with pytest.raises(KeyError):
        prepare_database(db)
    assert query(db, "SELECT name FROM sqlite_master WHERE name = 'later'") == []
    assert query(db, "PRAGMA user_version") == [{"user_version": len(database.MIGRATIONS) - 1}]


OPENING = """
import pathlib, sys
from turntap.index.open_store import open_store
with open_store(pathlib.Path(sys.argv[1]), print, create=True):
    print(*sys.modules)
import sqlite_utils.db
assert sqlite_utils.db.np
"""


def test_creating_or_reading_a_database_loads_no_numpy_and_no_classifier(db):
    for _ in ("create", "read"):
        done = subprocess.run([sys.executable, "-c", OPENING, db], capture_output=True, text=True, check=True)
        assert not {"numpy", "pandas", "turntap.classify.turn.classifier"} & set(done.stdout.split())
    assert "sqlite_fts4" not in done.stdout.split()  # a reader does without sqlite-utils too


def test_values_are_bound_as_plain_sqlite3_binds_them_and_a_programs_own_adapter_stays():
    def bound(*statements):
        values = "(None, True, False, b'', b'x')"
        show = f"print([db.execute('SELECT typeof(:v), :v', {{'v': v}}).fetchone() for v in {values}])"
        code = "\n".join(["import sqlite3", *statements, "db = sqlite3.connect(':memory:')", show])
        return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    ours, theirs = "import turntap.store.database", "sqlite3.register_adapter(bool, str)"
    assert bound(ours) == bound()
    assert bound(theirs, ours) == bound(theirs) != bound()
