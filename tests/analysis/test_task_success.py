"""A study's rates are over tasks, and every finished play counts in them."""

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, exchange, tool_call
from tests.support.studies import calls, play, refusal, store_study
from turntap.analysis import GroupBy
from turntap.analysis.report.build import report_runs
from turntap.analysis.statistics import rate_interval
from turntap.index.open_store import open_store
from turntap.wire.exchange import Ending

TEXT = "one/m/text"


def report(db, *by):
    with open_store(db, pytest.fail) as store:
        return report_runs(store, (), list(map(GroupBy, by)))


def nonzero(counts):
    return {str(name): count for name, count in counts.items() if count}


def test_repeats_are_averaged_inside_a_task(db):
    store_study(db, *(play("a", n, calls()) for n in (1, 2, 3)), play("b", 1, calls(), status=1))
    [group] = report(db).groups
    rate = group.task_success
    assert (rate.episode_mean, rate.pooled, rate.episodes, rate.turns) == (0.5, 0.75, 2, 4)
    assert (group.episodes, group.healthy.episodes, group.fidelity.episodes) == (4, 2, 2)


def test_more_repeats_of_the_same_tasks_do_not_narrow_an_interval(db):
    store_study(db, *(play(task, n, calls()) for task in "abc" for n in range(1, 6)))
    [group] = report(db).groups
    assert group.task_success.ci_low == group.fidelity.ci_low == rate_interval([1.0] * 3).low


def test_a_long_play_weighs_no_more_than_a_short_one(db):
    store_study(db, play("a", 1, calls(9, "no_such_tool")), play("a", 2, calls(1)), play("b", 1, calls(2)))
    [group] = report(db).groups
    assert (group.fidelity.episode_mean, group.fidelity.pooled) == (0.75, 0.25)


@pytest.mark.parametrize("by", [(), ("model",), ("stack",), ("channel",), ("tool",), ("task",), ("episode",)])
def test_a_play_with_no_turn_counts_once_in_any_grouping(db, by):
    silent = {"status": 1, "ending": "no_request"}
    store_study(db, play("a", 1, calls()), play("a", 2, **silent), play("b", 1, **silent, arm=TEXT))
    result = report(db, *by)
    assert sum(group.task_success.turns for group in result.groups) == 3
    assert sum(group.endings["no_request"] for group in result.groups) == 2
    expected = {("model",): 1, ("stack",): 1, ("episode",): 3}.get(by, 2)
    assert len({group.name for group in result.groups}) == len(result.groups) == expected
    assert {"no_request", "uneven_tasks"} <= {warning.code for warning in result.warnings}


def test_a_group_with_no_turn_has_task_success_and_no_other_rate(db):
    store_study(db, play("a", status=1, ending="no_request"))
    [group] = report(db).groups
    assert (group.task_success.episode_mean, group.healthy, group.fidelity, group.turns) == (0, None, None, 0)


def test_grouping_by_task_joins_the_arms(db):
    arms = {"one/m/native": 1, TEXT: 0}
    store_study(
        db, *(play("a", 1, calls(), status, arm=arm) for arm, status in arms.items()), play("b", 1, calls())
    )
    record(db, exchange(reply=answering(None, tool_call())))
    found = {
        group.name: group.task_success and group.task_success.episode_mean
        for group in report(db, "task").groups
    }
    assert found == {"a": 0.5, "b": 1, "(no task)": None}


def test_a_failed_play_is_counted_by_the_faults_in_its_turns(db):
    hung_up = [exchange(status=None, ending=Ending.CLIENT_LEFT)]
    store_study(
        db,
        play("refused", 1, refusal(), 1, "refused"),
        play("both", 1, calls(1, "no_such_tool") + refusal(), 1, "refused"),
        play("invented", 1, calls(1, "no_such_tool"), 1),
        play("wrong", 1, calls(), 1),
        play("slow", 1, hung_up, None, "timed_out"),
        play("recovered", 1, refusal() + calls(), 0),
    )
    [group] = report(db).groups
    assert nonzero(group.failed_plays) == {"stack": 2, "model": 1, "none_seen": 1, "timed_out": 1}
    assert nonzero(group.endings) == {"answered": 3, "refused": 2, "timed_out": 1}


def test_many_repeats_of_few_tasks_are_said_to_be_few_tasks(db):
    store_study(db, *(play(task, repeat, calls()) for task in "ab" for repeat in range(1, 17)))
    [warning] = report(db).warnings
    assert warning.headline == "With fewer than 30 tasks, intervals are wide."


def test_an_interrupted_play_is_in_no_rate_and_is_said_to_be_missing(db):
    store_study(db, play("a", 1, refusal(), ending=None), play("a", 1, calls()))
    result = report(db)
    assert (result.groups[0].healthy.episode_mean, result.groups[0].turns) == (1, 1)
    assert [each.detail for each in result.warnings if each.code == "unfinished_plays"] == [
        "1 play with 1 turn"
    ]


@pytest.mark.parametrize(
    ("finished", "expected"), [(False, ["1 of 2 plays", "0 of 2 plays"]), (True, ["0 of 2 plays"])]
)
def test_planned_plays_that_are_missing_are_named(db, recorder, finished, expected):
    plan = {
        "tasks": ["a"],
        "repeat": 2,
        "arms": [{"name": "one/m/native"}, {"name": TEXT}],
        "finished": finished,
    }
    with recorder() as writer:
        writer.start_run("paper", "study", plan)
        assert all(map(writer.write_exchange, play("a", 1, calls())))
    assert [each.detail for each in report(db).warnings if each.code == "missing_plays"] == expected


def test_a_whole_study_gets_no_warning_about_its_plays(db):
    store_study(db, *(play(task, 1, calls(), arm=arm) for task in "ab" for arm in ("one/m/native", TEXT)))
    assert {warning.code for warning in report(db).warnings} == {"few_episodes"}


def test_a_recording_has_no_task_success(db):
    record(db, exchange(reply=answering(None, tool_call())))
    fields = report(db).groups[0].record()
    assert [fields[name] for name in ("task_success", "endings", "failed_plays")] == [None] * 3
