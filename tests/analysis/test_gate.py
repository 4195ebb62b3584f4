import tomllib
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turntap.analysis.gate.decision import decide
from turntap.analysis.gate.manifest import Manifest, suggest_manifest
from turntap.analysis.gate.summary import GateSummary, SummaryRow, blocking_warning
from turntap.analysis.warnings import GateVerdict, ReportWarning
from turntap.errors import InputError
from turntap.render.gate import decision_junit, decision_markdown

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def figure(size, missed=(), **fields):
    return SummaryRow(rate=1 - len(missed) / size, size=size, missed={f"c{n}": 0 for n in missed}, **fields)


def side(suite="abc", doubts=(), **rows):
    return GateSummary(turntap_reference=1, run="r", setting="m", suite=suite, rows=rows, doubts=doubts)


def verdicts(decision):
    return {row.name: row.verdict for row in decision.rows}


def test_a_gain_in_one_category_does_not_pay_for_a_loss_in_another():
    old, new = side(a=figure(10), b=figure(100, range(50))), side(a=figure(10, [3, 4]), b=figure(100))
    decision = decide(new, old, Manifest(budgets={"a": 10, "b": 10}))
    assert (decision.verdict, verdicts(decision)) == ("fail", {"a": "fail", "b": "pass"})
    assert (decision.rows[0].change_points, decision.rows[0].broken_cases) == (-20, ["c3", "c4"])


@pytest.mark.parametrize(
    ("size", "budget", "verdict"), [(10, 10, "pass"), (10, 9.9, "fail"), (3, 33.3, "fail"), (3, 33.4, "pass")]
)
def test_the_budget_itself_may_be_lost_and_no_more(size, budget, verdict):
    old, new = side(a=figure(size, [0])), side(a=figure(size, [0, 1]))
    assert decide(new, old, Manifest(budgets={"a": budget})).verdict == verdict


@pytest.mark.parametrize(("rate", "verdict"), [(0.0, "pass"), (0.15, "pass"), (0.16, "fail")])
def test_serving_failures_spend_their_budget_by_rising(rate, verdict):
    old, new = (side(None, serving_failures=SummaryRow(rate=each, size=50)) for each in (0.1, rate))
    assert decide(new, old, Manifest(budgets={"serving_failures": 5})).verdict == verdict


BOTH = {"a": figure(5), "b": figure(5)}


@pytest.mark.parametrize(
    ("new", "old", "manifest", "told"),
    [
        (side(**BOTH), side(**BOTH), {"budgets": {"a": 100}}, "no budget"),
        (side(a=figure(5)), side(**BOTH), {}, "candidate does not have it"),
        (side(**BOTH), side(a=figure(5)), {}, "reference does not have it"),
        (side(a=figure(5)), side(a=figure(5)), {}, "Only the manifest"),
        (side("new", **BOTH), side(**BOTH), {}, "suite new, and the reference suite abc"),
        (side(**BOTH), side(None, **BOTH), {}, "the reference no suite"),
        (side(**BOTH), side(**BOTH), {"suite_hash": "old"}, "manifest is for suite old"),
        (side(a=figure(5, unanswered=1), b=figure(5)), side(**BOTH), {}, "candidate left 1 case"),
        (side(**BOTH), side(a=figure(5, unanswered=2), b=figure(5)), {}, "reference left 2 cases"),
        (side(a=SummaryRow(rate=None, size=0), b=figure(5)), side(**BOTH), {}, "No turn"),
        (side(**BOTH), side(**BOTH), {"min_cases": 6}, "min_cases is 6"),
        (side(doubts=(blocking_warning("lost", "Gone."),), **BOTH), side(**BOTH), {}, "candidate: Gone."),
        (
            side(**BOTH),
            side(doubts=(ReportWarning("x", "Bad.", verdict=GateVerdict.FAIL),), **BOTH),
            {},
            "reference: Bad.",
        ),
    ],
)
def test_what_is_unknown_does_not_ship_whatever_the_budget(new, old, manifest, told):
    decision = decide(new, old, Manifest(**{"budgets": {"a": 100, "b": 100}} | manifest))
    assert decision.verdict == "too_little_data"
    assert told in " ".join(
        [*(row.reason for row in decision.rows), *(d.message for d in decision.blocking_warnings)]
    )


def test_budgets_that_would_mislead_are_warned_of_and_still_pass():
    same = side(noisy=figure(100), small=figure(4), wide=figure(4, [0, 1]), fine=figure(4))
    manifest = Manifest(
        budgets={"noisy": 2, "small": 5, "wide": 50, "fine": 25}, noise={"noisy": 3, "fine": 25}
    )
    decision = decide(same, same, manifest)
    assert decision.verdict == "pass"
    assert {each.subject: each.code for each in decision.warnings} == {
        "noisy": "below_noise",
        "small": "below_one_case",
        "wide": "cannot_fail",
    }


def test_flips_that_cancel_are_still_noise():
    written = tomllib.loads(
        suggest_manifest(side(a=figure(20, [0, 1]), b=figure(3)), side(a=figure(20, [2, 3]), b=figure(3)))
    )
    assert written == {"suite_hash": "abc", "budgets": {"a": 10, "b": 33.4}, "noise": {"a": 10, "b": 0}}


def test_noise_is_not_taken_from_different_suites():
    with pytest.raises(InputError, match="not runs of one suite"):
        suggest_manifest(side(a=figure(3)), side("other", a=figure(3)))


@seeded
@given(st.text(min_size=1), st.integers(1, 40), st.data())
def test_a_suggested_manifest_passes_its_own_runs_either_way(name, size, data):
    rows = (figure(size, data.draw(st.sets(st.integers(0, size - 1)))) for _ in range(2))
    a, b = (side().model_copy(update={"rows": {name: row}}) for row in rows)
    manifest = Manifest(**tomllib.loads(suggest_manifest(a, b)))
    assert {decide(x, y, manifest).verdict for x in (a, b) for y in (a, b)} == {"pass"}


@pytest.mark.parametrize("name", ['<a b="c">&]]>', "nul\0esc\x1b\ud800", "\uffff\ufffe", "天气|\n😀"])
def test_any_name_leaves_junit_and_markdown_whole(name):
    broken = SummaryRow(rate=0, size=1).model_copy(update={"missed": {name: 0}})
    old, new = (side().model_copy(update={"run": name, "rows": {name: row}}) for row in (figure(1), broken))
    decision = decide(
        new, old, Manifest(budgets={"gone": 1}).model_copy(update={"budgets": {name: 1, "gone": 1}})
    )
    suite = ElementTree.fromstring(decision_junit(decision)).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["2", "1", "1"]
    assert [case[0].tag for case in suite.iter("testcase")] == ["failure", "error"]
    table = [line for line in decision_markdown(decision).splitlines() if line.startswith("|")]
    assert [line.replace("\\|", "").count("|") for line in table] == [8] * 4
