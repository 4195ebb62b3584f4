"""The steps of a sweep's curve, and the limit that is read from them."""

from dataclasses import astuple

import pytest

from turntap.analysis.sweep_curves import SweepRequest, build_steps, find_limit


def requests(size, right, cases=20, failure=None, draw=1):
    """Return a step's requests. The cases that are not right have `failure`, or else call a wrong tool."""
    return [
        SweepRequest(size, f"c{n}", draw, None if n < right else failure, True, n < right, n, size * 100)
        for n in range(cases)
    ]


def limit(*steps):
    return astuple(find_limit(build_steps([request for step in steps for request in step]), 0.75))


def test_a_cliff_lies_somewhere_between_two_steps():
    assert limit(requests(10, 20), requests(20, 20), requests(40, 0)) == (20, 20, 39, "model", 40)


def test_a_slope_widens_the_interval():
    steps = (requests(size, right) for size, right in zip(range(5, 26, 5), (20, 17, 16, 13, 5), strict=True))
    assert limit(*steps) == (15, 5, 24, "model", 20)


def test_one_unlucky_step_does_not_end_the_curve():
    assert limit(requests(5, 20), requests(10, 14), requests(15, 20))[0] == 15


def test_few_cases_show_nothing_however_often_they_are_repeated():
    assert limit(*(requests(5, 4, cases=4, draw=draw) for draw in range(50))) == (5, 0, None, None, None)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("context_overflow", "context_window"),
        ("prompt_truncated", "context_window"),
        ("tools_dropped", "context_window"),
        ("timeout", "stack"),
    ],
)
def test_a_serving_failure_is_never_blamed_on_the_model(failure, cause):
    failed = requests(10, 0, failure=failure)
    assert limit(requests(5, 20), failed) == (5, 5, 9, cause, 10)
    assert build_steps(failed)[0].right_tool is None


def test_tools_dropped_from_the_start_are_blamed_on_the_stack():
    assert limit(requests(5, 0, failure="tools_dropped")) == (0, 0, 4, "stack", 5)


def test_the_model_is_named_where_it_fails_before_the_window():
    assert limit(requests(5, 20), requests(10, 2), requests(15, 0, failure="context_overflow"))[3] == "model"


def test_the_interval_of_a_median_is_the_sign_tests():
    # Tables give the 6th and 15th of 20 values.
    assert astuple(build_steps(requests(5, 20))[0].latency) == (9.5, 5, 14)
