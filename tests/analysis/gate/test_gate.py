"""The gate's decision, its reference files and its suggested manifests."""

import json
import tomllib
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.gates import summary, summary_row
from turntap.analysis.gate.decision import decide
from turntap.analysis.gate.manifest import Manifest
from turntap.analysis.gate.suggestion import suggest_manifest
from turntap.analysis.gate.summary import (
    SummaryRow,
    blocking_warning,
    read_reference,
    write_reference,
)
from turntap.analysis.warnings import GateVerdict, ReportWarning
from turntap.errors import InputError
from turntap.render.gate import decision_junit, decision_markdown

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def verdicts(decision):
    return {row.name: row.verdict for row in decision.rows}


def test_a_gain_in_one_category_does_not_offset_a_loss_in_another():
    old, new = (
        summary(a=summary_row(10), b=summary_row(100, range(50))),
        summary(a=summary_row(10, [3, 4]), b=summary_row(100)),
    )
    decision = decide(new, old, Manifest(budgets={"a": 10, "b": 10}))
    assert (decision.verdict, verdicts(decision)) == ("fail", {"a": "fail", "b": "pass"})
    assert (decision.rows[0].change_points, decision.rows[0].broken_cases) == (-20, ["c3", "c4"])


@pytest.mark.parametrize(
    ("size", "budget", "verdict"), [(10, 10, "pass"), (10, 9.9, "fail"), (3, 33.3, "fail"), (3, 33.4, "pass")]
)
def test_a_loss_equal_to_the_budget_passes_and_a_larger_one_fails(size, budget, verdict):
    old, new = summary(a=summary_row(size, [0])), summary(a=summary_row(size, [0, 1]))
    assert decide(new, old, Manifest(budgets={"a": budget})).verdict == verdict


@pytest.mark.parametrize(("rate", "verdict"), [(0.0, "pass"), (0.15, "pass"), (0.16, "fail")])
def test_a_rise_in_serving_failures_counts_against_the_budget(rate, verdict):
    old, new = (summary(None, serving_failures=SummaryRow(rate=each, size=50)) for each in (0.1, rate))
    assert decide(new, old, Manifest(budgets={"serving_failures": 5})).verdict == verdict


BOTH = {"a": summary_row(5), "b": summary_row(5)}


@pytest.mark.parametrize(
    ("new", "old", "manifest", "message"),
    [
        (summary(**BOTH), summary(**BOTH), {"budgets": {"a": 100}}, "no budget"),
        (summary(a=summary_row(5)), summary(**BOTH), {}, "candidate does not have it"),
        (summary(**BOTH), summary(a=summary_row(5)), {}, "reference does not have it"),
        (summary(a=summary_row(5)), summary(a=summary_row(5)), {}, "Only the manifest"),
        (summary("new", **BOTH), summary(**BOTH), {}, "suite new, and the reference suite abc"),
        (summary(**BOTH), summary(None, **BOTH), {}, "the reference no suite"),
        (summary(**BOTH), summary(**BOTH), {"suite_hash": "old"}, "manifest is for suite old"),
        (
            summary(a=summary_row(5, unanswered=1), b=summary_row(5)),
            summary(**BOTH),
            {},
            "candidate left 1 case",
        ),
        (
            summary(**BOTH),
            summary(a=summary_row(5, unanswered=2), b=summary_row(5)),
            {},
            "reference left 2 cases",
        ),
        (summary(a=SummaryRow(rate=None, size=0), b=summary_row(5)), summary(**BOTH), {}, "No turn"),
        (summary(**BOTH), summary(**BOTH), {"min_cases": 6}, "min_cases is 6"),
        (
            summary(doubts=(blocking_warning("lost", "Gone."),), **BOTH),
            summary(**BOTH),
            {},
            "candidate: Gone.",
        ),
        (
            summary(**BOTH),
            summary(doubts=(ReportWarning("x", "Bad.", verdict=GateVerdict.FAIL),), **BOTH),
            {},
            "reference: Bad.",
        ),
    ],
)
def test_missing_data_never_passes_whatever_the_budget(new, old, manifest, message):
    decision = decide(new, old, Manifest(**{"budgets": {"a": 100, "b": 100}} | manifest))
    assert decision.verdict == "too_little_data"
    assert message in " ".join(
        [*(row.reason for row in decision.rows), *(d.message for d in decision.blocking_warnings)]
    )


