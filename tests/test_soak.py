"""The soak's rule for levels, which must fail on a leak and pass on a plateau."""

import pytest

from benchmarks.soak.levels import SLACK, check_levels


def failures(name, value_at):
    samples = [dict.fromkeys(SLACK, 10.0) | {name: value_at(second)} for second in range(1800)]
    return [check.claim.partition(":")[0] for check in check_levels(samples, 100) if not check.holds]


@pytest.mark.parametrize("name", SLACK)
def test_steady_growth_fails_and_growth_in_the_warm_up_does_not(name):
    assert failures(name, lambda second: 10 + second / 30) == [name]
    assert failures(name, lambda second: 10 + min(second, 600) / 30 + second % 7) == []


def test_a_level_database_over_its_limit_fails():
    assert failures("database, MB", lambda _: 110) == [
        "the database took 110.0 MB at most, with a limit of 100"
    ]
