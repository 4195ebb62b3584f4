"""`--since`, `--until`, `--episode` and `--last` mean the same to every command, and to the Python API."""

import json
import re
import shlex
import time
from datetime import UTC, date, datetime, timedelta

import pytest

import turntap
from tests.support.captures import by_route
from tests.support.days import DAY, NOON, agent_episode, at, store_days
from tests.support.recordings import record, spool
from tests.support.replies import answering, asking, encoded, exchange, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from tests.support.studies import calls, play, refusal, store_study
from tests.support.travel import contents
from tests.support.turns import recorded
from turntap.analysis.diagnosis.build import diagnose_runs
from turntap.errors import InputError
from turntap.store.recorder import Recorder
from turntap.store.scope import Scope
from turntap.times import format_time

EMPTY = ("--since", "2030-01-01")


@pytest.fixture
def days(db):
    return store_days(db)


def ids(turns):
    return [turn["id"] for turn in turns]


def flat(text):
    return " ".join(text.split())


def test_a_window_has_its_start_and_not_its_end(days, turns):
    window = ("--since", format_time(NOON + 2 * DAY), "--until", format_time(NOON + 2 * DAY + 4))
    assert ids(turns(*window)) == days.agent[:2]


def test_a_date_is_a_whole_local_day(days, turns):
    assert ids(turns("--since", "2026-03-02", "--until", "2026-03-02")) == days.healthy
    assert ids(turns("--until", "2026-03-01")) == days.refused


def test_an_age_counts_back_from_now(db, turns):
    now = datetime.now(UTC).timestamp()
    old, new = record(db, *at(now - 3 * 3600, recorded(episode="a")), *at(now - 60, recorded(episode="b")))
    assert (ids(turns("--since", "2h")), ids(turns("--until", "2h"))) == ([new], [old])


@pytest.mark.parametrize("command", ["turns", "report", "diagnose", "export", "ui"])
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--since", "last tuesday"), "2026-03-14T09:30"),
        (("--until", ""), "2026-03-14T09:30"),
        (("--since", "1h", "--until", "2h"), "Give the earlier time first"),
        (("--episode", " "), "--episode is blank"),
    ],
)
def test_bad_values_are_refused_before_the_database_is_opened(cli, command, flags, words):
    result = cli(command, *flags)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


def test_the_newest_episode_comes_with_its_side_calls_and_is_none_of_them(days, turns):
    assert turntap.diagnose(episode=days.agent[0][:8].upper()).turns == 5
    assert [turn["purpose"] for turn in turns("--last")] == ["main", "subagent", "subagent", "main", "title"]
    assert ids(turns("--last")) == days.agent
    assert ids(turns("--episode", days.agent[1])) == days.agent[1:3]


def test_last_chooses_within_the_run_the_window_and_the_label_and_before_the_filters(days, turns):
    assert ids(turns("old", "--last")) == days.refused
    assert ids(turns("--last", "--until", "2026-03-02")) == days.healthy
    assert ids(turns("--last", "--episode", "refused")) == days.refused
    assert turns("--last", "--outcome", "rejection") == []


def test_a_side_run_is_selected_only_by_name(days, db, turns):
    probe = at(NOON + 3 * DAY, recorded(run="probed"))
    spool(db, probe, probed="probe")
    assert ids(turns("--last")) == days.agent
    assert ids(turns("probed", "--last")) == [probe[0].id]


def test_a_diagnosis_covers_only_the_selection_and_says_so(days, cli):
    assert cli("diagnose", "--until", "2026-03-01", "--format", "json").json["diagnoses"][0]["turns"] == 2
    shown = flat(cli("diagnose", "--episode", "healthy").out)
    assert "Found nothing wrong in 3 selected turns." in shown
    assert "Selected 3 turns in 1 episode, by --episode healthy." in shown


def test_an_episode_that_the_window_cuts_is_told(days, cli):
    assert "leaves out part of 1 episode" in flat(
        cli("diagnose", "--since", format_time(NOON + 2 * DAY + 6)).out
    )
    assert "leaves out" not in flat(cli("diagnose", "--since", "2026-03-03").out)


