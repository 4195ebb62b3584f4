"""`turntap export --format parquet`: its tables, its folders and its errors."""

import re
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from tests.support import corpus
from tests.support.recordings import record
from tests.support.replies import answering, exchange, tool_call

DOCS = Path(__file__).parents[2] / "docs" / "data.md"


def test_the_query_in_the_docs_gives_the_same_rates_as_a_report(cli, db, monkeypatch):
    monkeypatch.setattr("turntap.export.parquet.BATCH_SIZE", 7)
    for run, cases in (("a", corpus.CASES[::7]), ("b", corpus.CASES[1::7])):
        exchanges = list(map(corpus.exchange_of, cases))
        for at, each in enumerate(exchanges):
            each.episode_label, each.arm = str(at % 11), "one"
        record(db, *exchanges, run=run)
    record(db, exchange(status=400), run="refused")
    assert cli("export", "--format", "parquet", "--output", "tables").status == 0
    section = DOCS.read_text().partition("## Analyse in DuckDB")[2]
    with duckdb.connect() as engine:
        found = engine.execute(re.search(r"```sql\n(.*?)```", section, re.DOTALL)[1])
        rows = found.df().astype(object).to_dict("records")
    assert [row["run"] for row in rows] == ["a", "b", "refused"]
    for row in rows:
        (group,) = cli("report", row["run"], "--by", "channel", "--format", "json").json["groups"]
        for name in ("fidelity", "call_validity"):
            rate = group[name] or dict.fromkeys(("episode_mean", "pooled"), float("nan"))
            expected = pytest.approx([rate["episode_mean"], rate["pooled"]], nan_ok=True)
            assert [row[name], row[f"{name}_pooled"]] == expected


def test_any_run_gets_a_safe_folder_and_typed_tables(cli, db):
    names = ["../up", "A", "a", "é" * 300, "007"]
    for name in names:
        record(db, exchange(None, answering(None, tool_call())), run=name)
    assert "5 turns" in cli("export", "--format", "parquet", "--output", "tables").err
    assert all(re.fullmatch(r"[\w-]{1,80}", path.name, re.ASCII) for path in Path("tables/turns").iterdir())
    turns = pq.read_table("tables/turns")
    assert sorted(turns["run"].to_pylist()) == sorted(names)
    assert str(turns.schema.field("started").type) == "timestamp[us, tz=UTC]"
    assert pq.read_table("tables/calls")["arguments"].to_pylist() == ['{"city":"Paris"}'] * 5
    assert pq.read_table("tables/runs")["lost"].to_pylist() == [0] * 5


@pytest.mark.parametrize("flags", [[], ["--output", "."], ["--output", "new", "--strip-text"]])
def test_parquet_needs_a_new_folder_and_cannot_be_redacted(cli, db, flags):
    record(db, exchange())
    assert cli("export", "--format", "parquet", *flags).status == 2


@pytest.mark.parametrize(
    ("command", "package", "extra"),
    [(["export", "-o", "t.parquet"], "pyarrow", "parquet"), (["mitm"], "mitmproxy", "mitm")],
)
def test_a_missing_extra_gives_a_one_line_error(cli, monkeypatch, command, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, "turntap.export.parquet", raising=False)
    (line,) = cli(*command).err.splitlines()
    assert line.startswith(f"This needs {package}") and line.endswith(f'pip install ".[{extra}]"')
