"""Comparing the arms of a study, or two studies, task by task."""

import pytest

from tests.support.studies import calls, play, refusal, store_study

TASKS = [f"task{number}" for number in range(8)]


def comparisons(cli, a, b):
    return cli("compare", a, b, "--format", "json").json["comparisons"]


def values(change, *fields):
    return tuple(change[field] for field in fields)


def warnings(comparison):
    return {each["code"]: (each["subject"], each["detail"]) for each in comparison["warnings"]}


def test_tasks_that_fail_with_healthy_turns_are_a_worse_task_success(cli, db):
    good = [play(task, repeat, calls()) for task in TASKS for repeat in (1, 2)]
    bad = [play(task, repeat, calls(), 1, run="later") for task in reversed(TASKS) for repeat in (1, 2)]
    store_study(db, *good, *bad)
    [found] = comparisons(cli, "paper", "later")
    assert values(found, "pairing", "paired_tasks", "paired_turns", "score") == ("same_task", 8, 0, None)
    assert values(found["task_success"], "change", "episodes", "broken", "verdict") == (-1, 8, 8, "worse")
    assert found["healthy"]["change"] == 0
    for form in ("table", "md"):
        out = cli("compare", "paper", "later", "--format", form).out
        for words in ("Paired by task: 8 tasks", "task success", "-100.0", "Means over tasks"):
            assert words in out


def test_pairing_sees_a_swap_that_leaves_the_mean_as_it_was(cli, db):
    first = [play(task, 1, calls(), number % 2) for number, task in enumerate(TASKS)]
    second = [play(task, 1, calls(), 1 - number % 2, arm="two/m/native") for number, task in enumerate(TASKS)]
    store_study(db, *first, *second)
    [found] = comparisons(cli, "paper:one", "paper:two")
    assert values(found["task_success"], "change", "fixed", "broken", "verdict") == (0, 4, 4, "unclear")


@pytest.mark.parametrize("other_tasks", ["ab", "cd"], ids=["paired", "as groups"])
def test_plays_weigh_the_same_within_a_task_and_tasks_within_a_rate(cli, db, other_tasks):
    long_and_bad = play("a", 1, calls(9, name="nonesuch"), 1)
    others = [play(task, 1, calls(), arm="two/m/native") for task in other_tasks]
    store_study(db, long_and_bad, *(play("a", n, calls()) for n in (2, 3, 4)), play("b", 1, calls()), *others)
    [found] = comparisons(cli, "paper:one", "paper:two")
    for rate in ("task_success", "healthy", "fidelity"):
        assert values(found[rate], "a", "episodes") == ((3 / 4 + 1) / 2, 2)


def test_a_refused_play_fails_its_task_and_is_not_the_models_zero(cli, db):
    refused = [play(task, 1, refusal(), 1, "refused") for task in TASKS]
    store_study(db, *refused, *(play(task, 1, calls(), arm="one/m/text") for task in TASKS))
    [found] = comparisons(cli, "paper:native", "paper:text")
    assert (found["task_success"]["change"], found["healthy"]["change"], found["fidelity"]) == (1, 1, None)


def test_an_arm_whose_harness_never_sent_a_request_is_compared_and_warned_of(cli, db):
    store_study(db, play("a", 1, calls()), play("a", 1, (), 1, "no_request", arm="two/m/native"))
    [found] = comparisons(cli, "paper:one", "paper:two")
    assert (found["task_success"]["change"], found["healthy"], found["differences"].get("seed")) == (
        -1,
        None,
        None,
    )
    assert warnings(found)["no_request"] == ("B", "1 of 1 play")
    assert cli("compare", "paper:one", "paper:two").status == 0


def test_an_interrupted_play_and_a_task_of_one_side_are_left_out_and_named(cli, db):
    second = [
        play("a", 1, calls(), arm="two/m/native"),
        play("b", 1, refusal(), ending=None, arm="two/m/native"),
    ]
    store_study(db, play("a", 1, calls()), play("b", 1, calls(), 1), *second)
    [found] = comparisons(cli, "paper:one", "paper:two")
    assert values(found["task_success"], "a", "change") == (1, 0)
    assert found["healthy"]["b"] == 1
    assert warnings(found)["one_sided"] == ("A", "1 task: b")
    assert warnings(found)["unfinished_plays"] == ("B", "1 play")


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("native", "text", [("one/m/native", "one/m/text"), ("two/n/native", "two/n/text")]),
        ("one", "two", [("one/m/native", "two/n/native"), ("one/m/text", "two/n/text")]),
    ],
)
def test_two_slices_of_a_matrix_pair_arm_by_arm(cli, db, a, b, expected):
    arms = [f"{place}/{channel}" for place in ("one/m", "two/n") for channel in ("native", "text")]
    store_study(db, *(play("a", 1, calls(), arm=arm) for arm in arms))
    found = comparisons(cli, f"paper:{a}", f"paper:{b}")
    assert [(each["a"]["name"][6:], each["b"]["name"][6:]) for each in found] == expected
    out = cli("compare", f"paper:{a}", f"paper:{b}").out
    assert "Change, A to B task success healthy" in " ".join(out.split())
    assert max(map(len, out.splitlines())) <= 80
    assert "baseline" in cli("compare", "paper:one", "paper:text").err  # they share an arm


def test_a_provider_without_a_suite_is_refused(cli, db, tmp_path):
    (tmp_path / "tools.py").write_text(
        "class Tools:\n    tools = [{'name': 'f', 'parameters': {}}]\n    def simulate(self, call): ..."
    )
    store_study(db, play("a", 1, calls()), play("a", 1, calls(), run="later"))
    result = cli("compare", "paper", "later", "--provider", "tools.py:Tools")
    assert (result.status, "neither side is a run of `bench`" in result.err) == (2, True)
