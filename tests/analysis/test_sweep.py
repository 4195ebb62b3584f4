from dataclasses import astuple

import pytest

from turntap.analysis.sweep.limit import find_limit
from turntap.analysis.sweep.steps import SweepRequest, build_steps


def trials(size, right, cases=20, failure=None, tokens=None, draw=1):
    """The cases that are not right have `failure`, or else call a wrong tool."""
    return [
        SweepRequest(
            size, f"c{n}", draw, None if n < right else failure, True, n < right, n, tokens or size * 100
        )
        for n in range(cases)
    ]


def limit(*steps):
    return astuple(find_limit(build_steps([trial for step in steps for trial in step]), 0.75))


def test_a_cliff_lies_somewhere_between_two_steps():
    assert limit(trials(10, 20), trials(20, 20), trials(40, 0)) == (20, 20, 39, "model", 40)


def test_a_slope_widens_the_interval():
    steps = (trials(size, right) for size, right in zip(range(5, 26, 5), (20, 17, 16, 13, 5), strict=True))
    assert limit(*steps) == (15, 5, 24, "model", 20)


def test_one_unlucky_step_does_not_end_the_curve():
    assert limit(trials(5, 20), trials(10, 14), trials(15, 20))[0] == 15


def test_few_cases_show_nothing_however_often_they_are_repeated():
    assert limit(*(trials(5, 4, cases=4, draw=draw) for draw in range(50))) == (5, 0, None, None, None)


@pytest.mark.parametrize(
    ("failure", "culprit"),
    [
        ("context_overflow", "context_window"),
        ("prompt_truncated", "context_window"),
        ("tools_dropped", "context_window"),
        ("timeout", "stack"),
    ],
)
def test_a_serving_failure_is_never_the_models(failure, culprit):
    failed = trials(10, 0, failure=failure)
    assert limit(trials(5, 20), failed) == (5, 5, 9, culprit, 10)
    assert build_steps(failed)[0].right_tool is None


def test_tools_dropped_from_the_start_are_not_the_windows_doing():
    assert limit(trials(5, 0, failure="tools_dropped")) == (0, 0, 4, "stack", 5)


def test_the_model_is_named_where_it_fails_before_the_window():
    assert limit(trials(5, 20), trials(10, 2), trials(15, 0, failure="context_overflow"))[3] == "model"


def test_a_token_count_that_stops_growing_is_truncation():
    steps = trials(20, 20), trials(45, 1, tokens=4096), trials(50, 0, tokens=4096)
    assert limit(*steps) == (20, 20, 44, "context_window", 45)
    assert limit(trials(5, 20, tokens=10), trials(10, 20, tokens=10))[0] == 10  # made-up usage


def test_a_prompt_that_fills_the_stated_window_is_truncation():
    steps = ([each._replace(window=4000) for each in step] for step in (trials(20, 20), trials(40, 0)))
    assert limit(*steps)[3] == "context_window"


def test_the_interval_of_a_median_is_the_sign_tests():
    # Tables give the 6th and 15th of 20 values.
    assert astuple(build_steps(trials(5, 20))[0].latency) == (9.5, 5, 14)
