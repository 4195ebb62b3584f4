"""A study's results are stored beside its turns, and each turn is found in its play and its task."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, exchange
from tests.support.studies import calls, play, refusal, store_study
from turntap.classify.plays import UnfinishedPlays, task_name
from turntap.index.open_store import open_store
from turntap.store.runs import Selection


def test_a_result_is_read_back_whole_and_is_no_turn(db):
    task = "Plan a day\nin Zürich, for $5"
    store_study(db, play(task, 3, calls(), status=7, ending="capped", output="né\x1b\n"))
    with open_store(db, pytest.fail) as store:
        [result], [turn] = store.task_results(), store.turns()
        assert store.task_results(with_output=False)[0].output == ""
    assert (result.task, result.repeat, result.exit_status, result.ending) == (task, 3, 7, "capped")
    assert (result.output, result.succeeded) == ("né\x1b\n", False)
    assert (turn.arm, turn.repeat, turn.play) == ("one/m/native", 3, result.play)
    assert turn.episode_label == result.episode_label == f"{result.task_name}#3"


def test_tasks_that_begin_alike_have_different_names():
    start = "Find the cheapest flight from Paris to "
    assert task_name(start + "Rome") != task_name(start + "Oslo")
    assert (task_name("fix-bug_2"), task_name("?!")[:5]) == ("fix-bug_2", "task-")


def test_a_harness_that_exits_with_0_on_being_stopped_has_not_succeeded(db):
    store_study(db, play("a", ending="timed_out"), play("b"), play("c", status=None, ending="timed_out"))
    with open_store(db, pytest.fail) as store:
        assert [result.succeeded for result in store.task_results()] == [False, True, False]
    with closing(sqlite3.connect(db)) as sql:
        assert sql.execute("SELECT task, succeeded FROM plays").fetchall() == [("a", 0), ("b", 1), ("c", 0)]


def test_plays_with_one_label_are_separate_episodes_and_never_retries_of_each_other(db):
    store_study(
        db,
        play("a", 1, refusal(), ending=None),
        play("a", 1, calls(2)),
        play("a", 1, calls(2), arm="two/m/native"),
    )
    with open_store(db, pytest.fail) as store:
        turns = list(store.turns())
    assert [len(turn.attempt_outcomes) for turn in turns] == [1] * 5
    assert len({turn.episode for turn in turns}) == len({turn.play for turn in turns}) == 3


def test_the_turns_of_an_unfinished_play_are_in_no_table_unless_asked_for(db):
    store_study(db, play("a", 1, calls(3), ending=None), play("a", 1, calls(2)))
    with open_store(db, pytest.fail) as store:
        with store.table([]) as table:
            assert (len(table), table.unfinished) == (2, [UnfinishedPlays("paper", "one/m/native", 1, 3)])
        with store.table([], keep_unfinished=True) as table:
            assert table.play_numbers.tolist() == [-1, -1, -1, 0, 0]


def test_joining_makes_one_episode_of_each_task_and_leaves_other_runs_apart(db):
    record(db, exchange(reply=answering("Hi")))
    arms = ("one/m/native", "two/m/text")
    store_study(db, *(play(task, n, calls(), arm=arm) for arm in arms for task in "ab" for n in (1, 2)))
    with open_store(db, pytest.fail) as store, store.table([], join_replays=True) as table:
        tasks = [table.plays[number].task if number >= 0 else None for number in table.play_numbers]
        assert len(set(zip(tasks, table["episode"], strict=True))) == len(set(table["episode"])) == 3


def test_an_arm_with_no_turn_can_be_selected(db):
    store_study(db, play("a", 1, calls()), play("a", status=1, ending="no_request", arm="two/m/text"))
    with open_store(db, pytest.fail) as store:
        selection = store.select("paper:text")
        assert selection == Selection("paper", ("two/m/text",))
        assert [result.ending for result in store.task_results([selection])] == ["no_request"]


@pytest.mark.parametrize(
    "spoilt",
    [
        {"play": "x"},
        {"play": {"id": 1, "arm": "a", "task": "t"}},
        {"task_result": []},
        {"task_result": {"exit_status": "0", "ending": "answered"}},
        {"task_result": {"exit_status": False, "ending": "answered"}},
        {"task_result": {"exit_status": 0, "ending": {}}},
    ],
)
def test_a_spoilt_result_is_no_success_and_its_play_is_unfinished(db, spoilt):
    exchanges = play("a", 1, calls())
    exchanges[-1].notes.update(spoilt)
    store_study(db, exchanges)
    with open_store(db, pytest.fail) as store, store.table([]) as table:
        assert (table.plays, len(table), len(table.unfinished)) == ([], 0, 1)
