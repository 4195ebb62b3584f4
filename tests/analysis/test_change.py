"""The verdict on a change between two lists of rates: what it finds, and what it must not."""

from itertools import product

import numpy as np
import pytest

from turntap.analysis.compare.chance import sign_flip_p_value
from turntap.analysis.compare.change import explain_verdict, paired_change, unpaired_change
from turntap.analysis.interval_choice import using_interval


@pytest.mark.parametrize(
    "sixths", [[1] * 6, [6, -1, 2, 0, 3, 3, -2, 5], [-6, -6, 1, -1, -4, -3, -2], [2, -2], [-6, 1, 1, 1]]
)
def test_the_p_value_is_the_share_of_all_sign_flips_that_go_as_far(sixths):
    totals = np.array(list(product((1, -1), repeat=len(sixths)))) @ sixths
    assert sign_flip_p_value(np.array(sixths) / 6) == pytest.approx(np.mean(abs(totals) >= abs(sum(sixths))))


def test_the_p_value_does_not_jump_where_it_stops_being_exact():
    exact, approximate = (sign_flip_p_value(np.repeat([1.0, -1.0], [533, lost])) for lost in (467, 468))
    assert exact == pytest.approx(0.0398, abs=0.0001)
    assert approximate == pytest.approx(exact, abs=0.002)


@pytest.mark.parametrize("episodes", [8, 20])
def test_more_repeats_find_a_true_drop_more_often(episodes):
    random = np.random.default_rng(0)

    def is_found(repeats):
        a, b = (random.binomial(4, chance, (repeats, episodes)) / 4 for chance in (0.8, 0.7))
        by_repeat = a.mean(axis=1).tolist(), b.mean(axis=1).tolist()
        return paired_change(a.mean(axis=0), b.mean(axis=0), rates_by_repeat=by_repeat).verdict == "worse"

    few, many = (sum(is_found(repeats) for _ in range(40)) for repeats in (2, 20))
    assert few + 10 < many
    assert many >= 36


def test_a_steady_drop_in_few_episodes_is_worse_and_says_why_its_interval_includes_zero():
    change = paired_change([0.9] * 8, [0.8] * 8)
    assert (change.verdict, change.p_value, change.broken) == ("worse", 2 / 2**8, 8)
    assert change.ci_low < 0 < change.ci_high
    assert "worse on these episodes" in explain_verdict(change)
    assert explain_verdict(paired_change([1] * 8, [0] * 8)) is None
    assert explain_verdict(paired_change([1] * 8, [1] * 8)) is None


def test_rare_failures_that_only_the_side_with_more_repeats_meets_are_no_change():
    once, often = [1.0] * 20, [0.95] * 20
    assert paired_change(once, often, repeats=([1] * 20, [20] * 20)).verdict == "unclear"
    assert paired_change(once, often, repeats=([20] * 20, [20] * 20)).verdict == "worse"
    assert paired_change(once, [0.7] * 20, repeats=([1] * 20, [20] * 20)).verdict == "worse"


def test_neither_repeats_nor_turns_stand_in_for_episodes():
    assert paired_change([1] * 5, [0] * 5, repeats=([50] * 5, [99] * 5)).verdict == "unclear"
    assert paired_change([1] * 50, [0] * 50, episodes=[n % 5 for n in range(50)]).verdict == "unclear"
    assert paired_change([1] * 6, [0] * 6).verdict == "worse"


def test_noise_shrinks_as_repeats_are_added():
    def measure(repeats):
        return paired_change([0.8] * 60, [0.7] * 60, rates_by_repeat=([0.7, 0.9] * (repeats // 2), []))

    assert (measure(2).verdict, measure(20).verdict) == ("noise", "worse")
    assert "between its own repeats" in explain_verdict(measure(2))
    assert measure(20).noise_floor == pytest.approx(0.2)


@pytest.mark.parametrize("measure", [paired_change, unpaired_change])
def test_a_narrow_bootstrap_does_not_make_a_verdict(measure):
    with using_interval("bootstrap"):
        change = measure([0.1, 0.2, 0.1], [0.9, 0.8, 1.0])
    assert (change.ci_low > 0, change.verdict) == (True, "unclear")
    assert "too narrow" in explain_verdict(change)


@pytest.mark.parametrize("lists", [([], []), ([1], [1, 0])])
def test_lists_that_do_not_pair_are_refused(lists):
    with pytest.raises(ValueError, match="one length"):
        paired_change(*lists)
