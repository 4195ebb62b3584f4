"""Reports by day and by agent, and reports that are printed as they are counted."""

import csv
import io
import json
import time
from datetime import datetime

import pytest

import turntap
from tests.support.recordings import spool
from tests.support.replies import asking, encoded, user
from tests.support.studies import calls, play, store_study
from tests.support.turns import recorded
from turntap.analysis import GroupBy
from turntap.analysis.report import division
from turntap.analysis.report.build import report_runs
from turntap.cli.commands import report as command
from turntap.index.open_store import open_store
from turntap.text import json_text


@pytest.fixture
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield move_to
    monkeypatch.undo()
    time.tzset()


def at(when, outcome="native_call", agent=None, system=None, **fields):
    made = recorded(outcome, **{"episode": when} | fields)
    made.started = datetime.fromisoformat(when).timestamp()
    made.ended, made.request_headers = made.started + 1, [("user-agent", agent)] if agent else []
    if system:
        made.request_body = encoded(asking({"role": "system", "content": system}, user(when)))
    return made


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("UTC0", {"2026-03-28": 2, "2026-03-29": 2}),
        ("NPT-5:45", {"2026-03-28": 1, "2026-03-29": 1, "2026-03-30": 2}),
        (
            "CET-1CEST,M3.5.0,M10.5.0/3",
            {"2026-03-28": 2, "2026-03-29": 1, "2026-03-30": 1},
        ),  # a day of 23 hours
    ],
)
def test_days_are_local(db, zone, name, expected):
    times = ("2026-03-29T22:00Z", "2026-03-28T18:14:59Z", "2026-03-28T18:15Z", "2026-03-29T21:59Z")
    spool(db, map(at, times))
    zone(name)
    assert [(each.day, each.turns) for each in turntap.report(by="day", db=db)] == list(expected.items())


def test_days_are_in_order_within_the_keys_before_them(db):
    spool(db, [at(f"2026-01-0{day}T12:0{n}", model=m) for day in "12" for n, m in enumerate("ba")])
    by_model = [each.name for each in turntap.report(by=["model", "day"], db=db)]
    assert by_model == ["b 2026-01-01", "b 2026-01-02", "a 2026-01-01", "a 2026-01-02"]
    by_day = [each.name for each in turntap.report(by=["day", "model"], db=db)]
    assert by_day == ["2026-01-01 b", "2026-01-01 a", "2026-01-02 b", "2026-01-02 a"]


@pytest.mark.parametrize("key", ["day", "agent"])
def test_each_play_counts_once_even_with_no_turn(db, key):
    store_study(db, play("a", 1, calls(2)), play("b", 1, [], 1))
    [group] = turntap.report(by=key, db=db)
    assert (group.episodes, group.turns, group.task_success) == (2, 2, 0.5)


SENDERS = [
    ("claude-cli/2.1.0 (external, cli)", None, "Claude Code"),
    ("claude-cli/2.2.0 (external, cli)", None, "Claude Code"),
    ("OpenAI/Python 2.8.1", "Act as an expert software developer.\nBe brief.", "aider"),
    ("OpenAI/Python 2.8.1", "You help.", "OpenAI Python SDK"),
    ("AsyncOpenAI/Python 1.0.0", None, "OpenAI Python SDK"),
    ("Anthropic/JS 0.70.0", None, "Anthropic JS SDK"),
    ("ollama-python/0.6.1 (x86_64 linux) Python/3.11", None, "ollama-python"),
    ("curl/8.5.0", None, "curl"),
    ("=(", None, None),
    (None, None, None),
]


def test_agents_are_named_without_their_versions(db):
    spool(db, [at(f"2026-01-01T12:0{n}", agent=a, system=s) for n, (a, s, _) in enumerate(SENDERS)])
    groups = turntap.report(by=["episode", "agent"], db=db)
    assert [each.agent for each in groups] == [name for *_, name in SENDERS]
    episodes = {each.name: each.episodes for each in turntap.report(by="agent", db=db)}
    assert (episodes["Claude Code"], episodes["(unknown agent)"], len(episodes)) == (2, 2, 7)


@pytest.fixture
def week(db):
    outcomes = ("native_call", "no_call", "rejection")
    spool(
        db, [at(f"2026-01-0{1 + n}T12:00", outcomes[n % 3], "curl/8", episode=f"e{n % 5}") for n in range(7)]
    )


@pytest.mark.parametrize("format_", ["table", "markdown", "latex", "json", "jsonl", "csv", "html"])
def test_every_format_names_the_day_and_the_agent(cli, week, format_):
    assert "curl 2026-01-07" in cli("report", "--by", "agent", "--by", "day", "--format", format_).out


def test_csv_has_a_column_for_each(cli, week):
    first, *_ = csv.DictReader(
        io.StringIO(cli("report", "--by", "day", "--by", "agent", "--format", "csv").out)
    )
    assert (first["day"], first["agent"]) == ("2026-01-01", "curl")


def test_streamed_json_is_that_of_the_whole_report_whatever_the_batches(cli, db, week, monkeypatch):
    with open_store(db, pytest.fail) as store:
        whole = json_text(report_runs(store, by=[GroupBy.EPISODE]).record(), indent=True)
    monkeypatch.setattr(division, "_GROUPS_PER_BATCH", 2)
    assert cli("report", "--by", "episode", "--format", "json").out == whole + "\n"
    assert len(json.loads(whole)["groups"]) == 5


@pytest.mark.parametrize("format_", ["table", "markdown", "latex"])
def test_a_long_report_is_printed_whole_with_a_word_of_quicker_formats(cli, week, monkeypatch, format_):
    usual = cli("report", "--by", "episode", "--format", format_)
    monkeypatch.setattr(command, "_MANY_GROUPS", 4)
    long = cli("report", "--by", "episode", "--format", format_)
    assert (long.status, long.out) == (0, usual.out)
    assert "5 groups" in long.err
    assert "jsonl" not in usual.err
