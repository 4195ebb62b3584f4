"""The endpoints for a run: its episodes, its summary and its search."""

import gzip
from collections import Counter

import pytest

from tests.support import sockets
from tests.support.recordings import record
from tests.support.replies import answering, asking, chunk, encoded, exchange, sse, user
from tests.support.servers import ScriptedUpstream, serving
from tests.support.studies import calls, play, refusal, store_study
from tests.support.turns import recorded
from tests.viewer.client import get_json
from tests.viewer.long_episode import long_episode
from turntap.classify.verdict import Outcome
from turntap.index.open_store import open_store
from turntap.store.store import Store
from turntap.viewer import search
from turntap.viewer.query import QueryParams
from turntap.viewer.runs import EPISODES_PER_PAGE, STRIP_LENGTH
from turntap.viewer.summary import get_summary


@pytest.mark.server
def test_an_episode_lists_each_turn_once_with_its_outcome(long_run):
    [episode] = get_json(long_run, "episodes", run="agent")["episodes"]
    assert (episode["total"], episode["label"]) == (200, "invoices")
    assert {turn["outcome"] for turn in episode["turns"]} == set(Outcome)
    assert [at for at, turn in enumerate(episode["turns"]) if turn["retried"]] == [27, 95, 150]


@pytest.mark.server
def test_episodes_come_in_pages_newest_first(db, start_ui):
    ids = record(db, *(recorded(episode=f"e{n}") for n in range(EPISODES_PER_PAGE + 3)))
    ui = start_ui()
    first = get_json(ui, "episodes", run="source")
    second = get_json(ui, "episodes", run="source", before=first["next"])
    assert [each["id"] for each in first["episodes"] + second["episodes"]] == ids[::-1]
    assert (len(second["episodes"]), second["next"]) == (3, None)


@pytest.mark.server
def test_a_long_episode_is_cut_to_the_part_around_the_turn(db, start_ui):
    ids = record(db, *long_episode(STRIP_LENGTH + 10))
    ui = start_ui()
    assert get_json(ui, "episodes", run="source")["episodes"][0]["earlier"] == 10
    around = get_json(ui, "episode", id=ids[0])
    assert (around["earlier"], around["turns"][0]["id"], len(around["turns"])) == (0, ids[0], STRIP_LENGTH)


@pytest.mark.server
def test_the_summary_agrees_with_the_commands(db, start_ui, cli):
    record(db, *long_episode())
    summary = get_json(start_ui(), "summary", run="source")
    diagnoses = [
        {key: each[key] for key in each if key not in ("steps", "example_arm")}
        for each in summary["diagnoses"]
    ]
    assert diagnoses == cli("diagnose", "source", "--format", "json").json["diagnoses"]
    [group] = cli("report", "source", "--format", "json").json["groups"]
    assert dict(summary["groups"][0]["outcomes"]) == group["outcomes"]
    assert summary["groups"][0]["fidelity"]["low"] == group["fidelity"]["ci_low"]


def test_a_summary_is_cached_until_its_own_run_changes(db):
    def after_recording(run):
        record(db, recorded(), run=run)
        with open_store(db, print) as store:
            return get_summary(store, QueryParams("run=a")), store.browse.version()

    (first, version), (second, next_version), (third, _) = map(after_recording, "aba")
    assert second["groups"] is first["groups"]
    assert next_version != version
    assert (first["turns"], third["turns"]) == (1, 2)


def test_diagnoses_that_would_read_alike_name_an_arm(db, store):
    def example_arms(upstream):
        refused = exchange(asking(), {"error": {"message": "m does not support tools"}}, status=400)
        record(db, refused, upstream=upstream)
        store.catch_up()
        return [each["example_arm"] for each in get_summary(store, QueryParams("run=source"))["diagnoses"]]

    assert example_arms("http://one") == [None]
    assert sorted(example_arms("http://two")) == ["m · one", "m · two"]


def search_all_pages(ui, **params):
    page = get_json(ui, "search", **params)
    return page["turns"] + (search_all_pages(ui, **params | {"before": page["next"]}) if page["next"] else [])


@pytest.mark.server
def test_each_filter_finds_as_many_as_its_menu_says(long_run):
    for name, counts in get_json(long_run, "summary", run="agent")["counts"].items():
        for value, count in counts:
            found = search_all_pages(long_run, run="agent", **{name: value})
            assert len(found) == len({turn["id"] for turn in found}) == count, (name, value)
    both = search_all_pages(long_run, run="agent", tool="read_file", outcome="text_call")
    assert Counter(turn["outcome"] for turn in both) == {"text_call": 3}
    assert not search_all_pages(long_run, run="agent", model="another")


