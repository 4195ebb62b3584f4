"""A study's results survive every way of moving a run, and redaction hides its tasks and output."""

import pytest

from tests.support.studies import calls, play, refusal
from turntap.index.open_store import open_store

TASKS = ["Pay invoice ACME-4711 today", "Pay invoice ACME-4712 today", "ACME-9", "plain"]


@pytest.fixture(autouse=True)
def _study(recorder):
    plays = [
        play(task, n, calls(), int(task == TASKS[0]), output="paid ACME-4711\n")
        for task in TASKS
        for n in (1, 2)
    ]
    plays.append(play("plain", 1, refusal(), 1, "refused", arm="two/m/text"))
    plays.append(play("plain", 1, (), 1, "no_request", arm="two/m/raw"))
    plays.append(play(TASKS[0], 3, calls(), ending=None))
    with recorder() as writer:
        writer.start_run("paper", "study", {"tasks": TASKS, "command": ["agent", "--key", "ACME-1"]})
        assert all(writer.write_exchange(each) for one in plays for each in one)


def results(db):
    with open_store(db, pytest.fail) as store:
        return store.task_results()


def figures(cli, *words):
    names = ("task_success", "endings", "failed_plays", "healthy", "episodes", "turns")
    return [
        [group[name] for name in names] for group in cli("report", *words, "--format", "json").json["groups"]
    ]


@pytest.mark.parametrize("format_", ["jsonl", "har"])
def test_an_export_keeps_every_result(cli, db, tmp_path, format_):
    assert cli("export", "--format", format_, "--output", f"out.{format_}").status == 0
    assert cli("import", f"out.{format_}", "--db", "copy.db").status == 0
    assert results(tmp_path / "copy.db") == results(db)
    assert figures(cli, "--db", "copy.db") == figures(cli)


def test_an_export_of_one_arm_holds_only_that_arms_results(cli, tmp_path):
    cli("export", "paper:two", "--output", "out.jsonl")
    cli("import", "out.jsonl", "--db", "copy.db")
    assert [each.arm for each in results(tmp_path / "copy.db")] == ["two/m/text", "two/m/raw"]


def test_merging_twice_adds_each_result_once(cli, db, tmp_path):
    before = results(db)
    assert [cli("merge", db, "--db", "all.db").status for _ in range(2)] == [0, 0]
    assert results(tmp_path / "all.db") == before


@pytest.mark.parametrize("flags", [("--redact", r"ACME-\d+"), ("--strip-text",)])
def test_redaction_hides_tasks_and_output_and_changes_no_rate(cli, tmp_path, flags):
    assert cli("export", *flags, "--output", "out.jsonl").status == 0
    text = (tmp_path / "out.jsonl").read_text().lower()
    assert "acme" not in text
    assert ("invoice" in text, "paid" in text, "plain#1" in text) == ("--redact" in flags,) * 3
    cli("import", "out.jsonl", "--db", "copy.db")
    for by in ((), ("--by", "task")):
        assert figures(cli, *by, "--db", "copy.db") == figures(cli, *by)
    labels = {turn["episode_label"] for turn in cli("turns", "--db", "copy.db", "--format", "jsonl").lines}
    assert (
        len(labels - {each.episode_label for each in results(tmp_path / "copy.db")}) == 1
    )  # the unfinished play


def test_parquet_has_a_table_of_plays_that_joins_with_the_turns(cli, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    assert cli("export", "--format", "parquet", "--output", "out").status == 0
    plays, turns = (parquet.read_table(tmp_path / "out" / name).to_pylist() for name in ("plays", "turns"))
    assert [each["succeeded"] for each in plays] == [False] * 2 + [True] * 6 + [False] * 2
    assert (plays[0]["task"], plays[0]["output"]) == (TASKS[0], "paid ACME-4711\n")
    assert (turns[0]["play"], turns[0]["episode_label"]) == (plays[0]["play"], plays[0]["episode_label"])