def test_budgets_that_would_mislead_are_warned_of_and_still_pass():
    same = summary(
        noisy=summary_row(100), small=summary_row(4), wide=summary_row(4, [0, 1]), fine=summary_row(4)
    )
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


@pytest.mark.parametrize(("floor", "codes"), [(0, ["cannot_fail"]), (50, [])])
def test_a_floor_of_zero_does_not_hide_that_nothing_can_fail(floor, codes):
    side = summary(a=summary_row(4))
    decision = decide(side, side, Manifest(budgets={"a": 100}, floors={"a": floor}))
    assert [each.code for each in decision.warnings] == codes


def test_saving_again_is_not_advised_for_a_row_of_another_kind_of_run():
    recording = summary(None, fidelity=summary_row(4))
    rows = decide(recording, summary(a=summary_row(4)), Manifest(budgets={"fidelity": 5})).rows
    assert rows[-1].reason == "The reference does not have it."


def test_no_manifest_is_suggested_from_runs_of_different_suites():
    with pytest.raises(InputError, match="not runs of one suite"):
        suggest_manifest(summary(a=summary_row(3)), summary("other", a=summary_row(3)))


@seeded
@given(st.text(min_size=1), st.integers(1, 40), st.data())
def test_a_suggested_manifest_passes_its_own_runs_either_way(name, size, data):
    rows = (summary_row(size, data.draw(st.sets(st.integers(0, size - 1)))) for _ in range(2))
    a, b = (summary().model_copy(update={"rows": {name: row}}) for row in rows)
    manifest = Manifest(**tomllib.loads(suggest_manifest(a, b).text))
    assert {decide(x, y, manifest).verdict for x in (a, b) for y in (a, b)} == {"pass"}


@pytest.mark.parametrize("name", ['<a b="c">&]]>', "nul\0esc\x1b\ud800", "\uffff\ufffe", "天气|\n😀"])
def test_junit_and_markdown_stay_well_formed_for_any_row_name(name):
    broken = SummaryRow(rate=0, size=1).model_copy(update={"missed": {name: 0}})
    old, new = (
        summary().model_copy(update={"run": name, "rows": {name: row}}) for row in (summary_row(1), broken)
    )
    decision = decide(
        new, old, Manifest(budgets={"gone": 1}).model_copy(update={"budgets": {name: 1, "gone": 1}})
    )
    suite = ElementTree.fromstring(decision_junit(decision)).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["2", "1", "1"]
    assert [case[0].tag for case in suite.iter("testcase")] == ["failure", "error"]
    table = [line for line in decision_markdown(decision).splitlines() if line.startswith("|")]
    assert [line.replace("\\|", "").count("|") for line in table] == [8] * 4


def test_a_reference_file_is_written_back_as_it_was_read(tmp_path):
    rows = {"a": {"rate": 0.5, "native_rate": 0.5, "size": 2, "missed": {"c0": 0.0}}}
    stored = {"turntap_reference": 1, "run": "r", "setting": "m", "suite": "abc", "rows": rows}
    (tmp_path / "old.json").write_text(json.dumps(stored))
    write_reference(read_reference(tmp_path / "old.json"), tmp_path / "new.json")
    assert (tmp_path / "new.json").read_text() == json.dumps(stored, indent=2) + "\n"


