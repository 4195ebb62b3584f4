"""`turntap plays` lists a study's plays, and prints their output safely."""

import pytest

from tests.support.recordings import record
from tests.support.replies import exchange
from tests.support.studies import calls, play, store_study

LONG_TASK = "Book a room, in Rome"


@pytest.fixture
def study(db):
    store_study(
        db,
        play("sum", 1, calls(), output="4\r\n"),
        play("sum", 2, calls(), 3, output="=5\x1b[2J\nwrong\n"),
        play(LONG_TASK, 1, (), None, "timed_out", arm="one/m/text"),
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((), [0, 3, None]),
        (("paper:text",), [None]),
        (("--failed",), [3, None]),
        (("--episode", "sum"), [0, 3]),
        (("--episode", "sum", "--failed"), [3]),
        (("--episode", "sum#1", "--episode", LONG_TASK), [0, None]),
    ],
)
def test_plays_are_chosen_by_arm_task_label_and_failure(cli, study, words, expected):
    assert [each["exit_status"] for each in cli("plays", *words, "--format", "jsonl").lines] == expected


def test_a_play_is_found_by_its_episodes_id(cli, study, turns):
    [found] = cli("plays", "--episode", turns()[1]["episode"][:10], "--format", "json").json["plays"]
    assert (found["episode_label"], found["output"]) == ("sum#2", None)


@pytest.mark.parametrize("format_", ["table", "markdown", "csv", "json"])
def test_output_is_printed_only_in_full_and_cannot_control_the_terminal(cli, study, format_):
    assert "wrong" not in cli("plays", "--format", format_).out
    shown = cli("plays", "--full", "--format", format_).out
    assert "wrong" in shown
    assert "\x1b" not in shown


def test_no_match_and_no_study_are_told_apart(cli, db, study):
    record(db, exchange())
    assert "No play matches" in cli("plays", "--episode", "nope").err
    assert "no finished play" in cli("plays", "source").err
