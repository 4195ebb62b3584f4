"""The budgets that `gate --suggest` prints. benchmarks/gate.py has the full simulation."""

import tomllib
from itertools import product

import numpy as np
import pytest

from tests.support.gates import summary, summary_row
from turntap.analysis.gate import noise
from turntap.analysis.gate.decision import decide
from turntap.analysis.gate.manifest import Manifest
from turntap.analysis.gate.suggestion import suggest_manifest
from turntap.analysis.gate.summary import SizeCounts, SummaryRow, SweepSummary
from turntap.analysis.sweep_curves import SweepRequest, build_steps, find_limit


def budget(first, second, rate=0.05, repeats=1):
    sides = (summary(a=row).model_copy(update={"repeats": repeats}) for row in (first, second))
    return suggest_manifest(*sides, rate).manifest.budgets["a"]


@pytest.mark.parametrize("chance", [0.7, 0.95])
def test_an_unchanged_setting_rarely_fails_over_all_rows(chance):
    random = np.random.default_rng(0)

    def run():
        missed = (8 * row + np.flatnonzero(random.random(8) > chance) for row in range(5))
        return summary(**{f"r{at}": summary_row(8, cases.tolist()) for at, cases in enumerate(missed)})

    failures = []
    for _ in range(60):
        first = run()
        manifest = suggest_manifest(first, run()).manifest
        failures += [decide(run(), first, manifest).verdict != "pass" for _ in range(10)]
    assert np.mean(failures) <= 0.07  # 5%, and this small simulation's own error


def test_two_runs_that_agree_are_not_taken_for_no_noise():
    assert 2 <= budget(summary_row(100), summary_row(100)) <= 4


def test_cases_that_flip_in_opposite_directions_still_count_as_noise():
    same, swapped = summary_row(100, range(10)), summary_row(100, range(10, 20))
    assert budget(same, swapped) >= 8 > budget(same, same)


def test_a_lower_rate_of_false_alarms_widens_the_budget():
    rows = summary_row(200, range(30)), summary_row(200, range(30, 60))
    assert budget(*rows, 0.2) < budget(*rows, 0.05) < budget(*rows, 0.005)


def test_repeats_narrow_the_budget_only_if_they_are_seen_to_vary():
    steady, varied = summary_row(20, [0]), SummaryRow(rate=0.99, size=20, missed={"c0": 0.8})
    assert budget(varied, varied, repeats=10) < budget(steady, steady, repeats=10) == budget(steady, steady)


def test_an_episode_with_some_bad_turns_does_not_show_that_its_repeats_vary():
    row = SummaryRow(rate=0.99, size=20, missed={"e0": 0.8})
    once, often = (
        summary(None, fidelity=row).model_copy(update={"source": "s", "repeats": n}) for n in (1, 10)
    )
    assert suggest_manifest(often, often).manifest == suggest_manifest(once, once).manifest


def test_calls_that_are_sometimes_left_in_text_count_as_noise():
    def parsed(cases):
        return summary_row(100, native_rate=0.8, missed_native={f"c{n}": 0 for n in cases})

    assert budget(parsed(range(20)), parsed(range(20, 40))) >= 11
    # A file of format 1 does not say which cases those were.
    assert budget(summary_row(100, native_rate=0.8), parsed(range(20))) >= 8


def test_a_gate_that_cannot_fail_is_said_to_be_one():
    suggestion = suggest_manifest(summary(a=summary_row(1)), summary(a=summary_row(1)))
    assert [message[:15] for message in suggestion.messages] == ["Both sides seem", "No row can fail"]
    assert all(f"# {message}" in suggestion.text for message in suggestion.messages)
    assert Manifest(**tomllib.loads(suggestion.text)) == suggestion.manifest


def test_what_a_small_row_cannot_use_of_the_rate_goes_to_the_others():
    coarse, fine = np.repeat([50.0, 0], [100, 900]), np.arange(1000.0)[::-1]
    assert noise.share_false_alarms([(coarse, 1), (fine, 1)], 0.05) in ([50, 949], [50, 950])


def test_the_simulated_limit_follows_the_sweeps_own_rule():
    for rights in product((0, 3, 4), repeat=3):
        requests = [
            SweepRequest(size, "case", draw, None, True, draw < right, 0, None)
            for size, right in enumerate(rights, 1)
            for draw in range(4)
        ]
        assert noise.steps_held(np.array([rights]) / 4, 0.75) == [
            find_limit(build_steps(requests), 0.75).size
        ]


@pytest.mark.parametrize(("right", "tools"), [(60, 0), (46, 10)])
def test_a_limit_may_lose_a_size_only_if_that_size_barely_holds(right, tools):
    rights = {10: 60, 20: right, 40: 0}
    sizes = [SizeCounts(size=size, requests=60, served=60, right=count) for size, count in rights.items()]
    row = SummaryRow(rate=None, size=20, sweep=SweepSummary(limit=20, hold=0.75, judged_by="x", sizes=sizes))
    side = summary().model_copy(update={"measures": {"tool_limit": row}})
    assert suggest_manifest(side, side).manifest.budgets == {"tool_limit": tools}