@pytest.mark.server
@pytest.mark.parametrize(
    "chosen",
    [{"tool": "run_tests"}, {"outcome": "text_call", "episode": "invoices"}, {"episode": "another"}],
)
def test_a_count_is_what_its_value_finds_beside_the_other_filters(long_run, chosen):
    everything = get_json(long_run, "summary", run="agent")["counts"]
    counts = get_json(long_run, "summary", run="agent", **chosen)["counts"]
    assert counts != everything
    for name, values in everything.items():
        for value, _ in values:
            found = search_all_pages(long_run, run="agent", **chosen | {name: value})
            assert dict(counts[name]).get(value, 0) == len(found), (name, value)


def test_a_repeated_search_reads_only_the_new_exchanges(db, store, monkeypatch):
    read, read_exchange = [], Store.exchange
    monkeypatch.setattr(Store, "exchange", lambda self, each: read.append(each) or read_exchange(self, each))
    ids = []
    for text in ("Bern", "Basel", "Bern again"):
        ids += record(db, exchange(asking(user(text)), answering("No.")))
        store.catch_up()
        found = search.find_turns(store, QueryParams("run=source&q=bern"))
    assert read == ids
    assert [turn["id"] for turn in found["turns"]] == [ids[2], ids[0]]


def test_an_interval_is_written_as_the_report_writes_it(db, store, cli):
    record(db, *(recorded(episode=f"e{n}") for n in range(900)))
    store.catch_up()
    [group] = get_summary(store, QueryParams("run=source"))["groups"]
    assert group["healthy"]["low"] > 0.995
    assert group["healthy"]["interval"] == "99–100"
    assert "99–100" in cli("report", "source").out


@pytest.mark.server
def test_only_a_turn_is_in_flight_and_only_while_its_recorder_lives(db, start_ui):
    def in_flight():
        get_json(ui, "version")
        return [each["last_message"] for each in get_json(ui, "activity", run="live")["in_flight"]]

    with (
        ScriptedUpstream(lambda _, peer: peer.wait_closed()) as upstream,
        serving(upstream.url, db, "--run", "live") as proxy,
        sockets.connect(proxy.port) as listing,
        sockets.connect(proxy.port) as chat,
    ):
        listing.send(sockets.request(None, "/v1/models", method="GET"))
        chat.send(sockets.request())
        sockets.wait_for(lambda: len(upstream.requests) == 2)
        ui = start_ui()
        assert in_flight() == ["Hello"]
        proxy.kill()
        assert in_flight() == []
    assert get_json(ui, "summary", run="live")["counts"]["outcome"] == [["cancelled", 1]]


@pytest.mark.server
def test_search_finds_text_that_is_escaped_streamed_or_compressed(db, start_ui):
    packed = gzip.compress(encoded(answering("To Zürich.")))
    ids = record(
        db,
        exchange(asking(user("Is Zürich far?")), answering("No.")),
        exchange(asking(user("Where?")), sse(chunk(content="Zür"), chunk("stop", content="ich"))),
        exchange(asking(user("Whither?")), packed, response_headers=[("Content-Encoding", "gzip")]),
        exchange(asking(user("And Bern?")), answering("No.")),
    )
    found = search_all_pages(start_ui(), run="source", q="ZÜRICH")
    assert [turn["id"] for turn in found] == ids[2::-1]
    assert found[-1]["excerpt"] == ["Is ", "Zürich", " far?"]


@pytest.mark.parametrize("limit", ["MAX_TURNS", "MAX_BYTES", "MAX_FOUND"])
def test_a_search_stops_at_each_limit_and_goes_on_from_there(db, monkeypatch, limit):
    ids = record(db, recorded(), recorded())
    monkeypatch.setattr(search, limit, 1)
    with open_store(db, print) as store:
        first = search.find_turns(store, QueryParams("run=source&q=city"))
        second = search.find_turns(store, QueryParams(f"run=source&q=city&before={first['next']}"))
    assert [[turn["id"] for turn in page["turns"]] for page in (first, second)] == [ids[1:], ids[:1]]
    assert second["next"] is None


def test_a_studys_summary_has_task_success_and_keeps_unfinished_plays_out_of_its_rates(db, store):
    store_study(db, play("a", 1, refusal(), ending=None), play("a", 1, calls()), play("b", 1, calls(), 1))
    store.catch_up()
    summary = get_summary(store, QueryParams("run=paper"))
    [group] = summary["groups"]
    assert (group["task_success"]["mean"], group["healthy"]["mean"]) == ("50%", "100%")
    assert (group["endings"], summary["turns"]) == ([["answered", 2]], 3)
    assert "tools_unsupported" in [each["cause"] for each in summary["diagnoses"]]