@pytest.mark.parametrize("format_", ["table", "md", "json", "jsonl", "csv"])
@pytest.mark.parametrize("command", ["turns", "report", "diagnose"])
def test_every_output_says_what_is_selected_and_never_that_nothing_is_fine(days, cli, command, format_):
    some, none = (cli(command, *flags, "--format", format_) for flags in (["--last"], EMPTY))
    assert (some.status, none.status) == (0, 0)
    assert "Selected 5 turns in 3 episodes" in flat(some.out + some.err)
    shown = flat(none.out + none.err)
    assert "No turn is selected" in shown
    assert not re.search("nothing wrong|recording is empty", shown)


@pytest.mark.parametrize("format_", ["html", "latex"])
def test_so_do_a_page_and_latex(days, cli, format_):
    assert "only the selected turns" in cli("report", "--last", "--format", format_).out


def test_a_name_that_no_episode_has_is_told_beside_one_that_matches(days, cli):
    assert (
        "No episode has that label or id: typo"
        in cli("turns", "--episode", "typo", "--episode", "healthy").err
    )


def test_a_report_leaves_out_the_runs_with_nothing_in_the_window(days, cli):
    found = cli("report", "--until", "2026-03-01", "--format", "json").json
    assert [(group["run"], group["turns"]) for group in found["groups"]] == [("old", 2)]
    assert found["selection"]["turns"] == 2


def test_a_command_in_a_fix_keeps_to_the_selection(db, cli, turns):
    swallowed = (exchange(asking(user(f"Weather in {n}?")), answering("", tokens=(200, 30))) for n in "ab")
    _, last = record(db, *swallowed)
    [found] = cli("diagnose", "source", "--last", "--format", "json").json["diagnoses"]
    [command] = re.findall("`turntap diagnose (.*?) --verify`", found["fix"])
    record(db, recorded())
    assert ids(turns(*shlex.split(command))) == [last]


@pytest.mark.server
def test_verify_sends_only_selected_turns(db, cli):
    with ScriptedUpstream(
        by_route({"/v1/chat/completions": lambda _: response(encoded(answering("Sunny")))})
    ) as upstream:
        asked = [
            exchange(asking(user(f"Weather in {city}?")), {"error": "m does not support tools"}, status=400)
            for city in ("Oslo", "Bern")
        ]
        record(db, *asked, upstream=upstream.url)
        shown = cli("diagnose", "--last", "--verify", "--no-identify").out
    sent = b"".join(request.body for request in upstream.requests)
    assert (b"Bern" in sent, b"Oslo" in sent) == (True, False)
    assert "for the selection's 1 turn" in flat(shown)


@pytest.mark.parametrize("suffix", ["jsonl", "har"])
def test_an_export_has_whole_episodes_and_imports_to_the_same_verdicts(days, db, cli, tmp_path, suffix):
    only_the_subagent = (
        "--since",
        format_time(NOON + 2 * DAY + 4),
        "--until",
        format_time(NOON + 2 * DAY + 5),
    )
    assert "holds each episode whole" in cli("export", *only_the_subagent, "-o", f"part.{suffix}").err
    assert cli("import", f"part.{suffix}", "--db", "copy.db").status == 0
    copy, original = contents(tmp_path / "copy.db"), contents(db)
    assert copy["turns"] == {each: original["turns"][each] for each in days.agent}
    assert [run.name for run in copy["runs"]] == ["new"]


def test_an_export_has_a_turns_retries_and_the_windows_other_exchanges(db, cli):
    listings = [exchange(b"", {"data": []}, path="/v1/models", method="GET") for _ in range(2)]
    attempts = [exchange(reply={"error": "busy"}, status=503), exchange(reply=answering("Hello"))]
    _, *wanted = record(db, *at(NOON, listings[0], listings[1], *attempts))

    def exported(*flags):
        return [line["exchange"]["id"] for line in cli("export", *flags).lines if "exchange" in line]

    assert exported("--since", format_time(NOON + 2), "--until", format_time(NOON + 5)) == wanted
    assert exported("--last") == wanted[1:]
    assert cli("export", *EMPTY).lines == [{"turntap": 1}, {"end": True}]


