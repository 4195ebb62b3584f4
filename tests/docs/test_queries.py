import re
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support import recordings
from tests.support.replies import answering, exchange, tool_call

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
SECTION = PAGE.partition("## Query with SQL")[2].partition("\n## ")[0]


def test_the_example_queries_answer_their_questions_and_the_views_have_the_listed_columns(cli, db):
    crashed, called = exchange(reply={"error": "out of memory"}, status=500), answering(None, tool_call())
    retried, _ = recordings.record(db, crashed, exchange(reply=called), run="retried")
    [refused] = recordings.record(db, exchange(reply={"error": "m does not support tools"}, status=400))
    cut = exchange(reply=answering("It is", finish="length"), source_turn=refused, arm="other")
    recordings.record(db, cut, run="again")
    assert cli("runs").status == 0
    with closing(sqlite3.connect(db)) as sql:
        assert [sql.execute(query).fetchall() for query in re.findall(r"(?s)```sql\n(.*?)```", SECTION)] == [
            [("m", "get_weather", 1, 1)],
            [("source", "tools_unsupported", "stack", 1)],
            [("again", "cut_by_max_tokens", 1)],
            [("other", "rejection", "no_call", 1)],
            [(retried, 2, 3)],
        ]
        for view in ("turns", "attempts"):
            listed = re.search(rf"(?m)^\| `{view}` \|(.*)", SECTION)[1]
            columns = [column for column, *_ in sql.execute(f"SELECT * FROM {view}").description]
            assert re.findall(r"`(\w+)`", listed) == columns