def test_an_impossible_count_in_a_reference_file_is_refused(tmp_path):
    stored = summary(a=summary_row(2)).model_dump()
    stored["rows"]["a"]["size"] = 10**400
    (tmp_path / "huge.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=r"not a reference file \(rows\.a\.size"):
        read_reference(tmp_path / "huge.json")


def test_a_warning_stored_in_a_reference_file_blocks_the_gate(tmp_path):
    current = summary(a=summary_row(2))
    stored = current.model_dump() | {"doubts": [{"code": "lost", "message": "Gone."}]}
    (tmp_path / "old.json").write_text(json.dumps(stored))
    record = decide(current, read_reference(tmp_path / "old.json"), Manifest(budgets={"a": 50})).record()
    assert (record["verdict"], record["warnings"]) == ("too_little_data", [])
    assert record["doubts"] == [
        {"code": "lost", "message": "In the reference: Gone.", "verdict": "too_little_data"}
    ]


@pytest.mark.parametrize(
    ("row", "floor", "reason"),
    [
        (summary_row(10, [0, 1]), 80, ""),
        (summary_row(3, [0]), 66.7, "66.6% is below the floor of 66.7."),
        (summary_row(10, native_rate=0.5), 80, "50% in native calls is below the floor of 80"),
    ],
)
def test_a_floor_holds_even_where_the_reference_is_as_bad(row, floor, reason):
    side = summary(a=row)
    for reference, budgets in ((side, {"a": 10}), (None, {})):
        [decided] = decide(side, reference, Manifest(budgets=budgets, floors={"a": floor})).rows
        assert (decided.verdict, decided.reason.partition(":")[0]) == ("fail" if reason else "pass", reason)


@pytest.mark.parametrize(
    ("bounds", "verdict"),
    [
        ({"ceilings": {"serving_failures": 10}}, "pass"),
        ({"ceilings": {"serving_failures": 9}}, "fail"),
        ({"floors": {"serving_failures": 0}}, "too_little_data"),
        ({"ceilings": {"fidelity": 100}}, "too_little_data"),
        ({"floors": {"fidelty": 0}}, "too_little_data"),
    ],
)
def test_a_bound_on_the_wrong_side_or_row_does_not_pass(bounds, verdict):
    side = summary(None, fidelity=summary_row(10), serving_failures=SummaryRow(rate=0.1, size=10))
    assert decide(side, None, Manifest(**bounds)).verdict == verdict


def test_a_floor_does_not_pass_a_row_with_unanswered_cases():
    side = summary(a=summary_row(10, unanswered=1), b=summary_row(10))
    assert decide(side, None, Manifest(floors={"score": 50})).verdict == "too_little_data"


def test_the_overall_score_catches_small_losses_in_every_category():
    old, new = (
        summary(a=summary_row(5), b=summary_row(15)),
        summary(a=summary_row(5, [0]), b=summary_row(15, [9])),
    )
    decision = decide(new, old, Manifest(budgets={"a": 20, "b": 20, "score": 5}))
    assert verdicts(decision) == {"a": "pass", "b": "pass", "score": "fail"}
    assert (decision.rows[2].change_points, decision.rows[2].broken_cases) == (-10, ["c0", "c9"])


def test_a_manifest_with_a_measure_takes_all_the_categories_or_none():
    side = summary(**BOTH)
    assert decide(side, side, Manifest(budgets={"score": 5, "a": 5})).verdict == "too_little_data"
    alone = decide(side, side, Manifest(budgets={"score": 5}))
    assert (alone.verdict, [row.name for row in alone.unchecked]) == ("pass", ["a", "b"])


def test_a_category_that_is_named_as_a_measure_stays_a_category():
    side = summary(score=summary_row(5), serving_failures=summary_row(5))
    assert list(side.all_rows) == ["score", "serving_failures", "overall_score"]
    assert not side.lower_is_better("serving_failures")
    assert decide(side, side, Manifest(budgets={"score": 5})).verdict == "too_little_data"
