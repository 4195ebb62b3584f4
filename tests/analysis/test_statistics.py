"""The intervals of rates and of changes, and how a share is rounded."""

import random
import tracemalloc
from math import comb
from statistics import fmean, quantiles

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turntap.analysis.gaffke import lower_bound
from turntap.analysis.interval_choice import IntervalChoice, using_interval
from turntap.analysis.statistics import change_interval, percent, rate_interval
from turntap.errors import InputError

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


sixths = st.lists(st.integers(0, 6).map(lambda n: n / 6), min_size=1, max_size=12)


def binomial_tail(chance, trials, least):
    return sum(comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(least, trials + 1))


@pytest.mark.parametrize(("good", "episodes"), [(1, 2), (1, 4), (9, 10), (1, 300), (299, 300), (120, 300)])
def test_episodes_that_pass_or_fail_whole_get_clopper_pearsons_interval(good, episodes):
    low, high, method = rate_interval([1.0] * good + [0.0] * (episodes - good))
    assert binomial_tail(low, episodes, good) == pytest.approx(0.025, abs=1e-7)
    assert binomial_tail(1 - high, episodes, episodes - good) == pytest.approx(0.025, abs=1e-7)
    assert method == "gaffke"


@pytest.mark.parametrize(("common", "rare"), [(3, 0), (25, 0), (0, 60), (90, 60)])
def test_gaffkes_interval_agrees_with_its_slow_definition(common, rare):
    source = np.random.default_rng(1)
    rates = [*(source.integers(8, size=common) / 7).tolist(), *(source.random(rare) ** 4).tolist()]
    weights = source.dirichlet(np.ones(len(rates) + 1), 20_000)
    low, high = np.quantile(weights @ [*rates, 0], 0.025), np.quantile(weights @ [*rates, 1], 0.975)
    assert rate_interval(rates)[:2] == pytest.approx((low, high), abs=(high - low) / 60)


def test_one_miss_does_not_raise_the_lower_bound_of_ten_perfect_episodes():
    perfect, missed = rate_interval([1.0] * 10), rate_interval([1.0] * 9 + [0.9])
    assert perfect[:2] == pytest.approx((0.6915, 1), abs=0.0001)
    assert perfect.low - 0.01 < missed.low < perfect.low


@quick
@given(sixths, st.sampled_from([0, 0.5, 0.999999]), st.booleans())
def test_no_bound_rises_when_a_result_gets_worse(values, kept, changes):
    worse = [values[0] * kept, *values[1:]]
    before, after = (
        change_interval(2 * value - 1 for value in each) if changes else rate_interval(each)
        for each in (values, worse)
    )
    assert after.low <= before.low
    assert after.high <= before.high


@pytest.mark.parametrize("episodes", [4, 8, 30, 100])
def test_the_interval_holds_the_rate_of_an_agent_with_dead_episodes(episodes):
    held = 0
    for dead in range(min(episodes, 30) + 1):
        low, high, _ = rate_interval([0.0] * dead + [0.98] * (episodes - dead))
        held += (low <= 0.98 * 0.9 <= high) * comb(episodes, dead) * 0.1**dead * 0.9 ** (episodes - dead)
    assert held >= 0.95


def test_one_odd_episode_in_a_million_keeps_its_digits():
    # The count of a rare event is Poisson, whose exact limits for one event are 0.0253 and 5.572.
    assert lower_bound({0: 10**6, 1: 1}, 0.025) == pytest.approx(0.0253e-6, rel=0.005)
    assert 1 - lower_bound({0: 1, 1: 10**6}, 0.025) == pytest.approx(5.572e-6, rel=0.001)


@pytest.mark.parametrize(("common", "rare"), [(25, 0), (0, 60), (90, 60)])
def test_the_bootstrap_agrees_with_its_slow_definition(common, rare):
    source = random.Random(1)
    rates = [source.randrange(8) / 7 for _ in range(common)] + [source.random() ** 4 for _ in range(rare)]
    cuts = quantiles([fmean(source.choices(rates, k=len(rates))) for _ in range(20_000)], n=40)
    with using_interval("bootstrap"):
        assert rate_interval(rates)[:2] == pytest.approx((cuts[0], cuts[-1]), abs=(cuts[-1] - cuts[0]) / 35)


@pytest.mark.parametrize(
    ("rate", "episodes", "expected"),
    [(1.0, 8, (0.6756, 1)), (0.0, 10, (0, 0.2775)), (0.5, 10, (0.2366, 0.7634))],
)
def test_with_the_bootstrap_equal_episodes_get_wilsons_interval(rate, episodes, expected):
    with using_interval("bootstrap"):
        low, high, method = rate_interval([rate] * episodes)
    assert (low, high) == pytest.approx(expected, abs=0.0001)
    assert method == "wilson"


def test_changes_that_differ_only_by_rounding_are_equal():
    with using_interval("bootstrap"):
        assert change_interval([0.3 - 0.2, 0.1]).method == "wilson"


def test_a_chosen_method_lasts_for_its_block_and_an_unknown_one_is_refused():
    with using_interval("bootstrap"), using_interval(None):
        assert rate_interval([0, 1]).method == "bootstrap"
    assert rate_interval([0, 1]).method == "gaffke"
    with pytest.raises(InputError, match="Use gaffke or bootstrap"), using_interval("wald"):
        pass


@quick
@given(sixths, st.booleans(), st.sampled_from(IntervalChoice))
def test_an_interval_has_width_and_contains_its_estimate(values, changes, method):
    values = [2 * value - 1 for value in values] if changes else values
    with using_interval(method):
        low, high, _ = (change_interval if changes else rate_interval)(values)
    assert -changes <= low <= fmean(values) <= high <= 1
    assert high - low > 0.01


@pytest.mark.parametrize(("method", "distinct"), [("gaffke", 5000), ("bootstrap", 500)])
def test_memory_is_bounded_with_many_episodes(method, distinct):
    with using_interval(method):
        rate_interval([0.0, 1.0])  # so that importing numpy is not measured
        tracemalloc.start()
        low, high, _ = rate_interval(n % distinct / (distinct - 1) for n in range(100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (low, high) == pytest.approx((0.4982, 0.5018), abs=0.0002)
    assert peak < 30e6


def test_rounding_hides_neither_the_only_failure_nor_the_only_success():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]
    assert [percent(share, 1) for share in (0.0001, 0.9999)] == ["<0.1%", ">99.9%"]
