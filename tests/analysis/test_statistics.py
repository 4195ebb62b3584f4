"""The intervals of rates and of changes, and how a share is rounded."""

import random
import tracemalloc
from statistics import fmean, quantiles

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turntap.analysis.statistics import change_interval, percent, rate_interval

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@pytest.mark.parametrize(("common", "rare"), [(25, 0), (0, 60), (90, 60)])
def test_the_bootstrap_agrees_with_its_slow_definition(common, rare):
    source = random.Random(1)
    rates = [source.randrange(8) / 7 for _ in range(common)] + [source.random() ** 4 for _ in range(rare)]
    cuts = quantiles([fmean(source.choices(rates, k=len(rates))) for _ in range(20_000)], n=40)
    assert rate_interval(rates)[:2] == pytest.approx((cuts[0], cuts[-1]), abs=(cuts[-1] - cuts[0]) / 35)


@pytest.mark.parametrize(
    ("rate", "episodes", "expected"),
    [(1.0, 8, (0.6756, 1)), (0.0, 10, (0, 0.2775)), (0.5, 10, (0.2366, 0.7634))],
)
def test_equal_episodes_get_wilsons_interval(rate, episodes, expected):
    low, high, method = rate_interval([rate] * episodes)
    assert (low, high) == pytest.approx(expected, abs=0.0001)
    assert method == "wilson"


def test_changes_that_differ_only_by_rounding_are_equal():
    assert change_interval([0.3 - 0.2, 0.1]).method == "wilson"


@quick
@given(st.lists(st.integers(0, 6).map(lambda n: n / 6), min_size=1, max_size=12), st.booleans())
def test_an_interval_has_width_and_contains_its_estimate(values, changes):
    values = [2 * value - 1 for value in values] if changes else values
    low, high, _ = (change_interval if changes else rate_interval)(values)
    assert -changes <= low <= fmean(values) <= high <= 1
    assert high - low > 0.01


def test_memory_is_bounded_with_many_episodes():
    rate_interval([0.0, 1.0])  # so that importing numpy is not measured
    tracemalloc.start()
    low, high, _ = rate_interval(n % 500 / 499 for n in range(100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (low, high) == pytest.approx((0.4982, 0.5018), abs=0.0002)
    assert peak < 30e6


def test_rounding_hides_neither_the_only_failure_nor_the_only_success():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]
    assert [percent(share, 1) for share in (0.0001, 0.9999)] == ["<0.1%", ">99.9%"]
