import sqlite3
from contextlib import closing

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, exchange
from tests.viewer.asking import ask, fetch, turn_ids
from turntap.viewer.answers import QUESTIONS


def test_the_page_comes_with_a_strict_policy(long_run):
    policy = fetch(long_run, "/").header("content-security-policy")
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert fetch(long_run, "/views/run.js").header("content-type").startswith("text/javascript")


def test_it_serves_only_its_files_to_local_hosts_and_only_reads(long_run):
    assert fetch(long_run, "/../server.py").status == 404
    assert fetch(long_run, "/api/runs", "DELETE").status == 405
    assert [fetch(long_run, path, host="example.com").status for path in ("/", "/api/runs")] == [403, 403]


def test_every_question_needs_the_token(db, start_ui):
    record(db, exchange(reply=answering("Hi")))
    ui = start_ui("--token", "sesame")
    assert {fetch(ui, f"/api/{name}").status for name in QUESTIONS} == {401}
    assert fetch(ui, "/api/runs", headers=["X-Turntap-Token: sesame"]).status == 200
    assert "sesame" not in ui.output


def test_it_does_not_start_without_a_database(cli):
    result = cli("ui", "--port", 0)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "There is no database" in result.err


@pytest.mark.parametrize(
    ("name", "params", "words"),
    [
        ("episodes", {}, "has no `run`"),
        ("summary", {"run": "absent"}, "no run named absent"),
        ("episodes", {"run": "agent", "before": "9" * 30}, "whole number"),
        ("raw", {"attempt": -1}, "whole number"),
        ("raw", {"attempt": 2}, "has 1 attempt"),
        ("body", {"part": "sent"}, "request, response"),
        ("turn", {"id": "zz"}, "no turn zz"),
    ],
)
def test_a_bad_address_gets_one_line(long_run, name, params, words):
    assert words in ask(long_run, name, 400, **{"id": turn_ids(long_run)[0]} | params)["error"]["message"]


def test_it_changes_nothing_and_reads_while_another_program_writes(db, start_ui):
    [turn] = record(db, exchange(reply=answering("Hi")), upstream="ollama")
    ui = start_ui()

    def ask_everything():
        query = f"run=source&id={turn}&part=request"
        assert {fetch(ui, f"/api/{name}?{query}").status for name in QUESTIONS} == {200}

    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        before = list(other.iterdump())
        ask_everything()
        assert list(other.iterdump()) == before
        other.execute("BEGIN IMMEDIATE")
        ask_everything()