def test_parquet_has_exactly_the_selected_turns(days, cli, tmp_path):
    import pyarrow.parquet

    assert (
        "Selected 2 turns"
        in cli("export", "--since", format_time(NOON + 2 * DAY + 6), "--format", "parquet", "-o", "out").err
    )
    assert pyarrow.parquet.read_table(tmp_path / "out" / "turns")["id"].to_pylist() == days.agent[3:]


def test_a_studys_plays_follow_their_turns(db, cli):
    first, second = play("a", 1, refusal(), status=1), play("b", 1, calls(2))
    idle = play("c", 1, status=1, ending="no_request")
    store_study(db, first, second, idle)
    late = ("--since", format_time(second[1].started))
    [group] = cli("report", *late, "--format", "json").json["groups"]
    assert (group["turns"], sum(group["endings"].values()), group["task_success"]["pooled"]) == (1, 2, 0.5)
    assert [line["exchange"]["id"] for line in cli("export", *late).lines if "exchange" in line] == [
        each.id for each in (*second, *idle)
    ]
    assert "tasks" not in cli("diagnose", "--episode", "b", "--format", "json").json


def test_turns_filters_by_model_and_by_phrase(db, cli, turns):
    escaped = exchange(json.dumps(asking(user("Wetter in Zürich?"), model="big")).encode(), answering("Gut"))
    big, small = record(db, escaped, exchange(asking(user("Hi"), model="small"), answering("A (.*) reply")))
    assert ids(turns("--model", "big")) == ids(turns("--search", "ZÜRICH")) == [big]
    assert ids(turns("--search", "(.*)")) == [small]
    assert "No turn matches" in cli("turns", "--model", "big", "--search", "(.*)").err
    assert [turn.id for turn in turntap.turns(model="big", search="zürich")] == [big]
    assert "before the filters" in cli("turns", "--since", "2001-01-01", "--model", "big").err
    assert "before the filters" not in cli("turns", "--since", "2001-01-01").err


@pytest.mark.parametrize(
    "since", ["2026-03-03", date(2026, 3, 3), datetime.fromtimestamp(NOON + 2 * DAY, UTC), NOON + 2 * DAY]
)
def test_python_takes_its_own_times_too(days, since):
    assert [turn.id for turn in turntap.turns(since=since)] == days.agent
    assert (
        sum(group.turns for group in turntap.report(since=since)) == turntap.diagnose(since=since).turns == 5
    )


def test_python_never_calls_an_empty_selection_healthy(days, caplog):
    assert turntap.diagnose(episode="healthy").nothing_wrong
    assert not turntap.diagnose(since=timedelta(seconds=1), last=True).nothing_wrong
    assert turntap.report(episode="typo") == []
    assert "No turn is selected" in caplog.text
    with pytest.raises(InputError, match=r"^since is 'soon'"):
        turntap.report(since="soon")


def test_the_work_for_a_window_does_not_grow_with_the_rest_of_the_run(db, store):
    def count_steps():
        store.catch_up()
        steps = []
        store._db.set_progress_handler(lambda: steps.append(1), 1)
        for scope in (Scope(since=NOON), Scope(last=True)):
            selections = store.select_all(None, scope)
            with store.table(selections) as table:
                assert len(table) == len(list(store.turns(selections))) == 5
            assert len(list(store.records(selections))) == 6
        store._db.set_progress_handler(None, 0)
        return len(steps)

    record(db, *at(NOON, *agent_episode()), *at(NOON - DAY, recorded()))
    alone = count_steps()
    record(db, *at(NOON - 2 * DAY, *(recorded(episode=f"e{n}") for n in range(300))))
    assert count_steps() < alone + 100


