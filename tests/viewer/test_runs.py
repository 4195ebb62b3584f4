import gzip
from collections import Counter

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, asking, chunk, encoded, exchange, sse, user
from tests.support.turns import recorded
from tests.viewer.asking import ask
from tests.viewer.long_episode import long_episode
from turntap.classify.verdict import Outcome
from turntap.index.open_store import open_store
from turntap.viewer import search
from turntap.viewer.query import Query
from turntap.viewer.runs import EPISODES_PER_PAGE, STRIP_LENGTH
from turntap.viewer.summary import Summaries


def test_a_strip_holds_each_turn_once_with_its_outcome(long_run):
    [episode] = ask(long_run, "episodes", run="agent")["episodes"]
    assert (episode["total"], episode["label"]) == (200, "invoices")
    assert {turn["outcome"] for turn in episode["turns"]} == set(Outcome)
    assert [at for at, turn in enumerate(episode["turns"]) if turn["retried"]] == [27, 95, 150]


def test_episodes_come_in_pages_newest_first(db, start_ui):
    ids = record(db, *(recorded(episode=f"e{n}") for n in range(EPISODES_PER_PAGE + 3)))
    ui = start_ui()
    first = ask(ui, "episodes", run="source")
    second = ask(ui, "episodes", run="source", before=first["next"])
    assert [each["id"] for each in first["episodes"] + second["episodes"]] == ids[::-1]
    assert (len(second["episodes"]), second["next"]) == (3, None)


def test_a_longer_episode_is_shown_around_the_turn(db, start_ui):
    ids = record(db, *long_episode(STRIP_LENGTH + 10))
    ui = start_ui()
    assert ask(ui, "episodes", run="source")["episodes"][0]["earlier"] == 10
    around = ask(ui, "episode", id=ids[0])
    assert (around["earlier"], around["turns"][0]["id"], len(around["turns"])) == (0, ids[0], STRIP_LENGTH)


def test_the_summary_agrees_with_the_commands(db, start_ui, cli):
    record(db, *long_episode())
    summary = ask(start_ui(), "summary", run="source")
    diagnoses = [{key: each[key] for key in each if key != "steps"} for each in summary["diagnoses"]]
    assert diagnoses == cli("diagnose", "source", "--format", "json").json["diagnoses"]
    [group] = cli("report", "source", "--format", "json").json["groups"]
    assert dict(summary["groups"][0]["outcomes"]) == group["outcomes"]
    assert summary["groups"][0]["fidelity"]["low"] == group["fidelity"]["ci_low"]


def test_a_summary_is_kept_until_its_own_run_changes(db):
    summaries = Summaries()

    def after_recording(run):
        record(db, recorded(), run=run)
        with open_store(db, print) as store:
            return summaries.of_run(store, Query("run=a")), store.browse.version()

    (first, version), (second, next_version), (third, _) = map(after_recording, "aba")
    assert second is first
    assert next_version != version
    assert (first["turns"], third["turns"]) == (1, 2)


def everything_found(ui, **params):
    page = ask(ui, "search", **params)
    return page["turns"] + (everything_found(ui, **params | {"before": page["next"]}) if page["next"] else [])


def test_each_filter_finds_as_many_as_its_menu_says(long_run):
    for name, counts in ask(long_run, "summary", run="agent")["counts"].items():
        for value, count in counts:
            found = everything_found(long_run, run="agent", **{name: value})
            assert len(found) == len({turn["id"] for turn in found}) == count, (name, value)
    both = everything_found(long_run, run="agent", tool="read_file", outcome="text_call")
    assert Counter(turn["outcome"] for turn in both) == {"text_call": 3}
    assert not everything_found(long_run, run="agent", model="another")


def test_text_is_found_however_the_bytes_hide_it(db, start_ui):
    packed = gzip.compress(encoded(answering("To Zürich.")))
    ids = record(
        db,
        exchange(asking(user("Is Zürich far?")), answering("No.")),
        exchange(asking(user("Where?")), sse(chunk(content="Zür"), chunk("stop", content="ich"))),
        exchange(asking(user("Whither?")), packed, response_headers=[("Content-Encoding", "gzip")]),
        exchange(asking(user("And Bern?")), answering("No.")),
    )
    found = everything_found(start_ui(), run="source", q="ZÜRICH")
    assert [turn["id"] for turn in found] == ids[2::-1]
    assert found[-1]["excerpt"] == ["Is ", "Zürich", " far?"]


@pytest.mark.parametrize("limit", ["MOST_TURNS", "MOST_BYTES", "MOST_FOUND"])
def test_a_search_stops_at_each_limit_and_goes_on_from_there(db, monkeypatch, limit):
    ids = record(db, recorded(), recorded())
    monkeypatch.setattr(search, limit, 1)
    with open_store(db, print) as store:
        first = search.find_turns(store, Query("run=source&q=city"))
        second = search.find_turns(store, Query(f"run=source&q=city&before={first['next']}"))
    assert [[turn["id"] for turn in page["turns"]] for page in (first, second)] == [ids[1:], ids[:1]]
    assert second["next"] is None