def test_turns_and_replay_take_only_the_named_episode_as_they_first_did(days, cli, turns):
    episodes = {turn["episode"] for turn in turns()}
    assert sorted(each for episode in episodes for each in ids(turns("--episode", episode))) == sorted(
        ids(turns())
    )
    main, subagent, _, last, title = days.agent
    assert [turn.id for turn in turntap.turns(episode=main)] == [main, last]
    told = flat(cli("turns", "--episode", main).err)
    assert f"--episode {subagent[:10]} --episode {title[:10]}" in told
    planned = cli("replay", "new", "--episode", main, "--to", "http://127.0.0.1:9", "--dry-run")
    assert "2 turns" in flat(planned.out + planned.err)


def test_attempts_that_failed_in_the_window_are_told_though_their_turn_began_before_it(db, cli):
    attempts = at(NOON, *(exchange(reply={"error": "down"}, status=503) for _ in range(3)))
    failed, *_ = record(db, *attempts, *at(NOON + 60, recorded(episode="healthy")))
    since = format_time(NOON + 2)
    shown = flat(cli("diagnose", "--since", since).out)
    assert "2 attempts failed in the window" in shown
    assert "nothing wrong" not in shown
    assert not turntap.diagnose(since=since).nothing_wrong
    [earlier] = re.findall(r"--since (\S+) selects", shown)
    assert turntap.diagnose(since=earlier).diagnoses[0].examples == (failed,)
    assert turntap.diagnose(since=NOON + 6).nothing_wrong
    assert turntap.diagnose(since=since, episode="healthy").nothing_wrong


def test_a_long_wait_that_fails_in_the_window_is_told_and_one_that_is_answered_is_not(db):
    slow, timed_out = recorded(episode="slow"), exchange(reply={"error": "timeout"}, status=504)
    slow.started, slow.ended, timed_out.started, timed_out.ended = NOON, NOON + 900, NOON + 1, NOON + 600
    record(db, timed_out, slow, *at(NOON + 1000, recorded(episode="healthy")))
    assert [turntap.diagnose(since=NOON + late).nothing_wrong for late in (500, 700)] == [False, True]


def lose_an_exchange(db, run):
    with Recorder(db, lambda _: None) as recorder:
        recorder._count_loss(run)


@pytest.mark.parametrize("scope", [{"since": "1h"}, {"last": True}])
def test_a_late_loss_in_a_run_with_no_selected_turn_is_told(db, scope):
    record(db, *at(NOON, recorded()), run="old")
    record(db, *at(time.time() - 60, recorded()), run="new")
    assert turntap.diagnose(**scope).nothing_wrong
    lose_an_exchange(db, "old")
    found = turntap.diagnose(**scope)
    assert (found.nothing_wrong, found.turns) == (False, 1)
    record(db, *at(time.time() + 5, recorded()), run="newer")
    assert turntap.diagnose(last=True).nothing_wrong
    assert turntap.diagnose(since=time.time() + 2).nothing_wrong


def test_a_loss_that_a_full_disk_keeps_out_of_the_database_is_told(days, db, store):
    store.catch_up()
    lose_an_exchange(db, "unstored")
    store._is_behind = True
    assert diagnose_runs(store, store.select_all(None, Scope(last=True))).missing == 1


def test_last_tells_of_a_newer_exchange_that_has_no_verdict(days, db, store):
    [unread] = record(db, *at(NOON + 3 * DAY, recorded()), run="newest")
    store.catch_up()
    [(seq,)] = store._db.execute("SELECT seq FROM exchanges WHERE id = ?", (unread,))
    for table in ("links", "verdicts"):
        store._db.execute(f"DELETE FROM {table} WHERE seq = ?", (seq,))
    store._db.execute("INSERT INTO unclassified VALUES (?, 'A bug.')", (seq,))
    for scope, missing in ((Scope(last=True), 1), (Scope(until=NOON + 3 * DAY, last=True), 0)):
        assert diagnose_runs(store, store.select_all(None, scope)).missing == missing
